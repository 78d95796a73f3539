/* The caching allocator. Every function here is thread-safe. */
#ifndef BRIM_POOL_H
#define BRIM_POOL_H

#include <brim/stream.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Hands out raw, stream-ordered memory, which never moves. Owned by its device. */
typedef struct brim_pool brim_pool;

/* The pool of a device's own memory. The CPU's has plain host memory, and returns it to the system
 * as it is freed, all but 64 MiB. A GPU's keeps what is freed until it is trimmed. */
brim_pool *brim_device_pool(brim_device *device);

/* The pool of host memory pinned for a GPU's copies. The host may touch a block of it as soon as it
 * is allocated. For the CPU it is the device's own pool. */
brim_pool *brim_device_pinned_pool(brim_device *device);

/* Memory aligned to 256 bytes, for work queued on `stream` from now on. The stream is one of the
 * pool's device, and a null one is its default, here and below. 0 bytes get a pointer of their own.
 * The block is the caller's until it is freed or the context is destroyed. Memory allocated while
 * the stream is captured stays put for as long as the graph lives, freed or not. */
brim_status brim_alloc(brim_pool *pool, size_t bytes, brim_stream *stream, void **pointer);

/* Gives memory back once the work already queued on `stream` is done with it. It does not wait.
 * Unless an argument is refused, the block is gone even when this fails. NULL does nothing. */
brim_status brim_free(brim_pool *pool, void *pointer, brim_stream *stream);

/* Declares that work on `stream` uses a block too. Once freed, the block is reused only after the
 * work that this stream had queued by the time of the free. The stream may be destroyed first. */
brim_status brim_pool_use_on(brim_pool *pool, void *pointer, brim_stream *stream);

/* In place of a `cuda_stream` below: the work may be on any, as with cudaMalloc() and cudaFree().
 * Memory allocated so has no work pending. Memory freed so is reused only after a wait for the
 * whole device, which a later allocation makes if it needs to. */
#define BRIM_ANY_STREAM ((struct CUstream_st *)(intptr_t)-1)

/* The three above, for another library's allocator hooks. `cuda_stream` is a CUstream or
 * cudaStream_t, which is never used after the call, or BRIM_ANY_STREAM. */
brim_status brim_alloc_raw(brim_pool *pool, size_t bytes, void *cuda_stream, void **pointer);
brim_status brim_free_raw(brim_pool *pool, void *pointer, void *cuda_stream);
brim_status brim_pool_use_on_raw(brim_pool *pool, void *pointer, void *cuda_stream);

/* Bounds the bytes that the pool reserves, and trims it to them. Live blocks stay, over the limit
 * too. 0 means no limit. It may wait for queued work. */
brim_status brim_pool_set_limit(brim_pool *pool, size_t bytes);

/* Returns cached memory to the system until at most `keep` bytes are reserved, or none is left that
 * can go. It waits for the work that freed blocks are pending on. */
brim_status brim_pool_trim(brim_pool *pool, size_t keep);

/* Asked to free blocks of a pool that cannot serve `bytes` on `stream`. It runs on the allocating
 * thread with no lock held, and may call Brim, but its own requests to that pool ask no reclaimer.
 * `stream` is lent for the call. If it frees a block and sets *freed, which starts at 0, to the
 * bytes freed, it is asked again while the request does not fit. A failure that it returns ends the
 * allocation. */
typedef brim_status (*brim_reclaimer)(void *data, size_t bytes, brim_stream *stream, size_t *freed);

/* Reclaimers are asked by rising `order`, and within one order as they were added. Buffers are
 * evicted before order 0 is asked. None is asked for more than the pool's limit or the device's
 * size. `data` must stay valid until the reclaimer is removed. */
brim_status brim_pool_add_reclaimer(brim_pool *pool, brim_reclaimer reclaim, void *data, int order);

/* Waits for the calls that other threads are making to this reclaimer, which may remove itself. */
brim_status brim_pool_remove_reclaimer(brim_pool *pool, brim_reclaimer reclaim, void *data);

typedef struct brim_pool_statistics {
    size_t size;                    /* set by the caller to sizeof(brim_pool_statistics) */
    size_t live, peak_live;         /* bytes asked for and not freed */
    size_t reserved, peak_reserved; /* bytes held from the system */
    size_t limit;                   /* 0 for none */
    uint64_t allocations, frees;
    uint64_t retries;      /* allocations that met a lack of memory at first */
    uint64_t failures;     /* those of them that gave up */
    uint64_t driver_calls; /* for memory and events; on the CPU, system calls */
    uint64_t remaps;       /* pages mapped at a further address, to put free pieces together */
} brim_pool_statistics;

/* Counts a block as freed from its brim_free(), whatever work is still queued on it. */
brim_status brim_pool_query(brim_pool *pool, brim_pool_statistics *statistics);

/* Lowers both peaks to the present values. */
brim_status brim_pool_reset_peaks(brim_pool *pool);

/* Starts a new recording with the blocks that are live, and stops it after `events` events. An
 * allocation takes one and a free two, or more where pages are mapped. 0 discards the recording. */
brim_status brim_pool_record(brim_pool *pool, size_t events);

/* Writes the recording, which goes on, as a trace for `brim replay`. It replaces the file. */
brim_status brim_pool_write_trace(brim_pool *pool, const char *path);

/* Writes the pool's present layout, and any recording, for PyTorch's memory viewer. It replaces
 * the file. */
brim_status brim_pool_write_snapshot(brim_pool *pool, const char *path);

#ifdef __cplusplus
}
#endif

#endif
