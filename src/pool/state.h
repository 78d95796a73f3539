/* The pool's structures. One lock guards them all, and is never held while the host waits for the
 * device.
 *
 * A *segment* is a range of addresses, tiled by *blocks*. A free block lies in a *stream cache*:
 * that of the stream that freed it, which may reuse it at once; that of a graph that keeps it; or
 * the *idle* cache, whose blocks no work can touch and anyone may take.
 *
 * A stream cache counts its stream's work in *epochs*. An epoch ends when a *fence*, an event, is
 * recorded, and has *passed* once that event has completed. A free block is *pending* until its
 * epoch passes. A block that other streams used too is *deferred*: it joins no cache until all of
 * its uses have passed.
 *
 * Where the device can map memory, a segment is backed by *pages* as needed, and a *hole* is a part
 * of it with none. An *alias* maps scattered free pages a second time, side by side, so that they
 * can serve one allocation. */
#ifndef BRIM_POOL_STATE_H
#define BRIM_POOL_STATE_H

#include "base/error.h"
#include "base/integer.h"
#include "pool/pool.h"

#include <pthread.h>

#define MIB ((size_t)1 << 20)

enum {
    ALIGNMENT_BITS = 8,
    ALIGNMENT = 1 << ALIGNMENT_BITS,
    SIZE_BITS = 48, /* every block is smaller than this */
    STEP_BITS = 4,  /* a doubling of size spans 16 bins */
    BIN_COUNT = (SIZE_BITS - ALIGNMENT_BITS - STEP_BITS + 1) << STEP_BITS,
    ALIAS_BUCKETS = 1024,
};

typedef struct pool_block pool_block;
typedef struct stream_cache stream_cache;

/* A point in one stream's work. It holds a reference to that stream's cache. */
typedef struct pool_mark {
    stream_cache *cache;
    uint64_t epoch;
    struct pool_mark *next;
} pool_mark;

/* One physical allocation. A segment has a copy of it for each granule that it covers. */
typedef struct pool_page {
    CUmemGenericAllocationHandle handle;
    uint32_t first, end; /* in granules from the segment's start; end is 0 where there is none */
} pool_page;

typedef struct pool_segment {
    uintptr_t address;
    size_t size;
    pool_block *first;
    pool_page *pages; /* NULL for a plain allocation */
    struct pool_segment *next;
} pool_segment;

/* Whole pages that lie side by side. */
typedef struct page_run {
    pool_segment *segment;
    uintptr_t start, end;
} page_run;

typedef struct pool_alias {
    uintptr_t address;
    size_t size, mapped; /* bytes; they differ only while it is being made or dropped */
    size_t page_count, run_count;
    bool in_use, used_lately;
    pool_mark last_use; /* its cache is NULL if there was none */
    struct pool_alias *next;
    page_run runs[];
} pool_alias;

/* An allocation is one block, or a chain of *pieces* behind an alias. The fields from `pointer` on
 * are kept in its first block. */
struct pool_block {
    uintptr_t address;
    size_t size;
    pool_block *before, *after;  /* by address, within the segment */
    pool_block *next, *previous; /* in a bin; the other lists use only `next` */
    stream_cache *cache;         /* NULL unless it is free */
    uint64_t epoch;              /* if free: work up to this epoch may still touch it */

    pool_segment *segment;
    uintptr_t pointer; /* what the caller holds */
    size_t requested;
    pool_block *next_piece;
    pool_alias *alias;
    pool_mark *uses; /* what must pass before it is reused */
    uint64_t stream_id, serial;
    stream_cache *graph_cache; /* the graph's, if it was allocated in a capture */
    bool deferred;             /* freed, and waiting for its uses */
    uint64_t needed_sync;      /* if deferred: the device sync that it also waits for, or 0 */
};

/* The free blocks of one stream or graph, and how far its work has come. */
struct stream_cache {
    uint64_t id;     /* the stream's, or the capture's */
    CUstream handle; /* NULL unless any call may use it; for a graph, only a name */
    uint64_t epoch;  /* the present one, from 1 */
    uint64_t latest; /* the last that a block or a mark waits for */
    uint64_t fenced; /* the last that `event` covers */
    uint64_t passed; /* the last that is known to be done */
    CUevent event;
    struct graph_watch *graph; /* NULL for a stream */
    size_t references;
    int eager_fences;  /* frees through a borrowed handle that will still record a fence */
    bool fence_wanted; /* by a call that could not use the stream */
    bool seen_borrowed;
    bool ended;   /* destroyed, so that `latest` covers all of its work */
    bool awaited; /* scratch for stream_caches_claim_all() */
    stream_cache *next;

