/* The callbacks through which owners free memory before an allocation gives up. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/search.h"

/* In a list sorted by order, and then by serial. */
typedef struct reclaimer {
    brim_reclaimer reclaim;
    void *data;
    int order;
    uint64_t serial; /* from 1 */
    struct reclaimer *next;
} reclaimer;

/* A call in progress. It lives on its thread's stack. */
typedef struct reclaimer_run {
    uint64_t serial;
    pthread_t thread;
    struct reclaimer_run *next;
} reclaimer_run;

static bool is_ours(const reclaimer_run *run) {
    return pthread_equal(run->thread, pthread_self());
}

static const reclaimer *next_after(const brim_pool *pool, const reclaim_cursor *cursor) {
    /* An allocation made by a reclaimer does not call the reclaimers again. */
    for (const reclaimer_run *run = pool->reclaimer_runs; run; run = run->next)
        if (is_ours(run))
            return NULL;
    const reclaimer *entry = pool->reclaimers;
    while (entry && cursor->serial &&
           (entry->order != cursor->order ? entry->order < cursor->order
                                          : entry->serial < cursor->serial + !cursor->again))
        entry = entry->next;
    return entry;
}

brim_status reclaim_next(pool_call *call, size_t requested, reclaim_cursor *cursor, bool *asked) {
    brim_pool *pool = call->pool;
    const reclaimer *found = next_after(pool, cursor);
    *asked = found != NULL;
    if (!found)
        return BRIM_OK;
    reclaimer entry = *found;
    reclaimer_run run = {entry.serial, pthread_self(), pool->reclaimer_runs};
    uint64_t frees = pool->counts.frees;
    size_t freed = 0;
    pool->reclaimer_runs = &run;
    bool on_any = call->stream->borrowed && !call->stream->handle;
    brim_stream *stream = on_any ? &pool->device->default_stream : call->stream;
    pool_unlock(pool);
    unsigned errors = error_count();
    brim_status status = entry.reclaim(entry.data, requested, stream, &freed);
    if (status != BRIM_OK && error_count() == errors)
        (void)fail(status, "a reclaimer of the pool of %s%s returned %s", POOL_NAME(pool),
                   brim_status_name(status));
    pthread_mutex_lock(&pool->lock);
    reclaimer_run **link = &pool->reclaimer_runs;
    while (*link != &run)
        link = &(*link)->next;
    *link = run.next;
    pthread_cond_broadcast(&pool->call_returned);
    /* Ask it again only if it really freed a block, or a false report would loop for ever. */
    *cursor = (reclaim_cursor){entry.order, entry.serial, freed && pool->counts.frees != frees};
    return status;
}

brim_status brim_pool_add_reclaimer(brim_pool *pool, brim_reclaimer reclaim, void *data,
                                    int order) {
    if (!reclaim)
        return fail(BRIM_ERROR_ARGUMENT, "the reclaimer to add is null");
    TRY(pool_lock(pool));
    reclaimer **link = &pool->reclaimers, *entry = host_calloc(1, sizeof *entry);
    while (*link && (*link)->order <= order)
        link = &(*link)->next;
    if (entry) {
        *entry = (reclaimer){reclaim, data, order, ++pool->reclaimers_added, *link};
        *link = entry;
    }
    pool_unlock(pool);
    return entry ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}

static bool runs_elsewhere(const brim_pool *pool, uint64_t serial) {
    for (const reclaimer_run *run = pool->reclaimer_runs; run; run = run->next)
        if (run->serial == serial && !is_ours(run))
            return true;
    return false;
}

brim_status brim_pool_remove_reclaimer(brim_pool *pool, brim_reclaimer reclaim, void *data) {
    TRY(pool_lock(pool));
    reclaimer **link = &pool->reclaimers;
    while (*link && ((*link)->reclaim != reclaim || (*link)->data != data))
        link = &(*link)->next;
    reclaimer *entry = *link;
    if (entry) {
        *link = entry->next;
        while (runs_elsewhere(pool, entry->serial))
            pthread_cond_wait(&pool->call_returned, &pool->lock);
    }
    pool_unlock(pool);
    if (!entry)
        return fail(BRIM_ERROR_ARGUMENT, "the pool of %s%s has no such reclaimer with data %p",
                    POOL_NAME(pool), data);
    free(entry);
    return BRIM_OK;
}

void reclaim_after_fork(brim_pool *pool) {
    pthread_cond_init(&pool->call_returned, NULL);
    for (reclaimer_run **link = &pool->reclaimer_runs; *link;) {
        if (is_ours(*link))
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

void reclaim_destroy(brim_pool *pool) {
    while (pool->reclaimers) {
        reclaimer *entry = pool->reclaimers;
        pool->reclaimers = entry->next;
        free(entry);
    }
}
