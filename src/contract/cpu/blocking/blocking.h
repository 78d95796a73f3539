/* Cache blocking, which the outer, elementwise and dot strategies share.
 *
 * A *block* is a part of the problem, a range of each mode, that fits a core's L2 cache. A
 * *blocking* is one way to cut a problem into blocks: their extents, their order, and how each
 * operand is read. A kernel computes one block at a time.
 *
 * A *side* is one of the three arrays that a kernel sees: A, B or D. C counts as D. A side is used
 * *in place*, or it is *packed*: copied block by block to a dense array of the compute type. A
 * *run* is a stretch of contiguous elements.
 *
 * The *lane role* is the role (batch, M or K) of the modes that lie along the lanes of a vector.
 * Those modes are first ordered as they lie in the *lead* side. The block of the *stationary* side
 * stays in the cache while the others change. An *edge* block is the last along some mode, and may
 * be short.
 *
 * To *stream* D is to write it with non-temporal stores, either from the kernel or from a *write
 * buffer* that drains during the next block. To *spread* B is to order its columns so that it is
 * read as a few long runs, which the hardware prefetcher follows. */
#ifndef BRIM_CONTRACT_CPU_BLOCKING_BLOCKING_H
#define BRIM_CONTRACT_CPU_BLOCKING_BLOCKING_H

#include "contract/cpu/run/copy.h"

/* A D this small is cheap to copy for each part of a split sum. */
enum { SMALL_OUTPUT_BYTES = 32 << 10 };

/* The most blocks of a sum that may be added straight into D. To stay accurate, a longer sum goes
 * through a compensated total, which needs D to be stationary and packed. */
enum { MOST_RUNNING_BLOCKS = 64 };

typedef struct blocking blocking;

/* What the cost model needs to know of a full block. */
typedef struct block_shape {
    double extent[MODE_ROLE_COUNT];
    double vectors;                  /* along the lane role */
    int64_t lane_run;                /* consecutive elements that the vectors cover */
    int64_t run[SIDE_COUNT];         /* contiguous elements along the lane role */
    double aliasing[SIDE_COUNT];     /* 1, or more if the strides hit few cache sets */
    double cached_bytes[SIDE_COUNT]; /* the cache that it takes, times `aliasing` */
} block_shape;

/* The loops of a block by role, with the strides that the kernel sees. */
typedef struct block_loops {
    loop_nest role[MODE_ROLE_COUNT];
} block_loops;

/* What tells the blocked strategies apart. */
typedef struct block_method {
    mode_role lane_role;         /* the modes that lie along a vector */
    bool has_lanes[SIDE_COUNT];  /* the side is packed with those modes innermost */
    bool in_vectors[SIDE_COUNT]; /* the side must be contiguous along them */
    block_kernel *(*kernel)(const arithmetic_kernels *kernels);
    /* The kernel's cycles for a full block. *entries gets the length of its longest table. */
    double (*cycles)(const blocking *plan, const block_shape *shape, double *entries);
    /* Fills the kernel's tables for a block with these loops. */
    void (*tabulate)(const blocking *plan, const block_loops *loops, block_tables *tables);
} block_method;

/* Indices of a problem's modes, innermost first. They are bytes, since the search copies many. */
typedef struct mode_sequence {
    int count;
    uint8_t mode[PROBLEM_MAX_MODES];
} mode_sequence;

/* What the search varies, once the orders are fixed. */
typedef struct block_choice {
    int64_t extent[PROBLEM_MAX_MODES];
    bool packed[SIDE_COUNT];
    bool follows_d; /* vectors end where D's runs do, though the method does not need it */
    bool streams;   /* D is streamed */
} block_choice;

/* What the cost model derives from a choice. A block is too big to run if its packed copies outgrow
 * the L2 cache, or its tables TABLE_LIMIT. */
typedef struct block_schedule {
    double cycles;       /* of the whole run */
    double block_cycles; /* of one block, less any wait for memory */
    double excess;       /* 1, or the factor by which a block is too big to run */
    bool runnable;
    bool prefetches;          /* the next block, in software */
    bool prefetches_to_l2;    /* rather than to L1, which a busy kernel needs for itself */
    bool prefetches_d_early;  /* a packed D too is prefetched a block ahead */
    bool reloads_d;           /* D is unpacked and packed again between blocks of the sum */
    bool spreads_b;           /* B is then left to the hardware prefetcher */
    bool streams_from_kernel; /* with no write buffer, if D turns out to be aligned */
    int64_t write_buffer_bytes;
    int64_t output_blocks, sum_blocks;
    int64_t kept_for;      /* consecutive output blocks that share the stationary input, or 1 */
    int64_t ranges, parts; /* a task is one range of output blocks, over one part of the sum */
} block_schedule;

