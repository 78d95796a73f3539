#include "pool/streams/stream_cache.h"

#include "base/error.h"
#include "base/memory.h"
#include "pool/heap.h"
#include "pool/inspect/record.h"
#include "pool/streams/wait.h"
#include "pool/supply/supply.h"

/* Nobody tells us when a borrowed stream dies, and an event costs as much as thirty frees. So a new
 * one fences every free, which leaves nothing stranded if its life is short, and an old one only
 * when another stream has gone without. */
enum { EAGER_FENCES = 64 };

/* What a lane that lacks a small block takes from another. Larger cuts would scatter the free
 * pages. */
#define SHARE (2 * MIB)

brim_status lane_create(brim_pool *pool, uint64_t id, pool_lane **lane) {
    pool_lane *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->id = id;
    made->epoch = 1;
    made->eager_fences = EAGER_FENCES;
    made->next = pool->lanes;
    pool->lanes = *lane = made;
    pool->lane_count++;
    return BRIM_OK;
}

static brim_status lane_destroy(pool_call *call, pool_lane **link) {
    pool_lane *lane = *link;
    *link = lane->next;
    call->pool->lane_count--;
    brim_status status = lane->event ? POOL_DRIVER(call, cuEventDestroy, lane->event) : BRIM_OK;
    if (lane->graph)
        graph_forget(lane->graph);
    free(lane);
    return status;
}

brim_status lane_destroy_first(pool_call *call) {
    return lane_destroy(call, &call->pool->lanes);
}

/* A stream that was wrapped during a capture can tell its id only afterwards. */
static brim_status identify(pool_call *call, uint64_t *id) {
    *id = call->stream->id;
    if (*id != STREAM_ID_UNKNOWN || call->capturing || !call->stream->handle)
        return BRIM_OK;
    brim_stream known;
    TRY(call_enter(call));
    TRY(call_leave(call, stream_borrow(call->pool->device, call->stream->handle, &known)));
    *id = known.id;
    return BRIM_OK;
}

brim_status lane_of_id(brim_pool *pool, uint64_t id, pool_lane **lane) {
    pool_lane **link = &pool->lanes;
    while (*link && ((*link)->id != id || (*link)->graph))
        link = &(*link)->next;
    pool_lane *found = *link;
    if (!found) {
        TRY(lane_create(pool, id, &found));
    } else if (found != pool->lanes) {
        *link = found->next;
        found->next = pool->lanes;
        pool->lanes = found;
    }
    *lane = found;
    return BRIM_OK;
}

brim_status lane_of_stream(pool_call *call, pool_lane **lane) {
    const brim_stream *stream = call->stream;
    uint64_t id;
    pool_lane *found;
    TRY(identify(call, &id));
    TRY(lane_of_id(call->pool, id, &found));
    found->ended = false;
    /* The legacy stream lasts as long as the context, however its handle came. All streams of
     * unknown id share one lane, which only a wait for the whole device passes. */
    if (id == STREAM_ID_UNKNOWN || (stream->borrowed && stream->handle != CU_STREAM_LEGACY))
        found->seen_borrowed = true;
    else
        found->handle = stream->handle;
    *lane = found;
    return BRIM_OK;
}

void mark_set(pool_mark *mark, pool_lane *lane, uint64_t epoch) {
    if (mark->lane)
        mark->lane->references--;
    if (lane)
        lane->references++;
    mark->lane = lane;
    mark->epoch = epoch;
}

brim_status block_add_use(pool_block *block, pool_lane *lane) {
    for (const pool_mark *use = block->uses; use; use = use->next)
        if (use->lane == lane)
            return BRIM_OK;
    pool_mark *use = host_calloc(1, sizeof *use);
    if (!use)
        return BRIM_ERROR_OUT_OF_MEMORY;
    mark_set(use, lane, 0);
    use->next = block->uses;
    block->uses = use;
    return BRIM_OK;
}

void block_release(brim_pool *pool, pool_block *block, pool_lane *lane, uint64_t epoch) {
    while (block->uses) {
        pool_mark *use = block->uses;
        block->uses = use->next;
        mark_set(use, NULL, 0);
        free(use);
    }
    if (pool->recording)
        record_block(pool, ACTION_FREE_COMPLETED, block);
    if (block->view) {
        block->view->in_use = false;
        mark_set(&block->view->last_use, lane, epoch);
    }
    for (pool_block *next; block; block = next) {
        next = block->next_piece;
        heap_give(pool, block, lane, epoch);
    }
}

/* The lane's stream, if this call may use it. */
static CUstream reach(const pool_call *call, const pool_lane *lane) {
    if (lane->graph || lane->id == STREAM_ID_UNKNOWN)
        return NULL;
    return lane == call->lane ? call->stream->handle : lane->handle;
}

