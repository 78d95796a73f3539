/* The part of cuBLAS that Brim uses, declared as the driver is. */
#ifndef BRIM_DEVICE_API_CUBLAS_H
#define BRIM_DEVICE_API_CUBLAS_H

#include "device/api/cuda.h"

typedef struct cublasContext *cublasHandle_t;

enum {
    CUBLAS_STATUS_SUCCESS = 0,
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7,
    CUBLAS_STATUS_EXECUTION_FAILED = 13,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_OP_N = 0,
    CUBLAS_OP_T = 1,
    CUBLAS_OP_C = 2,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC = 69,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_64F_PEDANTIC = 71,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    CUBLAS_GEMM_DEFAULT = -1,
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_C_32F = 4,
    CUDA_C_64F = 5,
    CUDA_R_16BF = 14,
};

/* X(field, exported symbol, parameters). All return a cuBLAS status. */
// clang-format off
#define CUBLAS_FUNCTIONS(X) \
    X(cublasCreate, cublasCreate_v2, (cublasHandle_t *handle)) \
    X(cublasDestroy, cublasDestroy_v2, (cublasHandle_t handle)) \
    X(cublasSetStream, cublasSetStream_v2, (cublasHandle_t handle, CUstream stream)) \
    X(cublasSetWorkspace, cublasSetWorkspace_v2, \
      (cublasHandle_t handle, void *workspace, size_t bytes)) \
    X(cublasSetMathMode, cublasSetMathMode, (cublasHandle_t handle, int mode)) \
    X(cublasGemmStridedBatchedEx, cublasGemmStridedBatchedEx, \
      (cublasHandle_t handle, int op_a, int op_b, int m, int n, int k, const void *alpha, \
       const void *a, int type_a, int lda, long long stride_a, \
       const void *b, int type_b, int ldb, long long stride_b, const void *beta, \
       void *c, int type_c, int ldc, long long stride_c, int batch, int compute, int algorithm))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes none
#define CUBLAS_FIELD(field, symbol, parameters) int(*field) parameters;

typedef struct cuda_gemm {
    CUBLAS_FUNCTIONS(CUBLAS_FIELD)
} cuda_gemm;

#endif
