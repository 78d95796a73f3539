/* Mapped memory: a long range of addresses, backed by pages where it is needed.
 *
 * The driver takes the same time for a page of any size, which favours large ones. But only a page
 * that is wholly free can serve elsewhere, which favours small ones. So a page is as large as the
 * request that makes it, up to a small part of the pool's capacity. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/supply/supply.h"

#include <string.h>

#define LARGEST_PAGE (32 * MIB)
enum { FEWEST_PAGES = 2048 }; /* in a pool that is full */

static CUmemAllocationProp page_properties(const brim_pool *pool) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, pool->device->ordinal}};
}

static size_t power_of_two_below(size_t bytes) {
    return (size_t)1 << (63 - __builtin_clzll(bytes | 1));
}

size_t pages_largest(const brim_pool *pool) {
    size_t share = power_of_two_below(pool_capacity(pool) / FEWEST_PAGES);
    return max_size(min_size(share, LARGEST_PAGE), pool->granule);
}

static size_t page_size_for(const pool_call *call) {
    size_t size = min_size(power_of_two_below(call->size), pages_largest(call->pool));
    return max_size(size, call->pool->granule);
}

page_run pages_inside(const brim_pool *pool, const pool_block *block) {
    page_run first = page_around(pool, block->segment, block->address);
    page_run last = page_around(pool, block->segment, block_end(block) - 1);
    return (page_run){block->segment, first.start == block->address ? first.start : first.end,
                      last.end == block_end(block) ? last.end : last.start};
}

