#include "contract/gpu/strategies.h"

/* The two that need cuBLAS come last, so that it is loaded only when one of them wins. */
const strategy *const gpu_strategies[] = {&gpu_plain_strategy,
                                          &gett_strategy,
                                          &box_elementwise_strategy,
                                          &box_mma_strategy,
                                          &box_mma_ws_strategy,
                                          &gemm_strategy,
                                          &ttgt_strategy,
                                          NULL};
