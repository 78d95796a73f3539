/* An allocation makes a series of attempts, each costlier than the last. Only out-of-memory leads
 * to the next. If all fail, the reclaimers are called, and the attempts are repeated after each. */
#include "pool/search.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/inspect/record.h"
#include "pool/streams/stream_cache.h"
#include "pool/supply/supply.h"

#include <stdio.h>

/* What a pool may cache beyond its usual share, before it prefers waiting or releasing to
 * growing. */
#define FREELY_CACHED_BYTES (128 * MIB)

/* Moves the idle blocks to call->target, where they merge with its own, and looks for a fit. Unless
 * `any` is set, it refuses a block that is far too large. */
static pool_block *merge_idle_and_find(pool_call *call, bool any) {
    brim_pool *pool = call->pool;
    if (call->target != &pool->idle)
        heap_move_all(pool, &pool->idle, 0, call->target, 0);
    pool_block *fit = heap_find(call->target, call->size, true);
    return fit && (any || pool->source == SOURCE_MAPPED || segments_suit(fit, call->size)) ? fit
                                                                                           : NULL;
}

static brim_status take(pool_call *call, bool tight, pool_block **block) {
    brim_pool *pool = call->pool;
    pool_block *fit = merge_idle_and_find(call, tight);
    if (pool->source == SOURCE_MAPPED)
        return stitch_or_grow(call, tight, block);
    if (!fit) {
        size_t peak = call_peak(call), keep = peak + peak / 4 + FREELY_CACHED_BYTES - call->size;
        if (pool->counts.reserved > keep) {
            TRY(stream_cache_poll(call, call->target));
            TRY(segments_release(call, keep));
        }
        TRY(segments_grow(call, &fit));
    }
    TRY(heap_reserve_records(pool, 1));
    *block = heap_take(pool, fit, fit->address, call->size);
    return BRIM_OK;
}

/* The first attempt. Waiting for another stream's blocks would stop the two from overlapping, so
 * the pool grows instead, up to about twice the peak of live bytes. */
static brim_status take_or_grow(pool_call *call, pool_block **block) {
    brim_pool *pool = call->pool;
    bool on_stream = call->target != &pool->idle;
    if (on_stream && !merge_idle_and_find(call, false))
        TRY(stream_caches_share(call));
    if (!on_stream || !merge_idle_and_find(call, false))
        TRY(stream_caches_collect(call));
    bool crowded = pool->counts.reserved + call->size > 2 * call_peak(call) + FREELY_CACHED_BYTES;
    if (!merge_idle_and_find(call, false) && (crowded || on_stream))
        TRY(stream_caches_claim_fit(call, crowded));
    if (crowded && !merge_idle_and_find(call, false))
        TRY(stream_caches_claim_all(call));
    if (crowded && !merge_idle_and_find(call, false) && stream_caches_hold_unordered(pool))
        TRY(stream_caches_sync_device(call));
    return take(call, false, block);
}

static brim_status take_one_pending(pool_call *call, pool_block **block) {
    TRY(stream_caches_collect(call));
    if (!merge_idle_and_find(call, true))
        TRY(stream_caches_claim_fit(call, true));
    return take(call, true, block);
}

static brim_status take_all_pending(pool_call *call, pool_block **block) {
    TRY(stream_caches_claim_all(call));
    return take(call, true, block);
}

static brim_status take_after_sync(pool_call *call, pool_block **block) {
    TRY(stream_caches_sync_device(call));
    return take_all_pending(call, block);
}

/* Gives cached memory back to the system, and asks again. Idle mapped pages need no release, since
 * they can be stitched as they are. But their aliases use up addresses and page tables. */
static brim_status take_after_release(pool_call *call, pool_block **block) {
    bool mapped = call->pool->source == SOURCE_MAPPED;
    if (mapped && !(call->refused && call->pool->alias_pages))
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(stream_caches_settle(call));
    TRY(mapped ? aliases_drop_unused(call, NULL) : segments_release(call, 0));
    return take(call, true, block);
}

/* The previous attempt may have been the first to be refused by the system, where other users may
 * have freed memory since. */
static brim_status take_once_more(pool_call *call, pool_block **block) {
    return call->refused ? take(call, true, block) : BRIM_ERROR_OUT_OF_MEMORY;
}

static brim_status (*const attempts[])(pool_call *, pool_block **) = {
    take_or_grow,    take_one_pending,   take_all_pending,
    take_after_sync, take_after_release, take_once_more};

