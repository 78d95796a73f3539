/* The address space. Device memory is part of one sparse file, mapped with no access at the
 * addresses that callers see. Copies go through the file; a kernel has what it touches opened. */
#ifndef BRIM_SIM_DRIVER_MEMORY_MEMORY_H
#define BRIM_SIM_DRIVER_MEMORY_MEMORY_H

#include "driver/call.h"

/* What memory holds before it is written: NaN as any real, and -1 as any integer. */
enum { GARBAGE = 0xff };

enum { MAPPING_GRANULARITY = 2 << 20 };

/* How far from a stray address a message looks for what was meant. */
enum { NEAR_BYTES = 1 << 20 };

/* Physical memory on a device. */
typedef struct storage storage;

typedef enum region_kind { REGION_ALLOCATION, REGION_MAPPING, REGION_PINNED } region_kind;

typedef struct region {
    span addresses;
    region_kind kind;
    device *owner;
    storage *storage;          /* NULL if pinned */
    uint64_t readers, writers; /* a bit for each device */
    bool open;
    bool pooled; /* a pool cuts blocks from it, and the rest is out of bounds */
} region;

CUresult storage_create(device *owner, size_t bytes, storage **created);
void storage_release(storage *physical);

/* Takes addresses that nothing can touch, with a gap behind them that stays so. */
CUresult addresses_reserve(size_t bytes, size_t alignment, uintptr_t *start);
void addresses_free(span reserved);

/* The range from cuMemAddressReserve that holds the address, or NULL. */
const span *mapping_reservation(uintptr_t address);

/* Puts a copy of `shape` at reserved addresses, with a reference to its storage. */
CUresult region_add(const region *shape);
void region_remove(region *removed);

/* Results last until a region is added or removed. */
region *region_at(uintptr_t address);
region *region_overlapping(span addresses);

/* Whether regions cover the bytes, a pool's are in one live block, and `user` has the right to
 * them. A copy also has the rights of the memory's owner, unless the memory is a mapping. */
typedef enum memory_use { USE_READ = 0, USE_WRITE = 1, USE_COPY = 2 } memory_use;
bool memory_allows(const device *user, uintptr_t address, size_t bytes, unsigned use);

/* For addresses that memory_allows(), or pageable ones. False if the host refuses. */
bool memory_copy(uintptr_t to, uintptr_t from, size_t bytes);
bool memory_set(uintptr_t to, unsigned char value, size_t bytes);

/* Lets this process touch the bytes until memory_close(), if the device may. Sets *around to opened
 * addresses that hold `address` and have the same rights. */
bool memory_open(const device *user, uintptr_t address, size_t bytes, memory_use use, span *around);
void memory_close(void);

/* Says where a refused address lies, as in "0 bytes past the end of an allocation of 400 bytes". */
void memory_describe(uintptr_t address, size_t bytes, char *text, size_t capacity);

#endif
