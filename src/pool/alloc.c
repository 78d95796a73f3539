/* Allocating and freeing. The common case takes the lock, a block from a bin, and a slot in the
 * hash table of live blocks. search.c handles the rest. */
#include "base/error.h"
#include "pool/heap.h"
#include "pool/inspect/record.h"
#include "pool/poison.h"
#include "pool/search.h"
#include "pool/streams/stream_cache.h"
#include "pool/supply/supply.h"

#include <stdlib.h>

#define LARGEST_REQUEST ((size_t)1 << (SIZE_BITS - 1))

static pool_block **live_chain(const brim_pool *pool, uintptr_t pointer) {
    return &pool->live[(pointer >> ALIGNMENT_BITS) * 0x9e3779b97f4a7c15U >> (64 - pool->live_bits)];
}

static void live_insert(brim_pool *pool, pool_block *block) {
    pool_block **chain = live_chain(pool, block->pointer);
    block->next = *chain;
    *chain = block;
}

/* Doubles the table of live blocks. If there is no memory for that, its chains just get longer. */
static void live_grow(brim_pool *pool) {
    size_t chains = (size_t)1 << pool->live_bits;
    pool_block **old = pool->live, **larger = calloc(2 * chains, sizeof(pool_block *));
    if (!larger)
        return;
    pool->live = larger;
    pool->live_bits++;
    for (size_t i = 0; i < chains; i++) {
        for (pool_block *block = old[i], *next; block; block = next) {
            next = block->next;
            live_insert(pool, block);
        }
    }
    free(old);
}

static brim_status refuse_pointer(const brim_pool *pool, const void *pointer) {
    uintptr_t address = (uintptr_t)pointer;
    bool ours = false;
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        for (const pool_block *block = pool->live[chain]; block; block = block->next)
            if (address - block->pointer < block->requested)
                return fail(
                    BRIM_ERROR_ARGUMENT,
                    "%p is not the start of a block: it lies %zu bytes inside the one at %p",
                    pointer, (size_t)(address - block->pointer), (void *)block->pointer);
    for (const pool_segment *segment = pool->segments; segment; segment = segment->next)
        ours |= address - segment->address < segment->size;
    for (size_t bucket = 0; bucket < ALIAS_BUCKETS; bucket++)
        for (const pool_alias *alias = pool->aliases[bucket]; alias; alias = alias->next)
            ours |= address - alias->address < alias->size;
    return fail(BRIM_ERROR_ARGUMENT, "%p is not a live block of the pool of %s%s: %s", pointer,
                POOL_NAME(pool), ours ? "it was freed already" : "it came from elsewhere");
}

static inline brim_status live_find(const brim_pool *pool, const void *pointer,
                                    pool_block ***found) {
    pool_block **link = live_chain(pool, (uintptr_t)pointer);
    while (*link && (*link)->pointer != (uintptr_t)pointer)
        link = &(*link)->next;
    *found = link;
    return *link ? BRIM_OK : refuse_pointer(pool, pointer);
}

/* Sets call->capturing. Only the per-thread stream needs the context to be current for that. */
static brim_status ask_about_capture(pool_call *call) {
    brim_device *device = call->pool->device;
    CUstream stream = call->stream->handle;
    CUcontext previous = device->context;
    int state = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream == CU_STREAM_PER_THREAD)
        TRY(device_enter(device, &previous));
    brim_status status = DRIVER(device, cuStreamIsCapturing, stream, &state);
    call->capturing = state != CU_STREAM_CAPTURE_STATUS_NONE;
    return previous == device->context ? status : device_leave(device, previous, status);
}

static brim_status find_cache(pool_call *call) {
    brim_pool *pool = call->pool;
    if (pool->cache_count > pool->caches_before_sweep && !pool->device->fatal_error) {
        TRY(call_enter(call));
        TRY(call_leave(call, call_set_message(call, stream_caches_collect(call))));
    }
    return call->capturing ? stream_cache_of_capture(call)
                           : stream_cache_of_stream(call, &call->cache);
}

static inline brim_status read_call(brim_pool *pool, brim_stream *stream, pool_call *call) {
    TRY(pool_check(pool));
    brim_device *device = pool->device;
    stream = stream ? stream : &device->default_stream;
    if (stream->device != device)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the pool of %s%s was given a stream of %s%s; it needs one of its own device",
                    POOL_NAME(pool), stream->device->name,
                    stream->device->set == device->set ? "" : " in another context");
    *call =
        (pool_call){.pool = pool, .stream = stream, .cache = &pool->idle, .target = &pool->idle};
    return BRIM_OK;
}

