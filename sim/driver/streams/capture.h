/* Stream capture, and the calls that it forbids. A forbidden call invalidates the capture. */
#ifndef BRIM_SIM_DRIVER_STREAMS_CAPTURE_H
#define BRIM_SIM_DRIVER_STREAMS_CAPTURE_H

#include "driver/streams/stream.h"

typedef struct capture capture;

/* NULL once it has ended. */
capture *capture_with_id(uint64_t id);

void capture_spoil(capture *spoiled);

/* Refuses the call with `code`. The capture may be NULL. */
static inline CUresult capture_invalidate(capture *spoiled, CUresult code, const char *reason) {
    if (spoiled)
        capture_spoil(spoiled);
    return REFUSE(code, "%s", reason);
}

/* For allocating, freeing, querying and waiting: depends on the thread's and the captures' modes.
 */
CUresult capture_forbid_unsafe_call(void);
CUresult capture_forbid_device_wait(const device *gpu);
CUresult capture_forbid_legacy_stream(const device *gpu);

CUresult capture_add(stream *captured, const work *piece);
CUresult capture_record(stream *captured, uint64_t *id, mark *recorded);

/* Waits for a mark of capture `id`, joining it if need be. An id of 0 means uncaptured work. */
CUresult capture_wait(stream *waiter, uint64_t id, mark awaited);

/* The stream is about to be destroyed. */
void capture_drop_stream(stream *dropped);

#endif
