/* Planning for the repack kernel, which multiplies 16-bit tensors of any layout and alignment on
 * Hopper's tensor cores. A *box* is a tile with an extent in every mode. Boxes move between global
 * and shared memory in their tensors' own order, and are rearranged there an element at a time.
 *
 * The last box along a mode is moved back until it ends with the tensor. So every box is whole, and
 * the terms that two boxes share are masked in the second.
 *
 * device/scheduler_parameters.h defines side, line and job. The other words are:
 *
 *   raw      an input whose boxes are copied as they lie, and gathered from shared memory
 *   packed   one whose boxes a first kernel has laid out as wgmma reads them
 *   image    D's box in shared memory, in D's order
 *   run      elements of a raw box or an image that are contiguous in both memories
 *   chunk    16 aligned bytes, which one thread moves
 *   k step   one box of the summed modes; a *group* is 16 of its terms
 *   entry    one value of the box's batch modes
 *   slot     the place of a line. An entry's slots are a multiple of 16, so some are empty.
 *   unit     64 slots of one entry's rows, which one warpgroup multiplies by all its columns
 *
 * The search varies a repack_choice. A repack_geometry follows from the choice, the cost model
 * reads the geometry, and the winner is encoded as the kernels' argument. Arrays of three are for
 * A, B and D. */
#ifndef BRIM_CONTRACT_GPU_REPACK_REPACK_H
#define BRIM_CONTRACT_GPU_REPACK_REPACK_H

#include "contract/gpu/cost/correction.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/repack/kernel/parameters.h"

enum { REPACK_MAX_COLUMNS = 256, REPACK_MAX_TERMS = 1024 };

/* kernels.c */

typedef struct repack_kernel {
    int columns, units; /* of a block */
} repack_kernel;

/* The narrowest kernel with at least so many columns, or NULL. */
const repack_kernel *repack_kernel_for(int columns);

/* Each writes a kernel's entry, and returns its source. */
const char *repack_kernel_entry(brim_type type, const repack_kernel *kernel,
                                char entry[KERNEL_ENTRY_CAPACITY]);
const char *repack_pack_entry(char entry[KERNEL_ENTRY_CAPACITY]);

/* problem.c */

typedef struct repack_modes {
    int count;
    unsigned char modes[REPACK_MAX_MODES];
} repack_modes;

static inline void repack_append(repack_modes *self, int mode) {
    self->modes[self->count++] = (unsigned char)mode;
}

typedef struct repack_problem {
    problem problem;
    const brim_device *device;
    double floor_seconds; /* from correction_floor() */
    int extent[REPACK_MAX_MODES], stride[3][REPACK_MAX_MODES];
    double bytes[3];
    int64_t span[3];       /* in elements */
    repack_modes order[3]; /* the modes along which each operand varies, by rising stride */
    /* All the modes of each role, in each operand's order. Those that it lacks come last. */
    repack_modes of_role[3][MODE_ROLE_COUNT];
    bool may_evict;    /* from gpu_may_evict_output() */
    bool allows_image; /* D has the inputs' type, and C is not read */
} repack_problem;

/* False if the kernel cannot do the problem. With `swap` the inputs are exchanged. */
bool repack_problem_init(repack_problem *self, const brim_device *device, const problem *p,
                         bool swap);

static inline bool repack_input_has(const repack_problem *self, int side, int mode) {
    return self->problem.modes[mode].role != (side ? MODE_M : MODE_N);
}

/* An operand's contiguous bytes within the first so many values of each mode. */
memory_run repack_run_in_window(const repack_problem *self, int operand, const int *window);

typedef struct repack_choice {
    int tile[REPACK_MAX_MODES]; /* the box's extent in each mode */
    bool swap, packs[2];
    bool bulk[2];       /* each run of a raw input is one bulk copy */
    bool evicts;        /* L2 drops D's lines first */
    bool prefetches;    /* a chunk that misses L2 fetches its whole cache line */
    bool holds_b;       /* each block keeps one box of B, which must have all the terms */
    bool is_dynamic;    /* the schedule; the model does not tell the two apart */
    int images;         /* 1 or 2, or 0 for direct stores; the stages get the memory that is left */
    int split_waves;    /* split the sum until the jobs fill the GPU this many times; 0 for never */
    int stages, blocks; /* at most; 0 for what suits the GPU */
} repack_choice;

