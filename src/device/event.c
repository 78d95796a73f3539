/* Events. On the CPU, whose streams hold no work, an event is a reading of the clock. */
#include "base/error.h"
#include "base/memory.h"
#include "device/device_set.h"

#include <time.h>

struct brim_event {
    brim_device *device;
    CUevent handle;
    struct timespec time; /* on the CPU */
    bool recorded;
};

static brim_status release_event(void *object) {
    brim_event *event = object;
    return DRIVER(event->device, cuEventDestroy, event->handle);
}

brim_status brim_event_destroy(brim_event *event) {
    if (!event)
        return BRIM_OK;
    brim_status status =
        event->handle ? device_release(event->device, release_event, event) : BRIM_OK;
    CLEAN_UP(status, device_set_release(event->device->set));
    free(event);
    return status;
}

static brim_status create_handle(brim_device *device, CUevent *handle) {
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, DRIVER(device, cuEventCreate, handle, 0));
}

brim_status brim_event_create(brim_device *device, brim_event **event) {
    if (!device || !event)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    device ? "place for the event" : "event's device");
    brim_event *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->device = device;
    device_set_retain(device->set);
    brim_status status = device_is_gpu(device) ? create_handle(device, &made->handle) : BRIM_OK;
    if (status == BRIM_OK)
        *event = made;
    else
        CLEAN_UP(status, brim_event_destroy(made));
    return status;
}

brim_status brim_event_record(brim_event *event, brim_stream *stream) {
    if (!event || !stream)
        return fail(BRIM_ERROR_ARGUMENT, "the %s to record is null", event ? "stream" : "event");
    brim_device *device = event->device;
    if (stream->device->context != device->context)
        return fail(BRIM_ERROR_ARGUMENT, "an event of %s cannot be recorded on a stream of %s",
                    device->name, stream->device->name);
    if (device_is_gpu(device)) {
        CUcontext previous;
        TRY(device_enter(device, &previous));
        TRY(device_leave(device, previous,
                         DRIVER(device, cuEventRecord, event->handle, stream->handle)));
    } else {
        clock_gettime(CLOCK_MONOTONIC, &event->time);
    }
    event->recorded = true;
    return BRIM_OK;
}

static brim_status check_recorded(const brim_event *event, const char *use) {
    if (!event)
        return fail(BRIM_ERROR_ARGUMENT, "the event to %s is null", use);
    if (!event->recorded)
        return fail(BRIM_ERROR_ARGUMENT, "the event to %s has not been recorded", use);
    return BRIM_OK;
}

brim_status brim_event_synchronize(brim_event *event) {
    TRY(check_recorded(event, "wait for"));
    brim_device *device = event->device;
    if (!device_is_gpu(device))
        return BRIM_OK;
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, DRIVER(device, cuEventSynchronize, event->handle));
}

brim_status brim_event_query(brim_event *event, bool *done) {
    TRY(check_recorded(event, "query"));
    if (!done)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the answer is null");
    brim_device *device = event->device;
    *done = true;
    if (!device_is_gpu(device))
        return BRIM_OK;
    CUcontext previous;
    TRY(device_enter(device, &previous));
    CUresult result = device->driver->cuEventQuery(event->handle);
    *done = result != CUDA_ERROR_NOT_READY;
    return device_leave(device, previous,
                        *done ? device_check(device, result, "cuEventQuery") : BRIM_OK);
}

brim_status brim_stream_wait(brim_stream *stream, brim_event *event) {
    if (!stream)
        return fail(BRIM_ERROR_ARGUMENT, "the stream that is to wait is null");
    TRY(check_recorded(event, "wait for"));
    brim_device *device = stream->device;
    if (!device_is_gpu(event->device))
        return BRIM_OK;
    if (device->platform != event->device->platform)
        return brim_event_synchronize(event);
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous,
                        DRIVER(device, cuStreamWaitEvent, stream->handle, event->handle, 0));
}

brim_status brim_event_elapsed(brim_event *start, brim_event *end, double *seconds) {
    if (!start || !end || !seconds)
        return fail(BRIM_ERROR_ARGUMENT, "an event, or the place for the seconds, is null");
    if (!start->recorded || !end->recorded)
        return fail(BRIM_ERROR_ARGUMENT, "the %s event has not been recorded",
                    start->recorded ? "end" : "start");
    brim_device *device = start->device;
    if (end->device->context != device->context)
        return fail(BRIM_ERROR_ARGUMENT, "the events are on %s and %s, which share no clock",
                    device->name, end->device->name);
    if (!device_is_gpu(device)) {
        *seconds = (double)(end->time.tv_sec - start->time.tv_sec) +
                   (double)(end->time.tv_nsec - start->time.tv_nsec) * 1e-9;
        return BRIM_OK;
    }
    TRY(brim_event_synchronize(start));
    TRY(brim_event_synchronize(end));
    CUcontext previous;
    float milliseconds = 0;
    TRY(device_enter(device, &previous));
    TRY(device_leave(
        device, previous,
        DRIVER(device, cuEventElapsedTime, &milliseconds, start->handle, end->handle)));
    *seconds = milliseconds * 1e-3;
    return BRIM_OK;
}
