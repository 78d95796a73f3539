/* Lets AddressSanitizer see the bounds and the life of the CPU pool's blocks. */
#ifndef BRIM_POOL_POISON_H
#define BRIM_POOL_POISON_H

#include "pool/state.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

/* Only the start of a large range, whose shadow would take an eighth of its size. */
static inline void poison(const brim_pool *pool, uintptr_t address, size_t bytes) {
    if (pool->source == SOURCE_HOST)
        __asan_poison_memory_region((void *)address, min_size(bytes, MIB));
}

static inline void unpoison(const brim_pool *pool, uintptr_t address, size_t bytes) {
    if (pool->source == SOURCE_HOST)
        __asan_unpoison_memory_region((void *)address, bytes);
}
#else
#define poison(pool, address, bytes) ((void)0)
#define unpoison(pool, address, bytes) ((void)0)
#endif

#endif
