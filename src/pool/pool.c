/* Creating and destroying pools, their lock, and the calls that trim, limit and query them. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "pool/inspect/record.h"
#include "pool/search.h"
#include "pool/streams/stream_cache.h"
#include "pool/supply/supply.h"

enum { FIRST_LIVE_BITS = 8, SWEEP_INTERVAL = 16384 };

brim_status call_check(pool_call *call, CUresult result, const char *function) {
    call->pool->counts.driver_calls++;
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return device_check(call->pool->device, result, function);
    call->refused = true;
    return BRIM_ERROR_OUT_OF_MEMORY;
}

brim_status call_set_message(pool_call *call, brim_status status) {
    if (status != BRIM_ERROR_OUT_OF_MEMORY || !call->refused)
        return status;
    return device_driver_error(call->pool->device, CUDA_ERROR_OUT_OF_MEMORY,
                               "the pool's bookkeeping");
}

brim_status call_enter(pool_call *call) {
    brim_device *device = call->pool->device;
    if (!device_is_gpu(device))
        return BRIM_OK;
    TRY(device_enter(device, &call->previous_context));
    brim_status status = device_relax_capture(device, &call->previous_mode);
    return status == BRIM_OK ? status : device_leave(device, call->previous_context, status);
}

brim_status call_leave(pool_call *call, brim_status status) {
    brim_device *device = call->pool->device;
    if (!device_is_gpu(device))
        return status;
    return device_leave(device, call->previous_context,
                        device_restore_capture(device, call->previous_mode, status));
}

brim_status pool_lock(brim_pool *pool) {
    TRY(pool_check(pool));
    pthread_mutex_lock(&pool->lock);
    return BRIM_OK;
}

void pool_unlock(brim_pool *pool) {
    pthread_mutex_unlock(&pool->lock);
}

size_t pool_capacity(const brim_pool *pool) {
    size_t memory = pool->source >= SOURCE_DEVICE ? pool->device->properties.memory : SIZE_MAX;
    return pool->counts.limit ? min_size(pool->counts.limit, memory) : memory;
}

void pool_note_reserved(brim_pool *pool, uintptr_t address, size_t bytes) {
    pool->counts.reserved += bytes;
    pool->counts.peak_reserved = max_size(pool->counts.peak_reserved, pool->counts.reserved);
    if (pool->recording)
        record_range(pool, ACTION_RESERVE, address, bytes);
}

void pool_note_released(brim_pool *pool, uintptr_t address, size_t bytes) {
    pool->counts.reserved -= bytes;
    if (pool->recording)
        record_range(pool, ACTION_RELEASE, address, bytes);
}

/* A forked child goes on using the CPU's pools, so a fork waits until no thread is inside one. */
static struct {
    pthread_once_t once;
    bool watching;
    pthread_mutex_t lock;
    brim_pool *first;
} host_pools = {PTHREAD_ONCE_INIT, false, PTHREAD_MUTEX_INITIALIZER, NULL};

static void before_fork(void) {
    pthread_mutex_lock(&host_pools.lock);
    for (brim_pool *pool = host_pools.first; pool; pool = pool->next_host_pool)
        pthread_mutex_lock(&pool->lock);
}

static void after_fork(void) {
    for (brim_pool *pool = host_pools.first; pool; pool = pool->next_host_pool)
        pthread_mutex_unlock(&pool->lock);
    pthread_mutex_unlock(&host_pools.lock);
}

static void after_fork_in_child(void) {
    for (brim_pool *pool = host_pools.first; pool; pool = pool->next_host_pool)
        reclaim_after_fork(pool);
    after_fork();
}

