/* What an allocation does when its stream's cache and the idle cache have no block for it. */
#ifndef BRIM_POOL_SEARCH_H
#define BRIM_POOL_SEARCH_H

#include "pool/state.h"

/* Takes call->size bytes. It unlocks the pool while a reclaimer runs. */
brim_status search(pool_call *call, size_t requested, pool_block **block);

/* How far an allocation has come in the list of reclaimers. Starts as all zeros. */
typedef struct reclaim_cursor {
    int order;
    uint64_t serial;
    bool again;
} reclaim_cursor;

/* Calls the next reclaimer, with the pool unlocked. *asked is false if none is left. */
brim_status reclaim_next(pool_call *call, size_t requested, reclaim_cursor *cursor, bool *asked);

/* In a forked child: forgets the reclaimer calls of threads that no longer exist. */
void reclaim_after_fork(brim_pool *pool);

void reclaim_destroy(brim_pool *pool);

#endif
