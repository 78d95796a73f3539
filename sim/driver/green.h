/* Green contexts. Each shares everything with its device's primary context but the default stream.
 * The multiprocessors that it would be held to are not simulated. */
#ifndef BRIM_SIM_DRIVER_GREEN_H
#define BRIM_SIM_DRIVER_GREEN_H

#include "driver/streams/stream.h"

/* Its handle, as a CUcontext and as a CUgreenCtx, is this struct's address. */
typedef struct green_context {
    device *gpu;
    stream default_stream;
} green_context;

/* As cuda_tables.create_green_context. It takes the lock. */
CUresult green_create(CUcontext *context, CUdevice ordinal);

/* NULL if the handle is not a green context's. */
green_context *green_from_context(CUcontext context);

#endif
