/* A view outlives its allocation, since it costs no memory and much time to make. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/streams/stream_cache.h"
#include "pool/supply/supply.h"

#include <string.h>

static pool_view **bucket_of(brim_pool *pool, const page_run *runs, size_t count) {
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = ((hash ^ runs[i].start) * 0x9e3779b97f4a7c15U + runs[i].end) * 0xbf58476d1ce4e5b9U;
    return &pool->views[hash / (UINT64_MAX / VIEW_BUCKETS + 1)];
}

/* Goes on past a failure, and adds any to `status`. */
static brim_status destroy(pool_call *call, pool_view *view, brim_status status) {
    size_t offset = 0;
    for (const page_run *run = view->runs; offset < view->mapped; run++) {
        for (uintptr_t address = run->start; address < run->end && offset < view->mapped;) {
            size_t bytes = page_bytes(call->pool, page_at(call->pool, run->segment, address));
            CLEAN_UP(status, POOL_DRIVER(call, cuMemUnmap, view->address + offset, bytes));
            address += bytes;
            offset += bytes;
        }
    }
    if (view->address)
        CLEAN_UP(status, POOL_DRIVER(call, cuMemAddressFree, view->address, view->size));
    call->pool->view_pages -= view->page_count;
    call->pool->view_pages_swept = min_size(call->pool->view_pages_swept, call->pool->view_pages);
    mark_set(&view->last_use, NULL, 0);
    free(view);
    return status;
}

static brim_status map(pool_call *call, pool_view *view) {
    brim_pool *pool = call->pool;
    CUdeviceptr start;
    TRY(POOL_DRIVER(call, cuMemAddressReserve, &start, view->size, 0, 0, 0));
    view->address = start;
    for (const page_run *run = view->runs; view->mapped < view->size; run++) {
        for (uintptr_t address = run->start; address < run->end;) {
            const pool_page *page = page_at(pool, run->segment, address);
            size_t bytes = page_bytes(pool, page);
            TRY(POOL_DRIVER(call, cuMemMap, start + view->mapped, bytes, 0, page->handle, 0));
            address += bytes;
            view->mapped += bytes;
            view->page_count++;
            pool->view_pages++;
            pool->counts.remaps++;
        }
    }
    return pages_allow(call, start, view->size);
}

static bool shows(const pool_view *view, const page_run *pages) {
    for (size_t i = 0; i < view->run_count; i++)
        if (view->runs[i].start < pages->end && pages->start < view->runs[i].end)
            return true;
    return false;
}

static bool is_unused(const pool_view *view) {
    return !view->in_use && mark_passed(&view->last_use);
}

static brim_status drop(pool_call *call, pool_view **link) {
    pool_view *view = *link;
    *link = view->next;
    return destroy(call, view, BRIM_OK);
}

brim_status views_drop_unused(pool_call *call, const page_run *idle) {
    for (size_t bucket = 0; bucket < VIEW_BUCKETS && call->pool->view_pages; bucket++) {
        for (pool_view **link = &call->pool->views[bucket]; *link;) {
            if (idle ? shows(*link, idle) : is_unused(*link))
                TRY(drop(call, link));
            else
                link = &(*link)->next;
        }
    }
    return BRIM_OK;
}

/* Drops the views that have not been used since the last sweep. The fences that this one leaves
 * will have passed by the next. */
static brim_status sweep(pool_call *call) {
    brim_pool *pool = call->pool;
    for (pool_lane *lane = pool->lanes; lane; lane = lane->next)
        TRY(lane_poll(call, lane));
    for (size_t bucket = 0; bucket < VIEW_BUCKETS; bucket++) {
        for (pool_view **link = &pool->views[bucket]; *link;) {
            if (!(*link)->used_lately && is_unused(*link)) {
                TRY(drop(call, link));
            } else {
                (*link)->used_lately = false;
                link = &(*link)->next;
            }
        }
    }
    pool->view_pages_swept = pool->view_pages;
    return BRIM_OK;
}

static brim_status add(pool_call *call, const page_run *runs, size_t count, pool_view **made) {
    if (call->pool->view_pages > call->pool->view_pages_swept + call->pool->sweep_interval)
        TRY(sweep(call));
    pool_view *view = host_calloc(1, sizeof *view + count * sizeof *runs);
    if (!view)
        return BRIM_ERROR_OUT_OF_MEMORY;
    view->run_count = count;
    memcpy(view->runs, runs, count * sizeof *runs);
    for (size_t i = 0; i < count; i++)
        view->size += runs[i].end - runs[i].start;
    brim_status status = map(call, view);
    if (status == BRIM_ERROR_OUT_OF_MEMORY) {
        /* That may be handled, and must not hide a failure to undo. */
        TRY(destroy(call, view, BRIM_OK));
        return status;
    }
    if (status != BRIM_OK)
        return destroy(call, view, status);
    *made = view;
    return BRIM_OK;
}

brim_status views_get(pool_call *call, const page_run *runs, size_t count, pool_view **view) {
    pool_view **bucket = bucket_of(call->pool, runs, count), *found = *bucket;
    /* Its whole page is free in call->home, so any earlier use is over or ordered before. */
    while (found &&
           (found->run_count != count || memcmp(found->runs, runs, count * sizeof *runs) != 0))
        found = found->next;
    if (!found) {
        TRY(add(call, runs, count, view));
        found = *view;
        found->next = *bucket;
        *bucket = found;
    }
    found->used_lately = true;
    *view = found;
    return BRIM_OK;
}

brim_status views_destroy(pool_call *call) {
    brim_status status = BRIM_OK;
    for (size_t bucket = 0; bucket < VIEW_BUCKETS; bucket++)
        while (call->pool->views[bucket])
            CLEAN_UP(status, drop(call, &call->pool->views[bucket]));
    return status;
}
