/* Copies within a GPU, many to a launch, for when the launches would take longer than the copies.
 */
#ifndef BRIM_KERNEL_COPIES_COPIES_H
#define BRIM_KERNEL_COPIES_COPIES_H

#include "device/device.h"
#include "kernel/copies/parameters.h"

/* The caller sets the stream, whose context is current, and zeroes the rest. */
typedef struct copy_batch {
    brim_stream *stream;
    int count;
    copies_parameters parameters;
} copy_batch;

/* No two copies touch the same bytes. The addresses and the size are even, and the size is from
 * 2 bytes to 2 GiB. A batch that is then full is launched. */
brim_status copy_batch_add(copy_batch *self, void *to, const void *from, size_t bytes);
/* Launches those that are left. */
brim_status copy_batch_flush(copy_batch *self);

#endif
