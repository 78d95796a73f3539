/* The skinny kernel's argument. The host and the kernel both read this; skinny.h defines the words.
 * Offsets are in elements, and fit an int. Arrays of two are for the two sides. */
#ifndef BRIM_CONTRACT_GPU_SKINNY_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_SKINNY_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum { SKINNY_THREADS = 256, SKINNY_MAX_LINES = 12, SKINNY_MAX_TERMS = 32, SKINNY_MAX_DIGITS = 32 };

typedef struct skinny_digit {
    fast_divisor extent;
    int stride[3]; /* in A, B and D; C is laid out as D */
    int step[2];   /* along each side's cut mode */
} skinny_digit;

/* Where a line is from the first of its tile. One that no tile has is past the cut mode's end. */
typedef struct skinny_line {
    int input, output, along_cut;
} skinny_line;

typedef struct skinny_side {
    const char *data;
    int cut_extent;
    skinny_line lines[SKINNY_MAX_LINES];
} skinny_side;

typedef struct skinny_parameters {
    epilogue_parameters epilogue;
    unsigned tiles, conjugate_b;
    int digit_count, terms;
    skinny_side sides[2];
    int term_offsets[SKINNY_MAX_TERMS][2];
    skinny_digit digits[SKINNY_MAX_DIGITS];
} skinny_parameters;

#endif
