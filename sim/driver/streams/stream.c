/* Entry points for streams. */
#include "driver/streams/stream.h"

#include "driver/device.h"
#include "driver/green.h"
#include "driver/handle.h"
#include "driver/streams/capture.h"

#include <pthread.h>
#include <stdlib.h>

/* A submission that finds this much work ahead of it waits, as with a real queue. */
enum { QUEUE_DEPTH = 4096 };

static stream legacy_streams[MAX_DEVICES];

/* Holds a thread's own streams, one for each device. */
static pthread_key_t own_streams_key;
static bool have_key;

static void stream_end(stream *ended) {
    capture_drop_stream(ended);
    queue_abandon(ended->queue);
}

static void end_own_streams(void *argument) {
    stream *streams = argument;
    if (!sim_lock())
        return;
    for (int i = 0; i < MAX_DEVICES; i++)
        if (streams[i].queue)
            stream_end(&streams[i]);
    sim_unlock();
    free(streams);
}

static stream *own_streams(void) {
    have_key = have_key || pthread_key_create(&own_streams_key, end_own_streams) == 0;
    if (!have_key)
        return NULL;
    stream *streams = pthread_getspecific(own_streams_key);
    if (streams)
        return streams;
    streams = calloc(MAX_DEVICES, sizeof *streams);
    if (pthread_setspecific(own_streams_key, streams) == 0)
        return streams;
    free(streams);
    return NULL;
}

CUresult stream_find(CUstream handle, stream **found) {
    if ((uintptr_t)handle > (uintptr_t)CU_STREAM_PER_THREAD) {
        *found = handle_find(HANDLE_STREAM, handle);
        return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    }
    RETURN_IF_ERROR(device_check_current());
    if (this_thread.green && handle == CU_STREAM_PER_THREAD)
        return REFUSE(CUDA_ERROR_INVALID_HANDLE, "a green context has no per-thread stream");
    if (this_thread.green) {
        *found = &this_thread.green->default_stream;
        return CUDA_SUCCESS;
    }
    stream *streams = handle == CU_STREAM_PER_THREAD ? own_streams() : legacy_streams;
    if (!streams)
        return OUT_OF_HOST_MEMORY();
    stream *builtin = &streams[device_ordinal(this_thread.current)];
    builtin->legacy = streams == legacy_streams;
    if (!builtin->queue)
        builtin->queue = queue_create(this_thread.current, true);
    *found = builtin;
    return builtin->queue ? CUDA_SUCCESS : OUT_OF_HOST_MEMORY();
}

CUresult stream_find_healthy(CUstream handle, stream **found) {
    RETURN_IF_ERROR(stream_find(handle, found));
    return (*found)->queue->gpu->fault;
}

CUresult stream_order(stream *target) {
    queue *line = target->queue;
    if (target->legacy) {
        RETURN_IF_ERROR(capture_forbid_legacy_stream(line->gpu));
        return queue_wait_for_blocking(line);
    }
    const queue *legacy = legacy_streams[device_ordinal(line->gpu)].queue;
    return line->blocking && legacy ? queue_push_wait(line, queue_end(legacy)) : CUDA_SUCCESS;
}

CUresult stream_submit(stream *target, const work *piece) {
    if (target->capture)
        return capture_add(target, piece);
    queue *line = target->queue;
    RETURN_IF_ERROR(stream_order(target));
    RETURN_IF_ERROR(queue_push(line, piece));
    if (line->submitted - line->finished > QUEUE_DEPTH)
        queue_finish((mark){line->id, line->submitted - QUEUE_DEPTH});
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    queue *line =
        queue_create(this_thread.current, flags != CU_STREAM_NON_BLOCKING && !this_thread.green);
    void *opened;
    stream *made = line ? handle_open(HANDLE_STREAM, sizeof *made, &opened) : NULL;
    if (!made) {
        free(line);
        return OUT_OF_HOST_MEMORY();
    }
    made->queue = line;
    made->green = this_thread.green;
    sim.live.streams++;
    *handle = opened;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
    ENTER(NEEDS_INIT);
    FIND(stream, found, HANDLE_STREAM, handle);
    const device *gpu = found->queue->gpu;
    handle_close(HANDLE_STREAM, handle);
    stream_end(found);
    free(found);
    sim.live.streams--;
    return gpu->fault;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
    ENTER(NEEDS_INIT);
    REQUIRE(id);
    stream *found;
    RETURN_IF_ERROR(stream_find(handle, &found));
    if (found->capture)
        return capture_invalidate(found->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                  "the stream is being captured");
    *id = found->queue->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    stream *found;
    RETURN_IF_ERROR(stream_find(handle, &found));
    *context = found->green ? (CUcontext)found->green : (CUcontext)found->queue->gpu;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *context, CUgreenCtx *green) {
    ENTER(NEEDS_INIT);
    REQUIRE(context && green);
    stream *found;
    RETURN_IF_ERROR(stream_find(handle, &found));
    *context = (CUcontext)found->queue->gpu;
    *green = (CUgreenCtx)found->green;
    return CUDA_SUCCESS;
}

/* Finds what a query or a wait is about. */
static CUresult find_end(CUstream handle, device **gpu, mark *end) {
    stream *found;
    RETURN_IF_ERROR(stream_find_healthy(handle, &found));
    if (found->capture)
        return capture_invalidate(found->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                  "the stream is being captured");
    RETURN_IF_ERROR(capture_forbid_unsafe_call());
    *gpu = found->queue->gpu;
    *end = queue_end(found->queue);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER(NEEDS_INIT);
    device *gpu = NULL;
    mark end = {0};
    RETURN_IF_ERROR(find_end(handle, &gpu, &end));
    return queue_poll(end) ? gpu->fault : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(NEEDS_INIT);
    stream *found;
    RETURN_IF_ERROR(stream_find_healthy(handle, &found));
    if (found->legacy)
        RETURN_IF_ERROR(stream_order(found));
    device *gpu = NULL;
    mark end = {0};
    RETURN_IF_ERROR(find_end(handle, &gpu, &end));
    queue_finish(end);
    return gpu->fault;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data) {
    ENTER(NEEDS_INIT);
    REQUIRE(function);
    stream *found;
    RETURN_IF_ERROR(stream_find_healthy(handle, &found));
    return stream_submit(found, &(work){.callback = {function, data}});
}
