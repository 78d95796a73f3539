#include "pool/heap.h"

#include "base/memory.h"

enum { QUICK_SEARCH_BLOCKS = 8 }; /* of one bin */

static void put_spare(brim_pool *pool, pool_block *block) {
    block->next = pool->spares;
    pool->spares = block;
    pool->spare_count++;
}

static pool_block *take_spare(brim_pool *pool) {
    pool_block *block = pool->spares;
    pool->spares = block->next;
    pool->spare_count--;
    return block;
}

brim_status heap_reserve_records(brim_pool *pool, size_t count) {
    while (pool->spare_count < count) {
        pool_block *block = host_calloc(1, sizeof *block);
        if (!block)
            return BRIM_ERROR_OUT_OF_MEMORY;
        put_spare(pool, block);
    }
    return BRIM_OK;
}

static inline void bin_insert(stream_cache *cache, pool_block *block, uint64_t epoch) {
    unsigned bin = heap_bin(block->size);
    block->cache = cache;
    block->epoch = epoch;
    block->previous = NULL;
    block->next = cache->bins[bin];
    if (block->next)
        block->next->previous = block;
    cache->bins[bin] = block;
    cache->filled[bin / 64] |= 1ULL << bin % 64;
    cache->filled_words |= 1ULL << bin / 64;
    cache->cached += block->size;
}

static inline void bin_remove(pool_block *block) {
    stream_cache *cache = block->cache;
    block->cache = NULL;
    cache->cached -= block->size;
    if (block->next)
        block->next->previous = block->previous;
    if (block->previous) {
        block->previous->next = block->next;
        return;
    }
    unsigned bin = heap_bin(block->size);
    cache->bins[bin] = block->next;
    cache->filled[bin / 64] &= ~((uint64_t)!block->next << bin % 64);
    cache->filled_words &= ~((uint64_t)!cache->filled[bin / 64] << bin / 64);
}

pool_block *heap_add_segment(brim_pool *pool, pool_segment *segment, stream_cache *cache) {
    pool_block *block = take_spare(pool);
    *block = (pool_block){.address = segment->address, .size = segment->size, .segment = segment};
    segment->first = block;
    segment->next = pool->segments;
    pool->segments = segment;
    bin_insert(cache, block, 0);
    return block;
}

void heap_remove_segment(brim_pool *pool, pool_segment *segment) {
    for (pool_block *block = segment->first; block; block = block->after) {
        if (block->cache)
            bin_remove(block);
        put_spare(pool, block);
    }
    pool_segment **link = &pool->segments;
    while (*link != segment)
        link = &(*link)->next;
    *link = segment->next;
    free(segment->pages);
    free(segment);
}

static inline pool_block *best_in_bin(pool_block *block, size_t size, size_t most_blocks) {
    pool_block *best = NULL;
    for (; block && most_blocks; block = block->next, most_blocks--) {
        if (block->size == size)
            return block;
        if (block->size > size && (!best || block->size < best->size))
            best = block;
    }
    return best;
}

pool_block *heap_find(const stream_cache *cache, size_t size, bool thorough) {
    unsigned bin = heap_bin(size);
    pool_block *block =
        best_in_bin(cache->bins[bin], size, thorough ? SIZE_MAX : QUICK_SEARCH_BLOCKS);
    if (block)
        return block;
    unsigned word = bin / 64;
    uint64_t larger = cache->filled[word] & ~1ULL << bin % 64;
    if (!larger) {
        uint64_t words = cache->filled_words & ~1ULL << word;
        if (!words)
            return NULL;
        word = (unsigned)__builtin_ctzll(words);
        larger = cache->filled[word];
    }
    return best_in_bin(cache->bins[word * 64 + (unsigned)__builtin_ctzll(larger)], size,
                       QUICK_SEARCH_BLOCKS);
}

pool_block *heap_next(const stream_cache *cache, const pool_block *block) {
    if (block && block->next)
        return block->next;
    unsigned bin = block ? heap_bin(block->size) : BIN_COUNT;
    unsigned word = bin / 64;
    uint64_t smaller = cache->filled[word] & ((1ULL << bin % 64) - 1);
    if (!smaller) {
        uint64_t words = cache->filled_words & ((1ULL << word) - 1);
        if (!words)
            return NULL;
        word = 63 - (unsigned)__builtin_clzll(words);
        smaller = cache->filled[word];
    }
    return cache->bins[word * 64 + 63 - (unsigned)__builtin_clzll(smaller)];
}

/* Leaves `size` bytes in the block, and returns the rest. */
static inline pool_block *split(brim_pool *pool, pool_block *block, size_t size) {
    pool_block *rest = take_spare(pool);
    rest->address = block->address + size;
    rest->size = block->size - size;
    rest->segment = block->segment;
    rest->cache = NULL;
    rest->before = block;
    rest->after = block->after;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    return rest;
}

pool_block *heap_take(brim_pool *pool, pool_block *block, uintptr_t address, size_t size) {
    stream_cache *cache = block->cache;
    uint64_t epoch = block->epoch;
    bin_remove(block);
    if (address != block->address) {
        pool_block *front = block;
        block = split(pool, front, address - front->address);
        bin_insert(cache, front, epoch);
    }
    if (size != block->size)
        bin_insert(cache, split(pool, block, size), epoch);
    block->next_piece = NULL;
    block->alias = NULL;
    return block;
}

/* The lower block survives, so a segment's first block never changes. */
static inline void absorb_next(brim_pool *pool, pool_block *block) {
    pool_block *gone = block->after;
    block->size += gone->size;
    block->after = gone->after;
    if (block->after)
        block->after->before = block;
    put_spare(pool, gone);
}

pool_block *heap_give(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch) {
    pool_block *after = block->after, *before = block->before;
    if (after && after->cache == cache) {
        epoch = after->epoch > epoch ? after->epoch : epoch;
        bin_remove(after);
        absorb_next(pool, block);
    }
    if (before && before->cache == cache) {
        epoch = before->epoch > epoch ? before->epoch : epoch;
        bin_remove(before);
        absorb_next(pool, before);
        block = before;
    }
    bin_insert(cache, block, epoch);
    return block;
}

pool_block *heap_move(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch) {
    bin_remove(block);
    return heap_give(pool, block, cache, epoch);
}

void heap_move_all(brim_pool *pool, stream_cache *from, uint64_t through, stream_cache *to,
                   uint64_t epoch) {
    for (pool_block *block = heap_next(from, NULL), *next; block; block = next) {
        next = heap_next(from, block);
        if (block->epoch <= through)
            heap_move(pool, block, to, epoch);
    }
}
