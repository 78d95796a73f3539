/* The caching allocator. */
#ifndef BRIM_POOL_H
#define BRIM_POOL_H

#include <brim/stream.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Hands out raw, stream-ordered memory, which never moves. Owned by its device. */
typedef struct brim_pool brim_pool;

/* The pool of a device's own memory: plain host memory for the CPU. */
brim_pool *brim_device_pool(brim_device *device);

/* The pool of host memory pinned for a GPU's copies. For the CPU it is the device's own pool. */
brim_pool *brim_device_pinned_pool(brim_device *device);

/* Memory aligned to 256 bytes, for work queued on `stream` from now on. A null stream is the
 * device's default one. */
brim_status brim_alloc(brim_pool *pool, size_t bytes, brim_stream *stream, void **pointer);

/* Gives memory back once the work already queued on `stream` is done with it. It does not wait.
 * NULL does nothing. */
brim_status brim_free(brim_pool *pool, void *pointer, brim_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
