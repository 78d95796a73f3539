/* The parts of the cost model, which estimate.c puts together. */
#ifndef BRIM_CONTRACT_CPU_COST_ESTIMATE_H
#define BRIM_CONTRACT_CPU_COST_ESTIMATE_H

#include "contract/cpu/blocking/blocking.h"

/* One operand's part in a block. */
typedef struct operand_cost {
    double reuse;    /* blocks in a row that share it */
    double fullness; /* the average block's size, against a full one */
    double fetch_cycles, copy_cycles;
    double fetched_lines, own_bytes, packed_bytes;
    int64_t run_bytes;
    double runs;
} operand_cost;

/* For each mode, `count` has its number of blocks, and `fullness` their average share of a full
 * one. Also sets the side's aliasing and cached bytes in `shape`. */
operand_cost estimate_operand(const blocking *plan, int side, const int64_t *count,
                              const double *fullness, packing_memo *memo, block_shape *shape);

/* Decides whether B is spread, and if so changes its cost. */
void estimate_spreading(blocking *plan, operand_cost *cost, const block_shape *shape);

/* Changes D's cost to that of streaming it. False if its blocks do not suit that. */
bool estimate_streaming(blocking *plan, operand_cost *cost, block_shape *shape);

/* Finishes the schedule from the costs of a full block: its fetching, its tasks and its time. */
void estimate_schedule(blocking *plan, const operand_cost *sides, double kernel_cycles,
                       double fullness);

#endif
