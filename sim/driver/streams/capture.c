/* Entry points for capture, and its rules. */
#include "driver/streams/capture.h"

#include "driver/streams/graph.h"

#include <stdlib.h>

struct capture {
    uint64_t id;
    int mode;
    const host_thread *thread;
    bool invalidated;
    graph *graph;
    CUgraph handle;
    stream **streams; /* by lane; NULL once destroyed */
    size_t stream_count;
    capture *next;
};

static capture *captures;

capture *capture_with_id(uint64_t id) {
    capture *found = captures;
    while (found && found->id != id)
        found = found->next;
    return found;
}

void capture_spoil(capture *spoiled) {
    spoiled->invalidated = true;
}

CUresult capture_forbid_unsafe_call(void) {
    CUresult result = CUDA_SUCCESS;
    if (this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return result;
    for (capture *open = captures; open; open = open->next)
        if (open->thread == &this_thread
                ? open->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : open->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                      this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            result = capture_invalidate(open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                        "a capture forbids this, except in relaxed mode");
    return result;
}

static bool has_stream_on(const capture *open, const device *gpu, bool only_blocking) {
    for (size_t i = 0; i < open->stream_count; i++) {
        const stream *member = open->streams[i];
        if (member && member->queue->gpu == gpu && (member->queue->blocking || !only_blocking))
            return true;
    }
    return false;
}

CUresult capture_forbid_device_wait(const device *gpu) {
    CUresult result = CUDA_SUCCESS;
    for (capture *open = captures; open; open = open->next)
        if (has_stream_on(open, gpu, false))
            result = capture_invalidate(open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                        "a stream of the context is being captured");
    return result;
}

static capture *blocking_capture(const device *gpu) {
    capture *open = captures;
    while (open && !has_stream_on(open, gpu, true))
        open = open->next;
    return open;
}

CUresult capture_forbid_legacy_stream(const device *gpu) {
    capture *open = blocking_capture(gpu);
    return open ? capture_invalidate(open, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                     "a blocking stream is being captured")
                : CUDA_SUCCESS;
}

static CUresult check_valid(const capture *open) {
    return open->invalidated ? REFUSE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                                      "an earlier call was not allowed in the capture")
                             : CUDA_SUCCESS;
}

CUresult capture_add(stream *captured, const work *piece) {
    RETURN_IF_ERROR(check_valid(captured->capture));
    return graph_add(captured->capture->graph, captured->lane, piece);
}

CUresult capture_record(stream *captured, uint64_t *id, mark *recorded) {
    RETURN_IF_ERROR(check_valid(captured->capture));
    *id = captured->capture->id;
    *recorded = graph_lane_end(captured->capture->graph, captured->lane);
    return CUDA_SUCCESS;
}

static CUresult join(capture *open, stream *joining) {
    stream **streams = array_grow(open->streams, open->stream_count, sizeof(stream *));
    if (!streams)
        return OUT_OF_HOST_MEMORY();
    open->streams = streams;
    RETURN_IF_ERROR(graph_add_lane(open->graph, joining->queue->gpu, &joining->lane));
    streams[open->stream_count++] = joining;
    joining->capture = open;
    return CUDA_SUCCESS;
}

CUresult capture_wait(stream *waiter, uint64_t id, mark awaited) {
    if (id == 0)
        return capture_invalidate(waiter->capture, ERROR_CAPTURE_ISOLATION,
                                  "the event was recorded outside the stream's capture");
    capture *open = capture_with_id(id);
    if (!open)
        return REFUSE(CUDA_ERROR_INVALID_VALUE, "the event's capture has ended");
    if (waiter->legacy)
        return capture_invalidate(open, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                  "the legacy stream cannot join a capture");
    if (waiter->capture && waiter->capture != open) {
        capture_spoil(open);
        return capture_invalidate(waiter->capture, ERROR_CAPTURE_MERGE,
                                  "the event belongs to another capture");
    }
    if (!waiter->capture)
        RETURN_IF_ERROR(join(open, waiter));
    return capture_add(waiter, &(work){.awaited = awaited});
}

static void capture_free(capture *ended, bool keep_graph) {
    for (size_t i = 0; i < ended->stream_count; i++)
        if (ended->streams[i])
            ended->streams[i]->capture = NULL;
    capture **link = &captures;
    while (*link != ended)
        link = &(*link)->next;
    *link = ended->next;
    if (keep_graph)
        graph_end_capture(ended->graph);
    else if (ended->graph)
        graph_destroy(ended->graph, ended->handle);
    free(ended->streams);
    free(ended);
}

void capture_drop_stream(stream *dropped) {
    if (dropped->capture && dropped->lane == 0)
        capture_free(dropped->capture, false);
    else if (dropped->capture)
        dropped->capture->streams[dropped->lane] = NULL;
}

static bool is_mode(int mode) {
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuStreamBeginCapture(CUstream handle, int mode) {
    static uint64_t last_id;
    ENTER(NEEDS_INIT);
    REQUIRE(is_mode(mode));
    stream *origin;
    RETURN_IF_ERROR(stream_find_healthy(handle, &origin));
    if (origin->legacy)
        return REFUSE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "the legacy stream cannot be captured");
    if (origin->capture)
        return REFUSE(ERROR_ILLEGAL_STATE, "the stream is being captured already");
    capture *open = malloc(sizeof *open);
    if (!open)
        return OUT_OF_HOST_MEMORY();
    *open = (capture){.id = ++last_id, .mode = mode, .thread = &this_thread, .next = captures};
    captures = open;
    open->graph = graph_create(&open->handle);
    CUresult result = open->graph ? join(open, origin) : OUT_OF_HOST_MEMORY();
    if (result)
        capture_free(open, false);
    return result;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph_handle) {
    ENTER(NEEDS_INIT);
    stream *origin;
    RETURN_IF_ERROR(stream_find(handle, &origin));
    capture *open = origin->capture;
    if (!open)
        return REFUSE(ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (origin->lane != 0)
        return capture_invalidate(open, ERROR_CAPTURE_UNMATCHED, "another stream began it");
    if (open->mode != CU_STREAM_CAPTURE_MODE_RELAXED && open->thread != &this_thread)
        return capture_invalidate(open, ERROR_CAPTURE_WRONG_THREAD, "another thread began it");
    CUresult result = check_valid(open);
    if (!result && !graph_is_joined(open->graph))
        result = REFUSE(ERROR_CAPTURE_UNJOINED, "the first stream has not waited for all others");
    if (graph_handle)
        *graph_handle = result ? NULL : open->handle;
    capture_free(open, graph_handle && !result);
    return result;
}

static CUresult find_status(CUstream handle, int *status, const capture **open) {
    REQUIRE(status);
    stream *found;
    RETURN_IF_ERROR(stream_find(handle, &found));
    if (found->legacy && blocking_capture(found->queue->gpu))
        return REFUSE(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is being captured");
    *open = found->capture;
    *status = !*open                 ? CU_STREAM_CAPTURE_STATUS_NONE
              : (*open)->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, int *status) {
    ENTER(NEEDS_INIT);
    const capture *open;
    return find_status(handle, status, &open);
}

/* Nodes have no handles here, so the list of dependencies is empty. */
CUresult cuStreamGetCaptureInfo(CUstream handle, int *status, unsigned long long *id,
                                CUgraph *graph_handle, const CUgraphNode **dependencies,
                                size_t *dependency_count) {
    ENTER(NEEDS_INIT);
    const capture *open;
    RETURN_IF_ERROR(find_status(handle, status, &open));
    if (!open || open->invalidated)
        return CUDA_SUCCESS;
    if (id)
        *id = open->id;
    if (graph_handle)
        *graph_handle = open->handle;
    if (dependencies)
        *dependencies = NULL;
    if (dependency_count)
        *dependency_count = 0;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode && is_mode(*mode));
    int previous = this_thread.capture_mode;
    this_thread.capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
