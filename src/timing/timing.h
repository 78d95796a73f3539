/* Times operations between two events, which are read later so that the host does not wait.
 * While timing is off, it all costs one load. */
#ifndef BRIM_TIMING_TIMING_H
#define BRIM_TIMING_TIMING_H

#include "device/device.h"

typedef struct timing_span timing_span;

brim_status timing_open_span(brim_stream *stream, timing_span **span);
brim_status timing_close_span(timing_span *span, brim_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Gives NULL if the stream's device is not being timed, or the stream is being captured. */
static inline brim_status timing_begin(brim_stream *stream, timing_span **span) {
    *span = NULL;
    return stream->device->timing ? timing_open_span(stream, span) : BRIM_OK;
}

/* Evaluates to the operation's `status`, or if that is BRIM_OK to any failure to time it. The other
 * arguments format the operation's name. */
#define TIMING_END(span, status, ...)                                                              \
    ((span) ? timing_close_span((span), (status), __VA_ARGS__) : (status))

brim_status timing_detach(brim_device *device);

#endif
