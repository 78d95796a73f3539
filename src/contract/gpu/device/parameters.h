/* What the box and GETT kernels' arguments have in common. C and the kernels both read this. */
#ifndef BRIM_CONTRACT_GPU_DEVICE_PARAMETERS_H
#define BRIM_CONTRACT_GPU_DEVICE_PARAMETERS_H

/* In a kernel with a ring, some warps compute and the rest copy into stages of shared memory. */
enum {
    CONSUMER_THREADS = 256,
    PRODUCER_THREADS = 256,
    RING_MAX_STAGES = 8,
    RING_STAGE_BYTES = 32, /* each stage's barriers and notes, at the start of shared memory */
};

/* Which of a fragment's 8 columns is a lane's second, unless its two are paired; its first is
 * `lane % 4`. One store then covers 4 neighbours, and reads of B still avoid each other's banks. */
#define SECOND_COLUMN(lane, element_size) (4 + ((lane) % 4 ^ ((element_size) == 16 ? 1 : 2)))

/* Divides numbers under 2^31: the quotient is (mulhi(n, multiplier) + n) >> shift. */
typedef struct fast_divisor {
    unsigned value, multiplier, shift;
} fast_divisor;

/* A stretch of an argument's digits, fastest first. */
typedef struct digit_range {
    int first, count;
} digit_range;

#endif
