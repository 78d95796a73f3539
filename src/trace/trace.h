/* Times operations between two events, which are read later so that the host does not wait.
 * While timing is off, it all costs one load. */
#ifndef BRIM_TRACE_TRACE_H
#define BRIM_TRACE_TRACE_H

#include "device/device.h"

typedef struct trace_span trace_span;

brim_status trace_open_span(brim_stream *stream, trace_span **span);
brim_status trace_close_span(trace_span *span, brim_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Gives NULL if the stream's device is not being timed, or the stream is being captured. */
static inline brim_status trace_begin(brim_stream *stream, trace_span **span) {
    *span = NULL;
    return stream->device->trace ? trace_open_span(stream, span) : BRIM_OK;
}

/* Is the operation's `status`, or else any failure to time it. The rest formats its name. */
#define TRACE_END(span, status, ...)                                                               \
    ((span) ? trace_close_span((span), (status), __VA_ARGS__) : (status))

brim_status trace_detach(brim_device *device);

#endif
