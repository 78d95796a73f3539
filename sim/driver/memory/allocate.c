/* Entry points for plain device memory and pinned memory. */
#include "driver/device.h"
#include "driver/memory/memory.h"
#include "driver/streams/capture.h"
#include "driver/streams/queue.h"

enum { POINTER_CONTEXT = 1, NO_DEVICE_ORDINAL = -2, HOST_ALLOC_FLAGS = 7 };

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_HEALTH);
    size_t used = this_thread.current->used_bytes;
    if (free_bytes)
        *free_bytes = used < sim.options.memory ? sim.options.memory - used : 0;
    if (total_bytes)
        *total_bytes = sim.options.memory;
    return CUDA_SUCCESS;
}

/* Gives `shape` addresses of its own, and adds it. */
static CUresult place(region *shape, size_t bytes) {
    uintptr_t start;
    size_t alignment = bytes >= MAPPING_GRANULARITY ? MAPPING_GRANULARITY : 0;
    RETURN_IF_ERROR(addresses_reserve(bytes, alignment, &start));
    shape->addresses = (span){start, start + bytes};
    shape->owner = this_thread.current;
    CUresult result = region_add(shape);
    if (result)
        addresses_free(shape->addresses);
    return result;
}

/* Freeing waits for the device, as it does in CUDA. */
static CUresult unplace(uintptr_t start, region_kind kind, size_t *bytes) {
    RETURN_IF_ERROR(capture_forbid_unsafe_call());
    region *found = region_at(start);
    if (found && found->kind == kind) {
        queue_finish_device(kind == REGION_PINNED ? NULL : found->owner);
        found = region_at(start);
    }
    if (!found || found->kind != kind || found->addresses.start != start)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%p is not the start of such an allocation",
                      (void *)start);
    span addresses = found->addresses;
    region_remove(found);
    addresses_free(addresses);
    *bytes = addresses.end - addresses.start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(pointer && bytes > 0);
    RETURN_IF_ERROR(capture_forbid_unsafe_call());
    uint64_t owner = 1ull << device_ordinal(this_thread.current);
    region shape = {.kind = REGION_ALLOCATION, .readers = owner, .writers = owner};
    RETURN_IF_ERROR(storage_create(this_thread.current, bytes, &shape.storage));
    CUresult result = place(&shape, bytes);
    storage_release(shape.storage);
    RETURN_IF_ERROR(result);
    sim.live.allocations++;
    *pointer = shape.addresses.start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) {
    ENTER(NEEDS_CONTEXT);
    if (!pointer)
        return CUDA_SUCCESS;
    size_t bytes;
    RETURN_IF_ERROR(unplace(pointer, REGION_ALLOCATION, &bytes));
    sim.live.allocations--;
    return this_thread.current->fault;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(pointer && flags <= HOST_ALLOC_FLAGS);
    RETURN_IF_ERROR(capture_forbid_unsafe_call());
    region shape = {.kind = REGION_PINNED, .readers = UINT64_MAX, .writers = UINT64_MAX};
    if (bytes > 0)
        RETURN_IF_ERROR(place(&shape, bytes));
    sim.live.pinned_allocations += bytes > 0;
    sim.live.pinned_bytes += (int64_t)bytes;
    *pointer = (void *)shape.addresses.start;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    if (!pointer)
        return CUDA_SUCCESS;
    size_t bytes;
    RETURN_IF_ERROR(unplace((uintptr_t)pointer, REGION_PINNED, &bytes));
    sim.live.pinned_allocations--;
    sim.live.pinned_bytes -= (int64_t)bytes;
    return this_thread.current->fault;
}

/* An unknown pointer is no error: its attributes are null. */
// NOLINTNEXTLINE(readability-non-const-parameter): as CUDA declares it
CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                CUdeviceptr pointer) {
    ENTER(NEEDS_INIT);
    REQUIRE(count > 0 && attributes && values);
    const region *found = region_at(pointer);
    unsigned type = !found ? 0 : found->storage ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    span range = {0};
    if (found)
        range = found->kind == REGION_MAPPING ? *mapping_reservation(pointer) : found->addresses;
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(values[i]);
        if (attributes[i] == POINTER_CONTEXT)
            *(void **)values[i] = found && found->kind != REGION_MAPPING ? found->owner : NULL;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = type;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
            *(unsigned *)values[i] = 0;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)values[i] = found ? device_ordinal(found->owner) : NO_DEVICE_ORDINAL;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)values[i] = range.start;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)values[i] = range.end - range.start;
        else
            return REFUSE(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attributes[i]);
    }
    return CUDA_SUCCESS;
}
