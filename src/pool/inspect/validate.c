/* The validator: counts the pool's memory by segment, by lane and by allocation, and compares. */
#include "base/error.h"
#include "pool/heap.h"
#include "pool/supply/supply.h"

#define REQUIRE(condition)                                                                         \
    TRY((condition)                                                                                \
            ? BRIM_OK                                                                              \
            : fail(BRIM_ERROR_ARGUMENT, "the pool is corrupt: %s does not hold", #condition))

/* What the segments show, less what the other structures have accounted for. */
typedef struct tally {
    size_t free_blocks, used_blocks, views_in_use, marks;
    size_t reserved, live, allocations;
} tally;

static brim_status check_pages(const brim_pool *pool, const pool_block *block) {
    if (block->lane == &pool->holes) {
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
        REQUIRE(!block->lane || !before || before->lane != block->lane);
        if (segment->pages)
            TRY(check_pages(pool, block));
        seen->free_blocks += block->lane != NULL;
        seen->used_blocks += block->lane == NULL;
        seen->reserved += block->lane == &pool->holes ? 0 : block->size;
        address += block->size;
        before = block;
    }
    REQUIRE(address == segment->address + segment->size);
    return BRIM_OK;
}

static brim_status check_lane(const pool_lane *lane, tally *seen) {
    REQUIRE(lane->passed <= lane->fenced && lane->fenced <= lane->epoch);
    REQUIRE(lane->passed == lane->fenced || lane->event);
    size_t cached = 0;
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        REQUIRE((lane->filled[bin / 64] >> bin % 64 & 1) == (lane->bins[bin] != NULL));
        const pool_block *previous = NULL;
        for (const pool_block *block = lane->bins[bin]; block; block = block->next) {
            REQUIRE(block->lane == lane && block->previous == previous && !block->uses);
            REQUIRE(heap_bin(block->size) == bin && block->epoch <= lane->latest);
            cached += block->size;
            seen->free_blocks--;
            previous = block;
        }
    }
    for (unsigned word = 0; word * 64 < BIN_COUNT; word++)
        REQUIRE((lane->filled_words >> word & 1) == (lane->filled[word] != 0));
    REQUIRE(cached == lane->cached);
    return BRIM_OK;
}

/* Each piece must appear in the view just where the one before it ends. */
static brim_status check_stitching(const pool_block *block) {
    const pool_view *view = block->view;
    REQUIRE(view->in_use && block->pointer - view->address == block->address - view->runs[0].start);
    size_t index = 0;
    for (const pool_block *piece = block; piece; piece = piece->next_piece, index++) {
        REQUIRE(index < view->run_count);
        const page_run *run = &view->runs[index];
        REQUIRE(piece == block ? piece->address >= run->start : piece->address == run->start);
        REQUIRE(piece->next_piece ? block_end(piece) == run->end : block_end(piece) <= run->end);
    }
    REQUIRE(index == view->run_count);
    return BRIM_OK;
}

static brim_status check_allocations(const brim_pool *pool, const pool_block *chain, bool deferred,
                                     tally *seen) {
    for (const pool_block *block = chain; block; block = block->next) {
        REQUIRE(block->deferred == deferred && (!deferred || block->uses || block->rescue));
        REQUIRE(block->view || (!block->next_piece && block->pointer == block->address));
        if (block->view)
            TRY(check_stitching(block));
        size_t size = 0;
        for (const pool_block *piece = block; piece; piece = piece->next_piece) {
            REQUIRE(!piece->lane);
            size += piece->size;
            seen->used_blocks--;
        }
        size_t least = align_size(block->requested + !block->requested, ALIGNMENT);
        REQUIRE(size == least || size == least + pool->gap);
        for (const pool_mark *use = block->uses; use; use = use->next)
            seen->marks++;
        seen->views_in_use += block->view != NULL;
        seen->live += deferred ? 0 : block->requested;
        seen->allocations += !deferred;
    }
    return BRIM_OK;
}

static brim_status check_views(const brim_pool *pool, tally *seen) {
    size_t pages = 0;
    for (size_t bucket = 0; bucket < VIEW_BUCKETS; bucket++) {
        for (const pool_view *view = pool->views[bucket]; view; view = view->next) {
            REQUIRE(view->mapped == view->size);
            for (const page_run *run = view->runs; run < view->runs + view->run_count; run++) {
                REQUIRE(page_around(pool, run->segment, run->start).start == run->start);
                REQUIRE(page_around(pool, run->segment, run->end - 1).end == run->end);
            }
            pages += view->page_count;
            seen->views_in_use -= view->in_use;
            seen->marks += view->last_use.lane != NULL;
        }
    }
    REQUIRE(pages == pool->view_pages);
    return BRIM_OK;
}

static brim_status check_pool(const brim_pool *pool) {
    tally seen = {0};
    for (const pool_segment *segment = pool->segments; segment; segment = segment->next)
        TRY(check_segment(pool, segment, &seen));
    TRY(check_lane(&pool->idle, &seen));
    TRY(check_lane(&pool->holes, &seen));
    size_t lanes = 0, references = pool->idle.references;
    for (const pool_lane *lane = pool->lanes; lane; lane = lane->next, lanes++) {
        TRY(check_lane(lane, &seen));
        references += lane->references;
    }
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        TRY(check_allocations(pool, pool->live[chain], false, &seen));
    TRY(check_allocations(pool, pool->deferred, true, &seen));
    TRY(check_views(pool, &seen));

    const brim_pool_statistics *counts = &pool->counts;
    REQUIRE(seen.free_blocks == 0 && seen.used_blocks == 0 && seen.views_in_use == 0);
    REQUIRE(lanes == pool->lane_count);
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