static void watch_forks(void) {
    host_pools.watching = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

static void list_host_pool(brim_pool *pool) {
    pthread_mutex_lock(&host_pools.lock);
    pool->next_host_pool = host_pools.first;
    host_pools.first = pool;
    pthread_mutex_unlock(&host_pools.lock);
}

static void unlist_host_pool(brim_pool *pool) {
    pthread_mutex_lock(&host_pools.lock);
    brim_pool **link = &host_pools.first;
    while (*link != pool)
        link = &(*link)->next_host_pool;
    *link = pool->next_host_pool;
    pthread_mutex_unlock(&host_pools.lock);
}

static brim_pool *pool_create(brim_device *device, pool_source source) {
    brim_pool *pool = host_calloc(1, sizeof *pool);
    pool_block **live = host_calloc(1 << FIRST_LIVE_BITS, sizeof(pool_block *));
    if (!pool || !live) {
        free(pool);
        free(live);
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->call_returned, NULL);
    pool->device = device;
    pool->source = source;
    pool->checker = device->platform ? device->platform->checker : NULL;
    pool->gap = pool->checker ? pool->checker->gap() : 0;
    pool->live = live;
    pool->sweep_interval = SWEEP_INTERVAL;
    pool->live_bits = FIRST_LIVE_BITS;
    if (source == SOURCE_HOST)
        list_host_pool(pool);
    return pool;
}

static void release_list(brim_pool *pool, pool_block *block) {
    for (pool_block *next; block; block = next) {
        next = block->next;
        block_release(pool, block, &pool->idle, 0);
    }
}

static brim_status pool_destroy(brim_pool *pool) {
    if (!pool)
        return BRIM_OK;
    if (pool->source == SOURCE_HOST)
        unlist_host_pool(pool);
    record_discard(pool);
    reclaim_destroy(pool);
    release_list(pool, pool->deferred);
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        release_list(pool, pool->live[chain]);

    pool_call call = {.pool = pool};
    brim_status status = aliases_destroy(&call);
    while (pool->segments)
        CLEAN_UP(status, pool->source == SOURCE_MAPPED ? pages_destroy(&call, pool->segments)
                                                       : segments_destroy(&call, pool->segments));
    while (pool->caches)
        CLEAN_UP(status, stream_cache_destroy_first(&call));
    status = call_set_message(&call, status);
    for (pool_block *block = pool->spares, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    pthread_cond_destroy(&pool->call_returned);
    pthread_mutex_destroy(&pool->lock);
    free(pool->stitch_runs);
    free(pool->stitch_blocks);
    free(pool->live);
    free(pool);
    return status;
}

brim_status pools_attach(brim_device *device) {
    if (device_is_gpu(device)) {
        device->pool =
            pool_create(device, device->properties.can_map ? SOURCE_MAPPED : SOURCE_DEVICE);
        device->pinned_pool = pool_create(device, SOURCE_PINNED);
    } else {
        pthread_once(&host_pools.once, watch_forks);
        if (!host_pools.watching)
            return fail(BRIM_ERROR_OUT_OF_MEMORY, "the host has no memory for a fork handler");
        device->pool = device->pinned_pool = pool_create(device, SOURCE_HOST);
    }
    if (device->pool && device->pinned_pool)
        return BRIM_OK;
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    CLEAN_UP(status, pools_detach(device));
    return status;
}

brim_status pools_detach(brim_device *device) {
    brim_status status = BRIM_OK;
    if (device->pinned_pool != device->pool)
        status = pool_destroy(device->pinned_pool);
    CLEAN_UP(status, pool_destroy(device->pool));
    device->pool = device->pinned_pool = NULL;
    return status;
}

brim_pool *brim_device_pool(brim_device *device) {
    return device ? device->pool : NULL;
}

brim_pool *brim_device_pinned_pool(brim_device *device) {
    return device ? device->pinned_pool : NULL;
}

static brim_status trim(brim_pool *pool, size_t keep) {
    if (pool->counts.reserved <= keep)
        return BRIM_OK;
    pool_call call = {.pool = pool, .cache = &pool->idle, .target = &pool->idle};
    TRY(call_enter(&call));
    brim_status status = stream_caches_settle(&call);
    if (status == BRIM_OK)
        status = pool->source == SOURCE_MAPPED ? pages_release(&call, keep)
                                               : segments_release(&call, keep);
    pool->high_water = max_size(pool->counts.live, min_size(pool->high_water, keep));
    return call_leave(&call, call_set_message(&call, status));
}

brim_status brim_pool_trim(brim_pool *pool, size_t keep) {
    TRY(pool_lock(pool));
    brim_status status = trim(pool, keep);
    pool_unlock(pool);
    return status;
}

brim_status brim_pool_set_limit(brim_pool *pool, size_t bytes) {
    TRY(pool_lock(pool));
    size_t old_limit = pool->counts.limit, old_page = pages_largest(pool);
    pool->counts.limit = bytes;
    /* Pages sized for a higher limit would waste too much under this one, so release them all. */
    bool coarse = pool->source == SOURCE_MAPPED && pages_largest(pool) < old_page;
    brim_status status = trim(pool, coarse ? 0 : pool_capacity(pool));
    if (status != BRIM_OK)
        pool->counts.limit = old_limit;
    pool_unlock(pool);
    return status;
}

brim_status brim_pool_query(brim_pool *pool, brim_pool_statistics *statistics) {
    TRY(pool_lock(pool));
    brim_pool_statistics counts = pool->counts;
    pool_unlock(pool);
    return options_write(statistics, &counts, sizeof counts, "brim_pool_statistics");
}

brim_status brim_pool_reset_peaks(brim_pool *pool) {
    TRY(pool_lock(pool));
    pool->counts.peak_live = pool->counts.live;
    pool->counts.peak_reserved = pool->counts.reserved;
    pool_unlock(pool);
    return BRIM_OK;
}
