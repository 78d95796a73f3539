#include "staging/budget.h"

#include "base/error.h"
#include "pool/arena.h"

#include <brim/pool.h>

brim_status budget_capacity(brim_device *device, size_t *bytes) {
    brim_pool_statistics pool = {.size = sizeof pool};
    TRY(brim_pool_query(device->pool, &pool));
    /* The driver, kernels and libraries need some of the device too. */
    size_t usable = device->properties.memory - device->properties.memory / 16;
    *bytes = pool.limit && pool.limit < usable ? pool.limit : usable;
    return BRIM_OK;
}

brim_status budget_free(brim_device *device, size_t *bytes) {
    brim_pool_statistics pool = {.size = sizeof pool};
    TRY(brim_pool_query(device->pool, &pool));
    size_t unused = device->properties.memory, total;
    if (device_is_gpu(device)) {
        CUcontext previous;
        TRY(device_enter(device, &previous));
        TRY(device_leave(device, previous, DRIVER(device, cuMemGetInfo, &unused, &total)));
    }
    size_t most = pool.reserved + unused;
    if (pool.limit && pool.limit < most)
        most = pool.limit;
    *bytes = most > pool.live ? most - pool.live : 0;
    return BRIM_OK;
}

bool budget_below(brim_device *device, size_t refused, size_t held, size_t *limit) {
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    size_t available = SIZE_MAX;
    CLEAN_UP(status, budget_free(device, &available));
    if (refused == 0 || available == SIZE_MAX)
        return false;
    available += held;
    if (available >= refused)
        available = refused - 1;
    *limit = available ? (size_t)1 << (63 - __builtin_clzll(available)) : 0;
    return true;
}

brim_status budget_commit(size_t scratch_bytes, brim_stream *stream, bool *committed) {
    if (!committed)
        return BRIM_OK;
    if (scratch_bytes > 0) {
        void *scratch;
        TRY(scratch_alloc(stream, scratch_bytes, &scratch));
        TRY(scratch_free(stream, scratch));
    }
    *committed = true;
    return BRIM_OK;
}
