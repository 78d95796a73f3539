/* Compiled code on disk. A cache that cannot be read or written is simply one that misses. */
#ifndef BRIM_KERNEL_COMPILE_DISK_CACHE_H
#define BRIM_KERNEL_COMPILE_DISK_CACHE_H

#include "device/api/tables.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct disk_cache {
    char folder[PATH_MAX - 64]; /* empty if there is none; a file's name must fit after it */
    int64_t limit;              /* bytes */
} disk_cache;

/* Reads the environment. It fails only for a malformed BRIM_CACHE_LIMIT. */
brim_status disk_cache_find(disk_cache *cache);

/* On a hit, fills the image and the symbol. */
bool disk_cache_load(const disk_cache *cache, const char *key, compile_result *code);

/* Then removes the entries that were used longest ago, until the rest fit the limit. */
void disk_cache_store(const disk_cache *cache, const char *key, const compile_result *code);

#endif
