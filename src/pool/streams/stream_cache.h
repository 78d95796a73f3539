/* Stream order: which cache a call uses, and when one cache's blocks may serve another stream.
 * pool/state.h defines the words. */
#ifndef BRIM_POOL_STREAMS_STREAM_CACHE_H
#define BRIM_POOL_STREAMS_STREAM_CACHE_H

#include "pool/state.h"

/* The cache for a GPU stream's work outside any capture. It is made if there is none. */
brim_status stream_cache_of_stream(pool_call *call, stream_cache **cache);

/* The same, by the stream's id. */
brim_status stream_cache_of_id(brim_pool *pool, uint64_t id, stream_cache **cache);

/* Whether blocks are pending on an unknown stream. Only stream_caches_sync_device() frees those. */
bool stream_caches_hold_unordered(const brim_pool *pool);

/* Sets call->cache for a stream that is being captured, to a cache that lasts as long as the
 * graph. */
brim_status stream_cache_of_capture(pool_call *call);

/* Adds a cache that has no stream handle yet. */
brim_status stream_cache_create(brim_pool *pool, uint64_t id, stream_cache **cache);

/* Whether the graph and all that was made from it are gone. */
bool graph_is_gone(const struct graph_watch *watch);
void graph_forget(struct graph_watch *watch);

/* The epoch that something freed now must wait for. */
static inline uint64_t stream_cache_now(stream_cache *cache) {
    if (!cache->ended)
        cache->latest = cache->epoch;
    return cache->latest;
}

/* Points a mark at an epoch of a cache, or with NULL at none. */
void mark_set(pool_mark *mark, stream_cache *cache, uint64_t epoch);

static inline bool mark_passed(const pool_mark *mark) {
    return !mark->cache || mark->epoch <= mark->cache->passed;
}

/* Makes an allocation wait for a cache's stream once it is freed. */
brim_status block_add_use(pool_block *block, stream_cache *cache);

/* Forgets an allocation's uses, and makes its blocks free. */
void block_release(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch);

/* The rest need call_enter(). */

/* Records a fence after all the work that the cache's blocks wait for, if this call may use its
 * stream and that is not being captured. */
brim_status stream_cache_fence(pool_call *call, stream_cache *cache);

/* Updates cache->passed, without waiting. */
brim_status stream_cache_poll(pool_call *call, stream_cache *cache);

/* Moves the blocks whose epochs have passed to the idle cache, and destroys the empty caches. It
 * does not wait. */
brim_status stream_caches_collect(pool_call *call);

/* Looks for a fit that needs no wait: among deferred blocks, or for a small request in another
 * cache. Unlike stream_caches_collect(), it leaves other streams most of their blocks. */
brim_status stream_caches_share(pool_call *call);

/* These move pending blocks to call->target, and make the call's stream wait for them. If the
 * target is the idle cache, the host waits instead, with the pool unlocked. The first takes one
 * block that fits, and only from a destroyed stream unless `from_any`. */
brim_status stream_caches_claim_fit(pool_call *call, bool from_any);
brim_status stream_caches_claim_all(pool_call *call);

/* Waits for the whole device, if blocks are pending on streams that cannot be fenced. */
brim_status stream_caches_sync_device(pool_call *call);

/* Waits until every block that no graph keeps is idle. */
brim_status stream_caches_settle(pool_call *call);

/* Destroys the pool's first cache, whatever it holds. It needs only the context to be current. */
brim_status stream_cache_destroy_first(pool_call *call);

#endif
