/* Storage, the sorted list of regions, and every way to the bytes. */
#include "driver/memory/memory.h"

#include "base/integer.h"
#include "driver/device.h"
#include "driver/memory/blocks.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Storage is filled with garbage a chunk at a time, on first use. No page is larger. */
enum { CHUNK = 64 << 10 };

struct storage {
    device *owner;
    size_t bytes;
    off_t offset; /* in the file */
    int references;
    unsigned char filled[]; /* a bit for each chunk */
};

static int file = -1;
static off_t file_bytes;
static region *regions;
static size_t region_count;
static unsigned char bounce[CHUNK];

static size_t whole_chunks(size_t bytes) {
    return (size_t)round_up((int64_t)bytes, CHUNK);
}

CUresult storage_create(device *owner, size_t bytes, storage **created) {
    if (bytes > sim.options.memory || owner->used_bytes > sim.options.memory - bytes)
        return REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes asked, with %zu of %zu in use", bytes,
                      owner->used_bytes, sim.options.memory);
    if (file < 0)
        file = memfd_create("brim-sim", MFD_CLOEXEC);
    off_t end = file_bytes + (off_t)whole_chunks(bytes);
    if (file < 0 || ftruncate(file, end) != 0)
        return REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "cannot make a file for device memory: %m");
    storage *physical = calloc(1, sizeof *physical + bytes / CHUNK / 8 + 1);
    if (!physical)
        return OUT_OF_HOST_MEMORY();
    physical->owner = owner;
    physical->bytes = bytes;
    physical->offset = file_bytes;
    physical->references = 1;
    file_bytes = end;
    owner->used_bytes += bytes;
    sim.live.device_bytes += (int64_t)bytes;
    *created = physical;
    return CUDA_SUCCESS;
}

void storage_release(storage *physical) {
    if (--physical->references > 0)
        return;
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, physical->offset,
              (off_t)whole_chunks(physical->bytes));
    physical->owner->used_bytes -= physical->bytes;
    sim.live.device_bytes -= (int64_t)physical->bytes;
    free(physical);
}

/* Puts garbage in the chunk that holds `offset`, unless it was used or is about to be replaced. */
static bool storage_fill(storage *physical, size_t offset, bool replaced) {
    static unsigned char garbage[CHUNK];
    size_t chunk = offset / CHUNK;
    if (physical->filled[chunk / 8] >> chunk % 8 & 1)
        return true;
    if (garbage[0] != GARBAGE)
        memset(garbage, GARBAGE, sizeof garbage);
    ssize_t bytes = min_i64(CHUNK, (int64_t)(physical->bytes - chunk * CHUNK));
    if (!replaced && pwrite(file, garbage, bytes, physical->offset + (off_t)chunk * CHUNK) != bytes)
        return false;
    physical->filled[chunk / 8] |= 1u << chunk % 8;
    return true;
}

