/* Element-wise problems for tests, with their data on the host, and their check. */
#ifndef BRIM_TESTS_ELEMENTWISE_SAMPLE_H
#define BRIM_TESTS_ELEMENTWISE_SAMPLE_H

#include "elementwise/elementwise.h"
#include "support/check.h"

typedef struct sample_array {
    char *contents;        /* random, in the gaps between its elements too */
    int64_t count, origin; /* in elements; the latter is where index 0 is */
} sample_array;

typedef struct sample {
    elementwise_problem p;
    operation operations[EXPRESSION_MAX_OPERATIONS];
    brim_scalar alpha, beta;
    sample_array arrays[ELEMENTWISE_MAX_OPERANDS];
    bool is_first_input[ELEMENTWISE_MAX_OPERANDS]; /* again, with other strides */
} sample;

/* Any expression, types and strides, over at most `most_points`. */
sample *sample_draw(test_random *random, int64_t most_points);

/* Dense row-major operands of one type, with alpha 1 and no addend. Labels are letters, and
 * `extents` has those of a, b, c and so on. The formula is postfix, as "[ab] 2 [ba] * + exp". */
sample *sample_of(brim_type type, const int64_t *extents, const char *result, const char *formula);

/* Makes the arrays again, after a change to the problem. */
void sample_fill(sample *self, test_random *random);

/* Makes each input of the first one's size the same tensor as that. */
void sample_share_inputs(sample *self);

/* Runs it on `device`, and gives the result's whole array, which the caller frees. `home` may be
 * NULL if every operand is on the device. */
char *sample_run(const sample *self, brim_device *device, brim_device *const *home, size_t limit,
                 int64_t *tiles);

/* Compares that array with the definition in long double. Returns the share of the elements that
 * were conditioned well enough to judge. */
double sample_check(const sample *self, const char *result);

void sample_free(sample *self);

#endif
