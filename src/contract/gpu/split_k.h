/* Split-K: a long sum with a small output is divided among blocks, to fill the GPU. Each *split*
 * writes dense partial sums to a temporary. A second kernel adds them in a fixed order and runs the
 * epilogue, so there are no atomics. */
#ifndef BRIM_CONTRACT_GPU_SPLIT_K_H
#define BRIM_CONTRACT_GPU_SPLIT_K_H

#include "contract/accumulator.h"

typedef struct split_k {
    size_t bytes_each; /* of one split's partial sums */
    accumulator sums;  /* unused if the sum is not split */
} split_k;

/* The size of the temporary, which the solution must count in its scratch. 0 for one split. */
size_t split_k_bytes(const problem *p, int64_t splits);

/* The time that the second kernel adds. 0 for one split. */
double split_k_seconds(const brim_device *device, const problem *p, int64_t splits);

/* Plans the second kernel. `partial` gets the problem whose D is one split's partial sums. */
brim_status split_k_plan(split_k *self, brim_device *device, const problem *whole, int64_t splits,
                         problem *partial);

/* Plans and prepares the second kernel, if the sum is split. `stored` gets the problem whose D the
 * first kernel writes. It may be called again after a failure. */
brim_status split_k_prepare(split_k *self, brim_device *device, const problem *whole,
                            int64_t splits, problem *stored);

/* Calls `launch` on D itself, or on the temporary followed by the second kernel. */
brim_status split_k_run(const split_k *self, const solution *owner,
                        brim_status (*launch)(const solution *owner,
                                              const run_arguments *arguments),
                        const run_arguments *arguments);

#endif
