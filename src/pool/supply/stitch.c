/* Stitching: when no free block is large enough, the pages of several are mapped side by side at a
 * new address, an alias. They stay mapped at their old addresses too.
 *
 * The choice depends only on which blocks are free. So a program that repeats itself comes to the
 * same pages again, and finds their alias ready. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/supply/supply.h"

/* Growing is cheaper than stitching, so the pool may exceed the peak of live bytes by 1/64 of
 * it. */
enum { SLACK_DIVISOR = 64 };

static brim_status add_piece(brim_pool *pool, size_t index, pool_block *block, page_run run) {
    if (index == pool->stitch_capacity) {
        size_t capacity = 2 * index + 16;
        page_run *runs = host_realloc(pool->stitch_runs, capacity, sizeof *runs);
        if (!runs)
            return BRIM_ERROR_OUT_OF_MEMORY;
        pool->stitch_runs = runs;
        pool_block **blocks = host_realloc(pool->stitch_blocks, capacity, sizeof(pool_block *));
        if (!blocks)
            return BRIM_ERROR_OUT_OF_MEMORY;
        pool->stitch_blocks = blocks;
        pool->stitch_capacity = capacity;
    }
    pool->stitch_runs[index] = run;
    pool->stitch_blocks[index] = block;
    return BRIM_OK;
}

/* Picks the largest blocks, and then the smallest that can end the chain. Pieces meet at the edges
 * of pages, but the first may start inside one and the last end inside one. The first holds a whole
 * page, so no two allocations can want the same alias. *missing gets the bytes still lacking. */
static brim_status choose_pieces(const pool_call *call, size_t *count, size_t *missing) {
    brim_pool *pool = call->pool;
    pool_block *last = NULL;
    *count = 0;
    *missing = call->size;
    for (pool_block *block = heap_next(call->target, NULL); block;
         block = heap_next(call->target, block)) {
        if (heap_bin(block->size) < heap_bin(last ? *missing : min_size(*missing, pool->granule)))
            break;
        page_run run = pages_inside(pool, block);
        if (*count > 0 && run.start + *missing <= block_end(block)) {
            last = block;
        } else if (!last && run.start < run.end) {
            *missing -= run.end - (*count == 0 ? block->address : run.start);
            if (*count == 0)
                run.start = page_around(pool, block->segment, block->address).start;
            TRY(add_piece(pool, (*count)++, block, run));
        }
    }
    if (!last)
        return BRIM_OK;
    page_run run = pages_inside(pool, last);
    run.end = page_around(pool, last->segment, run.start + *missing - 1).end;
    *missing = 0;
    return add_piece(pool, (*count)++, last, run);
}

static brim_status take_pieces(pool_call *call, size_t count, pool_block **first) {
    brim_pool *pool = call->pool;
    pool_alias *alias;
    TRY(heap_reserve_records(pool, 2 * count));
    TRY(aliases_get(call, pool->stitch_runs, count, &alias));
    alias->in_use = true;
    size_t left = call->size;
    pool_block **link = first;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = i == 0 ? pool->stitch_blocks[0]->address : pool->stitch_runs[i].start;
        size_t size = min_size(pool->stitch_runs[i].end - start, left);
        *link = heap_take(pool, pool->stitch_blocks[i], start, size);
        link = &(*link)->next_piece;
        left -= size;
    }
    (*first)->alias = alias;
    return BRIM_OK;
}

brim_status stitch_or_grow(pool_call *call, bool tight, pool_block **block) {
    brim_pool *pool = call->pool;
    size_t peak = call_peak(call);
    size_t ceiling = tight ? 0 : min_size(peak + peak / SLACK_DIVISOR, pool_capacity(pool));
    pool_block *fit;
    while (!(fit = heap_find(call->target, call->size, true))) {
        pool_block *hole;
        size_t bytes;
        TRY(pages_choose_hole(call, &hole, &bytes));
        if (pool->counts.reserved + pages_round(call, hole, bytes) > ceiling) {
            size_t count, missing;
            TRY(choose_pieces(call, &count, &missing));
            if (!missing)
                return take_pieces(call, count, block);
            bytes = min_size(bytes, align_size(missing, pool->granule));
        }
        TRY(pages_grow(call, hole, tight ? bytes : pages_round(call, hole, bytes)));
    }
    TRY(heap_reserve_records(pool, 1));
    *block = heap_take(pool, fit, fit->address, call->size);
    return BRIM_OK;
}