/* Finds the call's stream cache. If it succeeds, the pool is locked. */
static inline brim_status begin(pool_call *call) {
    brim_pool *pool = call->pool;
    const brim_stream *stream = call->stream;
    bool ordered = pool->source != SOURCE_HOST;
    if (ordered && stream->handle && stream->handle != CU_STREAM_LEGACY)
        TRY(ask_about_capture(call));
    pthread_mutex_lock(&pool->lock);
    if (!ordered)
        return BRIM_OK;
    stream_cache *last = pool->caches;
    if (last && last->id == stream->id && last->handle == stream->handle && !last->graph &&
        !call->capturing && !stream->borrowed) {
        call->cache = last;
        return BRIM_OK;
    }
    brim_status status = find_cache(call);
    if (status != BRIM_OK)
        pool_unlock(pool);
    return status;
}

static inline pool_block *take_cached(const pool_call *call) {
    brim_pool *pool = call->pool;
    /* Stream order does not protect a pending block of pinned memory, since the host may write to
     * it at once. */
    bool in_order = pool->source >= SOURCE_DEVICE && call->cache->id != STREAM_ID_UNKNOWN;
    pool_block *fit = in_order ? heap_find(call->cache, call->size, false) : NULL;
    if (!fit)
        fit = heap_find(&pool->idle, call->size, false);
    if (!fit || (pool->source != SOURCE_MAPPED && !segments_suit(fit, call->size)))
        return NULL;
    return heap_take(pool, fit, fit->address, call->size);
}

static brim_status take_searched(pool_call *call, size_t bytes, pool_block **block) {
    /* A graph, like BRIM_ANY_STREAM, may run on any stream, so both get only idle memory. */
    if (call->pool->source >= SOURCE_DEVICE && call->stream->handle && !call->capturing)
        call->target = call->cache;
    call->cache->references++;
    call->pool->call_references++;
    brim_status status = search(call, bytes, block);
    call->pool->call_references--;
    call->cache->references--;
    return status;
}

