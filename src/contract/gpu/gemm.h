/* The model of cuBLAS, for the strategies that call it or lay operands out for it. */
#ifndef BRIM_CONTRACT_GPU_GEMM_H
#define BRIM_CONTRACT_GPU_GEMM_H

#include "contract/gpu/cost/weights.h"
#include "contract/strategy.h"

/* cuBLAS's seconds for a canonical problem, or infinity if that is not a few strided batches of
 * GEMMs as it stands. */
double gemm_predict(const gpu_weights *weights, const brim_device *device, const problem *p);

/* cuBLAS is fast only if each matrix's contiguous side is a multiple of this many elements. */
int gemm_row_multiple(brim_type type);

#endif
