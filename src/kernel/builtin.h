/* Brim's own kernels, which go through the same compiler, caches and launch check as a user's. */
#ifndef BRIM_KERNEL_BUILTIN_H
#define BRIM_KERNEL_BUILTIN_H

#include "device/device.h"

/* A kernel loaded on one device. */
typedef struct kernel_function kernel_function;

/* Compiles the prelude and `source`, unless a cache has the result.
 * `source` must be static: in memory it is known by its address, so a hit takes under a
 * microsecond. The function lives as long as the device. This may be called during a capture. */
brim_status builtin_kernel_get(brim_device *device, const char *source, const char *entry,
                               kernel_function **function);

/* The same after a line of definitions, for the caller to hold until kernel_cache_release(). */
brim_status builtin_kernel_hold(brim_device *device, const char *definitions, const char *source,
                                const char *entry, kernel_function **function);

/* What builtin_kernel_get() compiles after the prelude. The caller frees it. */
brim_status builtin_kernel_text(const char *source, const char *entry, char **whole);

/* A one-dimensional launch of a kernel that takes one struct by value. The stream's context must be
 * current. Any shared memory up to the device's limit may be asked for. For a function from
 * builtin_kernel_hold(), it also calls kernel_cache_trim() unless the stream is being captured. */
brim_status builtin_kernel_launch(kernel_function *function, int64_t blocks, int threads,
                                  size_t shared_bytes, const void *parameters,
                                  size_t parameter_bytes, brim_stream *stream);

#endif
