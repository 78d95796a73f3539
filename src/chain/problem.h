/* A *chain* is several *steps* that are computed together, one tile at a time, so that the tensors
 * between them never reach memory:
 *
 *     result = alpha * (the last step's tensor) + beta * addend
 *
 * Each step makes one *inner* tensor, from inputs and from earlier inner tensors. It is a product
 * of one or two operands, or an expression of any number. Either is summed over the labels that the
 * step's tensor lacks, and broadcast along those that its operands lack.
 *
 * Each step has labels of its own. Those that meet in an inner tensor must be cut alike, and make a
 * *class*. A *tile* is a range of each class that is cut, and the whole of every other. */
#ifndef BRIM_CHAIN_PROBLEM_H
#define BRIM_CHAIN_PROBLEM_H

#include "contract/problem.h"
#include "elementwise/expression.h"

enum {
    CHAIN_MAX_STEPS = 24,
    CHAIN_MAX_INPUTS = 62,
    CHAIN_MAX_OPERANDS = CHAIN_MAX_INPUTS + 2 * CHAIN_MAX_STEPS, /* of all steps together */
    CHAIN_MAX_CLASSES = 128
};

/* The tensors are the result, the addend, the inputs, and then the tensor of each step. */
enum {
    CHAIN_RESULT,
    CHAIN_ADDEND,
    CHAIN_FIRST_INPUT,
    CHAIN_MAX_TENSORS = CHAIN_FIRST_INPUT + CHAIN_MAX_INPUTS + CHAIN_MAX_STEPS
};

typedef struct chain_tensor {
    brim_type type; /* an inner one has f32, f64, c64 or c128, in which its step computes */
    int rank;
    int64_t extents[PROBLEM_MAX_MODES]; /* 2 or more; no modes have been merged */
    /* Of one that is not inner. Strides count elements, and are of any sign; an input's or the
     * addend's may be 0. The alignment is in bytes, up to PROBLEM_MAX_ALIGNMENT. */
    int64_t strides[PROBLEM_MAX_MODES];
    int alignment;
} chain_tensor;

/* A tensor as one step reads it. Several may read one tensor, with its labels in other places. */
typedef struct chain_operand {
    int tensor;
    bool conjugate;                          /* only in a product, of a complex tensor */
    unsigned char labels[PROBLEM_MAX_MODES]; /* of each mode; one that is repeated is a diagonal */
} chain_operand;

/* Its tensor is factor * sum(...) + addend. Mode N of that has label N, and the rest are summed. */
typedef struct chain_step {
    int label_count;
    int64_t extents[PROBLEM_MAX_MODES];
    brim_scalar factor; /* real unless its tensor is complex */
    int addend;         /* an earlier inner tensor of the same type and modes, or -1 */
    int first_operand, operand_count;
    int operation_count;         /* 0 for a product */
    const operation *operations; /* borrowed while it is planned; its inputs are the operands */

    int classes[PROBLEM_MAX_MODES]; /* of each label, from chain_find_classes() */
} chain_step;

typedef enum class_role {
    CLASS_WHOLE, /* it cannot be cut */
    CLASS_KEPT,  /* it is a mode of the result, so its tiles are independent */
    CLASS_SUMMED /* each of its tiles gives a share of the last tensor, and those add up */
} class_role;

/* The narrowest form in which a tensor-core product may take an f32 tensor, inner or not. */
typedef enum chain_rounding { ROUNDING_NONE, ROUNDING_TF32, ROUNDING_BF16 } chain_rounding;

/* The result, the addend and the last step's tensor have the same modes, in the same order. The
 * result does not overlap itself or an input. A real result takes the real part. */
typedef struct chain_problem {
    int input_count, step_count;
    addend_kind addend; /* an unused one has the result's type and strides */
    chain_rounding rounding;
    chain_tensor tensors[CHAIN_MAX_TENSORS];
    chain_operand operands[CHAIN_MAX_OPERANDS];
    chain_step steps[CHAIN_MAX_STEPS];

    /* From chain_find_classes(). A step that lacks a class that is cut is the same in each of its
     * tiles. */
    int class_count;
    struct chain_class {
        int64_t extent;
        class_role role;
    } classes[CHAIN_MAX_CLASSES];
} chain_problem;

/* The number of a step's tensor. */
static inline int chain_tensor_of(const chain_problem *p, int step) {
    return CHAIN_FIRST_INPUT + p->input_count + step;
}

/* The step that makes a tensor, or a negative number if that is not inner. */
static inline int chain_step_of(const chain_problem *p, int tensor) {
    return tensor - chain_tensor_of(p, 0);
}

/* It is false if there are too many. */
bool chain_find_classes(chain_problem *p);

#endif
