/* Whether a GPU can reach an address. Asking the driver costs as much as all of a launch's other
 * checks, so the ranges of device addresses that it has named are remembered. One that has since
 * been freed can only make Brim miss a mistake; it never makes it refuse a good pointer. */
#ifndef BRIM_KERNEL_LAUNCH_POINTER_CHECK_H
#define BRIM_KERNEL_LAUNCH_POINTER_CHECK_H

#include "device/device.h"

enum { KNOWN_RANGES = 16, RANGE_PAGE_BITS = 21, RANGE_COUNT_BITS = 26 };

/* Starts as zeros. A range is one word, its first page above its count of pages, so needs no lock.
 */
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

/* Device, managed and pinned memory can be reached. */
brim_status pointer_is_accessible(brim_device *device, device_ranges *known, uintptr_t address,
                                  bool *accessible);

#endif