/* Whether a call that found nothing should look again, because of what other threads did. */
static bool has_another_chance(pool_call *call) {
    brim_pool *pool = call->pool;
    bool again = call->overtaken;
    for (; call->refused && pool->releasers; again = true)
        pthread_cond_wait(&pool->call_returned, &pool->lock);
    call->overtaken = false;
    return again;
}

/* Leaves *block NULL if the pool lacks the memory. Any other lack of memory is a failure. */
static brim_status make_attempts(pool_call *call, bool again, pool_block **block) {
    brim_pool *pool = call->pool;
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    unsigned failures = host_failures();
    bool retried = false;
    *block = NULL;
    TRY(call_enter(call));
    for (int attempt = again; pool->counts.live + call->size <= pool_capacity(pool);
         retried = true) {
        status = attempts[attempt++](call, block);
        if (status != BRIM_ERROR_OUT_OF_MEMORY || host_failures() != failures)
            break;
        if (attempt == COUNT_OF(attempts) && !has_another_chance(call))
            break;
        attempt = attempt == COUNT_OF(attempts) ? 1 : attempt;
    }
    pool->counts.retries += !again && (retried || status == BRIM_ERROR_OUT_OF_MEMORY);
    if (status == BRIM_ERROR_OUT_OF_MEMORY && host_failures() == failures)
        status = BRIM_OK;
    status = call_leave(call, status);
    if (status != BRIM_OK && *block)
        block_release(pool, *block, call->target, stream_cache_now(call->target));
    return status;
}

typedef struct amount {
    char text[24];
} amount;

static amount amount_of(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    while (unit + 1 < COUNT_OF(units) && bytes >> 10 * (unit + 1))
        unit++;
    amount result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 2 : 0,
             (double)bytes / (double)((size_t)1 << 10 * unit), units[unit]);
    return result;
}

enum { LARGEST_NAMED = 4 };

static void name_largest(const brim_pool *pool, char *names, size_t capacity) {
    size_t largest[LARGEST_NAMED] = {0};
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++) {
        for (const pool_block *block = pool->live[chain]; block; block = block->next) {
            size_t size = block->requested;
            for (int i = 0; i < LARGEST_NAMED; i++) {
                size_t smaller = min_size(size, largest[i]);
                largest[i] = max_size(size, largest[i]);
                size = smaller;
            }
        }
    }
    size_t length = 0;
    for (int i = 0; i < LARGEST_NAMED && largest[i]; i++)
        length += (size_t)snprintf(names + length, capacity - length, "%s%s", i ? ", " : "",
                                   amount_of(largest[i]).text);
}

static brim_status give_up(pool_call *call, size_t requested) {
    brim_pool *pool = call->pool;
    const brim_pool_statistics *counts = &pool->counts;
    size_t available = 0, total;
    char device[64] = "", largest[LARGEST_NAMED * (sizeof(amount) + 2)] = "none";
    if (pool->source >= SOURCE_DEVICE) {
        TRY(call_enter(call));
        TRY(call_leave(call, DRIVER(pool->device, cuMemGetInfo, &available, &total)));
        snprintf(device, sizeof device, ", free on the device %s", amount_of(available).text);
    }
    char granularity[64] = "";
    if (pool->granule && counts->limit % pool->granule)
        snprintf(granularity, sizeof granularity, " (usable in steps of %s)",
                 amount_of(pool->granule).text);
    name_largest(pool, largest, sizeof largest);
    pool->counts.failures++;
    if (pool->recording)
        record_range(pool, ACTION_OUT_OF_MEMORY, available, requested);
    (void)fail(BRIM_ERROR_OUT_OF_MEMORY,
               "%s%s is out of memory: requested %s (%zu bytes), live %s, cached %s, limit %s%s%s; "
               "largest live blocks: %s",
               POOL_NAME(pool), amount_of(requested).text, requested, amount_of(counts->live).text,
               amount_of(counts->reserved - counts->live).text,
               counts->limit ? amount_of(counts->limit).text : "none", granularity, device,
               largest);
    if (call->refused && pool->source != SOURCE_HOST)
        error_set_driver_code(CUDA_ERROR_OUT_OF_MEMORY);
    return BRIM_ERROR_OUT_OF_MEMORY;
}

brim_status search(pool_call *call, size_t requested, pool_block **block) {
    TRY(make_attempts(call, false, block));
    for (reclaim_cursor cursor = {0}; !*block;) {
        bool asked = false;
        if (call->size <= pool_capacity(call->pool))
            TRY(reclaim_next(call, requested, &cursor, &asked));
        if (!asked)
            return give_up(call, requested);
        TRY(make_attempts(call, true, block));
    }
    return BRIM_OK;
}
