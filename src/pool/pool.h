/* What the layers above need of the allocator, beyond <brim/pool.h>. */
#ifndef BRIM_POOL_POOL_H
#define BRIM_POOL_POOL_H

#include "device/device.h"

#include <brim/pool.h>

/* Makes and destroys device->pool and device->pinned_pool. Attaching reserves no memory. */
brim_status pools_attach(brim_device *device);
brim_status pools_detach(brim_device *device);

/* For a stream that is being destroyed: lets other streams have its cached blocks. */
brim_status pools_retire_stream(brim_stream *stream);

/* Checks every structure of the pool against the others, and names the first fault. For tests. */
brim_status pool_validate(brim_pool *pool);

#endif
