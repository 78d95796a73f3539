/* Stream order: which lane a call belongs to, and when one lane's blocks may serve another. */
#ifndef BRIM_POOL_STREAMS_STREAM_CACHE_H
#define BRIM_POOL_STREAMS_STREAM_CACHE_H

#include "pool/state.h"

/* The lane of a GPU stream's work outside any capture. It is made if there is none. */
brim_status stream_cache_of_stream(pool_call *call, stream_cache **cache);

/* The same, by the stream's id. */
brim_status stream_cache_of_id(brim_pool *pool, uint64_t id, stream_cache **cache);

/* Whether blocks are pending on no known stream, so that only lanes_rescue() will ever free them.
 */
bool stream_caches_hold_unordered(const brim_pool *pool);

/* Sets call->lane for a stream that is being captured: to a lane that lasts as long as the graph.
 */
brim_status stream_cache_of_capture(pool_call *call);

/* Adds a lane that has no handle. */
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

/* Points a mark at a lane, or with NULL at none. */
void mark_set(pool_mark *mark, stream_cache *cache, uint64_t epoch);

static inline bool mark_passed(const pool_mark *mark) {
    return !mark->cache || mark->epoch <= mark->cache->passed;
}

/* Makes an allocation wait for a lane once it is freed. */
brim_status block_add_use(pool_block *block, stream_cache *cache);

/* Forgets an allocation's uses, and makes its blocks free. */
void block_release(brim_pool *pool, pool_block *block, stream_cache *cache, uint64_t epoch);

/* The rest need call_enter(). */

/* Covers all that the lane waits for with its event, if its stream can be reached now. */
brim_status stream_cache_fence(pool_call *call, stream_cache *cache);

/* Finds out how far the lane has come, without waiting. */
brim_status stream_cache_poll(pool_call *call, stream_cache *cache);

/* Makes idle what has passed, and drops the lanes that hold nothing. It does not wait. */
brim_status stream_caches_collect(pool_call *call);

/* Looks for a fit that needs no wait: among deferred blocks, or for a small request in another
 * lane. Unlike lanes_collect(), it leaves other streams the caches that they are living on. */
brim_status stream_caches_share(pool_call *call);

/* These bring pending blocks to call->home. The call's stream waits for them, or the host if that
 * is the idle lane, and then the lock is let go of for a while. The first takes one block that
 * fits, and only from an ended stream unless `from_any`. */
brim_status stream_caches_claim_fit(pool_call *call, bool from_any);
brim_status stream_caches_claim_all(pool_call *call);

/* Waits for the whole device if blocks are pending on streams that cannot be reached. */
brim_status stream_caches_sync_device(pool_call *call);

/* Waits until every block that no graph keeps is idle. */
brim_status stream_caches_settle(pool_call *call);

/* Destroys the first lane, whatever it holds. It needs only the context. */
brim_status stream_cache_destroy_first(pool_call *call);

#endif
