/* How much of a device's memory a run can count on. */
#ifndef BRIM_STAGING_BUDGET_H
#define BRIM_STAGING_BUDGET_H

#include "device/device.h"

/* Unless the caller sets a limit, work is never cut to fit less than this: it would be too slow to
 * be of use. */
#define BUDGET_LEAST_BYTES ((size_t)1 << 20)
/* With less than this, a GPU that Brim chose for host data gives way to the CPU. */
#define BUDGET_LEAST_BY_CHOICE ((size_t)256 << 20)

/* What the pool's limit and the device's size allow, whatever is in use. Runs plan for this first,
 * so that their bits do not depend on the moment, and since others may give memory up. */
brim_status budget_capacity(brim_device *device, size_t *bytes);

/* What the pool could give now. */
brim_status budget_free(brim_device *device, size_t *bytes);

/* Finds a lower limit for a run that could not get `refused` bytes, and can give up `held` bytes.
 * The limit fits in what is then free. It is 0 or a power of two, so that a plan is made for few
 * limits. False if there is none. It leaves the thread's message alone. */
bool budget_below(brim_device *device, size_t refused, size_t held, size_t *limit);

/* Comes before work that cannot be done twice, unless `committed` is NULL. It allocates and frees
 * the scratch, so that a refusal comes while a retry is still possible and the pool then has the
 * memory. Then it sets *committed. */
brim_status budget_commit(size_t scratch_bytes, brim_stream *stream, bool *committed);

#endif