static void *map_nothing(uintptr_t address, size_t bytes, int flags) {
    return mmap((void *)address, bytes, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

CUresult addresses_reserve(size_t bytes, size_t alignment, uintptr_t *start) {
    if (bytes > INT64_MAX / 4 || alignment > INT64_MAX / 4)
        return REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes of addresses are too many", bytes);
    alignment = (size_t)max_i64((int64_t)alignment, CHUNK);
    size_t kept = whole_chunks(bytes) + CHUNK;
    char *taken = map_nothing(0, kept + alignment, 0);
    if (taken == MAP_FAILED)
        return REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve %zu bytes of addresses: %m", bytes);
    size_t skipped = -(uintptr_t)taken % alignment;
    if (skipped)
        munmap(taken, skipped);
    munmap(taken + skipped + kept, alignment - skipped);
    *start = (uintptr_t)taken + skipped;
    return CUDA_SUCCESS;
}

static size_t span_chunks(span addresses) {
    return whole_chunks(addresses.end - addresses.start);
}

void addresses_free(span reserved) {
    munmap((void *)reserved.start, span_chunks(reserved) + CHUNK);
}

static size_t first_ending_after(uintptr_t address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].addresses.end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

region *region_overlapping(span addresses) {
    size_t i = first_ending_after(addresses.start);
    return i < region_count && regions[i].addresses.start < addresses.end ? &regions[i] : NULL;
}

region *region_at(uintptr_t address) {
    return region_overlapping((span){address, address + 1});
}

CUresult region_add(const region *shape) {
    region *grown = array_grow(regions, region_count, sizeof *grown);
    if (!grown)
        return OUT_OF_HOST_MEMORY();
    regions = grown;
    void *start = (void *)shape->addresses.start;
    size_t bytes = span_chunks(shape->addresses);
    /* Pinned memory is shared too, as the driver's is: a forked child sees later writes to it. */
    void *mapped = shape->storage ? mmap(start, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file,
                                         shape->storage->offset)
                                  : mmap(start, bytes, PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (mapped == MAP_FAILED)
        return REFUSE(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map %zu bytes: %m", bytes);
    if (shape->storage)
        shape->storage->references++;
    size_t i = first_ending_after(shape->addresses.start);
    memmove(&regions[i + 1], &regions[i], (region_count++ - i) * sizeof *regions);
    regions[i] = *shape;
    return CUDA_SUCCESS;
}

void region_remove(region *removed) {
    map_nothing(removed->addresses.start, span_chunks(removed->addresses), MAP_FIXED);
    if (removed->pooled)
        blocks_forget(removed->addresses);
    if (removed->storage)
        storage_release(removed->storage);
    region_count--;
    memmove(removed, removed + 1, (size_t)(regions + region_count - removed) * sizeof *regions);
}

static bool is_outside_blocks(uintptr_t address, size_t bytes) {
    const region *found = region_at(address);
    return found && found->pooled && !blocks_find(address, bytes);
}

bool memory_allows(const device *user, uintptr_t address, size_t bytes, unsigned use) {
    if (bytes > 0 && is_outside_blocks(address, bytes))
        return false;
    uintptr_t end = address + bytes;
    while (address < end) {
        const region *found = region_at(address);
        if (!found)
            return false;
        uint64_t rights = 1ull << device_ordinal(user);
        if (use & USE_COPY && found->kind != REGION_MAPPING)
            rights |= 1ull << device_ordinal(found->owner);
        if (!(rights & (use & USE_WRITE ? found->writers : found->readers)))
            return false;
        address = found->addresses.end;
    }
    return end >= bytes;
}

static bool on_device(uintptr_t address) {
    const region *found = region_at(address);
    return found && found->storage;
}

/* Moves bytes between the host and device addresses, a chunk at a time. */
static bool transfer(uintptr_t address, unsigned char *host, size_t bytes, memory_use use) {
    while (bytes > 0) {
        const region *found = region_at(address);
        if (!found || !found->storage)
            return false;
        size_t offset = address - found->addresses.start;
        ssize_t piece = min_i64((int64_t)bytes, (int64_t)(CHUNK - offset % CHUNK));
        off_t position = found->storage->offset + (off_t)offset;
        if (!storage_fill(found->storage, offset, use == USE_WRITE && piece == CHUNK))
            return false;
        if (piece != (use == USE_WRITE ? pwrite(file, host, piece, position)
                                       : pread(file, host, piece, position)))
            return false;
        address += piece;
        host += piece;
        bytes -= piece;
    }
    return true;
}

bool memory_copy(uintptr_t to, uintptr_t from, size_t bytes) {
    if (!on_device(to) && !on_device(from)) {
        memmove((void *)to, (void *)from, bytes);
        return true;
    }
    if (!on_device(to))
        return transfer(from, (unsigned char *)to, bytes, USE_READ);
    if (!on_device(from))
        return transfer(to, (unsigned char *)from, bytes, USE_WRITE);
    for (size_t done = 0; done < bytes; done += CHUNK) {
        size_t piece = (size_t)min_i64((int64_t)(bytes - done), CHUNK);
        if (!transfer(from + done, bounce, piece, USE_READ) ||
            !transfer(to + done, bounce, piece, USE_WRITE))
            return false;
    }
    return true;
}

bool memory_set(uintptr_t to, unsigned char value, size_t bytes) {
    memset(bounce, value, (size_t)min_i64((int64_t)bytes, CHUNK));
    for (size_t done = 0; done < bytes; done += CHUNK)
        if (!memory_copy(to + done, (uintptr_t)bounce, min_i64((int64_t)(bytes - done), CHUNK)))
            return false;
    return true;
}

static bool region_set_open(region *changed, bool open) {
    if (!changed->storage || changed->open == open)
        return true;
    changed->open = open;
    return mprotect((void *)changed->addresses.start, span_chunks(changed->addresses),
                    open ? PROT_READ | PROT_WRITE : PROT_NONE) == 0;
}

bool memory_open(const device *user, uintptr_t address, size_t bytes, memory_use use,
                 span *around) {
    if (!memory_allows(user, address, bytes, use))
        return false;
    for (uintptr_t at = address; at < address + bytes; at += CHUNK - at % CHUNK) {
        region *found = region_at(at);
        if (!region_set_open(found, true) ||
            (found->storage && !storage_fill(found->storage, at - found->addresses.start, false)))
            return false;
        if (at != address)
            continue;
        span bounds = found->pooled ? *blocks_find(address, bytes) : found->addresses;
        int64_t start = (int64_t)(at - at % CHUNK);
        *around = (span){max_i64(start, (int64_t)bounds.start),
                         min_i64(start + CHUNK, (int64_t)bounds.end)};
    }
    return true;
}

void memory_close(void) {
    for (size_t i = 0; i < region_count; i++)
        region_set_open(&regions[i], false);
}

void memory_describe(uintptr_t address, size_t bytes, char *text, size_t capacity) {
    static const char *const kinds[] = {"an allocation", "a mapping", "pinned memory"};
    if (is_outside_blocks(address, bytes)) {
        blocks_describe(address, text, capacity);
        return;
    }
    const region *nearest = NULL;
    const char *relation = NULL;
    size_t distance = NEAR_BYTES, i = first_ending_after(address);
    if (i > 0 && address - regions[i - 1].addresses.end < distance) {
        nearest = &regions[i - 1];
        distance = address - nearest->addresses.end;
        relation = "past the end of";
    }
    if (i < region_count && regions[i].addresses.start <= address) {
        nearest = &regions[i];
        distance = address - nearest->addresses.start;
        relation = bytes > nearest->addresses.end - address ? "into, and running off the end of,"
                                                            : "into, but without access to,";
    } else if (i < region_count && regions[i].addresses.start - address < distance) {
        nearest = &regions[i];
        distance = nearest->addresses.start - address;
        relation = "before";
    }
    if (nearest)
        snprintf(text, capacity, "%zu bytes %s %s of %zu bytes on device %d", distance, relation,
                 kinds[nearest->kind], (size_t)(nearest->addresses.end - nearest->addresses.start),
                 device_ordinal(nearest->owner));
    else
        snprintf(text, capacity, "in no allocation (freed, unmapped or pageable host memory?)");
}
