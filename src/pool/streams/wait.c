#include "pool/streams/wait.h"

#include "base/memory.h"
#include "pool/streams/stream_cache.h"

/* The mark keeps the lane, and so its event. If that is recorded again, it only covers more. */
typedef struct awaited {
    pool_mark mark;
    CUevent event;
} awaited;

static brim_status wait_for(pool_call *call, awaited *points, size_t count, bool whole_device) {
    brim_pool *pool = call->pool;
    const cuda_driver *driver = pool->device->driver;
    uint64_t calls = pool_calls_served(pool);
    pool->call_references += count;
    pool_unlock(pool);
    CUresult result = whole_device ? driver->cuCtxSynchronize() : CUDA_SUCCESS;
    for (size_t i = 0; i < count && !whole_device && result == CUDA_SUCCESS; i++)
        result = driver->cuEventSynchronize(points[i].event);
    pthread_mutex_lock(&pool->lock);
    pool->call_references -= count;
    call->overtaken |= calls != pool_calls_served(pool);
    for (size_t i = 0; i < count; i++) {
        pool_lane *lane = points[i].mark.lane;
        if (result == CUDA_SUCCESS && !mark_passed(&points[i].mark))
            lane->passed = points[i].mark.epoch;
        if (lane->fenced < lane->passed)
            lane->fenced = lane->passed;
        mark_set(&points[i].mark, NULL, 0);
    }
    pool->counts.driver_calls += whole_device ? 0 : count - 1;
    return call_check(call, result, whole_device ? "cuCtxSynchronize" : "cuEventSynchronize");
}

brim_status wait_for_fences(pool_call *call, const pool_lane *only) {
    awaited *points = host_calloc(call->pool->lane_count, sizeof *points);
    if (!points)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t count = 0;
    for (pool_lane *lane = call->pool->lanes; lane; lane = lane->next) {
        if ((only ? lane != only : !lane->awaited) || lane->fenced == lane->passed)
            continue;
        points[count].event = lane->event;
        mark_set(&points[count++].mark, lane, lane->fenced);
    }
    brim_status status = count ? wait_for(call, points, count, false) : BRIM_OK;
    free(points);
    return status;
}

brim_status wait_for_device(pool_call *call) {
    brim_pool *pool = call->pool;
    awaited *points = host_calloc(pool->lane_count, sizeof *points);
    if (!points)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t count = 0;
    for (pool_lane *lane = pool->lanes; lane; lane = lane->next)
        if (!lane->graph)
            mark_set(&points[count++].mark, lane, lane->epoch++);
    uint64_t rescue = ++pool->rescues_begun;
    brim_status status = wait_for(call, points, count, true);
    if (status == BRIM_OK && pool->rescues_done < rescue)
        pool->rescues_done = rescue;
    free(points);
    return status;
}
