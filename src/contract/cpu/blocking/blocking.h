/* A blocking cuts a problem into boxes that fit the second-level cache. A kernel works on one box,
 * reading and writing each operand where it lies or through a packed copy in the compute type. */
#ifndef BRIM_CONTRACT_CPU_BLOCKING_BLOCKING_H
#define BRIM_CONTRACT_CPU_BLOCKING_BLOCKING_H

#include "contract/cpu/run/copy.h"

/* Many copies of a D this small cost little. */
enum { SMALL_OUTPUT_BYTES = 32 << 10 };

/* The most blocks that are simply added into one of D. More go through a total, which needs D to
 * stay, and to be packed. */
enum { MOST_RUNNING_BLOCKS = 64 };

typedef struct blocking blocking;

/* A block, as a kernel's cost depends on it. */
typedef struct block_shape {
    double extent[MODE_ROLE_COUNT];
    double vectors;              /* along the lane role */
    int64_t lane_run;            /* elements that the vectors cover in a row */
    int64_t run[SIDE_COUNT];     /* elements in a row along the lane role */
    double aliasing[SIDE_COUNT]; /* 1, or more if the strides crowd into few sets of the cache */
    double cached_bytes[SIDE_COUNT]; /* the room that it takes, with that factor */
} block_shape;

/* The loops of a block by role, with the strides that the kernel sees. */
typedef struct block_loops {
    loop_nest role[MODE_ROLE_COUNT];
} block_loops;

/* What tells the blocked strategies apart. */
typedef struct block_method {
    mode_role lane_role;         /* the modes that run along a vector */
    bool has_lanes[SIDE_COUNT];  /* packed with those modes first */
    bool in_vectors[SIDE_COUNT]; /* must be contiguous along them */
    block_kernel *(*kernel)(const arithmetic_kernels *kernels);
    /* Also gives the length of the longest table. */
    double (*cycles)(const blocking *plan, const block_shape *shape, double *entries);
    void (*tabulate)(const blocking *plan, const block_loops *loops, block_tables *tables);
} block_method;

typedef struct mode_order {
    int count;
    uint8_t mode[PROBLEM_MAX_MODES];
} mode_order;

/* What the search varies, once the orders are fixed. */
typedef struct block_choice {
    int64_t extent[PROBLEM_MAX_MODES];
    bool packed[SIDE_COUNT];
    bool follows_d; /* vectors end where D's runs do, even if the method does not need that */
    bool streams;   /* D is written past the cache, from the kernel or through an outbox */
} block_choice;

/* What follows from a choice. A block is too big to run if its packs outgrow the cache, or its
 * lists the tables. */
typedef struct block_schedule {
    double cycles;       /* from start to finish */
    double block_cycles; /* a block's, without waiting for memory */
    double excess;       /* 1, or the factor by which a block is too big to run */
    bool runnable;
    bool prefetches;          /* or else leaves that to the processor */
    bool prefetches_to_l2;    /* which takes fetched lines the faster, if the kernel leaves room */
    bool reloads_d;           /* the packed D goes back to its place after each block of the sum */
    bool spreads_b;           /* so that the processor can fetch it, even if not the others */
    bool streams_from_kernel; /* with no outbox, given an aligned D */
    int64_t write_buffer_bytes;
    int64_t output_blocks, sum_blocks;
    int64_t kept_for;      /* output blocks in a row that share the kept input's, or 1 */
    int64_t ranges, parts; /* a task is one range of output blocks, over one part of the sum */
} block_schedule;

