/* The kernel's argument is a pointer for each tensor that is not inner, and then *words* of 64
 * bits. The host and the kernel both read this. */
#ifndef BRIM_CHAIN_GPU_KERNEL_PARAMETERS_H
#define BRIM_CHAIN_GPU_KERNEL_PARAMETERS_H

/* The words that every kernel has. Its outer extents, strides and numbers follow. */
enum {
    CHAIN_WORD_ALPHA, /* and the next, each with the bits of a real number */
    CHAIN_WORD_BETA = CHAIN_WORD_ALPHA + 2,
    CHAIN_FIXED_WORDS = CHAIN_WORD_BETA + 2
};

#endif
