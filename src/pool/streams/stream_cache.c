#include "pool/streams/stream_cache.h"

#include "base/error.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/inspect/record.h"
#include "pool/streams/wait.h"
#include "pool/supply/supply.h"

/* Brim is not told when a borrowed stream is destroyed, and after that its blocks cannot be fenced.
 * But a fence costs as much as thirty frees. So a new stream records one at each of its first
 * frees, in case it is short-lived, and later only when another stream has asked for one. */
enum { EAGER_FENCES = 64 };

/* What a cache that lacks a small block takes from another. More would scatter the free pages. */
#define SHARED_BYTES (2 * MIB)

brim_status stream_cache_create(brim_pool *pool, uint64_t id, stream_cache **cache) {
    stream_cache *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->id = id;
    made->epoch = 1;
    made->eager_fences = EAGER_FENCES;
    made->next = pool->caches;
    pool->caches = *cache = made;
    pool->cache_count++;
    return BRIM_OK;
}

static brim_status stream_cache_destroy(pool_call *call, stream_cache **link) {
    stream_cache *cache = *link;
    *link = cache->next;
    call->pool->cache_count--;
    brim_status status = cache->event ? POOL_DRIVER(call, cuEventDestroy, cache->event) : BRIM_OK;
    if (cache->graph)
        graph_forget(cache->graph);
    free(cache);
    return status;
}

brim_status stream_cache_destroy_first(pool_call *call) {
    return stream_cache_destroy(call, &call->pool->caches);
}

/* A stream that was wrapped during a capture can tell its id only afterwards. */
static brim_status identify(pool_call *call, uint64_t *id) {
    *id = call->stream->id;
    if (*id != STREAM_ID_UNKNOWN || call->capturing || !call->stream->handle)
        return BRIM_OK;
    brim_stream known;
    TRY(call_enter(call));
    TRY(call_leave(call, stream_borrow(call->pool->device, call->stream->handle, &known)));
    *id = known.id;
    return BRIM_OK;
}

brim_status stream_cache_of_id(brim_pool *pool, uint64_t id, stream_cache **cache) {
    stream_cache **link = &pool->caches;
    while (*link && ((*link)->id != id || (*link)->graph))
        link = &(*link)->next;
    stream_cache *found = *link;
    if (!found) {
        TRY(stream_cache_create(pool, id, &found));
    } else if (found != pool->caches) {
        *link = found->next;
        found->next = pool->caches;
        pool->caches = found;
    }
    *cache = found;
    return BRIM_OK;
}

brim_status stream_cache_of_stream(pool_call *call, stream_cache **cache) {
    const brim_stream *stream = call->stream;
    uint64_t id;
    stream_cache *found;
    TRY(identify(call, &id));
    TRY(stream_cache_of_id(call->pool, id, &found));
    found->ended = false;
    /* Keep the handle only if it stays valid. The legacy stream's does, even when borrowed. All
     * streams of unknown id share one cache, whose epochs pass only at a device sync. */
    if (id == STREAM_ID_UNKNOWN || (stream->borrowed && stream->handle != CU_STREAM_LEGACY))
        found->seen_borrowed = true;
    else
        found->handle = stream->handle;
    *cache = found;
    return BRIM_OK;
}

void mark_set(pool_mark *mark, stream_cache *cache, uint64_t epoch) {
    if (mark->cache)
        mark->cache->references--;
    if (cache)
        cache->references++;
    mark->cache = cache;
    mark->epoch = epoch;
}

brim_status block_add_use(pool_block *block, stream_cache *cache) {
    for (const pool_mark *use = block->uses; use; use = use->next)
        if (use->cache == cache)
            return BRIM_OK;
    pool_mark *use = host_calloc(1, sizeof *use);
    if (!use)
        return BRIM_ERROR_OUT_OF_MEMORY;
    mark_set(use, cache, 0);
    use->next = block->uses;
    block->uses = use;
    return BRIM_OK;
}

void block_release(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch) {
    while (block->uses) {
        pool_mark *use = block->uses;
        block->uses = use->next;
        mark_set(use, NULL, 0);
        free(use);
    }
    if (pool->recording)
        record_block(pool, ACTION_FREE_COMPLETED, block);
    if (block->alias) {
        block->alias->in_use = false;
        mark_set(&block->alias->last_use, cache, epoch);
    }
    for (pool_block *next; block; block = next) {
        next = block->next_piece;
        heap_give(pool, block, cache, epoch);
    }
}

/* The cache's stream if this call may use it, and else NULL. */
static CUstream usable_stream(const pool_call *call, const stream_cache *cache) {
    if (cache->graph || cache->id == STREAM_ID_UNKNOWN)
        return NULL;
    return cache == call->cache ? call->stream->handle : cache->handle;
}

/* The legacy stream counts as captured while a stream that it would wait for is. */
static brim_status is_captured(pool_call *call, CUstream stream, bool *captured) {
    int state = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = call->pool->device->driver->cuStreamIsCapturing(stream, &state);
    bool implicitly = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captured = implicitly || state != CU_STREAM_CAPTURE_STATUS_NONE;
    return implicitly ? BRIM_OK : call_check(call, result, "cuStreamIsCapturing");
}

