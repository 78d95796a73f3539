/* The context puts the layers together. */
#ifndef BRIM_RUNTIME_CONTEXT_H
#define BRIM_RUNTIME_CONTEXT_H

#include "device/device_set.h"

#include <brim/plan.h>

/* The devices of a context, or of the process-wide one for NULL. */
brim_status context_devices(brim_context *context, device_set **devices);

/* The devices of the context that a plan belongs to, from options that have been read. */
brim_status context_for_plan(const brim_plan_options *options, device_set **devices);

#endif
