/* An f32 or c64 product as three f16 products on the tensor cores, after Ootomo and Yokota (2022).
 *
 * Each *line*, which is a row of A or a column of B, is scaled by a power of two that its *range*
 * gives. Each number is then split into two f16 *halves*: the *high* one is the number rounded, and
 * the *low* one is the rest, scaled up. A line of halves has all of one kind and then the other,
 * A's high ones first and B's low ones first. So one product gives both mixed terms. That of the
 * high halves is added to it outside the tensor cores, and that of the low ones is too small to
 * matter. A complex product is a real one with twice the terms and twice the columns. */
#ifndef BRIM_CONTRACT_GPU_SPLIT_F32_SPLIT_F32_H
#define BRIM_CONTRACT_GPU_SPLIT_F32_SPLIT_F32_H

#include "contract/gpu/encode.h"
#include "contract/gpu/split_f32/kernel/parameters.h"

typedef enum split_f32_kernel {
    SPLIT_F32_FIND_RANGES,
    SPLIT_F32_SPLIT_INPUTS,
    SPLIT_F32_FINISH,
    SPLIT_F32_KERNEL_COUNT
} split_f32_kernel;

/* kernels.c: writes the kernel's entry, and returns its source. */
const char *split_f32_kernel_entry(split_f32_kernel kernel, brim_type type,
                                   char entry[KERNEL_ENTRY_CAPACITY]);

/* problem.c */

/* A batch of matrix products, and the scratch that it needs. */
typedef struct split_f32_problem {
    problem problem;
    bool swap;                           /* the inputs were exchanged */
    problem_mode roles[MODE_ROLE_COUNT]; /* one that is missing has extent 1 */
    int parts;                           /* 2 for complex numbers, or else 1 */
    int64_t length;                      /* of a line's halves of one kind */
    int64_t batches[2];                  /* of each input's matrices */
    /* Offsets in the scratch. The ranges come first. */
    size_t ranges_at[2], halves_at[2], sums_at, bytes;
} split_f32_problem;

/* False if the problem is no such batch. */
bool split_f32_problem_init(split_f32_problem *self, const problem *p);

/* The product that writes the mixed terms to the sums, or the one that adds the high halves'. The
 * second reads B from self->length halves on. */
void split_f32_product(const split_f32_problem *self, bool is_high, problem *out);

/* The predicted time of the three kernels. */
double split_f32_kernel_seconds(const split_f32_problem *self, const brim_device *device);

/* All but the pointers and the scalars. blocks[] gets each kernel's. */
void split_f32_encode(const split_f32_problem *self, split_f32_parameters *out,
                      int64_t blocks[SPLIT_F32_KERNEL_COUNT]);

#endif
