/* Planning for the GETT kernel ("GEMM-like tensor-tensor"), which runs any layout as a GEMM.
 *
 * The modes of each role are flattened into one index: M makes the *rows*, N the *columns*, and K
 * the *terms*. The kernel gathers tiles of those from wherever their elements lie. Unlike a box, a
 * tile wastes nothing on extents that it does not divide, so it wins where arithmetic is the limit.
 *
 * device/scheduler_parameters.h defines side, line, job and strip. The other words are:
 *
 *   digit     a mode, or a factor of one, within its role's flat index
 *   k step    GETT_K_STEP_TERMS terms, which fill one stage of the ring
 *   segment   one product of a sum of several, which share their rows and columns (product_sum.c)
 *   tail      a last wave of jobs that are cut into pieces, to fill the GPU (kernel/scheduler.cuh)
 *   window    the first so many indices of each role
 *
 * The search varies a gett_choice. A gett_geometry follows from the choice, the cost model reads
 * the geometry, and the winner is encoded as the kernel's argument. */
#ifndef BRIM_CONTRACT_GPU_GETT_GETT_H
#define BRIM_CONTRACT_GPU_GETT_GETT_H

#include "contract/gpu/cost/correction.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/gett/kernel/parameters.h"

/* kernels.c */

/* These write the kernel's entry, and return its source. The second has several segments. */
const char *gett_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]);
const char *gett_sum_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]);

/* problem.c */

typedef struct flat_digit {
    mode_role role;
    int extent;
    int flat_stride; /* in its role's index: the product of the earlier digits' extents */
    int mode, scale; /* it counts that mode's indices in multiples of `scale` */
    int stride[OPERAND_COUNT];
} flat_digit;

/* A problem with its roles flattened. */
typedef struct gett_problem {
    problem problem;
    const brim_device *device;
    double floor_seconds; /* from correction_floor() */
    bool evicts_output;   /* from gpu_should_evict_output() */
    bool swap;            /* the inputs were exchanged */
    int size;             /* of an element */
    int extent[MODE_ROLE_COUNT];
    /* Each so many batch entries in a row share some operand's sectors, and so run together. */
    int inner_batches;
    bool aligns_to_sectors; /* a warp's rows are contiguous in D; see kernel/store.cuh */
    double bytes[OPERAND_COUNT];
    int digit_count;
    flat_digit digits[GETT_MAX_DIGITS];
    /* Each operand's digits by rising stride. */
    unsigned char order[OPERAND_COUNT][GETT_MAX_DIGITS];
    int rank[OPERAND_COUNT];
} gett_problem;

enum { GETT_FAVOUR_NONE = OPERAND_C };

/* Orders each role's digits so that a tile has long contiguous runs in every operand, and most of
 * all in the operand `favoured`. False if the kernel cannot do the problem. */
bool gett_problem_init(gett_problem *self, const brim_device *device, const problem *p, bool swap,
                       int favoured);

/* The same for a problem that has the leader's modes, at the same places, but for the summed ones.
 * It gets the leader's rows, columns and batch. */
bool gett_problem_follow(gett_problem *self, const gett_problem *leader, const problem *p);

/* An operand's contiguous bytes within a window. */
memory_run gett_run_in_window(const gett_problem *self, int operand,
                              const int window[MODE_ROLE_COUNT]);

/* How a producer warp's 32 copies lie in a tile. */
typedef enum gett_pattern {
    PATTERN_ALONG_TERMS,
    PATTERN_ALONG_LINES,
    PATTERN_MIXED, /* 8 lines of 4 terms */
    PATTERN_COUNT
} gett_pattern;

/* The most elements that one of a pattern's aligned copies, of up to 16 bytes, can move. */
int gett_vector(const gett_problem *self, int input, gett_pattern pattern);

typedef struct gett_choice {
    bool swap;
    int favoured;
    int row_warps;    /* 1, 2, 4 or 8; the rest of the consumers go along the columns */
    int fragments[2]; /* in a tile: of 16 rows, and of 8 columns */
    gett_pattern pattern[2];
    bool through_l1[2];      /* copies of 16 bytes too, which can pay if they split sectors */
    bool prefetches;         /* a copy that misses L2 fetches its whole cache line */
    bool has_tail;           /* only if the sum is not split */
    int stages;              /* at most */
    int splits;              /* at most */
    int strip_width, blocks; /* at most; 0 for what suits the GPU */
    int table_entries[2];    /* at least */
} gett_choice;

/* geometry.c */

/* All are 0 if there is no tail. */
typedef struct gett_tail {
    int jobs, heads_per_job, pieces_per_job, head_terms;
    int remainders_per_block;
    size_t sums_bytes, counters;
} gett_tail;

typedef struct gett_geometry {
    int warps[2], tile_lines[2], tiles[2];
    int vector[2];
    int terms_per_split, splits;
    int strip_width, rotation;
    int64_t jobs;
    int blocks, stages;
    gett_tail tail;
    int table_entries[2];
    unsigned table[2], buffer[2], stage_bytes, shared_bytes;
} gett_geometry;

/* The most fragments that a warp can have along one side. */
int gett_most_fragments(const gett_problem *self, int side);

/* False if the choice does not fit the kernel or the GPU. */
bool gett_geometry_init(const gett_problem *self, const gett_choice *choice, gett_geometry *out);

/* How many whole jobs' terms the busiest block sums. */
double gett_waves(const gett_problem *self, const gett_geometry *geometry);

size_t gett_scratch_bytes(const gett_problem *self, const gett_geometry *geometry);

/* The window that one warp's copies cover. */
void gett_pattern_window(int side, gett_pattern pattern, int vector, int window[MODE_ROLE_COUNT]);

static inline mode_role gett_line_role(int side) {
    return side ? MODE_N : MODE_M;
}

/* encode.c: all of the argument but the pointers, the scalars and `split_stride`. */
void gett_encode(const gett_problem *self, const gett_choice *choice, const gett_geometry *geometry,
                 gett_parameters *out);

/* The same for one segment, whose digits go after the *used that the indices have. */
void gett_encode_segment(const gett_problem *self, const gett_choice *choice,
                         const gett_geometry *geometry, int *used, gett_indices *indices,
                         gett_segment *out);

/* cost.c: the seconds that the formulas give, and those with their correction. The first appends
 * the correction's features to `told`, unless that is NULL. */
double gett_model(const gett_weights *weights, const gett_problem *self, const gett_choice *choice,
                  const gett_geometry *geometry, features *told);
double gett_predict(const gett_weights *weights, const gett_problem *self,
                    const gett_choice *choice, const gett_geometry *geometry);

/* search.c: returns the best choice's seconds, or infinity if the kernel cannot do the problem.
 * With GETT_FAVOUR_NONE the choice may still favour an operand. */
double gett_search(const gett_weights *weights, const brim_device *device, const problem *p,
                   int favoured, size_t scratch_limit, gett_choice *best);

/* Sets a choice's copies to go along each input's fastest digit. */
void gett_choose_natural_copies(const gett_problem *flat, gett_choice *choice);

/* strategy.c: offers a solution for one choice, or none if that does not fit. It is for the tests
 * and for timing the model's samples. */
brim_status gett_offer(brim_device *device, const problem *p, const gett_choice *choice,
                       solution **offer);

#endif
