/* The state of a blocking's run, shared by sweep.c and sweep_traffic.c. */
#ifndef BRIM_CONTRACT_CPU_RUN_STATE_H
#define BRIM_CONTRACT_CPU_RUN_STATE_H

#include "base/progress.h"
#include "contract/cpu/blocking/blocking.h"

enum { MOST_PREFETCH_GROUPS = 1024 };

/* What the tasks of one run share. */
typedef struct run_state {
    const blocking *plan;
    char *data[OPERAND_COUNT];
    brim_scalar alpha, beta;
    progress *progress; /* counts blocks; may be NULL */
    bool only_copies, streams;
    int64_t count[PROBLEM_MAX_MODES]; /* blocks along each mode */
    int64_t pack_bytes[SIDE_COUNT], conversion_bytes;
    int64_t total_bytes;        /* 0 unless a long sum is carried from the packed D to a total */
    int64_t write_buffer_bytes; /* 0 unless D is streamed that way */
    char *partials;             /* with a split sum, a packed D for each output block and part */
} run_state;

typedef struct block {
    int64_t output, term; /* its number among D's blocks, and within the sum */
    uint64_t short_modes; /* those where it meets the edge */
    int64_t extent[PROBLEM_MAX_MODES];
    int64_t offset[OPERAND_COUNT];
} block;

/* One thread's state. The buffers that it points to follow it in the scratch memory. */
typedef struct thread_state {
    _Alignas(CACHE_LINE) block_tables tables;
    copy_request copies[OPERAND_COUNT];
    char *pack[SIDE_COUNT], *total, *conversion_buffer;
    bool cleared; /* A's pack holds no stray bits */

    background_io background;
    double pace[2]; /* the cycles that the last two blocks reported, scaled to full ones */
    prefetch_group groups[MOST_PREFETCH_GROUPS];
    int64_t run_starts[MOST_PREFETCH_GROUPS * PREFETCH_RUNS];
    /* A streamed D is written to the first outbox, while the second drains. */
    char *write_buffer[2];
    loop_nest
        buffered_runs; /* from the outbox to D; the first axis is contiguous, and counts bytes */
    line_run runs[TABLE_CAPACITY];
} thread_state;

/* `other` may be NULL. */
static inline bool side_differs(const blocking *plan, int side, const block *one,
                                const block *other) {
    return !other || one->offset[operand_of(side)] != other->offset[operand_of(side)] ||
           (one->short_modes ^ other->short_modes) & plan->modes_of[side];
}

/* Sets the traffic that goes with a block. `before` and `next` are NULL at the task's ends. */
void background_start_block(const run_state *self, const block *before, const block *here,
                            const block *next, bool completes_output, thread_state *thread);

/* Lays out an outbox for a block's extents. */
void write_buffer_lay_out(const run_state *self, const block *here, int64_t *stride,
                          thread_state *thread);

/* Starts the first outbox on its way to D, and frees the other. */
void write_buffer_submit(char *d, thread_state *thread);

/* Ends a task's traffic. */
void background_finish(thread_state *thread);

#endif
