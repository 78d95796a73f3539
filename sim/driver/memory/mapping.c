/* Entry points for virtual-memory mapping. None needs a context, and none waits for queued work. */
#include "driver/device.h"
#include "driver/handle.h"
#include "driver/memory/memory.h"
#include "driver/streams/capture.h"

#include <stdlib.h>

enum { ACCESS_NONE = 0, ACCESS_READ = 1 };

typedef struct memory_handle {
    storage *storage;
    device *owner;
    size_t bytes;
} memory_handle;

static span *reservations;
static size_t reservation_count;

static CUresult check_supported(void) {
    return sim.options.no_mapping ? REFUSE(CUDA_ERROR_NOT_SUPPORTED, "mapping is switched off")
                                  : CUDA_SUCCESS;
}

static CUresult check_granular(uintptr_t start, size_t bytes) {
    if (bytes == 0 || (start | bytes) % MAPPING_GRANULARITY != 0 || start + bytes < start)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p are not whole units of 2 MiB",
                      bytes, (void *)start);
    return CUDA_SUCCESS;
}

static CUresult find_owner(const CUmemAllocationProp *properties, device **owner) {
    RETURN_IF_ERROR(check_supported());
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    return device_from_ordinal(properties->location.id, owner);
}

static span *reservation_at(uintptr_t address) {
    for (size_t i = 0; i < reservation_count; i++)
        if (address >= reservations[i].start && address < reservations[i].end)
            return &reservations[i];
    return NULL;
}

const span *mapping_reservation(uintptr_t address) {
    return reservation_at(address);
}

/* The range must be made of whole mappings, with no gap. */
static CUresult check_mapped(uintptr_t start, size_t bytes) {
    RETURN_IF_ERROR(check_granular(start, bytes));
    for (uintptr_t at = start; at < start + bytes;) {
        const region *found = region_at(at);
        if (!found || found->kind != REGION_MAPPING)
            return REFUSE(CUDA_ERROR_INVALID_VALUE, "nothing is mapped at %p", (void *)at);
        if (found->addresses.start != at || found->addresses.end > start + bytes)
            return REFUSE(CUDA_ERROR_INVALID_VALUE,
                          "the range takes only part of the mapping at %p",
                          (void *)found->addresses.start);
        at = found->addresses.end;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       int option) {
    ENTER(NEEDS_INIT);
    REQUIRE(granularity && (option == 0 || option == 1));
    device *owner;
    RETURN_IF_ERROR(find_owner(properties, &owner));
    *granularity = MAPPING_GRANULARITY;
    return CUDA_SUCCESS;
}

/* `wanted` is a hint that CUDA may ignore, and so it is ignored. */
CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment,
                             CUdeviceptr wanted, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    RETURN_IF_ERROR(check_supported());
    REQUIRE(pointer && flags == 0 && (alignment & (alignment - 1)) == 0);
    RETURN_IF_ERROR(check_granular(wanted, bytes));
    span *grown = array_grow(reservations, reservation_count, sizeof *grown);
    if (!grown)
        return OUT_OF_HOST_MEMORY();
    reservations = grown;
    uintptr_t start;
    alignment = alignment > MAPPING_GRANULARITY ? alignment : MAPPING_GRANULARITY;
    RETURN_IF_ERROR(addresses_reserve(bytes, alignment, &start));
    reservations[reservation_count++] = (span){start, start + bytes};
    sim.live.reservations++;
    *pointer = start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes) {
    ENTER(NEEDS_INIT);
    span *reserved = reservation_at(pointer);
    if (!reserved || reserved->start != pointer || reserved->end != pointer + bytes)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not one reservation", bytes,
                      pointer);
    if (region_overlapping(*reserved))
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "the reservation at %#llx has mappings", pointer);
    addresses_free(*reserved);
    *reserved = reservations[--reservation_count];
    sim.live.reservations--;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(handle && flags == 0);
    memory_handle made = {.bytes = bytes};
    RETURN_IF_ERROR(find_owner(properties, &made.owner));
    RETURN_IF_ERROR(made.owner->fault);
    RETURN_IF_ERROR(check_granular(0, bytes));
    RETURN_IF_ERROR(capture_forbid_unsafe_call());
    RETURN_IF_ERROR(storage_create(made.owner, bytes, &made.storage));
    void *opened;
    memory_handle *memory = handle_open(HANDLE_MEMORY, sizeof *memory, &opened);
    if (!memory) {
        storage_release(made.storage);
        return OUT_OF_HOST_MEMORY();
    }
    *memory = made;
    sim.live.handles++;
    *handle = (uintptr_t)opened;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_INIT);
    FIND(memory_handle, memory, HANDLE_MEMORY, (void *)handle);
    handle_close(HANDLE_MEMORY, (void *)handle);
    storage_release(memory->storage);
    free(memory);
    sim.live.handles--;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags == 0);
    FIND(memory_handle, memory, HANDLE_MEMORY, (void *)handle);
    RETURN_IF_ERROR(memory->owner->fault);
    RETURN_IF_ERROR(check_granular(pointer, bytes));
    if (offset != 0 || bytes != memory->bytes)
        return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "a handle of %zu bytes is mapped only whole",
                      memory->bytes);
    region shape = {.addresses = {pointer, pointer + bytes},
                    .kind = REGION_MAPPING,
                    .owner = memory->owner,
                    .storage = memory->storage};
    const span *reserved = reservation_at(pointer);
    if (!reserved || shape.addresses.end > reserved->end || region_overlapping(shape.addresses))
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not reserved and unmapped",
                      bytes, pointer);
    RETURN_IF_ERROR(region_add(&shape));
    sim.live.mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
    ENTER(NEEDS_INIT);
    RETURN_IF_ERROR(check_mapped(pointer, bytes));
    for (region *found; (found = region_overlapping((span){pointer, pointer + bytes}));) {
        region_remove(found);
        sim.live.mappings--;
    }
    return CUDA_SUCCESS;
}

static void set_access(region *mapping, const CUmemAccessDesc *access) {
    uint64_t user = 1ull << access->location.id;
    mapping->readers &= ~user;
    mapping->writers &= ~user;
    if (access->flags != ACCESS_NONE)
        mapping->readers |= user;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        mapping->writers |= user;
}

static CUresult check_reachable(const device *user, uintptr_t start, size_t bytes) {
    for (uintptr_t at = start; at < start + bytes; at = region_at(at)->addresses.end)
        if (sim.options.no_peer_access && region_at(at)->owner != user)
            return REFUSE(CUDA_ERROR_INVALID_DEVICE, "device %d cannot access its peer %d",
                          device_ordinal(user), device_ordinal(region_at(at)->owner));
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access,
                        size_t count) {
    ENTER(NEEDS_INIT);
    REQUIRE(access && count > 0);
    RETURN_IF_ERROR(check_mapped(pointer, bytes));
    for (size_t i = 0; i < count; i++) {
        int flags = access[i].flags;
        REQUIRE(access[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE);
        REQUIRE(flags == ACCESS_NONE || flags == ACCESS_READ ||
                flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        device *user;
        RETURN_IF_ERROR(device_from_ordinal(access[i].location.id, &user));
        RETURN_IF_ERROR(user->fault);
        if (flags != ACCESS_NONE)
            RETURN_IF_ERROR(check_reachable(user, pointer, bytes));
    }
    for (uintptr_t at = pointer; at < pointer + bytes; at = region_at(at)->addresses.end)
        for (size_t i = 0; i < count; i++)
            set_access(region_at(at), &access[i]);
    return CUDA_SUCCESS;
}
