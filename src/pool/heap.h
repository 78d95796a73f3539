/* The free blocks of a stream cache. They are sorted into bins by size, split when taken, and
 * merged with their neighbours when given back. */
#ifndef BRIM_POOL_HEAP_H
#define BRIM_POOL_HEAP_H

#include "pool/state.h"

/* Allocates spare block records until there are `count`, so that the functions below cannot
 * fail. */
brim_status heap_reserve_records(brim_pool *pool, size_t count);

/* Adds a segment as one free block of `cache`. Uses one spare record. */
pool_block *heap_add_segment(brim_pool *pool, pool_segment *segment, stream_cache *cache);

/* Forgets a segment and frees its records. The caches of its free blocks must still exist. */
void heap_remove_segment(brim_pool *pool, pool_segment *segment);

/* The best fit among the first few blocks of a bin. A thorough search misses no fit. */
pool_block *heap_find(const stream_cache *cache, size_t size, bool thorough);

/* Walks a cache's blocks, from the largest bin down. NULL gives the first. */
pool_block *heap_next(const stream_cache *cache, const pool_block *block);

/* Cuts a range out of a free block, and returns it as a block that is not free. Uses one spare
 * record for each side that is left over. */
pool_block *heap_take(brim_pool *pool, pool_block *block, uintptr_t address, size_t size);

/* Makes a block free, merges it with its neighbours in the same cache, and returns the result. */
pool_block *heap_give(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch);

/* Moves a free block to another cache. */
pool_block *heap_move(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch);

/* Moves the blocks of `from` whose epoch is `through` or earlier. */
void heap_move_all(brim_pool *pool, stream_cache *from, uint64_t through, stream_cache *to,
                   uint64_t epoch);

static inline unsigned heap_bin(size_t size) {
    size_t units = size >> ALIGNMENT_BITS;
    unsigned shift = 63 - (unsigned)__builtin_clzll(units | 1U << STEP_BITS) - STEP_BITS;
    return (shift << STEP_BITS) + (unsigned)(units >> shift);
}

#endif