    size_t cached;         /* bytes in the bins */
    uint64_t filled_words; /* a bit for each word below that is not 0 */
    uint64_t filled[(BIN_COUNT + 63) / 64];
    pool_block *bins[BIN_COUNT];
};

typedef enum pool_source {
    SOURCE_HOST,
    SOURCE_PINNED,
    SOURCE_DEVICE, /* plain allocations */
    SOURCE_MAPPED,
} pool_source;

struct brim_pool {
    pthread_mutex_t lock;
    brim_device *device;
    pool_source source;
    const block_checker *checker; /* may be NULL */
    size_t gap;                   /* that the checker wants; a pool with a limit leaves none */
    int live_bits;
    pool_block **live; /* 2^live_bits chains, by pointer */
    pool_block *spares;
    size_t spare_count;
    stream_cache *caches; /* the last one used comes first */
    struct pool_recording *recording;
    brim_pool_statistics counts;
    size_t high_water; /* the most live bytes since the last trim, which growth is judged by */

    size_t cache_count, caches_before_sweep;
    pool_block *deferred;
    uint64_t syncs_begun, syncs_done;
    size_t call_references; /* to caches, held by calls that may unlock the pool */
    int releasers;          /* calls that have unlocked it to free memory */
    pool_segment *segments;
    size_t granule; /* of mapping; 0 until it is needed */

    size_t alias_pages, alias_pages_swept; /* in all aliases: now, and after the last sweep */
    size_t sweep_interval;                 /* new alias pages between two sweeps */
    page_run *stitch_runs;                 /* scratch for stitch.c, with the block under each run */
    pool_block **stitch_blocks;
    size_t stitch_capacity;

    struct reclaimer *reclaimers;
    struct reclaimer_run *reclaimer_runs;
    uint64_t reclaimers_added;
    pthread_cond_t call_returned; /* signalled after a reclaimer or a release */

    brim_pool *next_host_pool;

    stream_cache idle;
    stream_cache holes; /* addresses with no page behind them */
    pool_alias *aliases[ALIAS_BUCKETS];
};

/* One call into the pool. */
typedef struct pool_call {
    brim_pool *pool;
    brim_stream *stream;  /* NULL in a call that has none; with no handle for BRIM_ANY_STREAM */
    stream_cache *cache;  /* the stream's or its graph's; idle without a GPU stream */
    stream_cache *target; /* where a search collects blocks: `cache`, or the idle one */
    size_t size;          /* wanted, rounded up */
    bool capturing;
    bool refused;   /* the system has said that it is out of memory */
    bool overtaken; /* others allocated or freed while it waited unlocked */
    CUcontext previous_context;
    int previous_mode;
} pool_call;

/* As DRIVER(), but counted. Out-of-memory sets no message, since it may yet be handled. */
#define POOL_DRIVER(call, function, ...)                                                           \
    call_check((call), (call)->pool->device->driver->function(__VA_ARGS__), #function)
brim_status call_check(pool_call *call, CUresult result, const char *function);

/* Between these two a call may use the driver, whatever is being captured. call_leave() returns
 * `status`, or its own failure if that was BRIM_OK. */
brim_status call_enter(pool_call *call);
brim_status call_leave(pool_call *call, brim_status status);

/* Sets the message that POOL_DRIVER left out, for an out-of-memory that will not be handled. */
brim_status call_set_message(pool_call *call, brim_status status);

/* Fails for a null pool, and for one that a fork has left unusable. */
static inline brim_status pool_check(brim_pool *pool) {
    if (!pool)
        return fail(BRIM_ERROR_ARGUMENT, "the pool is null");
    return device_is_inherited(pool->device) ? device_usable(pool->device) : BRIM_OK;
}

/* Fails as pool_check() does. */
brim_status pool_lock(brim_pool *pool);
void pool_unlock(brim_pool *pool);

/* The most that the pool may reserve: its limit, or the device's memory. */
size_t pool_capacity(const brim_pool *pool);

/* Counts and records memory that came from the system, or went back. */
void pool_note_reserved(brim_pool *pool, uintptr_t address, size_t bytes);
void pool_note_released(brim_pool *pool, uintptr_t address, size_t bytes);

/* "cuda:0", "pinned memory for cuda:0", as `%s%s`. */
#define POOL_NAME(pool)                                                                            \
    (pool)->source == SOURCE_PINNED ? "pinned memory for " : "", (pool)->device->name

static inline uint64_t pool_calls_served(const brim_pool *pool) {
    return pool->counts.allocations + pool->counts.frees;
}

/* The peak of live bytes, with the call's own request. */
static inline size_t call_peak(const pool_call *call) {
    return max_size(call->pool->high_water, call->pool->counts.live + call->size);
}

static inline uintptr_t block_end(const pool_block *block) {
    return block->address + block->size;
}

#endif
