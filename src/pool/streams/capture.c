/* A graph keeps raw addresses, so each captured stream has a cache whose blocks stay pending until
 * the graph is destroyed. A CUDA user object on the graph reports that. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/streams/stream_cache.h"

/* Shared by the cache and the user object, either of which may be destroyed first. */
struct graph_watch {
    atomic_int holders;
};

bool graph_is_gone(const struct graph_watch *watch) {
    return watch->holders == 1;
}

void graph_forget(struct graph_watch *watch) {
    if (atomic_fetch_sub(&watch->holders, 1) == 1)
        free(watch);
}

/* The driver calls this on a thread of its own, which must not wait for our lock. */
static void on_graph_destroyed(void *watch) {
    graph_forget(watch);
}

static brim_status watch_graph(pool_call *call, CUgraph graph, struct graph_watch *watch) {
    CUuserObject object;
    watch->holders = 2;
    brim_status status = POOL_DRIVER(call, cuUserObjectCreate, &object, watch, on_graph_destroyed,
                                     1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != BRIM_OK) {
        watch->holders = 1;
        return status;
    }
    status =
        POOL_DRIVER(call, cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (status != BRIM_OK)
        CLEAN_UP(status, POOL_DRIVER(call, cuUserObjectRelease, object, 1));
    return status;
}

static brim_status find_or_add(pool_call *call) {
    brim_pool *pool = call->pool;
    CUstream stream = call->stream->handle;
    int state;
    unsigned long long id;
    CUgraph graph;
    TRY(DRIVER(pool->device, cuStreamGetCaptureInfo, stream, &state, &id, &graph, NULL, NULL));
    /* An invalidated capture gives no graph. */
    if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return stream_cache_of_stream(call, &call->cache);
    for (call->cache = pool->caches; call->cache; call->cache = call->cache->next)
        if (call->cache->graph && call->cache->id == id && call->cache->handle == stream)
            return BRIM_OK;

    struct graph_watch *watch = host_calloc(1, sizeof *watch);
    if (!watch)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = watch_graph(call, graph, watch);
    if (status == BRIM_OK)
        status = stream_cache_create(pool, id, &call->cache);
    if (status != BRIM_OK) {
        graph_forget(watch);
        return call_set_message(call, status);
    }
    call->cache->graph = watch;
    call->cache->handle = stream;
    return BRIM_OK;
}

brim_status stream_cache_of_capture(pool_call *call) {
    TRY(call_enter(call));
    return call_leave(call, find_or_add(call));
}
