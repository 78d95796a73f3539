/* The state of a blocking's run. A *task* computes a range of D's blocks, over one *part* of the
 * sum. tasks.c runs the tasks, and background.c plans the memory accesses that overlap them. */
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
    int64_t total_bytes;        /* of the compensated total of a long sum, or 0 if there is none */
    int64_t write_buffer_bytes; /* 0 unless D is streamed through write buffers */
    char *partials;             /* with a split sum, a packed D for each output block and part */
} run_state;

typedef struct block {
    int64_t output, term; /* its index among D's blocks, and among the sum's */
    uint64_t short_modes; /* the modes along which it is a short edge block */
    int64_t extent[PROBLEM_MAX_MODES];
    int64_t offset[OPERAND_COUNT];
} block;

/* The copy of an operand's block. It is prepared at its first use, since many shapes have none. */
typedef struct block_copy {
    copy_request request;
    int phase_count; /* 0 until then */
    copy_phase phases[2];
} block_copy;

/* One thread's state. The buffers that it points to follow it in the scratch memory. */
typedef struct thread_state {
    _Alignas(CACHE_LINE) block_tables tables;
    block_copy copies[OPERAND_COUNT];
    char *pack[SIDE_COUNT], *total, *conversion_buffer;
    bool cleared; /* the padding of the packed A has been zeroed */

    background_io background;
    double pace[2]; /* the cycles of the last two blocks, scaled to full ones */
    prefetch_group groups[MOST_PREFETCH_GROUPS];
    int64_t run_starts[MOST_PREFETCH_GROUPS * PREFETCH_RUNS];
    /* A block of a streamed D is written to the first buffer, while the second drains. */
    char *write_buffer[2];
    loop_nest buffered_runs; /* from buffer to D; the first axis counts contiguous bytes */
    line_run runs[TABLE_CAPACITY];
} thread_state;

/* Whether two blocks cover different parts of a side. True if `other` is NULL. */
static inline bool side_differs(const blocking *plan, int side, const block *one,
                                const block *other) {
    return !other || one->offset[operand_of(side)] != other->offset[operand_of(side)] ||
           (one->short_modes ^ other->short_modes) & plan->modes_of[side];
}

/* Plans the prefetches and the pace of the writes during `here`. `before` and `next` are its
 * neighbours in the task, or NULL. */
void background_start_block(const run_state *self, const block *before, const block *here,
                            const block *next, bool completes_output, thread_state *thread);

/* Lays out the write buffers for a block's extents, and gives their strides. */
void write_buffer_lay_out(const run_state *self, const block *here, int64_t *stride,
                          thread_state *thread);

/* Finishes draining the second write buffer, then swaps the two, and queues the full one for D. */
void write_buffer_submit(char *d, thread_state *thread);

#endif
