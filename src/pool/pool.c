/* The plainest pool: every request goes to the system, and a free waits for its stream. */
#include "pool/pool.h"

#include "base/error.h"
#include "base/memory.h"

struct brim_pool {
    brim_device *device;
    bool pinned;
};

brim_status pools_attach(brim_device *device) {
    brim_pool *pools = host_calloc(2, sizeof *pools);
    if (!pools)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pools[0] = (brim_pool){device, false};
    pools[1] = (brim_pool){device, true};
    device->pool = pools;
    device->pinned_pool = device_is_gpu(device) ? pools + 1 : pools;
    return BRIM_OK;
}

brim_status pools_detach(brim_device *device) {
    free(device->pool);
    device->pool = device->pinned_pool = NULL;
    return BRIM_OK;
}

brim_status pools_retire_stream(brim_stream *stream) {
    (void)stream;
    return BRIM_OK;
}

brim_pool *brim_device_pool(brim_device *device) {
    return device ? device->pool : NULL;
}

brim_pool *brim_device_pinned_pool(brim_device *device) {
    return device ? device->pinned_pool : NULL;
}

brim_status brim_alloc(brim_pool *pool, size_t bytes, brim_stream *stream, void **pointer) {
    (void)stream;
    if (!pool || !pointer)
        return fail(BRIM_ERROR_ARGUMENT, "brim_alloc needs a pool and a place for the pointer");
    brim_device *device = pool->device;
    bytes = bytes ? bytes : 1;
    if (!device_is_gpu(device)) {
        if (posix_memalign(pointer, 256, bytes) != 0)
            return fail(BRIM_ERROR_OUT_OF_MEMORY, "cpu is out of memory for %zu bytes", bytes);
        return BRIM_OK;
    }
    CUcontext previous;
    TRY(device_enter(device, &previous));
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    brim_status status = DRIVER(device, cuThreadExchangeStreamCaptureMode, &mode);
    if (status == BRIM_OK) {
        CUdeviceptr address = 0;
        status = pool->pinned
                     ? DRIVER(device, cuMemHostAlloc, pointer, bytes, CU_MEMHOSTALLOC_PORTABLE)
                     : DRIVER(device, cuMemAlloc, &address, bytes);
        if (address)
            *pointer = (void *)address;
        CLEAN_UP(status, DRIVER(device, cuThreadExchangeStreamCaptureMode, &mode));
    }
    return device_leave(device, previous, status);
}

static brim_status free_on_gpu(brim_pool *pool, void *pointer, CUstream stream) {
    brim_device *device = pool->device;
    int capture;
    TRY(DRIVER(device, cuStreamIsCapturing, stream, &capture));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return BRIM_OK; /* the graph keeps the address */
    TRY(DRIVER(device, cuStreamSynchronize, stream));
    return pool->pinned ? DRIVER(device, cuMemFreeHost, pointer)
                        : DRIVER(device, cuMemFree, (CUdeviceptr)pointer);
}

brim_status brim_free(brim_pool *pool, void *pointer, brim_stream *stream) {
    if (!pointer)
        return BRIM_OK;
    if (!pool)
        return fail(BRIM_ERROR_ARGUMENT, "brim_free needs a pool");
    brim_device *device = pool->device;
    if (!device_is_gpu(device)) {
        free(pointer);
        return BRIM_OK;
    }
    CUcontext previous;
    TRY(device_enter(device, &previous));
    CUstream handle = (stream ? stream : &device->default_stream)->handle;
    return device_leave(device, previous, free_on_gpu(pool, pointer, handle));
}