static brim_status learn_granule(pool_call *call) {
    CUmemAllocationProp properties = page_properties(call->pool);
    size_t granule;
    TRY(POOL_DRIVER(call, cuMemGetAllocationGranularity, &granule, &properties,
                    CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    call->pool->granule = granule;
    return BRIM_OK;
}

/* Addresses are cheap: with twice the device's memory, a second segment is rarely needed. */
static brim_status add_segment(pool_call *call, pool_block **hole) {
    brim_pool *pool = call->pool;
    size_t bytes = align_size(2 * pool->device->properties.memory, pool->granule);
    TRY(heap_reserve_records(pool, 1));
    pool_segment *segment = host_calloc(1, sizeof *segment);
    pool_page *pages = host_calloc(bytes / pool->granule, sizeof *pages);
    CUdeviceptr address = 0;
    brim_status status = segment && pages
                             ? POOL_DRIVER(call, cuMemAddressReserve, &address, bytes, 0, 0, 0)
                             : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK) {
        free(segment);
        free(pages);
        return status;
    }
    *segment = (pool_segment){.address = address, .size = bytes, .pages = pages};
    *hole = heap_add_segment(pool, segment, &pool->holes);
    return BRIM_OK;
}

brim_status pages_choose_hole(pool_call *call, pool_block **hole, size_t *bytes) {
    brim_pool *pool = call->pool;
    if (!pool->granule)
        TRY(learn_granule(call));
    *hole = NULL;
    *bytes = align_size(call->size, pool->granule);
    for (pool_block *next = heap_next(&pool->holes, NULL); next;
         next = heap_next(&pool->holes, next)) {
        size_t before =
            next->before && next->before->cache == call->target ? next->before->size : 0;
        size_t needed = align_size(call->size - before, pool->granule);
        if (needed <= next->size && needed <= *bytes) {
            *hole = next;
            *bytes = needed;
        }
    }
    return *hole ? BRIM_OK : add_segment(call, hole);
}

size_t pages_round(const pool_call *call, const pool_block *hole, size_t bytes) {
    const brim_pool *pool = call->pool;
    size_t rounded = min_size(align_size(bytes, page_size_for(call)), hole->size);
    return pool->counts.reserved + rounded <= pool_capacity(pool) ? rounded : bytes;
}

brim_status pages_allow(pool_call *call, uintptr_t address, size_t bytes) {
    CUmemAccessDesc access = {page_properties(call->pool).location,
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return POOL_DRIVER(call, cuMemSetAccess, address, bytes, &access, 1);
}

static brim_status make_page(pool_call *call, pool_segment *segment, uintptr_t address,
                             size_t bytes) {
    CUmemAllocationProp properties = page_properties(call->pool);
    size_t granule = call->pool->granule, offset = address - segment->address;
    pool_page page = {.first = offset / granule, .end = (offset + bytes) / granule};
    TRY(POOL_DRIVER(call, cuMemCreate, &page.handle, bytes, &properties, 0));
    brim_status status = POOL_DRIVER(call, cuMemMap, address, bytes, 0, page.handle, 0);
    if (status != BRIM_OK) {
        CLEAN_UP(status, POOL_DRIVER(call, cuMemRelease, page.handle));
        return status;
    }
    for (uint32_t i = page.first; i < page.end; i++)
        segment->pages[i] = page;
    return BRIM_OK;
}

static brim_status forget_page(pool_call *call, page_run run) {
    pool_page page = *page_at(call->pool, run.segment, run.start);
    memset(&run.segment->pages[page.first], 0, (page.end - page.first) * sizeof page);
    return POOL_DRIVER(call, cuMemRelease, page.handle);
}

/* Goes on past a failure, and adds any to `status`. */
static brim_status destroy_pages(pool_call *call, page_run run, brim_status status) {
    for (uintptr_t address = run.start; address < run.end;) {
        page_run page = page_around(call->pool, run.segment, address);
        CLEAN_UP(status, POOL_DRIVER(call, cuMemUnmap, page.start, page.end - page.start));
        CLEAN_UP(status, forget_page(call, page));
        address = page.end;
    }
    return status;
}

brim_status pages_grow(pool_call *call, pool_block *hole, size_t bytes) {
    brim_pool *pool = call->pool;
    if (pool->counts.reserved + bytes > pool_capacity(pool))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (call->refused) {
        /* Ask first, since being refused again could take thousands of pages to find out. */
        size_t available, total;
        TRY(POOL_DRIVER(call, cuMemGetInfo, &available, &total));
        if (bytes > available)
            return BRIM_ERROR_OUT_OF_MEMORY;
    }
    TRY(heap_reserve_records(pool, 2));
    page_run made = {hole->segment, hole->address, hole->address};
    size_t page_size = page_size_for(call);
    brim_status status = BRIM_OK;
    for (size_t left = bytes, size; left && status == BRIM_OK; left -= size) {
        size = min_size(left, page_size);
        status = make_page(call, made.segment, made.end, size);
        made.end += status == BRIM_OK ? size : 0;
    }
    if (status == BRIM_OK)
        status = pages_allow(call, made.start, bytes);
    if (status == BRIM_ERROR_OUT_OF_MEMORY) {
        /* Out-of-memory may be handled, so it must not hide a failure to clean up. */
        TRY(destroy_pages(call, made, BRIM_OK));
        return status;
    }
    if (status != BRIM_OK)
        return destroy_pages(call, made, status);
    pool_note_reserved(pool, made.start, bytes);
    heap_give(pool, heap_take(pool, hole, made.start, bytes), call->target, 0);
    return BRIM_OK;
}

/* Works down from the end, so that the block stays valid until its last page goes. */
static brim_status release_from(pool_call *call, pool_block *block, size_t keep) {
    brim_pool *pool = call->pool;
    page_run run = pages_inside(pool, block);
    if (run.end <= run.start)
        return BRIM_OK;
    TRY(heap_reserve_records(pool, 2));
    TRY(aliases_drop_unused(call, &run));
    brim_status status = BRIM_OK;
    uintptr_t start = run.end;
    while (status == BRIM_OK && start > run.start &&
           pool->counts.reserved - (run.end - start) > keep) {
        page_run page = page_around(pool, run.segment, start - 1);
        status = POOL_DRIVER(call, cuMemUnmap, page.start, page.end - page.start);
        if (status == BRIM_OK) {
            status = forget_page(call, page);
            start = page.start;
        }
    }
    if (start != run.end) {
        pool_note_released(pool, start, run.end - start);
        heap_give(pool, heap_take(pool, block, start, run.end - start), &pool->holes, 0);
    }
    return status;
}

brim_status pages_release(pool_call *call, size_t keep) {
    brim_pool *pool = call->pool;
    /* The remainder of a released block holds no whole page, so visiting it again does no harm. */
    for (pool_block *block = heap_next(&pool->idle, NULL), *next;
         block && pool->counts.reserved > keep; block = next) {
        next = heap_next(&pool->idle, block);
        TRY(release_from(call, block, keep));
    }
    return BRIM_OK;
}

brim_status pages_destroy(pool_call *call, pool_segment *segment) {
    brim_status status = BRIM_OK;
    for (const pool_block *block = segment->first; block; block = block->after) {
        if (block->cache == &call->pool->holes)
            continue;
        uintptr_t start = block->address;
        while (block->after && block->after->cache != &call->pool->holes)
            block = block->after;
        status = destroy_pages(call, (page_run){segment, start, block_end(block)}, status);
    }
    CLEAN_UP(status, POOL_DRIVER(call, cuMemAddressFree, segment->address, segment->size));
    heap_remove_segment(call->pool, segment);
    return status;
}