/* The legacy stream counts as captured while a stream that it would wait for is. */
static brim_status is_captured(pool_call *call, CUstream stream, bool *captured) {
    int state = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = call->pool->device->driver->cuStreamIsCapturing(stream, &state);
    bool implicitly = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captured = implicitly || state != CU_STREAM_CAPTURE_STATUS_NONE;
    return implicitly ? BRIM_OK : call_check(call, result, "cuStreamIsCapturing");
}

brim_status lane_fence(pool_call *call, pool_lane *lane) {
    if (lane->latest <= lane->fenced)
        return BRIM_OK;
    CUstream stream = reach(call, lane);
    bool captured = false;
    lane->fence_wanted = true;
    if (stream)
        TRY(is_captured(call, stream, &captured));
    if (!stream || captured)
        return BRIM_OK;
    if (!lane->event)
        TRY(POOL_DRIVER(call, cuEventCreate, &lane->event, CU_EVENT_DISABLE_TIMING));
    TRY(POOL_DRIVER(call, cuEventRecord, lane->event, stream));
    /* The stream's own thread may have begun a capture meanwhile, and then the event says nothing.
     */
    lane->fenced = lane->passed;
    if (lane != call->lane)
        TRY(is_captured(call, stream, &captured));
    if (!captured) {
        lane->fenced = lane->epoch++;
        lane->fence_wanted = false;
    }
    return BRIM_OK;
}

static brim_status query_fence(pool_call *call, pool_lane *lane) {
    if (lane->fenced == lane->passed)
        return BRIM_OK;
    CUresult result = call->pool->device->driver->cuEventQuery(lane->event);
    if (result == CUDA_SUCCESS)
        lane->passed = lane->fenced;
    return call_check(call, result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "cuEventQuery");
}

brim_status lane_poll(pool_call *call, pool_lane *lane) {
    if (lane->graph) {
        if (graph_is_gone(lane->graph))
            lane->passed = lane->fenced = lane->epoch;
        return BRIM_OK;
    }
    TRY(query_fence(call, lane));
    /* A fence that kept moving would never be passed on a busy stream. */
    if (lane->fenced != lane->passed)
        return BRIM_OK;
    TRY(lane_fence(call, lane));
    return query_fence(call, lane);
}

/* Releases the deferred blocks whose uses have passed. With `ordered`, those too whose uses come
 * before the call's stream, which then has them. */
static void release_deferred(pool_call *call, bool ordered) {
    brim_pool *pool = call->pool;
    for (pool_block **link = &pool->deferred; *link;) {
        pool_block *block = *link;
        bool passed = block->rescue <= pool->rescues_done, before = ordered && passed;
        for (const pool_mark *use = block->uses; use; use = use->next) {
            if (mark_passed(use))
                continue;
            passed = false;
            before &=
                use->lane == call->home || (use->lane->awaited && use->epoch <= use->lane->fenced);
        }
        if (!passed && !before) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block_release(pool, block, passed ? &pool->idle : call->home,
                      passed ? 0 : lane_now(call->home));
    }
}

static bool holds_memory(const brim_pool *pool, const pool_lane *lane) {
    return lane->cached || (lane->references && pool->deferred);
}

brim_status lanes_collect(pool_call *call) {
    brim_pool *pool = call->pool;
    for (pool_lane **link = &pool->lanes; *link;) {
        pool_lane *lane = *link;
        /* A graph's lane stays, since a second one for the same capture would cost more. */
        bool needed = lane->references || (lane->graph && !graph_is_gone(lane->graph));
        if (lane == call->home) {
            if (pool->deferred)
                TRY(lane_poll(call, lane));
        } else if (holds_memory(pool, lane)) {
            TRY(lane_poll(call, lane));
            heap_move_all(pool, lane, lane->passed, &pool->idle, 0);
        }
        if (lane->cached || needed || lane == call->lane)
            link = &lane->next;
        else
            TRY(lane_destroy(call, link));
    }
    release_deferred(call, false);
    pool->lanes_before_sweep = 2 * pool->lane_count + 16;
    return BRIM_OK;
}

brim_status lanes_share(pool_call *call) {
    brim_pool *pool = call->pool;
    if (pool->deferred) {
        for (pool_lane *lane = pool->lanes; lane; lane = lane->next)
            if (lane->references)
                TRY(lane_poll(call, lane));
        release_deferred(call, false);
        if (heap_find(&pool->idle, call->size, true))
            return BRIM_OK;
    }
    if (call->size >= SHARE)
        return BRIM_OK;
    /* The richest lane will miss it least. */
    pool_block *block = NULL;
    for (pool_lane *lane = pool->lanes; lane; lane = lane->next) {
        if (lane == call->home || lane->graph || (block && lane->cached <= block->lane->cached))
            continue;
        pool_block *fit = heap_find(lane, call->size, false);
        block = fit ? fit : block;
    }
    if (!block || (pool->source != SOURCE_MAPPED && !segments_suit(block, call->size)))
        return BRIM_OK;
    if (block->epoch > block->lane->passed)
        TRY(lane_poll(call, block->lane));
    if (block->epoch > block->lane->passed)
        return BRIM_OK;
    TRY(heap_stock(pool, 1));
    size_t size = min_size(SHARE, block->size);
    heap_give(pool, heap_take(pool, block, block->address, size), call->home, 0);
    return BRIM_OK;
}

