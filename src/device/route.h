/* Where a thread's work goes when it names no device or stream. The scopes that the thread has open
 * set this, and the layers below them read it. */
#ifndef BRIM_DEVICE_ROUTE_H
#define BRIM_DEVICE_ROUTE_H

#include "device/device.h"

/* The fields are atomic since another thread may end a scope. A scope's stream lives as long as its
 * context, so one that has just been read here stays valid even then. */
typedef struct work_route {
    _Atomic(struct brim_scope *) scope; /* the innermost, or NULL */
    _Atomic(brim_stream *) stream;      /* its stream */
    _Atomic(struct brim_scope *) cycle; /* the innermost that is a workspace's cycle, or NULL */
    _Atomic(struct arena *) arena;      /* its arena, unless the thread has stepped outside */
    /* For each platform, the GPUs on which the thread has queued work that is not on its scope's
     * stream. The scope's end waits for them too, so that it reports their faults. */
    _Atomic uint64_t used_gpus[PLATFORM_COUNT];
} work_route;

extern _Thread_local work_route thread_route;

/* NULL outside any scope, and in a forked child that cannot use the scope's GPU. */
static inline brim_stream *route_stream(void) {
    brim_stream *stream = thread_route.stream;
    return stream && !device_is_inherited(stream->device) ? stream : NULL;
}

/* The stream for work that names a device, but no stream. */
static inline brim_stream *route_stream_on(brim_device *device) {
    brim_stream *stream = route_stream();
    return stream && stream->device == device ? stream : &device->default_stream;
}

static inline uint64_t route_bit(const brim_device *gpu) {
    return (uint64_t)1 << gpu->ordinal % 64;
}

/* Adds to `used_gpus`, if a scope of the GPU's context is open. */
void route_note_gpu(const brim_device *gpu);

/* Notes a stream on which work is about to be queued. */
static inline void route_note_use(const brim_stream *stream) {
    if (stream->handle == CU_STREAM_LEGACY && thread_route.stream && device_is_gpu(stream->device))
        route_note_gpu(stream->device);
}

#endif