/* layout.c */

/* A raw box or an image in shared memory. */
typedef struct repack_layout {
    int run;            /* in elements */
    repack_modes outer; /* the modes that number the runs */
    int runs, chunks;   /* the second is for each run */
    int alignment;      /* of a run's first chunk */
    bool is_aligned;    /* every run is made of whole chunks */
    bool starts_on_words;
    int stride[REPACK_MAX_MODES], bytes;
    double conflicts; /* how many times the banks must serve a warp's access to single elements */
} repack_layout;

/* `lanes` has the modes of the 8 lines and of the 4 terms or columns that a warp accesses at once.
 * Without it, which is quicker, the padding and the conflicts are guesses. */
void repack_layout_init(const repack_problem *self, const repack_choice *choice, int operand,
                        const repack_modes *const lanes[2], repack_layout *out);

/* geometry.c */

/* Byte offsets in shared memory. */
typedef struct repack_memory {
    unsigned run_table[3], line_table[2], term_table[2], term_edge_table[2];
    unsigned output_table[2], output_edge_table[2];
    unsigned repacked, output, input[2], stage_bytes[2];
    unsigned total;
} repack_memory;

typedef struct repack_geometry {
    const repack_kernel *kernel;
    int extent[MODE_ROLE_COUNT];        /* of the box, over all the modes of each role */
    repack_modes flat[MODE_ROLE_COUNT]; /* the modes of those flat indices */
    int slots[2], row_units, units, groups;
    int boxes[REPACK_MAX_MODES];
    repack_modes grid, summed; /* the modes with several boxes, fastest first */
    int64_t output_boxes, k_steps, k_steps_per_split, splits, jobs;
    int64_t input_boxes[2];
    int box_bytes[2]; /* once packed */
    int blocks, stages, images;
    int loader_warps, repacker_warps, store_warps;
    bool evicts;
    bool is_paired;          /* columns 2j and 2j + 1 are one aligned word of the image */
    repack_layout layout[3]; /* of the raw inputs, and of the image */
    repack_memory memory;
    size_t packed_bytes[2];
} repack_geometry;

/* False if the choice does not fit the kernel or the GPU. One that is not `exact` has guessed
 * layouts, and serves only to predict. */
bool repack_geometry_init(const repack_problem *self, const repack_choice *choice, bool exact,
                          repack_geometry *out);

size_t repack_scratch_bytes(const repack_problem *self, const repack_geometry *geometry);

/* encode.c: all but the pointers, the scalars and `split_stride`. `stored` has the modes of
 * self->problem, and the D that the kernel writes. */
void repack_encode(const repack_problem *self, const problem *stored, const repack_choice *choice,
                   const repack_geometry *geometry, repack_parameters *out);

/* cost.c: the seconds that the formulas give, and those with their correction. The first appends
 * the correction's features to `told`, unless that is NULL. */
double repack_model(const repack_weights *weights, const repack_problem *self,
                    const repack_choice *choice, const repack_geometry *geometry, features *told);
double repack_predict(const repack_weights *weights, const repack_problem *self,
                      const repack_choice *choice, const repack_geometry *geometry);

/* moves.c: each changes a choice for the orientation `self`, with the random state that it is
 * given.
 */

/* Fills in all but `swap`. Unless it `varies`, the box follows the largest operands. */
void repack_start(const repack_problem *self, uint64_t *random, bool varies, repack_choice *choice);

void repack_move(const repack_problem *self, uint64_t *random, repack_choice *choice);

/* For a box that does not fit: it gives up an option, or some terms. */
void repack_shrink(const repack_problem *self, uint64_t *random, repack_choice *choice);

/* search.c */

typedef struct repack_search_request {
    const repack_weights *weights;
    const brim_device *device;
    size_t scratch_limit;
    unsigned seed;
    double seconds_to_beat; /* the search gives up once it is too far from this */
} repack_search_request;

/* Returns the best choice's seconds, or infinity if it finds none. It is deterministic. */
double repack_search(const repack_search_request *request, const problem *p, repack_choice *best);

/* strategy.c: offers a solution for one choice, or none if that does not fit. It is for the tests
 * and for timing the model's samples. */
brim_status repack_offer(brim_device *device, const problem *p, const repack_choice *choice,
                         solution **offer);

#endif
