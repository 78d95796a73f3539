/* Streams, events and copies. On the CPU all work is done when the call returns. */
#ifndef BRIM_STREAM_H
#define BRIM_STREAM_H

#include <brim/device.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An ordered queue on one device. Any threads may use it at once, while none destroys it. In this
 * header a stream is not null unless its function says so: brim_stream_default() gives the default
 * one. */
typedef struct brim_stream brim_stream;

/* A new stream, which does not wait for the default one. */
brim_status brim_stream_create(brim_device *device, brim_stream **stream);

/* A new stream that waits for the default one, and that the default one waits for. */
brim_status brim_stream_create_blocking(brim_device *device, brim_stream **stream);

/* A stream over the caller's CUstream or cudaStream_t, which must outlive it and belong to the
 * GPU's primary context, or to a green context of it. NULL is the legacy default stream; the
 * per-thread one is refused. */
brim_status brim_stream_wrap(brim_device *device, void *cuda_stream, brim_stream **stream);

/* Work already queued still runs. A wrapped CUstream stays the caller's. A default stream is
 * refused, and any other is gone even when this fails. NULL does nothing. */
brim_status brim_stream_destroy(brim_stream *stream);

/* CUDA's legacy default stream. The device owns it. */
brim_stream *brim_stream_default(brim_device *device);

/* The CUstream behind a stream, for other libraries to use while it lives. NULL on the CPU. */
void *brim_stream_handle(const brim_stream *stream);

/* Waits for the work queued so far, and returns any fault that it met. */
brim_status brim_stream_synchronize(brim_stream *stream);

/* Says, without waiting, whether the queued work is done, and returns any fault that it met. */
brim_status brim_stream_query(brim_stream *stream, bool *done);

/* Queues a copy between any two of host memory and the memory of the stream's kind of device.
 * The two sides must not overlap. Until the stream has passed the copy, the host must keep both and
 * not touch them, but for reading the source. Inside a scope, a null stream is the scope's. */
brim_status brim_copy(void *to, const void *from, size_t bytes, brim_stream *stream);

/* Queues the writing of `count` copies of a value of 1 to 16 bytes, which it reads at once. The
 * memory is the stream's device's, or pinned. Inside a scope, a null stream is the scope's. */
brim_status brim_fill(void *to, size_t count, const void *value, size_t value_bytes,
                      brim_stream *stream);

/* A point in a stream. */
typedef struct brim_event brim_event;

/* The event marks nothing until it is recorded. */
brim_status brim_event_create(brim_device *device, brim_event **event);

/* Waits that are already queued still hold. It is gone even when this fails. NULL does nothing. */
brim_status brim_event_destroy(brim_event *event);

/* Moves the event to the present end of a stream of its device. Meanwhile no other thread may use
 * the event. */
brim_status brim_event_record(brim_event *event, brim_stream *stream);

/* Makes the stream's later work wait for a recorded event. The host does not wait, unless the event
 * is a GPU's and the stream belongs to another kind of device. */
brim_status brim_stream_wait(brim_stream *stream, brim_event *event);

/* Waits on the host for a recorded event, and returns any fault that the work before it met. */
brim_status brim_event_synchronize(brim_event *event);

/* Says whether the work before a recorded event is done. It never waits. */
brim_status brim_event_query(brim_event *event, bool *done);

/* Waits for two recorded events of one device, and gives its time from one to the other. */
brim_status brim_event_elapsed(brim_event *start, brim_event *end, double *seconds);

/* Work on a GPU that was captured once, and can be launched often. */
typedef struct brim_graph brim_graph;

/* From here on, what is queued on the stream is recorded, and does not run. The stream is a GPU's,
 * and not its default one. Until this thread ends the capture, it must not wait for that GPU. */
brim_status brim_capture_begin(brim_stream *stream);

/* Ends the capture, even one that has failed. With a null `graph`, what was recorded is dropped.
 * The graph keeps its kernels and its runs' temporaries, but the memory that it was given must
 * outlive it. */
brim_status brim_capture_end(brim_stream *stream, brim_graph **graph);

/* Queues the graph's work. A null stream is as in brim_launch(). One thread at a time may launch
 * it. */
brim_status brim_graph_launch(brim_graph *graph, brim_stream *stream);

/* Launches that are queued still run. It is gone even when this fails. NULL does nothing. */
brim_status brim_graph_destroy(brim_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