static bool host_waits(const pool_call *call) {
    return call->home == &call->pool->idle;
}

/* Orders the call's stream after the lane's fence. */
static brim_status await_fence(pool_call *call, pool_lane *lane) {
    if (lane->fenced == lane->passed)
        return BRIM_OK;
    return POOL_DRIVER(call, cuStreamWaitEvent, call->stream->handle, lane->event, 0);
}

brim_status lanes_claim_fit(pool_call *call, bool from_any) {
    for (pool_lane *lane = call->pool->lanes; lane; lane = lane->next) {
        if (lane == call->home || lane->graph || !(from_any || lane->ended))
            continue;
        pool_block *block = heap_find(lane, call->size, true);
        if (block && block->epoch > lane->fenced)
            TRY(lane_fence(call, lane));
        if (!block || block->epoch > lane->fenced)
            continue;
        if (host_waits(call)) {
            TRY(wait_for_fences(call, lane));
            return lanes_collect(call);
        }
        TRY(await_fence(call, lane));
        heap_move(call->pool, block, call->home, lane_now(call->home));
        break;
    }
    return BRIM_OK;
}

brim_status lanes_claim_all(pool_call *call) {
    for (pool_lane *lane = call->pool->lanes; lane; lane = lane->next) {
        lane->awaited = lane != call->home && !lane->graph && holds_memory(call->pool, lane);
        if (lane->awaited)
            TRY(lane_fence(call, lane));
        if (lane->awaited && !host_waits(call)) {
            TRY(await_fence(call, lane));
            heap_move_all(call->pool, lane, lane->fenced, call->home, lane_now(call->home));
        }
    }
    if (host_waits(call)) {
        TRY(wait_for_fences(call, NULL));
        return lanes_collect(call);
    }
    release_deferred(call, true);
    return BRIM_OK;
}

brim_status lanes_rescue(pool_call *call) {
    brim_pool *pool = call->pool;
    /* Waiting for the device would spoil any capture. */
    bool stranded = false, captured = call->capturing;
    for (const pool_block *block = pool->deferred; block; block = block->next)
        stranded |= block->rescue > pool->rescues_done;
    for (pool_lane *lane = pool->lanes; lane; lane = lane->next)
        stranded |= !lane->graph && !reach(call, lane) && holds_memory(pool, lane) &&
                    lane->latest > lane->fenced;
    for (pool_lane *lane = pool->lanes; lane && stranded && !captured; lane = lane->next)
        if (reach(call, lane))
            TRY(is_captured(call, reach(call, lane), &captured));
    if (!stranded || captured)
        return BRIM_OK;
    TRY(wait_for_device(call));
    return lanes_collect(call);
}

bool lanes_hold_unordered(const brim_pool *pool) {
    for (const pool_lane *lane = pool->lanes; lane; lane = lane->next)
        if (!lane->graph && lane->id == STREAM_ID_UNKNOWN)
            return holds_memory(pool, lane) && lane->latest > lane->fenced;
    return false;
}

brim_status lanes_settle(pool_call *call) {
    pool_lane *home = call->home;
    call->home = &call->pool->idle;
    brim_status status = lanes_claim_all(call);
    if (status == BRIM_OK)
        status = lanes_rescue(call);
    if (status == BRIM_OK)
        status = lanes_collect(call);
    call->home = home;
    return status;
}

static brim_status retire(pool_call *call) {
    pool_lane *lane = call->pool->lanes;
    while (lane && (lane->graph || lane->id == STREAM_ID_UNKNOWN ||
                    (lane->id != call->stream->id && lane->handle != call->stream->handle)))
        lane = lane->next;
    if (!lane || call->stream->handle == CU_STREAM_LEGACY)
        return BRIM_OK;
    lane->handle = NULL;
    if ((!lane->cached && !lane->references) || call->pool->device->fatal_error)
        return BRIM_OK;
    lane_now(lane);
    call->lane = lane;
    TRY(call_enter(call));
    TRY(call_leave(call, call_explain(call, lane_fence(call, lane))));
    lane->ended = call->stream->owns_handle || !lane->seen_borrowed;
    return BRIM_OK;
}

static brim_status retire_from(brim_pool *pool, brim_stream *stream) {
    TRY(pool_lock(pool));
    brim_status status = retire(&(pool_call){.pool = pool, .stream = stream});
    pool_unlock(pool);
    return status;
}

brim_status pools_retire_stream(brim_stream *stream) {
    if (!device_is_gpu(stream->device))
        return BRIM_OK;
    brim_status status = retire_from(stream->device->pool, stream);
    CLEAN_UP(status, retire_from(stream->device->pinned_pool, stream));
    return status;
}
