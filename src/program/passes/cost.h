/* The rough costs by which passes compare rewrites of statements. The unit is one multiply-add of a
 * large product, or one simple operation of an element-wise node. */
#ifndef BRIM_PROGRAM_PASSES_COST_H
#define BRIM_PROGRAM_PASSES_COST_H

#include "program/edit/uses.h"
#include "program/passes/passes.h"

/* Reading or writing an element in the device's memory, and bringing one there from the host. */
static const double MOVE_COST = 32, TRANSFER_COST = 4000;

/* Whether a storage is on another device than the one that computes. */
static inline bool is_elsewhere(const program *whole, const pass_context *context, int storage) {
    return storage < program_given_count(whole) ? context->given[storage].is_elsewhere
                                                : whole->values[storage].kind == VALUE_SPILLED;
}

/* Starting a node. */
static inline double launch_cost(const pass_context *context) {
    return context->on_gpu ? 2e7 : 2e4;
}

/* Of an expression at one point, with its loads from the cache. */
double expression_cost(const operation *operations, int count);

/* The points of a node's index space, in one full slice. */
double node_points(const program *whole, const node *of);
/* Of its arithmetic in one full slice, and of that with its reads and writes. */
double node_arithmetic_cost(const program *whole, const node *of);
double node_cost(const program *whole, const node *of);

/* Of all that runs in every run, with its launches and transfers. It is for statements. */
double program_cost(const program *whole, const pass_context *context);

#endif