brim_status stream_cache_fence(pool_call *call, stream_cache *cache) {
    if (cache->latest <= cache->fenced)
        return BRIM_OK;
    CUstream stream = usable_stream(call, cache);
    bool captured = false;
    cache->fence_wanted = true;
    if (stream)
        TRY(is_captured(call, stream, &captured));
    if (!stream || captured)
        return BRIM_OK;
    if (!cache->event)
        TRY(POOL_DRIVER(call, cuEventCreate, &cache->event, CU_EVENT_DISABLE_TIMING));
    TRY(POOL_DRIVER(call, cuEventRecord, cache->event, stream));
    /* The stream's own thread may have begun a capture meanwhile. The event is then part of the
     * graph, and is no fence. */
    cache->fenced = cache->passed;
    if (cache != call->cache)
        TRY(is_captured(call, stream, &captured));
    if (!captured) {
        cache->fenced = cache->epoch++;
        cache->fence_wanted = false;
    }
    return BRIM_OK;
}

static brim_status query_fence(pool_call *call, stream_cache *cache) {
    if (cache->fenced == cache->passed)
        return BRIM_OK;
    CUresult result = call->pool->device->driver->cuEventQuery(cache->event);
    if (result == CUDA_SUCCESS)
        cache->passed = cache->fenced;
    return call_check(call, result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "cuEventQuery");
}

brim_status stream_cache_poll(pool_call *call, stream_cache *cache) {
    if (cache->graph) {
        if (graph_is_gone(cache->graph))
            cache->passed = cache->fenced = cache->epoch;
        return BRIM_OK;
    }
    TRY(query_fence(call, cache));
    /* Record no new fence before the last has passed, or on a busy stream none ever would. */
    if (cache->fenced != cache->passed)
        return BRIM_OK;
    TRY(stream_cache_fence(call, cache));
    return query_fence(call, cache);
}

/* Releases the deferred blocks whose uses have passed. With `ordered`, it also releases to
 * call->target those whose uses the call's stream already waits for. */
static void release_deferred(pool_call *call, bool ordered) {
    brim_pool *pool = call->pool;
    for (pool_block **link = &pool->deferred; *link;) {
        pool_block *block = *link;
        bool passed = block->needed_sync <= pool->syncs_done, before = ordered && passed;
        for (const pool_mark *use = block->uses; use; use = use->next) {
            if (mark_passed(use))
                continue;
            passed = false;
            before &= use->cache == call->target ||
                      (use->cache->awaited && use->epoch <= use->cache->fenced);
        }
        if (!passed && !before) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block_release(pool, block, passed ? &pool->idle : call->target,
                      passed ? 0 : stream_cache_now(call->target));
    }
}

static bool holds_memory(const brim_pool *pool, const stream_cache *cache) {
    return cache->cached || (cache->references && pool->deferred);
}

brim_status stream_caches_collect(pool_call *call) {
    brim_pool *pool = call->pool;
    for (stream_cache **link = &pool->caches; *link;) {
        stream_cache *cache = *link;
        /* A live graph's cache stays, since making it again would add a second user object. */
        bool needed = cache->references || (cache->graph && !graph_is_gone(cache->graph));
        if (cache == call->target) {
            if (pool->deferred)
                TRY(stream_cache_poll(call, cache));
        } else if (holds_memory(pool, cache)) {
            TRY(stream_cache_poll(call, cache));
            heap_move_all(pool, cache, cache->passed, &pool->idle, 0);
        }
        if (cache->cached || needed || cache == call->cache)
            link = &cache->next;
        else
            TRY(stream_cache_destroy(call, link));
    }
    release_deferred(call, false);
    pool->caches_before_sweep = 2 * pool->cache_count + 16;
    return BRIM_OK;
}

brim_status stream_caches_share(pool_call *call) {
    brim_pool *pool = call->pool;
    if (pool->deferred) {
        for (stream_cache *cache = pool->caches; cache; cache = cache->next)
            if (cache->references)
                TRY(stream_cache_poll(call, cache));
        release_deferred(call, false);
        if (heap_find(&pool->idle, call->size, true))
            return BRIM_OK;
    }
    if (call->size >= SHARED_BYTES)
        return BRIM_OK;
    /* Take from the cache that holds the most. */
    pool_block *block = NULL;
    for (stream_cache *cache = pool->caches; cache; cache = cache->next) {
        if (cache == call->target || cache->graph ||
            (block && cache->cached <= block->cache->cached))
            continue;
        pool_block *fit = heap_find(cache, call->size, false);
        block = fit ? fit : block;
    }
    if (!block || (pool->source != SOURCE_MAPPED && !segments_suit(block, call->size)))
        return BRIM_OK;
    if (block->epoch > block->cache->passed)
        TRY(stream_cache_poll(call, block->cache));
    if (block->epoch > block->cache->passed)
        return BRIM_OK;
    TRY(heap_reserve_records(pool, 1));
    size_t size = min_size(SHARED_BYTES, block->size);
    heap_give(pool, heap_take(pool, block, block->address, size), call->target, 0);
    return BRIM_OK;
}

