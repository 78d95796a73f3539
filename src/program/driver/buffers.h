/* Operands in buffers. Each attempt holds them, and binds the pointers that this gives. Buffers
 * that may not or cannot all come to the GPU are held on the host, and stream from there. */
#ifndef BRIM_PROGRAM_DRIVER_BUFFERS_H
#define BRIM_PROGRAM_DRIVER_BUFFERS_H

#include "program/driver/call.h"

#include <brim/buffer.h>

/* One block of memory. */
typedef struct held_buffers {
    brim_device *gpu;     /* computes; NULL if the CPU is named, or if the attempt is to choose */
    bool on_host;         /* where they are held */
    bool alone;           /* no other operation may hold buffers during the attempt */
    bool was_crowded;     /* the last attempt lacked memory that others may have held */
    size_t limit_on_gpu;  /* what bringing them there leaves of the plan's limit */
    brim_stream borrowed; /* stands for a raw stream */
    int *use_of;          /* for each operand in a buffer, its place in `uses` */
    bool *is_brought;     /* for each use: under a limit, the call brings its buffer to the GPU */
    int use_count;
    brim_buffer_use uses[];
} held_buffers;

/* Sets self->buffers. It checks that each operand lies in its buffer, and chooses where to hold. */
brim_status buffers_open(call *self);

/* Calls `attempt` on `self` while the buffers are held. */
brim_status buffers_hold(call *self, brim_status (*attempt)(void *self));

/* An operand's pointer, while its buffer is held. */
brim_data buffers_held_data(const call *self, int operand);

/* What the call may take from the pool, before any refusal lowers it. */
static inline size_t call_allowed_limit(const call *self) {
    bool shares = self->buffers && !self->buffers->on_host;
    return shares ? self->buffers->limit_on_gpu : self->plan->memory_limit;
}

#endif
