/* Each GPU's one cuBLAS handle. */
#ifndef BRIM_CONTRACT_GPU_CUBLAS_BLAS_H
#define BRIM_CONTRACT_GPU_CUBLAS_BLAS_H

#include "device/device.h"

/* Attaching loads nothing: the handle is made by the first blas_acquire(). */
brim_status blas_attach(brim_device *device);
brim_status blas_detach(brim_device *device);

typedef struct blas_use {
    const cuda_gemm *gemm;
    cublasHandle_t handle;
    brim_stream *stream;
    void *workspace;
    bool may_emulate_f64; /* CUBLAS_EMULATE_DOUBLE_PRECISION has been seen set */
} blas_use;

/* Locks the handle, and gives it a workspace and the stream, whose context must be current. */
brim_status blas_acquire(brim_stream *stream, blas_use *use);
brim_status blas_release(blas_use *use);

/* Turns what a cuBLAS call returned into a status. */
brim_status blas_check(const blas_use *use, int result, const char *call);

/* The workspace that each blas_acquire() takes from the device's pool. */
size_t blas_workspace_bytes(const brim_device *device);

#endif