static bool host_waits(const pool_call *call) {
    return call->target == &call->pool->idle;
}

/* Makes the call's stream wait for the cache's fence. */
static brim_status await_fence(pool_call *call, stream_cache *cache) {
    if (cache->fenced == cache->passed)
        return BRIM_OK;
    return POOL_DRIVER(call, cuStreamWaitEvent, call->stream->handle, cache->event, 0);
}

brim_status stream_caches_claim_fit(pool_call *call, bool from_any) {
    for (stream_cache *cache = call->pool->caches; cache; cache = cache->next) {
        if (cache == call->target || cache->graph || !(from_any || cache->ended))
            continue;
        pool_block *block = heap_find(cache, call->size, true);
        if (block && block->epoch > cache->fenced)
            TRY(stream_cache_fence(call, cache));
        if (!block || block->epoch > cache->fenced)
            continue;
        if (host_waits(call)) {
            TRY(wait_for_fences(call, cache));
            return stream_caches_collect(call);
        }
        TRY(await_fence(call, cache));
        heap_move(call->pool, block, call->target, stream_cache_now(call->target));
        break;
    }
    return BRIM_OK;
}

brim_status stream_caches_claim_all(pool_call *call) {
    for (stream_cache *cache = call->pool->caches; cache; cache = cache->next) {
        cache->awaited = cache != call->target && !cache->graph && holds_memory(call->pool, cache);
        if (cache->awaited)
            TRY(stream_cache_fence(call, cache));
        if (cache->awaited && !host_waits(call)) {
            TRY(await_fence(call, cache));
            heap_move_all(call->pool, cache, cache->fenced, call->target,
                          stream_cache_now(call->target));
        }
    }
    if (host_waits(call)) {
        TRY(wait_for_fences(call, NULL));
        return stream_caches_collect(call);
    }
    release_deferred(call, true);
    return BRIM_OK;
}

brim_status stream_caches_sync_device(pool_call *call) {
    brim_pool *pool = call->pool;
    /* Waiting for the device would invalidate any capture. */
    bool needs_sync = false, captured = call->capturing;
    for (const pool_block *block = pool->deferred; block; block = block->next)
        needs_sync |= block->needed_sync > pool->syncs_done;
    for (stream_cache *cache = pool->caches; cache; cache = cache->next)
        needs_sync |= !cache->graph && !usable_stream(call, cache) && holds_memory(pool, cache) &&
                      cache->latest > cache->fenced;
    for (stream_cache *cache = pool->caches; cache && needs_sync && !captured; cache = cache->next)
        if (usable_stream(call, cache))
            TRY(is_captured(call, usable_stream(call, cache), &captured));
    if (!needs_sync || captured)
        return BRIM_OK;
    TRY(wait_for_device(call));
    return stream_caches_collect(call);
}

bool stream_caches_hold_unordered(const brim_pool *pool) {
    for (const stream_cache *cache = pool->caches; cache; cache = cache->next)
        if (!cache->graph && cache->id == STREAM_ID_UNKNOWN)
            return holds_memory(pool, cache) && cache->latest > cache->fenced;
    return false;
}

brim_status stream_caches_settle(pool_call *call) {
    stream_cache *target = call->target;
    call->target = &call->pool->idle;
    brim_status status = stream_caches_claim_all(call);
    if (status == BRIM_OK)
        status = stream_caches_sync_device(call);
    if (status == BRIM_OK)
        status = stream_caches_collect(call);
    call->target = target;
    return status;
}

static brim_status retire(pool_call *call) {
    stream_cache *cache = call->pool->caches;
    while (cache && (cache->graph || cache->id == STREAM_ID_UNKNOWN ||
                     (cache->id != call->stream->id && cache->handle != call->stream->handle)))
        cache = cache->next;
    if (!cache || call->stream->handle == CU_STREAM_LEGACY)
        return BRIM_OK;
    cache->handle = NULL;
    if ((!cache->cached && !cache->references) || call->pool->device->fatal_error)
        return BRIM_OK;
    stream_cache_now(cache);
    call->cache = cache;
    TRY(call_enter(call));
    TRY(call_leave(call, call_set_message(call, stream_cache_fence(call, cache))));
    cache->ended = call->stream->owns_handle || !cache->seen_borrowed;
    return BRIM_OK;
}

static brim_status retire_from(brim_pool *pool, brim_stream *stream) {
    TRY(pool_lock(pool));
    brim_status status = retire(&(pool_call){.pool = pool, .stream = stream});
    pool_unlock(pool);
    return status;
}

brim_status pools_retire_stream(brim_stream *stream) {
    if (!device_is_gpu(stream->device))
        return BRIM_OK;
    brim_status status = retire_from(stream->device->pool, stream);
    CLEAN_UP(status, retire_from(stream->device->pinned_pool, stream));
    return status;
}
