/* Small read-only data for kernels, kept for each device and shared by content. */
#ifndef BRIM_BUFFER_CONSTANT_H
#define BRIM_BUFFER_CONSTANT_H

#include "buffer/buffer.h"

/* What stays cached while nobody uses it. */
enum { CONSTANT_CACHE_ENTRIES = 256, CONSTANT_CACHE_BYTES = 4 << 20 };

/* Gives a buffer with these bytes, to be acquired for reading. It lives until constant_put(). */
brim_status constant_get(brim_device *device, const void *bytes, size_t size, brim_buffer *buffer);
brim_status constant_put(brim_device *device, brim_buffer buffer);

/* After the context's buffers have been destroyed. */
struct constant_cache;
void constants_destroy(struct constant_cache *cache);

#endif