struct blocking {
    const machine *cpu;
    const block_method *method;
    problem p;
    bool swapped;  /* A and B have been exchanged */
    bool permutes; /* one input and no sum: with alpha 1 and no C, a run only copies */
    int threads;
    int size;  /* of an element of the compute type */
    int lanes; /* such elements in a vector */
    uint64_t modes_of[SIDE_COUNT];
    double bytes[SIDE_COUNT];
    bool misses_cache[SIDE_COUNT]; /* too big to stay in L2 from one use to the next */
    bool must_pack[SIDE_COUNT];
    mode_sequence by_stride[SIDE_COUNT];    /* as each side lies in memory */
    double least_stride[PROBLEM_MAX_MODES]; /* each mode's, over the sides that have it */
    mode_sequence by_least_stride;
    mode_sequence in_tables; /* within a block */
    mode_sequence in_packs[SIDE_COUNT];
    mode_sequence of_blocks;
    int stationary; /* a side; if it is an input, the sum's blocks are the outermost loops */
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

typedef enum guess_kind {
    GUESS_EVEN,      /* a block has about as many terms as rows and columns */
    GUESS_LONG_SUM,  /* it has many more terms, so that D is visited less often */
    GUESS_SPLIT_SUM, /* threads may share one output's sum */
} guess_kind;

/* A blocking is filled in by the next five functions, in this order. */

/* Copies the problem, and notes what depends on no choice. */
void blocking_start(blocking *plan, const machine *cpu, const block_method *method,
                    const problem *p, int threads);

/* Decides which input plays A. Computes each side's modes, size and order in memory. */
void blocking_assign_inputs(blocking *plan, bool swapped);

/* Orders the modes within a block and in each packed copy, and finds the sides that must be
 * packed. */
void blocking_order_within(blocking *plan, int lead);

/* Orders the loops over blocks, so that the stationary side's block changes least often. */
void blocking_order_blocks(blocking *plan, int stationary);

/* Sets plan->choice by rules of thumb. */
void blocking_guess(blocking *plan, guess_kind kind);

/* Replaces the order within a block by any that starts with the lane role's modes, and finds again
 * what follows from it. */
void blocking_reorder(blocking *plan, const mode_sequence *order);

/* A block extent for `mode` of about `factor` times the present one. It cuts the mode into near
 * equal pieces, and suits the register tile. */
int64_t blocking_resized(const blocking *plan, int mode, double factor);

/* Finds the blocking with the lowest predicted time. Returns false if it finds no runnable one that
 * takes fewer than `cycles_to_beat`. */
bool blocking_search(const machine *cpu, const block_method *method, const problem *p,
                     double cycles_to_beat, blocking *best);

/* A cache of packing costs, by side, order and block extents. It starts as zeros, and must be
 * cleared when the inputs are exchanged. */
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

/* Lays out a write buffer, and returns its size. It has D's type, and is contiguous wherever the
 * block is contiguous in D. */
int64_t blocking_write_buffer_layout(const blocking *plan, const int64_t *extent, int64_t *stride);

/* Describes the copy that packs a block of `operand`, or unpacks it if that is D. `own_stride`
 * replaces the operand's strides, unless it is NULL. */
void blocking_copy(const blocking *plan, int operand, const int64_t *extent,
                   const int64_t *own_stride, const int64_t *packed_stride, copy_request *request);

/* Describes a permutation's one copy, from A to a D with these strides. */
void blocking_direct_copy(const blocking *plan, const int64_t *extent, const int64_t *d_stride,
                          copy_request *request);

/* The memory that a block of one side covers, as runs of equal length. The lowest begins `start`
 * bytes from the block's first element. Runs less than a cache line apart count as one. */
typedef struct block_span {
    int64_t start, run_bytes;
    double run_count;
    loop_nest runs; /* their starts, in stride[0] */
} block_span;

void blocking_span(const blocking *plan, int side, const int64_t *extent, block_span *span);

#endif
