/* The node that contracts up to two inputs. With one it permutes or sums, and with none it scales
 * its addend. It becomes a `problem`, which the planner solves or staging cuts into tiles. */
#ifndef BRIM_PROGRAM_NODES_CONTRACTION_H
#define BRIM_PROGRAM_NODES_CONTRACTION_H

#include "program/node_kind.h"

extern const node_kind contraction_kind;

/* As node_start(), with these inputs. An absent one is NONE. */
node contraction_node(brim_type compute, int result, int first, int second);

static inline bool node_is_product(const node *self) {
    return self->kind == &contraction_kind && self->operand_count == NODE_FIRST_INPUT + 2;
}

/* Where a node has each of a problem's operands. */
static const int NODE_OPERAND[OPERAND_COUNT] = {[OPERAND_A] = NODE_FIRST_INPUT,
                                                [OPERAND_B] = NODE_FIRST_INPUT + 1,
                                                [OPERAND_C] = NODE_ADDEND,
                                                [OPERAND_D] = NODE_RESULT};

/* The value that is one of those, or NONE for an absent input. An absent C is laid out as D. */
static inline int problem_operand_value(const node *self, int operand) {
    int at = NODE_OPERAND[operand], number = at < self->operand_count ? self->operands[at] : NONE;
    return number == NONE && operand == OPERAND_C ? self->operands[NODE_RESULT] : number;
}

/* A node as a problem, which has no mode under 2 but is not yet canonical. */
typedef struct node_problem {
    problem problem;
    int labels[PROBLEM_MAX_MODES]; /* of each mode */
    double repeats; /* multiplies alpha: the extents of sums along which nothing varies */
} node_problem;

/* With every operand aligned and read. `short_cuts` is as in a placement. */
brim_status contraction_problem(const program *whole, const node *self, uint64_t short_cuts,
                                node_problem *out);

/* The same for a placement, and so without the operands that it does not read. */
brim_status contraction_placed_problem(const node_request *request, node_problem *out);

typedef struct contraction_instance {
    node_instance base;
    /* One of these does the work: the second if an operand is not on the device. */
    planned direct;
    struct staging *staged;
    double repeats;
    bool conjugates_scalars; /* since the result is conjugated */
    int input_count;
} contraction_instance;

/* The kind's functions for passes, which are in contraction_problem.c. */
brim_status contraction_check(const program *whole, const node *self, double *flops);
brim_status contraction_order_modes(const program *whole, const node *self, int at,
                                    int labels[PROBLEM_MAX_MODES], int *count);

#endif
