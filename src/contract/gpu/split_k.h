/* A long sum with a small output is split among blocks. Each split leaves dense partial sums in a
 * temporary, and the epilogue adds them in a fixed order. */
#ifndef BRIM_CONTRACT_GPU_SPLIT_K_H
#define BRIM_CONTRACT_GPU_SPLIT_K_H

#include "contract/accumulator.h"

typedef struct split_k {
    size_t bytes_each;
    accumulator sums; /* unused if the sum is not split */
} split_k;

/* The temporary, which is the solution's scratch. */
size_t split_k_bytes(const problem *p, int64_t splits);

/* What splitting adds to a kernel's own time. */
double split_k_seconds(const brim_device *device, const problem *p, int64_t splits);

/* Plans the epilogue, and gives the problem whose D is one split's sums. */
brim_status split_k_plan(split_k *self, brim_device *device, const problem *whole, int64_t splits,
                         problem *partial);

/* Calls `launch` with D, or with the temporary and then adds its parts. */
brim_status split_k_run(const split_k *self, const solution *first,
                        brim_status (*launch)(const solution *first,
                                              const run_arguments *arguments),
                        const run_arguments *arguments);

#endif
