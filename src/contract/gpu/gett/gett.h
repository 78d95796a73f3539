/* Planning for the GETT kernel (see gett_parameters.h). As with the boxes, a choice is what the
 * search varies, its geometry follows from it, and the cost model reads the geometry. */
#ifndef BRIM_CONTRACT_GPU_GETT_GETT_H
#define BRIM_CONTRACT_GPU_GETT_GETT_H

#include "contract/gpu/cost/sectors.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/gett/kernel/parameters.h"

/* A mode, or a factor of one, as a digit of its role's flat index. */
typedef struct flat_digit {
    mode_role role;
    int extent;
    int weight; /* in the flat index: the product of the role's earlier extents */
    int mode, scale;
    int stride[OPERAND_COUNT];
} flat_digit;

/* A problem with its roles flattened. M makes the rows, and N the columns. */
typedef struct gett_problem {
    problem problem;
    const brim_device *device;
    bool swap; /* the inputs were exchanged */
    int size;  /* of an element */
    int extent[MODE_ROLE_COUNT];
    int inner_batches;  /* the first so many batch entries share some operand's sectors */
    bool shifts_stores; /* onto whole sectors, which helps if a warp's rows are contiguous in D */
    double bytes[OPERAND_COUNT];
    int digit_count;
    flat_digit digits[GETT_MAX_DIGITS];
    /* Each operand's digits by rising stride. */
    unsigned char order[OPERAND_COUNT][GETT_MAX_DIGITS];
    int rank[OPERAND_COUNT];
} gett_problem;

/* Orders each role's digits so that a tile has long runs in all operands, most of all in `favoured`
 * if that is not OPERAND_C. False if the kernel cannot do the problem. */
bool gett_problem_init(gett_problem *self, const brim_device *device, const problem *p, bool swap,
                       int favoured);

/* An operand's contiguous bytes among the first so many indices of each role. */
memory_run gett_run_in_window(const gett_problem *self, int operand,
                              const int window[MODE_ROLE_COUNT]);

/* The most elements, along a role, that one aligned copy of up to 16 bytes can bring. */
int gett_vector(const gett_problem *self, int input, mode_role role);

/* Where a warp's 32 copies lie. */
typedef enum gett_pattern {
    PATTERN_ALONG_TERMS,
    PATTERN_ALONG_LINES,
    PATTERN_MIXED, /* 8 lines of 4 terms */
    PATTERN_COUNT
} gett_pattern;

typedef struct gett_choice {
    bool swap;
    int favoured;
    int row_warps;    /* 1, 2, 4 or 8; the rest go along the columns */
    int fragments[2]; /* a tile's, of 16 rows and of 8 columns */
    gett_pattern pattern[2];
    int stages;              /* at most */
    int splits;              /* at most */
    int strip_width, blocks; /* at most; 0 for what suits the GPU */
} gett_choice;

typedef struct gett_geometry {
    int warps[2], tile_lines[2], tiles[2];
    int vector[2];
    int terms_per_split, splits;
    int strip_width;
    int64_t jobs;
    int blocks, stages;
    int table_entries[2];
    unsigned table[2], buffer[2], stage_bytes, shared_bytes;
} gett_geometry;

/* A warp's fragments along one side, at most. */
int gett_most_fragments(const gett_problem *self, int side);

/* False if the choice does not fit the kernel or the GPU. */
bool gett_geometry_init(const gett_problem *self, const gett_choice *choice, gett_geometry *out);

/* The indices of each role that a pattern covers. */
void gett_pattern_window(int input, gett_pattern pattern, int vector, int window[MODE_ROLE_COUNT]);

/* Everything but the pointers and scalars. */
void gett_encode(const gett_problem *self, const gett_choice *choice, const gett_geometry *geometry,
                 gett_parameters *out);

double gett_predict(const gpu_weights *weights, const gett_problem *self, const gett_choice *choice,
                    const gett_geometry *geometry);

/* Returns the best choice's seconds, or infinity if the kernel cannot do the problem. */
double gett_search(const gpu_weights *weights, const brim_device *device, const problem *p,
                   int favoured, gett_choice *best);

/* Offers a step for one choice, or none if it does not fit. Tests and the model's fit use this. */
brim_status gett_offer(brim_device *device, const problem *p, const gett_choice *choice,
                       solution **offer);

void gett_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]);

#endif
