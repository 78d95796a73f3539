/* The GPU's strategies. docs/gpu.md describes each. */
#ifndef BRIM_CONTRACT_GPU_STRATEGIES_H
#define BRIM_CONTRACT_GPU_STRATEGIES_H

#include "contract/strategy.h"

extern const strategy gpu_plain_strategy, skinny_strategy;
extern const strategy box_elementwise_strategy, box_mma_strategy, box_mma_ws_strategy;
extern const strategy gett_strategy, wgmma_strategy, repack_strategy, split_f32_strategy,
    gemm_strategy, ttgt_strategy;

#endif
