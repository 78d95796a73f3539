/* Entry points for events. An event is a mark, in a queue or in a capture. */
#include "driver/handle.h"
#include "driver/streams/capture.h"

#include <stdlib.h>
#include <time.h>

enum { EVENT_FLAGS = 3 };

typedef struct event {
    device *gpu;
    bool timed;
    uint64_t recording;  /* unique to its last recording; 0 before the first */
    uint64_t capture_id; /* nonzero if that was captured */
    mark recorded;
    double milliseconds;
} event;

typedef struct stamp {
    CUevent handle;
    uint64_t recording;
} stamp;

static void run_stamp(device *gpu, const void *arguments) {
    (void)gpu;
    const stamp *wanted = arguments;
    event *found = handle_find(HANDLE_EVENT, wanted->handle);
    if (!found || found->recording != wanted->recording)
        return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    found->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER(NEEDS_HEALTH);
    REQUIRE(handle && flags <= EVENT_FLAGS);
    void *opened;
    event *made = handle_open(HANDLE_EVENT, sizeof *made, &opened);
    if (!made)
        return OUT_OF_HOST_MEMORY();
    made->gpu = this_thread.current;
    made->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    sim.live.events++;
    *handle = opened;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
    ENTER(NEEDS_INIT);
    FIND(event, found, HANDLE_EVENT, handle);
    const device *gpu = found->gpu;
    handle_close(HANDLE_EVENT, handle);
    free(found);
    sim.live.events--;
    return gpu->fault;
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    static uint64_t last_recording;
    ENTER(NEEDS_INIT);
    FIND(event, found, HANDLE_EVENT, handle);
    stream *target;
    RETURN_IF_ERROR(stream_find_healthy(stream_handle, &target));
    if (target->queue->gpu != found->gpu)
        return REFUSE(CUDA_ERROR_INVALID_HANDLE, "the event and the stream differ in context");
    stamp next = {handle, ++last_recording};
    if (target->capture) {
        RETURN_IF_ERROR(capture_record(target, &found->capture_id, &found->recorded));
    } else {
        RETURN_IF_ERROR(stream_order(target));
        work piece = {.run = run_stamp, .arguments = &next, .argument_bytes = sizeof next};
        if (found->timed)
            RETURN_IF_ERROR(queue_push(target->queue, &piece));
        found->capture_id = 0;
        found->recorded = queue_end(target->queue);
    }
    found->recording = next.recording;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags == 0);
    FIND(event, found, HANDLE_EVENT, handle);
    stream *waiter;
    RETURN_IF_ERROR(stream_find_healthy(stream_handle, &waiter));
    if (!found->recording)
        return CUDA_SUCCESS;
    if (found->capture_id || waiter->capture)
        return capture_wait(waiter, found->capture_id, found->recorded);
    RETURN_IF_ERROR(stream_order(waiter));
    return queue_push_wait(waiter->queue, found->recorded);
}

static CUresult check_observable(const event *observed) {
    RETURN_IF_ERROR(observed->gpu->fault);
    if (observed->capture_id)
        return capture_invalidate(capture_with_id(observed->capture_id), CUDA_ERROR_CAPTURED_EVENT,
                                  "the event was last recorded in a capture");
    return capture_forbid_unsafe_call();
}

CUresult cuEventQuery(CUevent handle) {
    ENTER(NEEDS_INIT);
    FIND(event, found, HANDLE_EVENT, handle);
    RETURN_IF_ERROR(check_observable(found));
    return queue_poll(found->recorded) ? found->gpu->fault : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEEDS_INIT);
    FIND(event, found, HANDLE_EVENT, handle);
    RETURN_IF_ERROR(check_observable(found));
    const device *gpu = found->gpu;
    queue_finish(found->recorded);
    return gpu->fault;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_INIT);
    REQUIRE(milliseconds);
    FIND(event, first, HANDLE_EVENT, start);
    FIND(event, last, HANDLE_EVENT, end);
    if (!first->timed || !last->timed || !first->recording || !last->recording ||
        first->gpu != last->gpu)
        return REFUSE(CUDA_ERROR_INVALID_HANDLE,
                      "both events must have timing, be recorded, and share a context");
    RETURN_IF_ERROR(check_observable(first));
    RETURN_IF_ERROR(check_observable(last));
    if (!queue_poll(first->recorded) || !queue_poll(last->recorded))
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(last->milliseconds - first->milliseconds);
    return last->gpu->fault;
}
