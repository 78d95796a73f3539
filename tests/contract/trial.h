/* A trial is one contraction with its data and the result that it must give. The reference shares
 * no code with the library: it is a plain loop over every label, in long double. */
#ifndef BRIM_TESTS_TRIAL_H
#define BRIM_TESTS_TRIAL_H

#include "support/check.h"

#include <brim.h>

enum { TRIAL_A, TRIAL_B, TRIAL_C, TRIAL_D, TRIAL_OPERANDS };
enum { TRIAL_MAX_LABELS = 26, TRIAL_MAX_RANK = 32 };

typedef struct trial_operand {
    bool present;
    brim_type type;
    int rank;
    int modes[TRIAL_MAX_RANK]; /* indexes of the trial's labels */
    int64_t extents[TRIAL_MAX_RANK], strides[TRIAL_MAX_RANK], labels[TRIAL_MAX_RANK];
    bool row_major; /* so the strides need not be given */
    bool conjugate;
    bool on_gpu;
    bool pinned;      /* if it is on the host */
    int misalignment; /* bytes from a multiple of 256 to its lowest element */

    /* Set by trial_prepare(). */
    size_t bytes, origin; /* of its block, and from there to the element at index 0 */
    char *image;          /* what the block holds before a run */
    char *block;
} trial_operand;

typedef struct trial {
    uint64_t number;
    int label_count;
    brim_precision precision;
    size_t memory_limit;
    int64_t extents[TRIAL_MAX_LABELS];
    trial_operand operands[TRIAL_OPERANDS]; /* C is always present, and is D if `in_place` */
    bool in_place;
    bool addend_is_like_output; /* so C's layout need not be given */
    bool exact;                 /* small integers, whose sums are not rounded */
    brim_scalar alpha, beta;

    /* Set by trial_prepare(). */
    brim_device *gpu;
    brim_stream *stream;
    int64_t expected_count;
    struct expected_element *expected;
    char *result; /* D's block, as trial_verify() last fetched it */
    bool result_is_right;
    char problem[255];
} trial;

typedef struct trial_limits {
    double terms;      /* the product of all extents */
    double elements;   /* of one operand */
    double mixed;      /* the share of trials whose types differ */
    double on_the_gpu; /* the share with every operand there; the rest mix, unless this is 0 */
} trial_limits;

/* Depends only on the run's seed and on the arguments. */
void trial_draw(uint64_t number, const trial_limits *limits, trial *out);

/* A dense trial such as "ik,kj->ij" on the host, with alpha 1 and beta 0, for the caller to change.
 * The extents are those of the letters in order of appearance. */
void trial_from_equation(const char *equation, brim_type type, const int64_t *extents, trial *out);

/* Makes the data and the reference, and loads the blocks. `gpu` and `stream` may be NULL when every
 * operand is on the host. */
void trial_prepare(trial *self, brim_device *gpu, brim_stream *stream);

/* Puts D's block back as it was before any run. */
void trial_reset(trial *self);

/* Waits for the stream. NULL if D is right and all else is untouched, or else what is wrong. */
const char *trial_verify(trial *self);

void trial_release(trial *self);

brim_operand trial_view(const trial *self, int which);
brim_data trial_data(const trial *self, int which);
brim_status trial_plan(const trial *self, brim_device *device, const char *strategy,
                       brim_plan **plan);
brim_run_options trial_run_options(const trial *self);
brim_status trial_run(const trial *self, brim_plan *plan);

/* Ends the program as failed, after printing the trial and what `plan`, if any, does with it. */
_Noreturn void trial_fail(const trial *self, brim_plan *plan, const char *problem);

#endif
