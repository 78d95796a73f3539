/* The passes that change what a program of statements computes on its way to the same outputs. They
 * work on series, as edit/draft.h describes. */
#ifndef BRIM_PROGRAM_PASSES_ALGEBRA_ALGEBRA_H
#define BRIM_PROGRAM_PASSES_ALGEBRA_ALGEBRA_H

#include "program/edit/draft.h"
#include "program/passes/cost.h"

/* Drops what no output needs, puts the nodes in order, and finds the uses of each storage. */
brim_status pass_prune(program *whole, pass_context *context);
/* Computes equal nodes once, and reads the source of a copy in place of the copy. */
brim_status pass_reuse(program *whole, pass_context *context);
/* Makes one series of nested sums, so that each product adds into its target. */
brim_status pass_flatten(program *whole, pass_context *context);
/* Turns a * b + a * c into a * (b + c). */
brim_status pass_factor(program *whole, pass_context *context);
/* Makes one element-wise node of neighbouring ones. */
brim_status pass_fuse(program *whole, pass_context *context);

/* On a GPU, makes one node of a series' products that are mostly the writing of their result. */
brim_status pass_concatenate(program *whole, pass_context *context);

/* Calls `rewrite` with the nodes of each series of two terms or more, from the first. It may drop
 * any but the last by clearing its kind, and the series is then linked past those. */
brim_status rewrite_series(program *whole, pass_context *context,
                           brim_status (*rewrite)(void *data, const int *series, int length),
                           void *data);

/* Appends the reverse pass to nodes that a builder has made. `adjoints` has an entry for each value
 * that there is now: the storage of its gradient, or NONE. The caller seeds those of the results,
 * and gets those of the inputs that are `wanted`. */
brim_status append_reverse_pass(program *whole, const bool *wanted, int *adjoints);

/* Whether a factor can move to another node with no real risk of an overflow on the way. */
static inline bool is_modest(brim_scalar scale) {
    double size = fabs(scale.real) + fabs(scale.imag);
    return size >= 0x1p-12 && size <= 0x1p12;
}

/* Whether one node alone reads a temporary, and so may take over the node that writes it. */
static inline bool is_read_once(const program *whole, int storage) {
    return whole->values[storage].kind == VALUE_TEMPORARY && whole->values[storage].reads == 1;
}

#endif
