#include "kernel/launch/pointer_check.h"

#include "base/error.h"

brim_status pointer_is_accessible(brim_device *device, device_ranges *known, uintptr_t address,
                                  bool *accessible) {
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    void *values[] = {&type, &start, &size};
    TRY(DRIVER(device, cuPointerGetAttributes, 3, attributes, values, address));
    *accessible = type != 0;
    /* Remember only device memory: pinned memory may share a page with ordinary host memory. */
    if (type != CU_MEMORYTYPE_DEVICE || size == 0)
        return BRIM_OK;
    uint64_t first = start >> RANGE_PAGE_BITS, last = (start + size - 1) >> RANGE_PAGE_BITS;
    known->ranges[known->next++ % KNOWN_RANGES] =
        first << RANGE_COUNT_BITS | (last - first + 1) % (1 << RANGE_COUNT_BITS);
    return BRIM_OK;
}
