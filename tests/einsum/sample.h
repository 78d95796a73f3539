/* Random networks, with repeated, private and widely shared labels, and strides of any sign. */
#ifndef BRIM_TESTS_SAMPLE_H
#define BRIM_TESTS_SAMPLE_H

#include "support/check.h"

#include <brim.h>

enum { SAMPLE_MAX_INPUTS = 16, SAMPLE_MAX_LABELS = 12, SAMPLE_MAX_RANK = 4 };

typedef struct sample_tensor {
    int label_numbers[SAMPLE_MAX_RANK];
    int64_t labels[SAMPLE_MAX_RANK], extents[SAMPLE_MAX_RANK], strides[SAMPLE_MAX_RANK];
    int64_t span, origin; /* the elements of its array, and where index 0 is among them */
} sample_tensor;

typedef struct sample {
    int input_count, label_count;
    int64_t extents[SAMPLE_MAX_LABELS];
    sample_tensor tensors[SAMPLE_MAX_INPUTS + 1]; /* the inputs, then the output */
    brim_operand operands[SAMPLE_MAX_INPUTS + 1]; /* f64, pointing into `tensors` */
} sample;

/* Every label is in an input. There may be fewer than `label_count`. */
void sample_draw(test_random *random, int input_count, int label_count, int largest_extent,
                 sample *out);

/* Any valid order. */
void sample_draw_order(test_random *random, int input_count, int *order);

#endif
