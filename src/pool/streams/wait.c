#include "pool/streams/wait.h"

#include "base/memory.h"
#include "pool/streams/stream_cache.h"

/* The mark keeps the cache, and so its event, alive while the pool is unlocked. If the event is
 * recorded again meanwhile, the wait only covers more work. */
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
    CUresult result = whole_device ? device_wait(pool->device) : CUDA_SUCCESS;
    for (size_t i = 0; i < count && !whole_device && result == CUDA_SUCCESS; i++)
        result = driver->cuEventSynchronize(points[i].event);
    pthread_mutex_lock(&pool->lock);
    pool->call_references -= count;
    call->overtaken |= calls != pool_calls_served(pool);
    for (size_t i = 0; i < count; i++) {
        stream_cache *cache = points[i].mark.cache;
        if (result == CUDA_SUCCESS && !mark_passed(&points[i].mark))
            cache->passed = points[i].mark.epoch;
        if (cache->fenced < cache->passed)
            cache->fenced = cache->passed;
        mark_set(&points[i].mark, NULL, 0);
    }
    pool->counts.driver_calls += whole_device ? 0 : count - 1;
    return call_check(call, result, whole_device ? "cuCtxSynchronize" : "cuEventSynchronize");
}

brim_status wait_for_fences(pool_call *call, const stream_cache *only) {
    awaited *points = host_calloc(call->pool->cache_count, sizeof *points);
    if (!points)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t count = 0;
    for (stream_cache *cache = call->pool->caches; cache; cache = cache->next) {
        if ((only ? cache != only : !cache->awaited) || cache->fenced == cache->passed)
            continue;
        points[count].event = cache->event;
        mark_set(&points[count++].mark, cache, cache->fenced);
    }
    brim_status status = count ? wait_for(call, points, count, false) : BRIM_OK;
    free(points);
    return status;
}

brim_status wait_for_device(pool_call *call) {
    brim_pool *pool = call->pool;
    awaited *points = host_calloc(pool->cache_count, sizeof *points);
    if (!points)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t count = 0;
    for (stream_cache *cache = pool->caches; cache; cache = cache->next)
        if (!cache->graph)
            mark_set(&points[count++].mark, cache, cache->epoch++);
    uint64_t sync_number = ++pool->syncs_begun;
    brim_status status = wait_for(call, points, count, true);
    if (status == BRIM_OK && pool->syncs_done < sync_number)
        pool->syncs_done = sync_number;
    free(points);
    return status;
}
