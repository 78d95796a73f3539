/* What a device has done. Every function here is thread-safe. */
#ifndef BRIM_STATISTICS_H
#define BRIM_STATISTICS_H

#include <brim/device.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Counts since the device was opened, which are always kept. */
typedef struct brim_statistics {
    size_t size; /* set by the caller to sizeof(brim_statistics) */
    /* Bytes that Brim moved for buffers and for contractions, but not for brim_copy(): from the
     * host, to the host, from other GPUs, and inside the device. */
    uint64_t uploaded, downloaded, from_peers, within;
    uint64_t spilled, restored; /* bytes to and from the disk, which the CPU counts */
    uint64_t evictions;
    uint64_t compiles, cache_hits; /* kernels compiled, and found in memory or on disk instead */
} brim_statistics;

/* Counts work from when it is queued, and waits for none. */
brim_status brim_statistics_query(brim_device *device, brim_statistics *statistics);

/* From now on, times the device's contractions, launches and buffer copies, but for captured ones.
 * The first call waits for the default stream. BRIM_STATS=1 and BRIM_TIMELINE do this for every
 * device. */
brim_status brim_statistics_start_timing(brim_device *device);

typedef struct brim_operation_time {
    const char *name; /* for people to read; lives as long as the device */
    uint64_t calls;
    double seconds; /* on the device, in all */
} brim_operation_time;

/* Waits for the timed work, and writes up to `capacity` operations, the heaviest first.
 * *count is how many it wrote: 0 if timing was never started. */
brim_status brim_statistics_heaviest(brim_device *device, int capacity, int *count,
                                     brim_operation_time *operations);

/* The counts and the heaviest operations, for people to read. It waits for the timed work. The
 * caller frees *report with free(). */
brim_status brim_statistics_describe(brim_device *device, char **report);

#ifdef __cplusplus
}
#endif

#endif
