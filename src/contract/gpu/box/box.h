/* Planning for the box kernels (see box_parameters.h). A choice is what the search varies; its
 * geometry follows from it; the cost model reads the geometry; and the winner is encoded. */
#ifndef BRIM_CONTRACT_GPU_BOX_BOX_H
#define BRIM_CONTRACT_GPU_BOX_BOX_H

#include "contract/gpu/box/kernel/parameters.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "tensor/type.h"

typedef enum box_kind { BOX_ELEMENTWISE, BOX_MMA, BOX_MMA_WS, BOX_KIND_COUNT } box_kind;

/* One compiled variant, for a few stored types. */
typedef struct box_kernel {
    box_kind kind;
    unsigned types;    /* a bit for each brim_type */
    int rows, columns; /* a warp's fragments; for lanes, `rows` is a thread's outputs at once */
    int blocks;        /* of BOX_MAX_THREADS, that its registers let one multiprocessor hold */
} box_kernel;

extern const box_kernel box_kernels[];
extern const int box_kernel_count;

static inline bool box_kernel_serves(const box_kernel *kernel, box_kind kind, brim_type stored) {
    return kernel->kind == kind && (kernel->types >> stored & 1);
}

/* The kernel's source and its entry. */
const char *box_kernel_entry(const box_kernel *kernel, brim_type stored, int input_count,
                             char entry[KERNEL_ENTRY_CAPACITY]);

/* A problem, with what every box of it needs to know. */
typedef struct box_problem {
    problem problem;
    const brim_device *device;
    brim_type stored;                                                 /* in shared memory */
    int order[OPERAND_COUNT][PROBLEM_MAX_MODES], rank[OPERAND_COUNT]; /* problem_memory_order() */
    double bytes[OPERAND_COUNT];
    bool addend_like_output; /* in type and strides */
    bool output_is_native;   /* as in epilogue_parameters */
} box_problem;

/* False if the kind cannot do it. */
bool box_problem_init(box_problem *self, const brim_device *device, const problem *p,
                      box_kind kind);

/* The same for the problem as it is, and with its inputs exchanged. */
bool box_orientations_init(box_problem orientations[2], const brim_device *device, const problem *p,
                           box_kind kind);

static inline bool box_is_aligned(const problem *p, int operand, int elements) {
    return p->alignment[operand] >= elements * type_size(p->type[operand]);
}

/* As ceil_div(), in the 32 bits that the search divides quicker. */
static inline int box_divide_up(int value, int divisor) {
    return (value + divisor - 1) / divisor;
}

typedef struct box_choice {
    box_kind kind;
    int tile[PROBLEM_MAX_MODES]; /* the box's extents */
    int fragments;               /* a number in box_kernels, or 0 for those that fit best */
    int threads;                 /* that compute */
    int stages;
    int jobs_per_block; /* 0 for as many blocks as the GPU holds at once */
    int split_waves;    /* split the sum until the jobs fill the GPU this many times; 0 for never */
    bool direct;        /* store D from the fragments, without staging */
    bool packed;        /* stage D's finished elements, and write them with a shifted walk */
    bool shifted;       /* copy the inputs with shifted walks, where that widens the copies */
    bool swap;          /* the choice is for the problem with A and B exchanged */
} box_choice;

/* How threads cover some digits: all of those before `split`, and `piece` of that one. */
typedef struct box_cover {
    int split, piece;
    int threads, iterations;
} box_cover;

box_cover box_cover_digits(const int *extents, int count, int threads);

/* One operand's box. */
typedef struct box_shape {
    int elements;
    int64_t run_bytes; /* contiguous in global memory */
    int run_alignment; /* bytes, up to 128 */
    /* Inputs: a copy moves `vector` elements, or converts one if that is 0. The first `group` modes
     * in memory order count as one digit, and have no padding among them in shared memory. */
    int vector, group;
    int chunks;   /* in a run, for a shifted walk; else 0 */
    int reserved; /* elements of shared memory, with room for padding */
    bool resident;
    box_cover cover;
} box_shape;

/* Fills in all but `elements`, which it reads. */
void box_shape_init(const box_problem *self, const box_choice *choice, int operand,
                    box_shape *shape);

/* Where each thing starts in shared memory. */
typedef struct box_shared_map {
    unsigned walk_table[OPERAND_COUNT]; /* C's is for its own offsets, or 0 */
    unsigned job_table, term_table, row_table, column_table, batch_table;
    unsigned scratch; /* for joining sums, or for staging; or 0 */
    unsigned buffer[2], stage_bytes[2];
    unsigned total;
} box_shared_map;

typedef struct box_geometry {
    const box_kernel *kernel;
    int extent[MODE_ROLE_COUNT];
    box_shape shape[OPERAND_COUNT];   /* not C's */
    int64_t count[PROBLEM_MAX_MODES]; /* boxes along each mode */
    int grid[BOX_MAX_GRID_MODES];     /* the modes with several: D's, fastest first, then K's */
    int output_grid_modes, grid_modes;
    int64_t output_boxes, steps, k_steps_per_split, splits, blocks, jobs_per_block;
    int resident_blocks; /* on one multiprocessor */
    int term_leader;     /* the input whose memory order the terms follow */
    /* Lanes: the sum's first digit, and the threads along it and along the rest. */
    int run_length, run_threads, runs_at_once;
    /* Tensor cores. */
    int row_units, column_units, units;
    bool paired_columns;
    box_shared_map shared;
} box_geometry;

/* The bytes of an element of an input's box, or of a staged D's. */
int box_held_size(const box_problem *self, const box_choice *choice, int operand);

/* The least stride from `stride` on that keeps a mode's runs shifted as in global memory. */
static inline int box_shifted_stride(int stride, int64_t global_stride, int vector) {
    return stride + (int)((global_stride - stride) & (vector - 1));
}

/* False if the choice does not fit the kernels or the GPU. */
bool box_geometry_init(const box_problem *self, const box_choice *choice, box_geometry *out);

/* The modes of a role that have more than one element in the box, fastest first, as the kernel
 * flattens them. Returns their number. */
int box_flat_modes(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                   mode_role role, int modes[PROBLEM_MAX_MODES]);

/* Each mode's stride, in elements, in the shared-memory box of an input or of a staged D. */
void box_pad(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
             int operand, int stride[PROBLEM_MAX_MODES]);

/* Everything but the pointers and scalars. With splits, D is their dense partial sums. */
void box_encode(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                box_parameters *out);

double box_predict(const gpu_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry);

enum { BOX_MOST_TRIES = 500 };

/* The search is the same every time for one seed, and looks at about `tries` boxes. Returns the
 * seconds, or infinity if none fits. */
double box_search(const gpu_weights *weights, const box_problem orientations[2], box_kind kind,
                  int tries, unsigned seed, box_choice *best);

/* Offers a step for one choice, or none if it does not fit. Tests and the model's fit use this. */
brim_status box_offer(brim_device *device, const problem *p, const box_choice *choice,
                      solution **offer);

#endif
