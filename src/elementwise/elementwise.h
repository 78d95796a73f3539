/* One pass over an index space:
 *
 *     result = alpha * sum over the summed modes of expression(inputs) + beta * addend
 *
 * A mode is *summed* if the result's stride in it is 0. Any other operand's stride may be 0 too,
 * which broadcasts it. Several inputs may be one tensor, with different strides. */
#ifndef BRIM_ELEMENTWISE_ELEMENTWISE_H
#define BRIM_ELEMENTWISE_ELEMENTWISE_H

#include "contract/planner.h"
#include "elementwise/expression.h"

enum {
    ELEMENTWISE_RESULT,
    ELEMENTWISE_ADDEND,
    ELEMENTWISE_FIRST_INPUT,
    ELEMENTWISE_MAX_OPERANDS = ELEMENTWISE_FIRST_INPUT + EXPRESSION_MAX_INPUTS
};

typedef struct elementwise_mode {
    int64_t extent;                           /* 1 or more; their product fits in an int64_t */
    int64_t stride[ELEMENTWISE_MAX_OPERANDS]; /* in elements, of any sign */
} elementwise_mode;

/* The result does not overlap itself. An input is apart from it or, if nothing is summed, may be
 * the result exactly. The modes are in any order, and not merged. */
typedef struct elementwise_problem {
    int operand_count; /* there may be no input, or no mode */
    brim_type type[ELEMENTWISE_MAX_OPERANDS];
    int alignment[ELEMENTWISE_MAX_OPERANDS]; /* in bytes, up to PROBLEM_MAX_ALIGNMENT */
    /* f32, f64, c64 or c128. Every operation has its precision, and alpha and beta are real unless
     * it is complex. The result is rounded once, and a real one takes the real part. */
    brim_type compute;
    addend_kind addend; /* an unused one has the result's type and strides */
    int operation_count;
    const operation *operations; /* borrowed while it is planned */
    int mode_count;
    elementwise_mode modes[PROBLEM_MAX_MODES];
} elementwise_problem;

typedef struct elementwise_arguments {
    void *const *data; /* of each operand; NULL for an unused addend */
    brim_scalar alpha, beta;
    /* On the GPU that computes or, for the CPU, on a GPU that holds an operand or that the caller
     * named. Its context is current. */
    brim_stream *stream;
    progress *progress; /* NULL unless the run is long and the caller is listening */
} elementwise_arguments;

/* The first member of each device's own record. Once it is prepared it does not change, and several
 * threads may run it. */
typedef struct elementwise_solution {
    const struct elementwise_strategy *strategy;
    const char *name;
    double seconds;    /* predicted, transfers included */
    size_t peak_bytes; /* the most that a run holds of the device's pool */
    size_t host_bytes; /* an estimate */
    int64_t tiles;     /* 1 unless operands stream through the device */
} elementwise_solution;

/* Plans a problem on request->device, within request->scratch_limit, and compiles nothing. `home`
 * has each operand's device, or NULL for an unused addend. Operands that live elsewhere stream
 * through in tiles, and a run then returns when the result is complete. Otherwise a run on a GPU
 * only queues work, and can be captured. */
brim_status elementwise_plan(const planning *request, brim_device *const *home,
                             const elementwise_problem *p, elementwise_solution **made);
/* It is called again only if it has failed. */
brim_status elementwise_prepare(elementwise_solution *self);
brim_status elementwise_run(const elementwise_solution *self,
                            const elementwise_arguments *arguments);
/* Appends its name and its choices, within one line. */
void elementwise_describe(const elementwise_solution *self, text *out);
/* Accepts NULL. */
void elementwise_destroy(elementwise_solution *self);

#endif
