/* What the kernel families' arguments have in common. The host and the kernels both read this. */
#ifndef BRIM_CONTRACT_GPU_DEVICE_PARAMETERS_H
#define BRIM_CONTRACT_GPU_DEVICE_PARAMETERS_H

/* A warp-specialized kernel has *producer* warps, which copy tiles into a ring of stages in shared
 * memory, and *consumer* warps, which multiply them. See ring.cuh. */
enum {
    CONSUMER_THREADS = 256,
    PRODUCER_THREADS = 256,
    RING_MAX_STAGES = 8,
    RING_STAGE_BYTES = 32, /* of each stage's header; the headers start shared memory */
};

/* A lane holds two of a fragment's 8 columns. Unless they are paired (2t and 2t + 1), the first is
 * `lane % 4` and this is the second. One store instruction then covers 4 adjacent columns, and
 * reads of B still have no bank conflicts. */
#define SECOND_COLUMN(lane, element_size) (4 + ((lane) % 4 ^ ((element_size) == 16 ? 1 : 2)))

/* Divides numbers under 2^31: the quotient is (mulhi(n, multiplier) + n) >> shift. */
typedef struct fast_divisor {
    unsigned value, multiplier, shift;
} fast_divisor;

/* A flat index is a mixed-radix number, and an offset is the sum of its *digits* times their
 * strides. This says which entries of an argument's digits[] make one index, fastest first. */
typedef struct digit_range {
    int first, count;
} digit_range;

#endif
