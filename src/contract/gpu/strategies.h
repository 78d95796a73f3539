/* The GPU's strategies. */
#ifndef BRIM_CONTRACT_GPU_STRATEGIES_H
#define BRIM_CONTRACT_GPU_STRATEGIES_H

#include "contract/strategy.h"

extern const strategy gpu_plain_strategy;
extern const strategy box_lanes_strategy, box_mma_strategy, box_fed_strategy;
extern const strategy gemm_strategy, permute_strategy;

/* Joined from the .cu files when Brim is built. */
extern const char plain_source[], box_lanes_source[], box_mma_source[];

#endif
