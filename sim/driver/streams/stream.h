/* Streams: a queue, the legacy stream's ordering, and a capture that may take the work instead. */
#ifndef BRIM_SIM_DRIVER_STREAMS_STREAM_H
#define BRIM_SIM_DRIVER_STREAMS_STREAM_H

#include "driver/streams/queue.h"

typedef struct stream {
    queue *queue;
    bool legacy;
    struct green_context *green; /* NULL for a stream of the primary context */
    struct capture *capture;
    size_t lane; /* its part of the capture */
} stream;

/* Handles 0, 1 and 2 need a current context. */
CUresult stream_find(CUstream handle, stream **found);

/* Like stream_find(), but also returns the fault of the stream's device. */
CUresult stream_find_healthy(CUstream handle, stream **found);

/* Queues the waits that the legacy stream implies, before more work on a stream not in capture. */
CUresult stream_order(stream *target);

/* Queues or captures the work. It may give up the lock, as queue_finish() does. */
CUresult stream_submit(stream *target, const work *piece);

#endif
