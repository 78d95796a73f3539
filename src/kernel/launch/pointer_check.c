#include "kernel/launch/pointer_check.h"

#include "base/error.h"

brim_status reach_ask(brim_device *device, reach_memo *memo, uintptr_t address, bool *reachable) {
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    void *values[] = {&type, &start, &size};
    TRY(DRIVER(device, cuPointerGetAttributes, 3, attributes, values, address));
    *reachable = type != 0;
    /* Pinned memory may share a page with memory that is not. */
    if (type != CU_MEMORYTYPE_DEVICE || size == 0)
        return BRIM_OK;
    uint64_t first = start >> REACH_PAGE_BITS, last = (start + size - 1) >> REACH_PAGE_BITS;
    memo->ranges[memo->next++ % REACH_RANGES] =
        first << REACH_COUNT_BITS | (last - first + 1) % (1 << REACH_COUNT_BITS);
    return BRIM_OK;
}
