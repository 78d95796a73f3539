/* An alias is kept after its allocation is freed, since it uses no memory and is slow to make.
 * Those that go unused are dropped by a periodic *sweep*. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/streams/stream_cache.h"
#include "pool/supply/supply.h"

#include <string.h>

static pool_alias **bucket_of(brim_pool *pool, const page_run *runs, size_t count) {
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = ((hash ^ runs[i].start) * 0x9e3779b97f4a7c15U + runs[i].end) * 0xbf58476d1ce4e5b9U;
    return &pool->aliases[hash / (UINT64_MAX / ALIAS_BUCKETS + 1)];
}

/* Goes on past a failure, and adds any to `status`. */
static brim_status destroy(pool_call *call, pool_alias *alias, brim_status status) {
    size_t offset = 0;
    for (const page_run *run = alias->runs; offset < alias->mapped; run++) {
        for (uintptr_t address = run->start; address < run->end && offset < alias->mapped;) {
            size_t bytes = page_bytes(call->pool, page_at(call->pool, run->segment, address));
            CLEAN_UP(status, POOL_DRIVER(call, cuMemUnmap, alias->address + offset, bytes));
            address += bytes;
            offset += bytes;
        }
    }
    if (alias->address)
        CLEAN_UP(status, POOL_DRIVER(call, cuMemAddressFree, alias->address, alias->size));
    call->pool->alias_pages -= alias->page_count;
    call->pool->alias_pages_swept =
        min_size(call->pool->alias_pages_swept, call->pool->alias_pages);
    mark_set(&alias->last_use, NULL, 0);
    free(alias);
    return status;
}

static brim_status map(pool_call *call, pool_alias *alias) {
    brim_pool *pool = call->pool;
    CUdeviceptr start;
    TRY(POOL_DRIVER(call, cuMemAddressReserve, &start, alias->size, 0, 0, 0));
    alias->address = start;
    for (const page_run *run = alias->runs; alias->mapped < alias->size; run++) {
        for (uintptr_t address = run->start; address < run->end;) {
            const pool_page *page = page_at(pool, run->segment, address);
            size_t bytes = page_bytes(pool, page);
            TRY(POOL_DRIVER(call, cuMemMap, start + alias->mapped, bytes, 0, page->handle, 0));
            address += bytes;
            alias->mapped += bytes;
            alias->page_count++;
            pool->alias_pages++;
            pool->counts.remaps++;
        }
    }
    return pages_allow(call, start, alias->size);
}

static bool maps_any_of(const pool_alias *alias, const page_run *pages) {
    for (size_t i = 0; i < alias->run_count; i++)
        if (alias->runs[i].start < pages->end && pages->start < alias->runs[i].end)
            return true;
    return false;
}

static bool is_unused(const pool_alias *alias) {
    return !alias->in_use && mark_passed(&alias->last_use);
}

static brim_status drop(pool_call *call, pool_alias **link) {
    pool_alias *alias = *link;
    *link = alias->next;
    return destroy(call, alias, BRIM_OK);
}

brim_status aliases_drop_unused(pool_call *call, const page_run *idle) {
    for (size_t bucket = 0; bucket < ALIAS_BUCKETS && call->pool->alias_pages; bucket++) {
        for (pool_alias **link = &call->pool->aliases[bucket]; *link;) {
            if (idle ? maps_any_of(*link, idle) : is_unused(*link))
                TRY(drop(call, link));
            else
                link = &(*link)->next;
        }
    }
    return BRIM_OK;
}

/* Drops the aliases that have not been used since the last sweep. Polling records fences, which
 * will have passed by the next one. */
static brim_status sweep(pool_call *call) {
    brim_pool *pool = call->pool;
    for (stream_cache *cache = pool->caches; cache; cache = cache->next)
        TRY(stream_cache_poll(call, cache));
    for (size_t bucket = 0; bucket < ALIAS_BUCKETS; bucket++) {
        for (pool_alias **link = &pool->aliases[bucket]; *link;) {
            if (!(*link)->used_lately && is_unused(*link)) {
                TRY(drop(call, link));
            } else {
                (*link)->used_lately = false;
                link = &(*link)->next;
            }
        }
    }
    pool->alias_pages_swept = pool->alias_pages;
    return BRIM_OK;
}

static brim_status add(pool_call *call, const page_run *runs, size_t count, pool_alias **made) {
    if (call->pool->alias_pages > call->pool->alias_pages_swept + call->pool->sweep_interval)
        TRY(sweep(call));
    pool_alias *alias = host_calloc(1, sizeof *alias + count * sizeof *runs);
    if (!alias)
        return BRIM_ERROR_OUT_OF_MEMORY;
    alias->run_count = count;
    memcpy(alias->runs, runs, count * sizeof *runs);
    for (size_t i = 0; i < count; i++)
        alias->size += runs[i].end - runs[i].start;
    brim_status status = map(call, alias);
    if (status == BRIM_ERROR_OUT_OF_MEMORY) {
        /* Out-of-memory may be handled, so it must not hide a failure to clean up. */
        TRY(destroy(call, alias, BRIM_OK));
        return status;
    }
    if (status != BRIM_OK)
        return destroy(call, alias, status);
    *made = alias;
    return BRIM_OK;
}

brim_status aliases_get(pool_call *call, const page_run *runs, size_t count, pool_alias **alias) {
    pool_alias **bucket = bucket_of(call->pool, runs, count), *found = *bucket;
    /* A match is safe to reuse: it maps a whole page that is free in call->target, so its last use
     * is over, or is ordered before this one. */
    while (found &&
           (found->run_count != count || memcmp(found->runs, runs, count * sizeof *runs) != 0))
        found = found->next;
    if (!found) {
        TRY(add(call, runs, count, alias));
        found = *alias;
        found->next = *bucket;
        *bucket = found;
    }
    found->used_lately = true;
    *alias = found;
    return BRIM_OK;
}

brim_status aliases_destroy(pool_call *call) {
    brim_status status = BRIM_OK;
    for (size_t bucket = 0; bucket < ALIAS_BUCKETS; bucket++)
        while (call->pool->aliases[bucket])
            CLEAN_UP(status, drop(call, &call->pool->aliases[bucket]));
    return status;
}
