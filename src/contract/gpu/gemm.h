/* What the strategy that permutes needs to know of the one that calls cuBLAS. */
#ifndef BRIM_CONTRACT_GPU_GEMM_H
#define BRIM_CONTRACT_GPU_GEMM_H

#include "contract/strategy.h"

/* The seconds for a canonical problem as strided GEMMs, or infinity if it is not made of them. */
double gemm_predict(const brim_device *device, const problem *p);

/* cuBLAS is quick only if the matrices' contiguous sides are multiples of this. */
int gemm_row_multiple(brim_type type);

/* Whether cuBLAS can be loaded. This loads it, or leaves the reason as the thread's message. */
brim_status gemm_is_available(brim_device *device, bool *available);

#endif
