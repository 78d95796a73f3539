/* The parts of the cost model, which estimate.c puts together. blocking.h defines the words. */
#ifndef BRIM_CONTRACT_CPU_COST_ESTIMATE_H
#define BRIM_CONTRACT_CPU_COST_ESTIMATE_H

#include "contract/cpu/blocking/blocking.h"

/* What one side costs for each block. */
typedef struct operand_cost {
    double reuse;    /* consecutive blocks that share this side's block */
    double fullness; /* the average block's size, as a share of a full one */
    double fetch_cycles, copy_cycles;
    double fetched_lines, own_bytes, packed_bytes;
    int64_t run_bytes;
    double runs;
} operand_cost;

/* For each mode, `count` has its number of blocks, and `fullness` their average size as a share of
 * a full one. Also sets the side's `aliasing` and `cached_bytes` in `shape`. */
operand_cost estimate_operand(const blocking *plan, int side, const int64_t *count,
                              const double *fullness, packing_memo *memo, block_shape *shape);

/* Decides whether B is spread, and if so changes its cost. */
void estimate_spreading(blocking *plan, operand_cost *cost, const block_shape *shape);

/* Changes D's cost to that of streaming it. False if its blocks do not suit that. */
bool estimate_streaming(blocking *plan, operand_cost *cost, block_shape *shape);

/* Completes plan->schedule from the costs of a full block: prefetching, tasks and total time. */
void estimate_schedule(blocking *plan, const operand_cost *sides, double kernel_cycles,
                       double fullness);

/* The `cycles` of outer_method. */
double outer_cycles(const blocking *plan, const block_shape *shape, double *entries);

/* The cycles of one term in the elementwise kernel or the dot kernel. */
static inline double product_cycles(const blocking *plan) {
    const blocking_weights *weights = plan->cpu->weights;
    if (plan->p.input_count < 2)
        return weights->single_term;
    return type_is_complex(plan->p.compute) ? weights->complex_term : weights->real_term;
}

#endif
