/* What cuBLAS takes, and its model, for the strategies that call it or lay operands out for it. */
#ifndef BRIM_CONTRACT_GPU_CUBLAS_GEMM_H
#define BRIM_CONTRACT_GPU_CUBLAS_GEMM_H

#include "contract/gpu/cost/correction.h"
#include "contract/gpu/cost/weights.h"
#include "contract/strategy.h"

/* shape.c */

enum { GEMM_MOST_CALLS = 64, GEMM_MOST_LOOPS = 6 };

/* In cuBLAS's terms: D is column-major, m by n. A mode that is missing has extent 1. */
typedef struct gemm_shape {
    bool swap; /* the inputs are exchanged, so that D is contiguous along m */
    problem_mode m, n, k, batch;
    int operation[2];
    int64_t leading[OPERAND_COUNT];
    problem_mode loops[GEMM_MOST_LOOPS]; /* the other modes: one call for each of their indices */
    int loop_count;
    int64_t calls;
    brim_type input_type, output_type, compute;
    bool allow_tf32;
} gemm_shape;

/* False if a canonical problem is not a few strided batches of GEMMs as it stands. */
bool gemm_match(const brim_device *device, const problem *given, gemm_shape *out);

/* cost.c */

/* The seconds that the formulas give. It appends the correction's features to `told`, unless that
 * is NULL. */
double gemm_model(const gemm_weights *weights, const brim_device *device, const problem *p,
                  const gemm_shape *shape, features *told);

/* The corrected seconds, or infinity if the problem does not match. */
double gemm_predict(const brim_device *device, const problem *p);

/* cuBLAS is fast only if each matrix's contiguous side is a multiple of this many elements. */
int gemm_row_multiple(brim_type type);

#endif
