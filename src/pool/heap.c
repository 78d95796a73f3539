#include "pool/heap.h"

#include "base/memory.h"

enum { GLANCE = 8 }; /* blocks of a bin that a quick search looks at */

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

brim_status heap_stock(brim_pool *pool, size_t count) {
    while (pool->spare_count < count) {
        pool_block *block = host_calloc(1, sizeof *block);
        if (!block)
            return BRIM_ERROR_OUT_OF_MEMORY;
        put_spare(pool, block);
    }
    return BRIM_OK;
}

static inline void bin_insert(pool_lane *lane, pool_block *block, uint64_t epoch) {
    unsigned bin = heap_bin(block->size);
    block->lane = lane;
    block->epoch = epoch;
    block->previous = NULL;
    block->next = lane->bins[bin];
    if (block->next)
        block->next->previous = block;
    lane->bins[bin] = block;
    lane->filled[bin / 64] |= 1ULL << bin % 64;
    lane->filled_words |= 1ULL << bin / 64;
    lane->cached += block->size;
}

static inline void bin_remove(pool_block *block) {
    pool_lane *lane = block->lane;
    block->lane = NULL;
    lane->cached -= block->size;
    if (block->next)
        block->next->previous = block->previous;
    if (block->previous) {
        block->previous->next = block->next;
        return;
    }
    unsigned bin = heap_bin(block->size);
    lane->bins[bin] = block->next;
    lane->filled[bin / 64] &= ~((uint64_t)!block->next << bin % 64);
    lane->filled_words &= ~((uint64_t)!lane->filled[bin / 64] << bin / 64);
}

pool_block *heap_add_segment(brim_pool *pool, pool_segment *segment, pool_lane *lane) {
    pool_block *block = take_spare(pool);
    *block = (pool_block){.address = segment->address, .size = segment->size, .segment = segment};
    segment->first = block;
    segment->next = pool->segments;
    pool->segments = segment;
    bin_insert(lane, block, 0);
    return block;
}

void heap_remove_segment(brim_pool *pool, pool_segment *segment) {
    for (pool_block *block = segment->first; block; block = block->after) {
        if (block->lane)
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

static inline pool_block *best_in_bin(pool_block *block, size_t size, size_t patience) {
    pool_block *best = NULL;
    for (; block && patience; block = block->next, patience--) {
        if (block->size == size)
            return block;
        if (block->size > size && (!best || block->size < best->size))
            best = block;
    }
    return best;
}

pool_block *heap_find(const pool_lane *lane, size_t size, bool thorough) {
    unsigned bin = heap_bin(size);
    pool_block *block = best_in_bin(lane->bins[bin], size, thorough ? SIZE_MAX : GLANCE);
    if (block)
        return block;
    unsigned word = bin / 64;
    uint64_t larger = lane->filled[word] & ~1ULL << bin % 64;
    if (!larger) {
        uint64_t words = lane->filled_words & ~1ULL << word;
        if (!words)
            return NULL;
        word = (unsigned)__builtin_ctzll(words);
        larger = lane->filled[word];
    }
    return best_in_bin(lane->bins[word * 64 + (unsigned)__builtin_ctzll(larger)], size, GLANCE);
}

pool_block *heap_next(const pool_lane *lane, const pool_block *block) {
    if (block && block->next)
        return block->next;
    unsigned bin = block ? heap_bin(block->size) : BIN_COUNT;
    unsigned word = bin / 64;
    uint64_t smaller = lane->filled[word] & ((1ULL << bin % 64) - 1);
    if (!smaller) {
        uint64_t words = lane->filled_words & ((1ULL << word) - 1);
        if (!words)
            return NULL;
        word = 63 - (unsigned)__builtin_clzll(words);
        smaller = lane->filled[word];
    }
    return lane->bins[word * 64 + 63 - (unsigned)__builtin_clzll(smaller)];
}

/* Leaves `size` bytes in the block, and returns the rest. */
static inline pool_block *split(brim_pool *pool, pool_block *block, size_t size) {
    pool_block *rest = take_spare(pool);
    rest->address = block->address + size;
    rest->size = block->size - size;
    rest->segment = block->segment;
    rest->lane = NULL;
    rest->before = block;
    rest->after = block->after;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    return rest;
}

pool_block *heap_take(brim_pool *pool, pool_block *block, uintptr_t address, size_t size) {
    pool_lane *lane = block->lane;
    uint64_t epoch = block->epoch;
    bin_remove(block);
    if (address != block->address) {
        pool_block *front = block;
        block = split(pool, front, address - front->address);
        bin_insert(lane, front, epoch);
    }
    if (size != block->size)
        bin_insert(lane, split(pool, block, size), epoch);
    block->next_piece = NULL;
    block->view = NULL;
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

pool_block *heap_give(brim_pool *pool, pool_block *block, pool_lane *lane, uint64_t epoch) {
    pool_block *after = block->after, *before = block->before;
    if (after && after->lane == lane) {
        epoch = after->epoch > epoch ? after->epoch : epoch;
        bin_remove(after);
        absorb_next(pool, block);
    }
    if (before && before->lane == lane) {
        epoch = before->epoch > epoch ? before->epoch : epoch;
        bin_remove(before);
        absorb_next(pool, before);
        block = before;
    }
    bin_insert(lane, block, epoch);
    return block;
}

pool_block *heap_move(brim_pool *pool, pool_block *block, pool_lane *lane, uint64_t epoch) {
    bin_remove(block);
    return heap_give(pool, block, lane, epoch);
}

void heap_move_all(brim_pool *pool, pool_lane *from, uint64_t through, pool_lane *to,
                   uint64_t epoch) {
    for (pool_block *block = heap_next(from, NULL), *next; block; block = next) {
        next = heap_next(from, block);
        if (block->epoch <= through)
            heap_move(pool, block, to, epoch);
    }
}