struct blocking {
    const machine *cpu;
    const block_method *method;
    problem p;
    bool swapped;  /* A and B, against the problem as it was given */
    bool permutes; /* so a run with an alpha of 1 and no C only copies */
    int threads;
    int size;  /* of an element of the compute type */
    int lanes; /* such elements in a vector */
    uint64_t modes_of[SIDE_COUNT];
    double bytes[SIDE_COUNT];
    bool misses_cache[SIDE_COUNT]; /* too big to be still there from its last use */
    bool must_pack[SIDE_COUNT];
    mode_order by_stride[SIDE_COUNT];       /* as each operand lies */
    double least_stride[PROBLEM_MAX_MODES]; /* in any operand */
    mode_order by_least_stride;
    mode_order in_tables; /* within a block */
    mode_order in_packs[SIDE_COUNT];
    mode_order of_blocks;
    int lead;       /* the side whose memory the lanes follow */
    int stationary; /* the side whose block the innermost loops keep; unless it is D, they do not
                       sum */
    block_choice choice;
    block_schedule schedule;
};

static inline int operand_of(int side) {
    return side == SIDE_D ? OPERAND_D : side;
}

static inline int side_of(int operand) {
    return operand >= OPERAND_C ? SIDE_D : operand;
}

static inline int64_t byte_stride(const problem *p, int mode, int operand) {
    return p->modes[mode].stride[operand] * type_size(p->type[operand]);
}

static inline const arithmetic_kernels *blocking_kernels(const blocking *plan) {
    return machine_kernels(plan->cpu, plan->p.compute);
}

static inline int tile_vectors(const blocking *plan) {
    return blocking_kernels(plan)->tile_vectors;
}

/* These fill in a blocking, each after the one before. */
void blocking_start(blocking *plan, const machine *cpu, const block_method *method,
                    const problem *p, int threads);
void blocking_assign_inputs(blocking *plan, bool swapped);
void blocking_order_within(blocking *plan, int lead);
void blocking_order_blocks(blocking *plan, int stationary);
void blocking_guess(blocking *plan, bool splits_sum); /* among the threads */

/* About `factor` times a mode's tile, in equal pieces that suit the register tile. */
int64_t blocking_resized(const blocking *plan, int mode, double factor);

/* False if it finds no runnable blocking that takes fewer than `cycles_to_beat`. */
bool blocking_search(const machine *cpu, const block_method *method, const problem *p,
                     double cycles_to_beat, blocking *best);

/* Recent costs of packing, which hold while the orders within a block do. Starts as zeros. */
enum { PACKING_MEMO_BITS = 7 };
typedef struct packing_cost {
    double cycles, bytes;
} packing_cost;
typedef struct packing_memo {
    uint64_t key[1 << PACKING_MEMO_BITS];
    packing_cost cost[1 << PACKING_MEMO_BITS];
} packing_memo;

/* The cost model: fills plan->schedule from plan->choice. `memo` may be NULL. */
void blocking_estimate(blocking *plan, packing_memo *memo);

/* Lays out the packed copy of a block with these extents, and returns its size. All in bytes. */
int64_t blocking_pack_layout(const blocking *plan, int side, const int64_t *extent,
                             int64_t *stride);

/* Enough bytes for the packed copy of any block, and for a vector that overhangs its end. */
int64_t blocking_pack_capacity(const blocking *plan, int side);

/* Lays out an outbox, which has D's type, and is contiguous wherever the block is in D. */
int64_t blocking_write_buffer_layout(const blocking *plan, const int64_t *extent, int64_t *stride);

/* Describes the copy that packs a block of `operand`, or unpacks it if that is D. With no
 * `own_stride`, the operand has the problem's. */
void blocking_copy(const blocking *plan, int operand, const int64_t *extent,
                   const int64_t *own_stride, const int64_t *packed_stride, copy_request *request);

/* Describes a permutation's one copy, from A to a D with these strides. */
void blocking_direct_copy(const blocking *plan, const int64_t *extent, const int64_t *d_stride,
                          copy_request *request);

/* The memory that a block of one operand covers: equal runs, the first `start` bytes from it. */
typedef struct block_span {
    int64_t start, run_bytes;
    double run_count;
    loop_nest runs; /* on side 0 */
} block_span;

void blocking_span(const blocking *plan, int side, const int64_t *extent, block_span *span);

#endif
