/* Plain allocations, each one segment: for the CPU, pinned memory and devices that cannot map. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/poison.h"
#include "pool/supply/supply.h"

#include <sys/mman.h>

#define SEGMENT_STEP (2 * MIB)

/* Aligned to a huge page, which makes the first touch several times cheaper. */
static brim_status map_host(pool_call *call, size_t bytes, uintptr_t *address) {
    call->pool->counts.driver_calls++;
    void *mapping = mmap(NULL, bytes + SEGMENT_STEP, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        call->refused = true;
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    *address = align_size((uintptr_t)mapping, SEGMENT_STEP);
    size_t front = *address - (uintptr_t)mapping;
    if (front)
        munmap(mapping, front);
    munmap((void *)(*address + bytes), SEGMENT_STEP - front);
    madvise((void *)*address, bytes, MADV_HUGEPAGE);
    return BRIM_OK;
}

static brim_status allocate(pool_call *call, size_t bytes, uintptr_t *address) {
    if (call->pool->source == SOURCE_HOST)
        return map_host(call, bytes, address);
    void *host = NULL;
    CUdeviceptr device = 0;
    TRY(call->pool->source == SOURCE_PINNED
            ? POOL_DRIVER(call, cuMemHostAlloc, &host, bytes, CU_MEMHOSTALLOC_PORTABLE)
            : POOL_DRIVER(call, cuMemAlloc, &device, bytes));
    *address = host ? (uintptr_t)host : device;
    return BRIM_OK;
}

brim_status segments_grow(pool_call *call, pool_block **block) {
    brim_pool *pool = call->pool;
    size_t capacity = pool_capacity(pool), reserved = pool->counts.reserved;
    if (reserved + call->size > capacity)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t available = (capacity - reserved) & ~((size_t)ALIGNMENT - 1);
    size_t bytes = min_size(align_size(call->size, SEGMENT_STEP), available);
    TRY(heap_reserve_records(pool, 2));
    pool_segment *segment = host_calloc(1, sizeof *segment);
    if (!segment)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = allocate(call, bytes, &segment->address);
    if (status != BRIM_OK) {
        free(segment);
        return status;
    }
    segment->size = bytes;
    pool_note_reserved(pool, segment->address, bytes);
    *block = heap_add_segment(pool, segment, call->target);
    return BRIM_OK;
}

static void unmap_host(brim_pool *pool, pool_segment *segment) {
    uintptr_t address = segment->address;
    size_t size = segment->size;
    pool_note_released(pool, address, size);
    heap_remove_segment(pool, segment);
    pool->counts.driver_calls++;
    unpoison(pool, address, size);
    munmap((void *)address, size);
}

/* The driver's free waits for the whole device, so the pool is unlocked meanwhile. */
static brim_status release(pool_call *call, pool_segment *segment, bool locked) {
    brim_pool *pool = call->pool;
    if (pool->source == SOURCE_HOST) {
        unmap_host(pool, segment);
        return BRIM_OK;
    }
    uintptr_t address = segment->address;
    pool_note_released(pool, address, segment->size);
    heap_remove_segment(pool, segment);
    bool pinned = pool->source == SOURCE_PINNED;
    uint64_t calls = pool_calls_served(pool);
    pool->releasers++;
    if (locked)
        pool_unlock(pool);
    CUresult result = pinned ? pool->device->driver->cuMemFreeHost((void *)address)
                             : pool->device->driver->cuMemFree(address);
    if (locked)
        pthread_mutex_lock(&pool->lock);
    pool->releasers--;
    pthread_cond_broadcast(&pool->call_returned);
    call->overtaken |= calls != pool_calls_served(pool);
    return call_check(call, result, pinned ? "cuMemFreeHost" : "cuMemFree");
}

static bool is_idle(const pool_segment *segment) {
    const pool_block *block = segment->first;
    return !block->after && block->cache && block->epoch <= block->cache->passed;
}

static pool_segment *find_idle(const brim_pool *pool) {
    pool_segment *segment = pool->segments;
    while (segment && !is_idle(segment))
        segment = segment->next;
    return segment;
}

/* Keeps the segment that was freed last, as the likeliest to be wanted again, and then newer
 * ones. */
void segments_trim_host(brim_pool *pool, pool_segment *latest) {
    if (!is_idle(latest))
        return;
    if (latest->size > HOST_IDLE_LIMIT) {
        unmap_host(pool, latest);
        return;
    }
    size_t available = HOST_IDLE_LIMIT - latest->size;
    for (pool_segment *segment = pool->segments, *next; segment; segment = next) {
        next = segment->next;
        if (segment == latest || !is_idle(segment))
            continue;
        if (segment->size <= available)
            available -= segment->size;
        else
            unmap_host(pool, segment);
    }
}

brim_status segments_release(pool_call *call, size_t keep) {
    brim_pool *pool = call->pool;
    /* The driver's free waits for the device, which would invalidate the capture. */
    if (call->capturing)
        return BRIM_OK;
    for (pool_segment *segment; pool->counts.reserved > keep && (segment = find_idle(pool));)
        TRY(release(call, segment, true));
    return BRIM_OK;
}

brim_status segments_destroy(pool_call *call, pool_segment *segment) {
    return release(call, segment, false);
}
