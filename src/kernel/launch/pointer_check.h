/* Whether a GPU can reach an address. Asking the driver costs as much as all of a launch's other
 * checks, so the ranges of device addresses that it has named are remembered. One that has since
 * been freed can only make Brim miss a mistake; it never makes it refuse a good pointer. */
#ifndef BRIM_KERNEL_LAUNCH_POINTER_CHECK_H
#define BRIM_KERNEL_LAUNCH_POINTER_CHECK_H

#include "device/device.h"

enum { REACH_RANGES = 16, REACH_PAGE_BITS = 21, REACH_COUNT_BITS = 26 };

/* Starts as zeros. A range is one word, its first page above its count of pages, so needs no lock.
 */
typedef struct reach_memo {
    _Atomic uint64_t ranges[REACH_RANGES];
    atomic_uint next;
} reach_memo;

static inline bool reach_is_known(reach_memo *memo, uintptr_t address) {
    for (int i = 0; i < REACH_RANGES; i++) {
        uint64_t range = atomic_load_explicit(&memo->ranges[i], memory_order_relaxed);
        if ((address >> REACH_PAGE_BITS) - (range >> REACH_COUNT_BITS) <
            range % (1 << REACH_COUNT_BITS))
            return true;
    }
    return false;
}

/* Device, managed and pinned memory can be reached. */
brim_status reach_ask(brim_device *device, reach_memo *memo, uintptr_t address, bool *reachable);

#endif
