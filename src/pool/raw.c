/* The pool's calls for other libraries' allocator hooks, which bring a bare handle or none. */
#include "pool/state.h"

#include <brim/pool.h>

typedef enum raw_action { RAW_ALLOC, RAW_FREE, RAW_USE } raw_action;

static brim_status act(raw_action action, brim_pool *pool, size_t bytes, brim_stream *stream,
                       void **pointer) {
    if (action == RAW_ALLOC)
        return brim_alloc(pool, bytes, stream, pointer);
    return action == RAW_FREE ? brim_free(pool, *pointer, stream)
                              : brim_pool_use_on(pool, *pointer, stream);
}

static brim_status act_on_handle(raw_action action, brim_pool *pool, size_t bytes, void *handle,
                                 void **pointer) {
    TRY(pool_check(pool));
    brim_device *device = pool->device;
    if (!handle || handle == CU_STREAM_LEGACY || !device_is_gpu(device))
        return act(action, pool, bytes, NULL, pointer);
    brim_stream any = {.device = device, .id = STREAM_ID_UNKNOWN, .borrowed = true}, stream;
    if (handle == BRIM_ANY_STREAM)
        return act(action, pool, bytes, &any, pointer);
    CUcontext previous;
    brim_status status = device_enter(device, &previous);
    if (status == BRIM_OK)
        status = device_leave(device, previous, stream_borrow(device, handle, &stream));
    if (status == BRIM_OK)
        return act(action, pool, bytes, &stream, pointer);
    if (action == RAW_FREE && status != BRIM_ERROR_ARGUMENT)
        CLEAN_UP(status, brim_free(pool, *pointer, &any));
    return status;
}

brim_status brim_alloc_raw(brim_pool *pool, size_t bytes, void *cuda_stream, void **pointer) {
    return act_on_handle(RAW_ALLOC, pool, bytes, cuda_stream, pointer);
}

brim_status brim_free_raw(brim_pool *pool, void *pointer, void *cuda_stream) {
    return pointer ? act_on_handle(RAW_FREE, pool, 0, cuda_stream, &pointer) : BRIM_OK;
}

brim_status brim_pool_use_on_raw(brim_pool *pool, void *pointer, void *cuda_stream) {
    return act_on_handle(RAW_USE, pool, 0, cuda_stream, &pointer);
}
