/* Planning for the box kernels, which contract any layout without a permuted copy.
 *
 * A *box* is a tile with an extent in every mode, so it cuts a box out of each of A, B and D. A
 * block copies the inputs' boxes to shared memory, each in its own memory order, multiplies there,
 * and writes D's box in D's order.
 *
 *   grid mode    a mode with more than one box
 *   k step       one box of the summed modes; a *term* is one of its summed indices
 *   job          one box of D, summed over the k steps of one split (see split_k.h)
 *   stage        shared memory for the inputs' boxes of one k step
 *   run          elements of an operand's box that are contiguous in global memory
 *   thread map   which thread moves which elements of a box, and in which *iteration*
 *   shifted      a thread map that moves aligned 16-byte *chunks* although the runs are unaligned:
 *                each run has the same misalignment in shared memory as in global memory
 *   warp tile    the fragments of 16 x 8 sums that one warp of an mma kernel holds at a time
 *   orientation  the problem as it is, or with A and B exchanged
 *
 * The search varies a box_choice. A box_geometry follows from the choice, the cost model reads the
 * geometry, and the winner is encoded as the kernel's argument. */
#ifndef BRIM_CONTRACT_GPU_BOX_BOX_H
#define BRIM_CONTRACT_GPU_BOX_BOX_H

#include "contract/gpu/box/kernel/parameters.h"
#include "contract/gpu/cost/correction.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "tensor/type.h"

/* Each kind is one strategy. WS is warp-specialized. */
typedef enum box_kind { BOX_ELEMENTWISE, BOX_MMA, BOX_MMA_WS, BOX_KIND_COUNT } box_kind;

/* kernels.c */

/* One set of template arguments, compiled for each of a few types. */
typedef struct box_kernel {
    box_kind kind;
    unsigned types; /* a bit for each brim_type that it may store in shared memory */
    /* The fragments of a warp tile. For BOX_ELEMENTWISE, `rows` is a thread's outputs at once. */
    int rows, columns;
    int blocks; /* how many blocks of BOX_MAX_THREADS its registers let an SM hold */
} box_kernel;

extern const box_kernel box_kernels[];
extern const int box_kernel_count;

static inline bool box_kernel_serves(const box_kernel *kernel, box_kind kind, brim_type stored) {
    return kernel->kind == kind && (kernel->types >> stored & 1);
}

/* Writes the kernel's entry, and returns its source. */
const char *box_kernel_entry(const box_kernel *kernel, brim_type stored, int input_count,
                             char entry[KERNEL_ENTRY_CAPACITY]);

/* problem.c */

/* A problem, with the facts about it that do not depend on the box. */
typedef struct box_problem {
    problem problem;
    const brim_device *device;
    double floor_seconds; /* from correction_floor() */
    bool evicts_output;   /* from gpu_should_evict_output() */
    brim_type stored;     /* the inputs' type in shared memory */
    gpu_unit unit;        /* that multiplies them */
    double slowdown;      /* its gpu_slowdown() */
    /* From problem_memory_order(). */
    int order[OPERAND_COUNT][PROBLEM_MAX_MODES], rank[OPERAND_COUNT];
    double bytes[OPERAND_COUNT];
    bool addend_like_output;     /* C has D's type and strides */
    bool output_has_kernel_type; /* C and D have the type `stored`, and are aligned to its size */
} box_problem;

/* False if that kind of kernel cannot do the problem. */
bool box_problem_init(box_problem *self, const brim_device *device, const problem *p,
                      box_kind kind);

/* The same for both orientations. BOX_ELEMENTWISE has only the first. */
bool box_orientations_init(box_problem orientations[2], const brim_device *device, const problem *p,
                           box_kind kind);

static inline bool box_is_aligned(const problem *p, int operand, int elements) {
    return p->alignment[operand] >= elements * type_size(p->type[operand]);
}

static inline int box_larger_input(const box_problem *self) {
    return self->problem.input_count > 1 && self->bytes[OPERAND_B] > self->bytes[OPERAND_A];
}

/* As ceil_div(), in 32 bits, which makes the search faster. */
static inline int box_divide_up(int value, int divisor) {
    return (value + divisor - 1) / divisor;
}

typedef struct box_choice {
    box_kind kind;
    int tile[PROBLEM_MAX_MODES]; /* the box's extent in each mode */
    int kernel_index;            /* in box_kernels, or 0 for the kernel that fits best */
    int threads;                 /* that compute, so without any producers */
    int stages;
    int jobs_per_block; /* 0 for persistent blocks, as many as the GPU holds at once */
    int split_waves;    /* split the sum until the jobs fill the GPU this many times; 0 for never */
    /* How an mma kernel stores D; with neither, it is buffered. See kernel/store_mma.cuh. */
    bool direct, packed;
    bool shifted; /* use shifted thread maps for the inputs, where that makes the copies wider */
    bool swap;    /* the orientation */
    bool hints;   /* give L2 the cache hints that suit the box */
} box_choice;

/* shape.c */

/* How a thread map divides some digits. The threads span the first `whole_digits`, and `piece`
 * values of the next one. The iterations span the rest. */
