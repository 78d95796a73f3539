/* Capturing a stream into a CUDA graph, and launching that. */
#include "base/error.h"
#include "base/memory.h"
#include "device/device_set.h"
#include "device/route.h"

struct brim_graph {
    brim_device *device;
    CUgraph graph;
    CUgraphExec executable;
};

static brim_status check_stream(const brim_stream *stream) {
    if (!stream)
        return fail(BRIM_ERROR_ARGUMENT, "the stream to capture is null");
    if (!device_is_gpu(stream->device))
        return fail(BRIM_ERROR_UNSUPPORTED, "the cpu has no graphs, since it queues no work");
    if (stream->handle == CU_STREAM_LEGACY)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "the default stream of %s cannot be captured; create a stream for that",
                    stream->device->name);
    return BRIM_OK;
}

brim_status brim_capture_begin(brim_stream *stream) {
    bool captured;
    TRY(check_stream(stream));
    TRY(device_usable(stream->device));
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_ARGUMENT, "the stream is being captured already");
    brim_device *device = stream->device;
    CUcontext previous;
    TRY(device_enter(device, &previous));
    brim_status begun =
        DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    brim_status status = device_leave(device, previous, begun);
    if (begun == BRIM_OK && status != BRIM_OK)
        CLEAN_UP(status, brim_capture_end(stream, NULL));
    return status;
}

static brim_status destroy_handles(void *object) {
    brim_graph *self = object;
    brim_status status =
        self->executable ? DRIVER(self->device, cuGraphExecDestroy, self->executable) : BRIM_OK;
    if (self->graph)
        CLEAN_UP(status, DRIVER(self->device, cuGraphDestroy, self->graph));
    return status;
}

typedef struct capture_end {
    brim_graph graph;
    CUstream stream;
    bool instantiates;
} capture_end;

static brim_status end_capture(void *object) {
    capture_end *self = object;
    brim_device *device = self->graph.device;
    TRY(DRIVER(device, cuStreamEndCapture, self->stream, &self->graph.graph));
    return self->instantiates
               ? DRIVER(device, cuGraphInstantiate, &self->graph.executable, self->graph.graph, 0)
               : BRIM_OK;
}

brim_status brim_capture_end(brim_stream *stream, brim_graph **graph) {
    TRY(check_stream(stream));
    /* A capture on a device that is lost must still be ended, since it restricts its thread. */
    if (!stream->device->fatal_error || stream->device->is_closed)
        TRY(device_usable(stream->device));
    bool captured;
    /* If the driver cannot say, ending is still tried. */
    brim_status asked = stream_is_captured(stream, &captured);
    if (asked == BRIM_OK && !captured)
        return fail(BRIM_ERROR_ARGUMENT, "the stream is not being captured");
    capture_end ended = {{.device = stream->device}, stream->handle, graph != NULL};
    /* device_release() calls the driver even if the context cannot be made current. */
    brim_status status = asked;
    CLEAN_UP(status, device_release(stream->device, end_capture, &ended));
    brim_graph *made = status == BRIM_OK && graph ? host_calloc(1, sizeof *made) : NULL;
    if (!made) {
        if (status == BRIM_OK && graph)
            status = BRIM_ERROR_OUT_OF_MEMORY;
        CLEAN_UP(status, device_release(stream->device, destroy_handles, &ended.graph));
        return status;
    }
    *made = ended.graph;
    device_set_retain(stream->device->set);
    *graph = made;
    return BRIM_OK;
}

brim_status brim_graph_launch(brim_graph *graph, brim_stream *stream) {
    if (!graph)
        return fail(BRIM_ERROR_ARGUMENT, "the graph to launch is null");
    brim_device *device = graph->device;
    stream = stream ? stream : route_stream_on(device);
    if (stream->device->context != device->context)
        return fail(BRIM_ERROR_ARGUMENT, "the graph is for %s, but the stream is on %s",
                    device->name, stream->device->name);
    CUcontext previous;
    TRY(device_enter(device, &previous));
    route_note_use(stream);
    return device_leave(device, previous,
                        DRIVER(device, cuGraphLaunch, graph->executable, stream->handle));
}

brim_status brim_graph_destroy(brim_graph *graph) {
    if (!graph)
        return BRIM_OK;
    brim_status status = device_release(graph->device, destroy_handles, graph);
    CLEAN_UP(status, device_set_release(graph->device->set));
    free(graph);
    return status;
}
