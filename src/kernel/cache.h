/* The kernels that are loaded on a device, each shared by all who ask for it. */
#ifndef BRIM_KERNEL_CACHE_H
#define BRIM_KERNEL_CACHE_H

#include "kernel/function.h"

/* How many functions that nobody holds may outlast kernel_cache_trim(). */
enum { KERNEL_CACHE_IDLE_LIMIT = 64 };

typedef struct kernel_key {
    const void *origin; /* compared by address */
    const char *text;
} kernel_key;

/* Makes and destroys device->kernels. The device is idle for the second. */
brim_status kernel_cache_attach(brim_device *device);
brim_status kernel_cache_detach(brim_device *device);

/* Gives the function, or NULL on a miss. The caller holds it until kernel_cache_release(). */
brim_status kernel_cache_find(brim_device *device, const kernel_key *key,
                              kernel_function **function);

/* Compiles and loads a function, files it under `key`, and gives it to the caller to hold. */
brim_status kernel_cache_add(brim_device *device, const kernel_key *key,
                             const kernel_recipe *recipe, kernel_function **function);

/* It calls no driver, so a plan may be destroyed during a capture. */
brim_status kernel_cache_release(kernel_function *function);

/* When too many functions are idle, this waits for the device and unloads the older ones. That wait
 * would invalidate any capture. */
brim_status kernel_cache_trim(brim_device *device);

/* Where a device's kernels have come from since it was opened. All are 0 on the CPU. */
typedef struct kernel_counts {
    int64_t compiled, from_disk;
    int64_t from_memory; /* loaded already when another kernel or plan asked for them */
    int64_t loaded;      /* how many are on the device now */
} kernel_counts;

kernel_counts kernel_cache_counts(const brim_device *device);

#endif
