/* Planning for the gather kernel (see gather_parameters.h). As with the boxes, a choice is what the
 * search varies, its geometry follows from it, and the cost model reads the geometry. */
#ifndef BRIM_CONTRACT_GPU_GATHER_H
#define BRIM_CONTRACT_GPU_GATHER_H

#include "contract/gpu/output.h"
#include "contract/gpu/traffic.h"
#include "contract/gpu/weights.h"

#include "contract/gpu/gather_parameters.h"

/* A mode, or a factor of one, as a digit of its role's flat index. */
typedef struct flat_digit {
    mode_role role;
    int extent;
    int weight; /* in the flat index: the product of the role's earlier extents */
    int mode, scale;
    int stride[OPERAND_COUNT];
} flat_digit;

/* A problem with its roles flattened. M makes the rows, and N the columns. */
typedef struct gather_problem {
    problem problem;
    const brim_device *device;
    bool swap; /* the inputs were exchanged */
    int size;  /* of an element */
    int extent[MODE_ROLE_COUNT];
    int near_batches;   /* the first so many batch entries share some operand's sectors */
    bool shifts_stores; /* onto whole sectors, which helps if a warp's rows are contiguous in D */
    double bytes[OPERAND_COUNT];
    int digit_count;
    flat_digit digits[GATHER_MAX_DIGITS];
    /* Each operand's digits by rising stride. */
    unsigned char order[OPERAND_COUNT][GATHER_MAX_DIGITS];
    int rank[OPERAND_COUNT];
} gather_problem;

/* Orders each role's digits so that a tile has long runs in all operands, most of all in `favoured`
 * if that is not OPERAND_C. False if the kernel cannot do the problem. */
bool gather_flatten(gather_problem *self, const brim_device *device, const problem *p, bool swap,
                    int favoured);

/* An operand's contiguous bytes among the first so many indices of each role. */
memory_run gather_measure_run(const gather_problem *self, int operand,
                              const int window[MODE_ROLE_COUNT]);

/* The most elements, along a role, that one aligned copy of up to 16 bytes can bring. */
int gather_vector(const gather_problem *self, int input, mode_role role);

/* Where a warp's 32 copies lie. */
typedef enum gather_patch {
    PATCH_ALONG_TERMS,
    PATCH_ALONG_LINES,
    PATCH_MIXED, /* 8 lines of 4 terms */
    PATCH_COUNT
} gather_patch;

typedef struct gather_choice {
    bool swap;
    int favoured;
    int row_warps;    /* 1, 2, 4 or 8; the rest go along the columns */
    int fragments[2]; /* a tile's, of 16 rows and of 8 columns */
    gather_patch patch[2];
    int stages;              /* at most */
    int splits;              /* at most */
    int strip_width, blocks; /* at most; 0 for what suits the GPU */
} gather_choice;

typedef struct gather_geometry {
    int warps[2], tile_lines[2], tiles[2];
    int vector[2];
    int terms_per_split, splits;
    int strip_width;
    int64_t jobs;
    int blocks, stages;
    int table_entries[2];
    unsigned table[2], buffer[2], stage_bytes, shared_bytes;
} gather_geometry;

/* A warp's fragments along one side, at most. */
int gather_most_fragments(const gather_problem *self, int side);

/* False if the choice does not fit the kernel or the GPU. */
bool gather_measure(const gather_problem *self, const gather_choice *choice, gather_geometry *out);

/* The indices of each role that a patch covers. */
void gather_patch_window(int input, gather_patch patch, int vector, int window[MODE_ROLE_COUNT]);

/* Everything but the pointers and scalars. */
void gather_encode(const gather_problem *self, const gather_choice *choice,
                   const gather_geometry *geometry, gather_parameters *out);

double gather_predict(const gpu_weights *weights, const gather_problem *self,
                      const gather_choice *choice, const gather_geometry *geometry);

/* Returns the best choice's seconds, or infinity if the kernel cannot do the problem. */
double gather_search(const gpu_weights *weights, const brim_device *device, const problem *p,
                     int favoured, gather_choice *best);

/* Offers a step for one choice, or none if it does not fit. Tests and the model's fit use this. */
brim_status gather_offer(brim_device *device, const problem *p, const gather_choice *choice,
                         solution **offer);

void gather_kernel_entry(brim_type type, char entry[KERNEL_ENTRY_CAPACITY]);

#endif
