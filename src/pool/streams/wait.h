/* The host's waits for the device. Each needs call_enter(). Each unlocks the pool meanwhile, so the
 * caller must look at the pool afresh. */
#ifndef BRIM_POOL_STREAMS_WAIT_H
#define BRIM_POOL_STREAMS_WAIT_H

#include "pool/state.h"

/* Waits for the fence of one cache, or with NULL for that of each cache that is `awaited`. */
brim_status wait_for_fences(pool_call *call, const stream_cache *only);

/* Waits for all of the device's work. Every cache's epochs have then passed, except a graph's. */
brim_status wait_for_device(pool_call *call);

#endif
