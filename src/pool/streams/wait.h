/* The host's waits for the device. Each needs call_enter(), and lets go of the lock meanwhile, so
 * the caller must look at the pool afresh. */
#ifndef BRIM_POOL_STREAMS_WAIT_H
#define BRIM_POOL_STREAMS_WAIT_H

#include "pool/state.h"

/* Waits for the fence of one lane, or with NULL for that of each lane that is `awaited`. */
brim_status wait_for_fences(pool_call *call, const stream_cache *only);

/* Waits for all work, which every lane but a graph's has then passed. */
brim_status wait_for_device(pool_call *call);

#endif
