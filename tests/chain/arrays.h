/* Arrays with random layouts, and a reference that is a plain loop over every label. A label is a
 * lower-case letter. */
#ifndef BRIM_TESTS_CHAIN_ARRAYS_H
#define BRIM_TESTS_CHAIN_ARRAYS_H

#include "elements.h"
#include "support/check.h"

#include <complex.h>

enum { LETTERS = 26, ARRAY_MAX_RANK = 10, MOST_FACTORS = 8 };

typedef struct array {
    brim_type type;
    int rank;
    int64_t extents[ARRAY_MAX_RANK], strides[ARRAY_MAX_RANK];
    int64_t span, origin;   /* the elements of its block, and where index 0 is among them */
    char *block;            /* NaN between the elements */
    char *mirror;           /* the block on the GPU under test, or NULL */
    double complex *values; /* what the block should hold, with NaN likewise */
} array;

typedef enum array_form {
    ARRAY_DENSE,     /* row-major */
    ARRAY_SCATTERED, /* its modes may be permuted, reversed and padded */
    ARRAY_REPEATING  /* a stride may be 0 too */
} array_form;

/* `extents` has one for each letter. The values are small integers if `exact`. */
array array_draw(test_random *random, brim_type type, const char *labels, const int64_t *extents,
                 array_form form, bool exact);
void array_release(array *self);
/* On the device under test, to which it copies the block. */
brim_tensor array_tensor(const array *self);

typedef struct labelled {
    const array *array;
    const char *labels;
    bool conjugate;
} labelled;

/* Adds scale * the product of the factors to the values of `to`, summed over the labels that it
 * lacks. */
void reference_add(labelled to, double complex scale, const labelled *factors, int count,
                   const int64_t *extents);

/* Whether the device holds the values, to within `tolerance` and the rounding to its type. */
bool array_matches(const array *self, double tolerance);

/* Options for the device under test. */
brim_plan_options fused_options(void);

#endif
