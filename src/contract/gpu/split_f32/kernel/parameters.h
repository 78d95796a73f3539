/* The argument of the kernels that split f32 and join the products. The host and the kernels both
 * read this; split_f32.h defines the words. Arrays of two are for the two sides. */
#ifndef BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_PARAMETERS_H
#define BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_PARAMETERS_H

#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/parameters.h"

enum {
    SPLIT_F32_THREADS = 256,
    SPLIT_F32_TILE = 64,      /* a block takes so many lines, by as many terms or lines */
    SPLIT_F32_LOW_SHIFT = 11, /* a low half is scaled up by so many bits */
};

/* The bits of a line's largest magnitude, and 2^32 less those of its least that is not zero. Both
 * start at 0 and only rise. */
typedef struct line_range {
    unsigned largest, negated_least;
} line_range;

typedef struct split_f32_input {
    const char *data;
    long long line_stride, term_stride, batch_stride; /* in bytes */
    unsigned lines, batches; /* the second is 1 if every batch entry has the same matrix */
    fast_divisor line_tiles;
    unsigned along_lines, conjugate;
    line_range *ranges; /* by batch entry and line */
    char *halves;
} split_f32_input;

typedef struct split_f32_parameters {
    epilogue_parameters epilogue;
    split_f32_input input[2];
    unsigned terms;
    fast_divisor term_tiles;
    unsigned blocks_of_a;               /* where the inputs are read, B's blocks come after these */
    float least_trusted;                /* of a scaled sum, if a line has lost bits */
    const char *sums;                   /* dense, by batch entry, row and column */
    long long c_stride[3], d_stride[3]; /* in bytes, for rows, columns and the batch */
} split_f32_parameters;

#endif