typedef struct box_partition {
    int whole_digits, piece;
    int threads, iterations;
} box_partition;

/* `threads` is the most that it may use. */
box_partition box_partition_digits(const int *extents, int count, int threads);

/* One operand's box. */
typedef struct box_shape {
    int elements;
    int64_t run_bytes;
    int run_alignment; /* bytes, up to 128 */
    /* A copy moves `vector` elements, or converts one element if that is 0. A vector may span the
     * first `vector_modes` modes in memory order, so these count as one digit, and have no padding
     * between them in shared memory. */
    int vector, vector_modes;
    int chunks;          /* in a run, if the thread map is shifted; else 0 */
    int reserved;        /* elements of shared memory, padding included */
    bool is_loaded_once; /* the box is the whole operand */
    box_partition partition;
} box_shape;

/* Fills in all but `elements`, which it reads. */
void box_shape_init(const box_problem *self, const box_choice *choice, int operand,
                    box_shape *shape);

/* The size in shared memory of an element of an input's box, or of D's in the output buffer. */
int box_shared_element_size(const box_problem *self, const box_choice *choice, int operand);

/* The least stride from `stride` on that misaligns a mode's runs as they are in global memory. */
static inline int box_shifted_stride(int stride, int64_t global_stride, int vector) {
    return stride + (int)((global_stride - stride) & (vector - 1));
}

/* geometry.c */

/* Byte offsets in shared memory. */
typedef struct box_shared_layout {
    unsigned map_table[OPERAND_COUNT]; /* C's is 0 if C is laid out as D */
    unsigned job_table, term_table, row_table, column_table, batch_table;
    unsigned scratch; /* the join buffer or the output buffer; 0 if there is none */
    unsigned buffer[2], stage_bytes[2];
    unsigned total;
} box_shared_layout;

typedef struct box_geometry {
    const box_kernel *kernel;
    int extent[MODE_ROLE_COUNT];      /* of the box, over all the modes of each role */
    box_shape shape[OPERAND_COUNT];   /* not C's */
    int64_t count[PROBLEM_MAX_MODES]; /* boxes along each mode */
    int grid[BOX_MAX_GRID_MODES];     /* D's grid modes, fastest first, then the summed ones */
    int output_grid_modes, grid_modes;
    int64_t output_boxes, k_steps, k_steps_per_split, splits, blocks, jobs_per_block;
    int resident_blocks; /* on one SM */
    int term_leader;     /* the input whose memory order the terms follow */
    /* For the elementwise kernel: see box_elementwise_parameters. */
    int inner_terms, inner_threads, outer_threads;
    /* For the mma kernels: see box_warp_tiles. */
    int tiles_along_rows, tiles_along_columns, warp_tiles;
    bool paired_columns;
    box_shared_layout shared;
} box_geometry;

/* False if the choice does not fit the kernels or the GPU. */
bool box_geometry_init(const box_problem *self, const box_choice *choice, box_geometry *out);

/* The modes of a role that have more than one element in the box, fastest first, as the kernel
 * flattens them. Returns their number. */
int box_flat_modes(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                   mode_role role, int modes[PROBLEM_MAX_MODES]);

/* The count of boxes from one box to the next that continues its runs of an operand, or 1. Along a
 * summed mode, which *is_summed tells, those are one block's k steps. */
double box_boxes_until_continued(const box_problem *self, const box_choice *choice,
                                 const box_geometry *geometry, int operand, bool *is_summed);

/* Whether an input's copies have L2 fetch whole cache lines, which DRAM delivers faster. */
bool box_prefetches(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                    int input);

/* padding.c: each mode's stride in shared memory, in elements, for an input or a buffered D. */
void box_pad(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
             int operand, int stride[PROBLEM_MAX_MODES]);

/* encode.c: all of the argument but the pointers and scalars. With split-K, the problem's D must be
 * one split's partial sums. */
void box_encode(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                box_parameters *out);

/* cost.c: the seconds that the formulas give, and those with their correction. The first appends
 * the correction's features to `told`, unless that is NULL. */
double box_model(const box_weights *weights, const box_problem *self, const box_choice *choice,
                 const box_geometry *geometry, features *told);
double box_predict(const box_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry);

/* features.c */
void box_add_features(const box_problem *self, const box_choice *choice,
                      const box_geometry *geometry, features *out);

/* search.c */

enum { BOX_MOST_TRIES = 500 };

typedef struct box_search_request {
    const box_weights *weights;
    box_kind kind;
    int tries; /* about so many boxes are predicted */
    unsigned seed;
    /* The search gives up once it is too far from `seconds_to_beat`, which may be infinite. */
    double seconds_to_beat, least_seconds;
} box_search_request;

/* Returns the best choice's seconds, or infinity if no box fits. It is deterministic. */
double box_search(const box_search_request *request, const box_problem orientations[2],
                  box_choice *best);

/* strategy.c: offers a solution for one choice, or none if that does not fit. It is for the tests
 * and for timing the model's samples. */
brim_status box_offer(brim_device *device, const problem *p, const box_choice *choice,
                      solution **offer);

#endif
