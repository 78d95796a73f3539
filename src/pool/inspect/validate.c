/* The validator: counts the pool's memory by segment, by cache and by allocation, and compares. */
#include "base/error.h"
#include "pool/heap.h"
#include "pool/supply/supply.h"

#define REQUIRE(condition)                                                                         \
    TRY((condition)                                                                                \
            ? BRIM_OK                                                                              \
            : fail(BRIM_ERROR_ARGUMENT, "the pool is corrupt: %s does not hold", #condition))

/* What the segments show, less what the other structures have accounted for. */
typedef struct tally {
    size_t free_blocks, used_blocks, aliases_in_use, marks;
    size_t reserved, live, allocations;
} tally;

static brim_status check_pages(const brim_pool *pool, const pool_block *block) {
    if (block->cache == &pool->holes) {
        REQUIRE(block->address % pool->granule == 0 && block->size % pool->granule == 0);
        REQUIRE(!page_at(pool, block->segment, block->address)->end);
        REQUIRE(!page_at(pool, block->segment, block_end(block) - 1)->end);
        return BRIM_OK;
    }
    for (uintptr_t address = block->address; address < block_end(block);) {
        page_run page = page_around(pool, block->segment, address);
        REQUIRE(page.start <= address && address < page.end);
        address = page.end;
    }
    return BRIM_OK;
}

static brim_status check_segment(const brim_pool *pool, const pool_segment *segment, tally *seen) {
    uintptr_t address = segment->address;
    const pool_block *before = NULL;
    for (const pool_block *block = segment->first; block; block = block->after) {
        REQUIRE(block->address == address && block->before == before && block->segment == segment);
        REQUIRE(block->size > 0 && block->size % ALIGNMENT == 0);
        REQUIRE(!block->cache || !before || before->cache != block->cache);
        if (segment->pages)
            TRY(check_pages(pool, block));
        seen->free_blocks += block->cache != NULL;
        seen->used_blocks += block->cache == NULL;
        seen->reserved += block->cache == &pool->holes ? 0 : block->size;
        address += block->size;
        before = block;
    }
    REQUIRE(address == segment->address + segment->size);
    return BRIM_OK;
}

static brim_status check_cache(const stream_cache *cache, tally *seen) {
    REQUIRE(cache->passed <= cache->fenced && cache->fenced <= cache->epoch);
    REQUIRE(cache->passed == cache->fenced || cache->event);
    size_t cached = 0;
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        REQUIRE((cache->filled[bin / 64] >> bin % 64 & 1) == (cache->bins[bin] != NULL));
        const pool_block *previous = NULL;
        for (const pool_block *block = cache->bins[bin]; block; block = block->next) {
            REQUIRE(block->cache == cache && block->previous == previous && !block->uses);
            REQUIRE(heap_bin(block->size) == bin && block->epoch <= cache->latest);
            cached += block->size;
            seen->free_blocks--;
            previous = block;
        }
    }
    for (unsigned word = 0; word * 64 < BIN_COUNT; word++)
        REQUIRE((cache->filled_words >> word & 1) == (cache->filled[word] != 0));
    REQUIRE(cached == cache->cached);
    return BRIM_OK;
}

/* Each piece must appear in the alias just where the one before it ends. */
static brim_status check_stitching(const pool_block *block) {
    const pool_alias *alias = block->alias;
    REQUIRE(alias->in_use &&
            block->pointer - alias->address == block->address - alias->runs[0].start);
    size_t index = 0;
    for (const pool_block *piece = block; piece; piece = piece->next_piece, index++) {
        REQUIRE(index < alias->run_count);
        const page_run *run = &alias->runs[index];
        REQUIRE(piece == block ? piece->address >= run->start : piece->address == run->start);
        REQUIRE(piece->next_piece ? block_end(piece) == run->end : block_end(piece) <= run->end);
    }
    REQUIRE(index == alias->run_count);
    return BRIM_OK;
}

static brim_status check_allocations(const brim_pool *pool, const pool_block *chain, bool deferred,
                                     tally *seen) {
    for (const pool_block *block = chain; block; block = block->next) {
        REQUIRE(block->deferred == deferred && (!deferred || block->uses || block->needed_sync));
        REQUIRE(block->alias || (!block->next_piece && block->pointer == block->address));
        if (block->alias)
            TRY(check_stitching(block));
        size_t size = 0;
        for (const pool_block *piece = block; piece; piece = piece->next_piece) {
            REQUIRE(!piece->cache);
            size += piece->size;
            seen->used_blocks--;
        }
        size_t least = align_size(block->requested + !block->requested, ALIGNMENT);
        REQUIRE(size == least || size == least + pool->gap);
        for (const pool_mark *use = block->uses; use; use = use->next)
            seen->marks++;
        seen->aliases_in_use += block->alias != NULL;
        seen->live += deferred ? 0 : block->requested;
        seen->allocations += !deferred;
    }
    return BRIM_OK;
}

static brim_status check_aliases(const brim_pool *pool, tally *seen) {
    size_t pages = 0;
    for (size_t bucket = 0; bucket < ALIAS_BUCKETS; bucket++) {
        for (const pool_alias *alias = pool->aliases[bucket]; alias; alias = alias->next) {
            REQUIRE(alias->mapped == alias->size);
            for (const page_run *run = alias->runs; run < alias->runs + alias->run_count; run++) {
                REQUIRE(page_around(pool, run->segment, run->start).start == run->start);
                REQUIRE(page_around(pool, run->segment, run->end - 1).end == run->end);
            }
            pages += alias->page_count;
            seen->aliases_in_use -= alias->in_use;
            seen->marks += alias->last_use.cache != NULL;
        }
    }
    REQUIRE(pages == pool->alias_pages);
    return BRIM_OK;
}

static brim_status check_pool(const brim_pool *pool) {
    tally seen = {0};
    for (const pool_segment *segment = pool->segments; segment; segment = segment->next)
        TRY(check_segment(pool, segment, &seen));
    TRY(check_cache(&pool->idle, &seen));
    TRY(check_cache(&pool->holes, &seen));
    size_t caches = 0, references = pool->idle.references;
    for (const stream_cache *cache = pool->caches; cache; cache = cache->next, caches++) {
        TRY(check_cache(cache, &seen));
        references += cache->references;
    }
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        TRY(check_allocations(pool, pool->live[chain], false, &seen));
    TRY(check_allocations(pool, pool->deferred, true, &seen));
    TRY(check_aliases(pool, &seen));

    const brim_pool_statistics *counts = &pool->counts;
    REQUIRE(seen.free_blocks == 0 && seen.used_blocks == 0 && seen.aliases_in_use == 0);
    REQUIRE(caches == pool->cache_count);
    REQUIRE(references == seen.marks + pool->call_references);
    REQUIRE(seen.reserved == counts->reserved && seen.live == counts->live);
    REQUIRE(seen.allocations == counts->allocations - counts->frees);
    return BRIM_OK;
}

brim_status pool_validate(brim_pool *pool) {
    TRY(pool_lock(pool));
    brim_status status = check_pool(pool);
    pool_unlock(pool);
    return status;
}
