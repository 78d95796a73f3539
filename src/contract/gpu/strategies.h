/* The GPU's strategies. */
#ifndef BRIM_CONTRACT_GPU_STRATEGIES_H
#define BRIM_CONTRACT_GPU_STRATEGIES_H

#include "contract/gpu/encode.h"

extern const strategy gpu_plain_strategy;
extern const strategy box_elementwise_strategy, box_mma_strategy, box_mma_ws_strategy;
extern const strategy gett_strategy, gemm_strategy, ttgt_strategy;

/* Joined from the .cu files when Brim is built. */
extern const char plain_source[], box_elementwise_source[], box_mma_source[], gett_source[];

/* `modes` is PLAIN_FEW_MODES or PLAIN_MAX_MODES. */
void plain_kernel_entry(brim_type compute, int modes, char entry[KERNEL_ENTRY_CAPACITY]);

#endif
