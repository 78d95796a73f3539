/* Getting memory from the system, and giving it back. All of it needs call_enter().
 * BRIM_ERROR_OUT_OF_MEMORY from here comes with no message. */
#ifndef BRIM_POOL_SUPPLY_SUPPLY_H
#define BRIM_POOL_SUPPLY_SUPPLY_H

#include "pool/state.h"

/* segments.c: plain allocations. */

/* Whether a request may be cut from a free block, or would pin one far too large for it. */
static inline bool segments_suit(const pool_block *block, size_t size) {
    return block->size <= 32 * MIB || block->size / 8 <= size;
}

/* Adds a segment for call->size to call->target, and returns its block, still free. */
brim_status segments_grow(pool_call *call, pool_block **block);

/* Frees wholly idle segments until `keep` bytes are reserved. It may unlock the pool meanwhile. */
brim_status segments_release(pool_call *call, size_t keep);

/* The most that the CPU's pool keeps in segments that are wholly free. The rest of the program
 * needs the same memory, and has no way to ask for it back. */
#define HOST_IDLE_LIMIT (64 * MIB)

/* Brings the CPU's pool within that limit after a free in `latest`. It needs no call_enter(). */
void segments_trim_host(brim_pool *pool, pool_segment *latest);

/* Frees a segment whatever it holds. */
brim_status segments_destroy(pool_call *call, pool_segment *segment);

/* pages.c: mapped memory. */

/* The largest page that the pool would make now. */
size_t pages_largest(const brim_pool *pool);

/* The hole in which call->size fits after the least growth, which is put in *bytes. */
brim_status pages_choose_hole(pool_call *call, pool_block **hole, size_t *bytes);

/* Rounds a need of `bytes` up to whole pages of the preferred size, if the hole and the limit
 * allow. */
size_t pages_round(const pool_call *call, const pool_block *hole, size_t bytes);

/* Backs the start of a hole with new pages, and gives them to call->target. */
brim_status pages_grow(pool_call *call, pool_block *hole, size_t bytes);

/* Frees pages that are wholly idle until `keep` bytes are reserved. */
brim_status pages_release(pool_call *call, size_t keep);

/* Frees a segment whatever it holds. */
brim_status pages_destroy(pool_call *call, pool_segment *segment);

/* Lets the device read and write what was just mapped. */
brim_status pages_allow(pool_call *call, uintptr_t address, size_t bytes);

static inline const pool_page *page_at(const brim_pool *pool, const pool_segment *segment,
                                       uintptr_t address) {
    return &segment->pages[(address - segment->address) >> __builtin_ctzll(pool->granule)];
}

static inline size_t page_bytes(const brim_pool *pool, const pool_page *page) {
    return (page->end - page->first) * pool->granule;
}

/* The bounds of the page that holds a byte. */
static inline page_run page_around(const brim_pool *pool, pool_segment *segment,
                                   uintptr_t address) {
    const pool_page *page = page_at(pool, segment, address);
    return (page_run){segment, segment->address + page->first * pool->granule,
                      segment->address + page->end * pool->granule};
}

/* The pages that lie wholly inside a block. With none, `end` is not above `start`. */
page_run pages_inside(const brim_pool *pool, const pool_block *block);

/* stitch.c: serving a request from several free blocks. */

/* Takes call->size from call->target, growing the pool only as far as it must. Unless `tight`, it
 * may grow a little more to avoid stitching. */
brim_status stitch_or_grow(pool_call *call, bool tight, pool_block **block);

/* aliases.c: the second mappings, kept for when the same pages come together again. */

/* Finds or makes an alias of these runs. It is not in use, and call->target may use it at once. */
brim_status aliases_get(pool_call *call, const page_run *runs, size_t count, pool_alias **alias);

/* Drops the aliases that map any of the `idle` pages, or with NULL all that no work can be
 * using. */
brim_status aliases_drop_unused(pool_call *call, const page_run *idle);

brim_status aliases_destroy(pool_call *call);

#endif