static inline brim_status allocate(pool_call *call, size_t bytes, void **pointer) {
    brim_pool *pool = call->pool;
    if (!pool->spares)
        TRY(heap_reserve_records(pool, 16));
    pool_block *block = take_cached(call);
    if (!block) {
        pool_block *found;
        TRY(take_searched(call, bytes, &found));
        block = found;
    }
    block->graph_cache = call->cache->graph ? call->cache : NULL;
    if (block->graph_cache && block_add_use(block, call->cache) != BRIM_OK) {
        block_release(pool, block, call->cache, stream_cache_now(call->cache));
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    const pool_alias *alias = block->alias;
    block->pointer =
        alias ? alias->address + (block->address - alias->runs[0].start) : block->address;
    block->requested = bytes;
    block->stream_id = call->cache->id;
    block->deferred = false;

    brim_pool_statistics *counts = &pool->counts;
    block->serial = counts->allocations++;
    counts->live += bytes;
    counts->peak_live = max_size(counts->peak_live, counts->live);
    pool->high_water = max_size(pool->high_water, counts->live);
    if ((counts->allocations - counts->frees) >> (pool->live_bits - 1))
        live_grow(pool);
    live_insert(pool, block);
    if (pool->recording)
        record_block(pool, ACTION_ALLOC, block);
    poison(pool, block->address + bytes, block->size - bytes);
    unpoison(pool, block->address, bytes);
    if (pool->checker)
        pool->checker->allocated(block->pointer, bytes, call->size);
    *pointer = (void *)block->pointer;
    return BRIM_OK;
}

brim_status brim_alloc(brim_pool *pool, size_t bytes, brim_stream *stream, void **pointer) {
    if (!pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the allocated pointer is null");
    if (bytes > LARGEST_REQUEST)
        return fail(BRIM_ERROR_TOO_LARGE, "%zu bytes were asked for; no block can be over %zu",
                    bytes, LARGEST_REQUEST);
    if (pool && pool->device->fatal_error)
        TRY(device_usable(pool->device));
    pool_call call;
    TRY(read_call(pool, stream, &call));
    TRY(begin(&call));
    call.size = align_size(bytes + !bytes + (pool->counts.limit ? 0 : pool->gap), ALIGNMENT);
    brim_status status = allocate(&call, bytes, pointer);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* Records a fence if one is due. A borrowed handle may be used only during the call that brought
 * it, so this is the only chance. */
static brim_status fence_borrowed(pool_call *call) {
    stream_cache *cache = call->cache;
    if (call->capturing || call->pool->device->fatal_error ||
        !(cache->eager_fences || cache->fence_wanted))
        return BRIM_OK;
    cache->eager_fences -= cache->eager_fences > 0;
    TRY(call_enter(call));
    return call_leave(call, call_set_message(call, stream_cache_fence(call, cache)));
}

/* Notes each stream cache that a block being freed must wait for. Clears *alone unless the call's
 * own is the only one, and so may reuse the block at once. */
static brim_status mark_uses(pool_call *call, pool_block *block, bool *alone) {
    /* A graph may not reuse a block that it did not allocate, since each launch reads it again. */
    if (call->cache->graph && block->graph_cache != call->cache) {
        stream_cache *before_capture;
        TRY(stream_cache_of_stream(call, &before_capture));
        TRY(block_add_use(block, before_capture));
    }
    /* Another library frees a graph's output on the stream that was captured, whichever stream last
     * read it. So the stream of that use is unknown. */
    if (block->graph_cache && !call->cache->graph && call->stream->borrowed) {
        stream_cache *unknown;
        TRY(stream_cache_of_id(call->pool, STREAM_ID_UNKNOWN, &unknown));
        TRY(block_add_use(block, unknown));
    }
    TRY(block_add_use(block, call->cache));
    for (pool_mark *use = block->uses; use; use = use->next) {
        use->epoch = stream_cache_now(use->cache);
        *alone &= use->cache == call->cache;
    }
    return BRIM_OK;
}

static inline void end_life(brim_pool *pool, pool_block **link) {
    pool_block *block = *link;
    *link = block->next;
    pool->counts.frees++;
    pool->counts.live -= block->requested;
    poison(pool, block->address, block->size);
    if (pool->checker)
        pool->checker->freed(block->pointer, block->requested);
    if (pool->recording)
        record_block(pool, ACTION_FREE_REQUESTED, block);
}

static void defer(brim_pool *pool, pool_block *block, uint64_t needed_sync) {
    block->deferred = true;
    block->needed_sync = needed_sync;
    block->next = pool->deferred;
    pool->deferred = block;
}

/* Frees a block when its stream's order cannot be recorded. It is reused only after the next device
 * sync. This needs neither the driver nor memory. */
static brim_status defer_until_sync(brim_pool *pool, void *pointer) {
    pool_block **link;
    TRY(live_find(pool, pointer, &link));
    pool_block *block = *link;
    for (pool_mark *use = block->uses; use; use = use->next)
        use->epoch = stream_cache_now(use->cache);
    end_life(pool, link);
    defer(pool, block, pool->syncs_begun + 1);
    return BRIM_OK;
}

static inline brim_status deallocate(pool_call *call, void *pointer) {
    brim_pool *pool = call->pool;
    stream_cache *cache = call->cache;
    pool_block **link;
    TRY(live_find(pool, pointer, &link));
    pool_block *block = *link;
    bool alone = true;
    if (block->uses || cache->graph)
        TRY(mark_uses(call, block, &alone));
    uint64_t epoch = stream_cache_now(cache);
    if (!cache->handle && cache != &pool->idle)
        TRY(fence_borrowed(call));

    pool_segment *segment = block->segment;
    end_life(pool, link);
    if (!alone) {
        defer(pool, block, 0);
    } else if (block->uses || block->alias || pool->recording) {
        block_release(pool, block, cache, epoch);
    } else {
        heap_give(pool, block, cache, epoch);
    }
    if (pool->source == SOURCE_HOST && pool->idle.cached > HOST_IDLE_LIMIT)
        segments_trim_host(pool, segment);
    return BRIM_OK;
}

brim_status brim_free(brim_pool *pool, void *pointer, brim_stream *stream) {
    if (!pointer)
        return BRIM_OK;
    pool_call call;
    TRY(read_call(pool, stream, &call));
    brim_status status = begin(&call);
    if (status == BRIM_OK)
        status = deallocate(&call, pointer);
    else
        pthread_mutex_lock(&pool->lock);
    /* A free must not fail with out-of-memory: callers would take it to mean that their work was
     * not done, and repeat it. */
    if (status == BRIM_ERROR_OUT_OF_MEMORY)
        status = defer_until_sync(pool, pointer);
    else if (status != BRIM_OK && status != BRIM_ERROR_ARGUMENT)
        CLEAN_UP(status, defer_until_sync(pool, pointer));
    pthread_mutex_unlock(&pool->lock);
    return status;
}

static brim_status declare_use(pool_call *call, void *pointer) {
    pool_block **link;
    TRY(live_find(call->pool, pointer, &link));
    if (call->pool->source == SOURCE_HOST)
        return BRIM_OK;
    /* A stream that never frees has no other chance to fence its earlier uses. */
    if (!call->cache->handle)
        TRY(fence_borrowed(call));
    return block_add_use(*link, call->cache);
}

brim_status brim_pool_use_on(brim_pool *pool, void *pointer, brim_stream *stream) {
    pool_call call;
    TRY(read_call(pool, stream, &call));
    TRY(begin(&call));
    brim_status status = declare_use(&call, pointer);
    pool_unlock(pool);
    return status;
}
