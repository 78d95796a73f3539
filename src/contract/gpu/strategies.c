#include "contract/gpu/strategies.h"

/* The two that need cuBLAS come last, so that it is loaded only when one of them wins. */
const strategy *const gpu_strategies[] = {
    &gpu_plain_strategy, &gather_strategy, &box_lanes_strategy, &box_mma_strategy,
    &box_fed_strategy,   &gemm_strategy,   &permute_strategy,   NULL};
