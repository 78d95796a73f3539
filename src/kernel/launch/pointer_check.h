/* Checks that a GPU can access a pointer. Asking the driver costs as much as all of a launch's
 * other checks, so the ranges of device memory that it reports are remembered. If such a range is
 * later freed, Brim may miss a bad pointer, but it never refuses a good one. */
#ifndef BRIM_KERNEL_LAUNCH_POINTER_CHECK_H
#define BRIM_KERNEL_LAUNCH_POINTER_CHECK_H

#include "device/device.h"

enum { KNOWN_RANGES = 16, RANGE_PAGE_BITS = 21, RANGE_COUNT_BITS = 26 };

/* Starts as zeros. Each range is one word, so it needs no lock: its first page in the high bits,
 * and its count of pages in the low ones. */
typedef struct device_ranges {
    _Atomic uint64_t ranges[KNOWN_RANGES];
    atomic_uint next;
} device_ranges;

static inline bool device_ranges_contain(device_ranges *known, uintptr_t address) {
    for (int i = 0; i < KNOWN_RANGES; i++) {
        uint64_t range = atomic_load_explicit(&known->ranges[i], memory_order_relaxed);
        if ((address >> RANGE_PAGE_BITS) - (range >> RANGE_COUNT_BITS) <
            range % (1 << RANGE_COUNT_BITS))
            return true;
    }
    return false;
}

/* Asks the driver, and adds to `known`. Device, managed and pinned memory are accessible. */
brim_status pointer_is_accessible(brim_device *device, device_ranges *known, uintptr_t address,
                                  bool *accessible);

#endif
