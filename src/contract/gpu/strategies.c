#include "contract/gpu/strategies.h"

/* Each is told the best time so far, so those with a quick search come before those with a slow
 * one. The three that may use cuBLAS come last, so that it is loaded only when it beats the rest.
 */
const strategy *const gpu_strategies[] = {
    &gpu_plain_strategy, &skinny_strategy,          &gett_strategy,    &wgmma_strategy,
    &repack_strategy,    &box_elementwise_strategy, &box_mma_strategy, &box_mma_ws_strategy,
    &gemm_strategy,      &split_f32_strategy,       &ttgt_strategy,    NULL};
