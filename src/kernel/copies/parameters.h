/* The argument of the kernel in copies.cu. The host and the kernel both read this. */
#ifndef BRIM_KERNEL_COPIES_PARAMETERS_H
#define BRIM_KERNEL_COPIES_PARAMETERS_H

enum { COPIES_AT_ONCE = 16, COPY_THREADS = 256, COPY_BLOCK_BYTES = 4 * 16 * COPY_THREADS };

/* A copy has the blocks from the end of the one before it. */
typedef struct copies_parameters {
    struct one_copy {
        char *to;
        const char *from;
        unsigned bytes, end_block;
    } copies[COPIES_AT_ONCE];
} copies_parameters;

#endif
