/* The kernel's argument is a pointer for each operand, and then *words* of 64 bits. The host and
 * the kernel both read this. */
#ifndef BRIM_ELEMENTWISE_GPU_KERNEL_PARAMETERS_H
#define BRIM_ELEMENTWISE_GPU_KERNEL_PARAMETERS_H

enum { PASS_THREAD_BITS = 8, PASS_THREADS = 1 << PASS_THREAD_BITS, WARP_BITS = 5 };

/* The words that every kernel has. Its extents, strides and numbers follow. */
enum {
    WORD_ALPHA, /* and the next, each with the bits of a `real` */
    WORD_BETA = WORD_ALPHA + 2,
    WORD_FIRST_JOB = WORD_BETA + 2, /* of this launch */
    WORD_SKEWS,                     /* all ones if the diagonal order is to be used, and else 0 */
    WORD_KEPT_BLOCKS, /* and the next two: a multiplier and a shift that divide by it */
    WORD_KEPT_COUNT = WORD_KEPT_BLOCKS + 3,
    WORD_SUMMED_COUNT,
    WORD_SPLITS,
    WORD_SPLIT_STRIDE, /* in the result, in elements */
    WORD_GROUP_TERMS,  /* see long_sum.h */
    FIXED_WORDS
};

#endif
