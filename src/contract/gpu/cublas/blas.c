#include "contract/gpu/cublas/blas.h"

#include "base/error.h"
#include "base/memory.h"
#include "pool/arena.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

struct blas {
    pthread_mutex_t lock;
    const cuda_gemm *gemm;
    cublasHandle_t handle;
};

/* cuBLAS may read the variable once and remember it, so this remembers too. */
static bool environment_emulates_f64(void) {
    static atomic_bool seen;
    const char *value = seen ? NULL : getenv("CUBLAS_EMULATE_DOUBLE_PRECISION");
    if (value && strcmp(value, "0") != 0)
        seen = true;
    return seen;
}

brim_status blas_attach(brim_device *device) {
    device->blas = host_calloc(1, sizeof *device->blas);
    if (!device->blas)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pthread_mutex_init(&device->blas->lock, NULL);
    environment_emulates_f64();
    return BRIM_OK;
}

brim_status blas_detach(brim_device *device) {
    struct blas *blas = device->blas;
    if (!blas)
        return BRIM_OK;
    int result = blas->handle ? blas->gemm->cublasDestroy(blas->handle) : CUBLAS_STATUS_SUCCESS;
    pthread_mutex_destroy(&blas->lock);
    free(blas);
    device->blas = NULL;
    return blas_check(&(blas_use){.stream = &device->default_stream}, result, "cublasDestroy");
}

brim_status blas_check(const blas_use *use, int result, const char *call) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return BRIM_OK;
    /* cuBLAS relabels an earlier kernel's fault, so the driver is asked for the true cause. */
    brim_device *device = use->stream->device;
    size_t free_bytes = 0, total_bytes;
    brim_status health = DRIVER(device, cuMemGetInfo, &free_bytes, &total_bytes);
    if (health == BRIM_ERROR_DEVICE_LOST)
        return health;
    if (result == CUBLAS_STATUS_ALLOC_FAILED && health != BRIM_OK)
        return fail(BRIM_ERROR_OUT_OF_MEMORY, "%s ran out of memory on %s", call, device->name);
    if (result == CUBLAS_STATUS_ALLOC_FAILED)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "%s ran out of memory on %s, which has %zu bytes free", call, device->name,
                    free_bytes);
    return fail(BRIM_ERROR_DRIVER, "%s failed on %s with cuBLAS status %d", call, device->name,
                result);
}

/* cublasCreate() allocates, which a graph capture in any thread would otherwise forbid. */
static brim_status create_handle(struct blas *blas, blas_use *use) {
    brim_device *device = use->stream->device;
    int mode;
    TRY(device_relax_capture(device, &mode));
    cublasHandle_t handle;
    brim_status status = blas_check(use, use->gemm->cublasCreate(&handle), "cublasCreate");
    if (status == BRIM_OK) {
        blas->gemm = use->gemm;
        blas->handle = handle;
    }
    return device_restore_capture(device, mode, status);
}

static brim_status configure(struct blas *blas, blas_use *use, size_t workspace_bytes) {
    if (!blas->handle)
        TRY(create_handle(blas, use));
    const cuda_gemm *gemm = use->gemm;
    use->handle = blas->handle;
    TRY(blas_check(
        use, gemm->cublasSetMathMode(use->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode"));
    /* Setting the stream drops the workspace, so it comes first. */
    TRY(blas_check(use, gemm->cublasSetStream(use->handle, use->stream->handle),
                   "cublasSetStream"));
    return blas_check(use, gemm->cublasSetWorkspace(use->handle, use->workspace, workspace_bytes),
                      "cublasSetWorkspace");
}

/* The sizes that cuBLAS's manual recommends. */
size_t blas_workspace_bytes(const brim_device *device) {
    return (size_t)(device->properties.architecture >= 90 ? 32 : 4) << 20;
}

brim_status blas_acquire(brim_stream *stream, blas_use *use) {
    brim_device *device = stream->device;
    *use = (blas_use){.stream = stream, .may_emulate_f64 = environment_emulates_f64()};
    TRY(device_gemm(device, &use->gemm));
    size_t workspace_bytes = blas_workspace_bytes(device);
    TRY(scratch_alloc(stream, workspace_bytes, &use->workspace));
    pthread_mutex_lock(&device->blas->lock);
    brim_status status = configure(device->blas, use, workspace_bytes);
    if (status != BRIM_OK)
        CLEAN_UP(status, blas_release(use));
    return status;
}

brim_status blas_release(blas_use *use) {
    brim_device *device = use->stream->device;
    pthread_mutex_unlock(&device->blas->lock);
    return scratch_free(use->stream, use->workspace);
}
