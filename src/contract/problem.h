/* The canonical form of a contraction, which is all that a strategy sees:
 *
 *     D = alpha * sum over the K modes of (A * B) + beta * C
 *
 * Labels are gone, diagonals are folded into strides, and a conjugated D has become conjugated
 * inputs and scalars. No extent is under 2, and no two modes can be merged. D is not empty, and
 * does not overlap itself. C is D exactly or is apart from it, and so is each input. */
#ifndef BRIM_CONTRACT_PROBLEM_H
#define BRIM_CONTRACT_PROBLEM_H

#include "base/text.h"
#include "tensor/overlap.h"

#include <brim/tensor.h>
#include <stdbool.h>

enum { OPERAND_A, OPERAND_B, OPERAND_C, OPERAND_D, OPERAND_COUNT };

/* The operands that make a product: A, B and D. */
extern const int MATRICES[3];

/* The extents' product fits in an int64_t, so this is no limit on rank. */
enum { PROBLEM_MAX_MODES = 64 };

/* The alignment of an operand is recorded up to this many bytes. */
enum { PROBLEM_MAX_ALIGNMENT = 32 };

typedef enum mode_role {
    MODE_BATCH, /* in A, B and D */
    MODE_M,     /* in D and not in B; A's stride may be 0 too */
    MODE_N,     /* in B and D, and not in A */
    MODE_K,     /* summed; one input's stride may be 0 */
    MODE_ROLE_COUNT
} mode_role;

typedef struct problem_mode {
    int64_t extent;
    /* In elements; 0 where an operand lacks the mode. D's is positive unless the mode is K. */
    int64_t stride[OPERAND_COUNT];
    mode_role role;
} problem_mode;

typedef enum addend_kind {
    ADDEND_APART,    /* assume nothing of C */
    ADDEND_IN_PLACE, /* C is D exactly */
    ADDEND_UNUSED    /* beta is 0 in every run */
} addend_kind;

typedef struct problem {
    /* 2 in general. With 1 there is no B, and a permutation with alpha 1 copies values exactly,
     * infinities too. With 0 there is no A either, and no K mode: D = beta * C, or 0. */
    int input_count;
    brim_type type[OPERAND_COUNT]; /* an absent input has `compute` */
    /* f32, f64, c64 or c128, wide enough for every operand. Sums and scaling are done in it, and
     * the result is rounded to D's type once. A real D takes the real part. */
    brim_type compute;
    bool allow_tf32, allow_split;
    /* Long sums must be added outside the tensor cores, which round toward zero. The "split-f32"
     * strategy asks this of "wgmma", and no other strategy heeds it. */
    bool adds_outside;
    addend_kind addend;
    /* An input may be D exactly, and there is no K mode. A solution reads each element of it before
     * it writes that element of D, or declines. */
    bool input_is_output;
    bool conjugate[OPERAND_D];    /* set on complex operands only */
    int alignment[OPERAND_COUNT]; /* of the element at index 0, in bytes */
    int mode_count;
    /* D's modes by rising stride in D, then the K modes by rising stride in A (in B without A). */
    problem_mode modes[PROBLEM_MAX_MODES];
} problem;

/* Makes a problem canonical from any modes of extent 1 or more; their roles only need to tell K
 * from the rest. Reversing a mode moves index 0: shift[] gets the bytes to add to each pointer,
 * and the alignments follow. */
void problem_normalize(problem *p, int64_t shift[OPERAND_COUNT]);

/* The role that a mode's strides give it. Its own need only tell K from the rest. */
mode_role problem_role_of(const problem_mode *mode);

/* Exchanges A and B, and so M and N, keeping the order of the modes. For two inputs only. */
void problem_swap_inputs(problem *p);

/* The narrowest type to compute in that holds both. */
brim_type problem_compute_type(brim_type first, brim_type second);

/* Whether an operand has D's type and strides. */
bool problem_is_like_output(const problem *p, int operand);

/* Lays C out as D, for runs that do not read it. */
void problem_drop_addend(problem *p);

/* Leaves D = beta * C. The result is not canonical. */
void problem_drop_inputs(problem *p);

/* Gives an operand the dense strides of an aligned temporary, keeping its order in memory. */
void problem_pack(problem *p, int operand);

/* The problem of copying an operand of `from` to one of `to`, which has the same modes. Modes that
 * only the source has are summed. The result is not canonical, and conjugates nothing. */
void problem_copy(const problem *from, int from_operand, const problem *to, int to_operand,
                  problem *copy);

/* The product of the extents of one role. */
int64_t problem_extent(const problem *p, mode_role role);

/* How many elements of an operand are reached, not counting repeats by a stride of 0. */
int64_t problem_elements(const problem *p, int operand);

/* The bytes that an operand reaches. */
void problem_footprint(const problem *p, int operand, footprint *out);

/* Real floating-point operations, and the bytes of the inputs and of D, each counted once. */
double problem_flops(const problem *p);
double problem_bytes(const problem *p);

/* Lists the modes that an operand has, by rising size of stride, and counts them. */
int problem_memory_order(const problem *p, int operand, int order[PROBLEM_MAX_MODES]);

void problem_describe(const problem *p, text *out);

#endif
