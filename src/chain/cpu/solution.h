/* A chain on the CPU. Each tile goes through a list of *actions*, which work between the streams
 * and *buffers* in the thread's scratch memory. An action has a *variant* for each shape of tile:
 * its number has a bit for each ragged loop that is at its last, short tile. */
#ifndef BRIM_CHAIN_CPU_SOLUTION_H
#define BRIM_CHAIN_CPU_SOLUTION_H

#include "chain/chain.h"
#include "chain/cpu/layouts.h"
#include "elementwise/strategy.h"

enum { MOST_VARIANTS = 1 << MOST_RAGGED_LOOPS, IN_SCRATCH = -1, IN_WRITE_BUFFER = -2, ABSENT = -3 };

typedef struct location {
    int stream; /* or one of the negative numbers above */
    int64_t offset;
} location;

typedef struct tile_copy {
    int64_t shift[2];
    copy_phase phase;
} tile_copy;

typedef enum action_kind {
    ACTION_COPY,
    ACTION_PRODUCT,
    ACTION_PASS,
    ACTION_STREAM_OUT
} action_kind;

/* The runs that an action is part of. */
typedef enum action_use { USE_ALWAYS, USE_WITHOUT_ADDEND, USE_WITH_ADDEND } action_use;

typedef struct action {
    action_kind kind;
    action_use use;
    int level;
    /* Of a copy or a streaming out, from and to. Of a product, A to D. Of a pass, its operands. */
    int location_count;
    location locations[ELEMENTWISE_MAX_OPERANDS];
    brim_scalar factor;
    bool is_last_step;        /* so alpha scales its factor and its addend */
    kernel_operands operands; /* of a product, without the addresses and the scalars */
    product_kernel *kernel;
    union {
        tile_copy *copy;
        loop_nest *runs; /* see copy_in_background() */
        product_tables *tables;
        elementwise_solution *pass;
    } variants[MOST_VARIANTS];
} action;

typedef struct chain_loop {
    int64_t tiles;
    int variant_bit;              /* 0 unless its last tile is short */
    int64_t stride[MOST_STREAMS]; /* from tile to tile, in bytes */
} chain_loop;

/* The lines of a stream's tile, from its first element. */
typedef struct stream_lines {
    int64_t group_count, rounds; /* the latter counts calls of background_prefetch() */
    prefetch_group *groups;
} stream_lines;

/* What preparing makes. */
typedef struct chain_schedule {
    chain_loop *loops;
    stream_lines *lines;
    int64_t group_count; /* of all streams */
    /* The first `tile_actions` make the last step's tensor. The rest write it to the result, once
     * its summed tiles are added up. */
    int action_count, tile_actions;
    action *actions;
    /* Offsets in scratch memory. The last step's tensor is `share`. Its summed tiles are added to
     * `sum`, which is carried now and then into the compensated `total`. */
    int64_t share, sum, total, share_bytes;
    /* A result that streams out is written to the two buffers in turn. */
    int64_t write_buffers[2], line_runs;
    int64_t prefetch_groups, pass_scratch, scratch_bytes;
} chain_schedule;

typedef struct cpu_chain {
    chain_solution base;
    chain_problem p;
    operation *operations; /* of every step */
    chain_survey *survey;
    chain_tiling tiling;
    double tile_cycles;
    chain_schedule schedule;
    step_layout layouts[];
} cpu_chain;

/* Fills in the schedule. The caller releases that even after a failure. */
brim_status cpu_chain_make_schedule(cpu_chain *self);
void cpu_chain_release_schedule(cpu_chain *self);

/* Lists the lines to prefetch. It is a part of making the schedule. */
brim_status cpu_chain_list_lines(cpu_chain *self);

brim_status cpu_chain_run(const chain_solution *base, const chain_arguments *arguments);

#endif
