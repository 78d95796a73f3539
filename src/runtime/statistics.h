/* Gathers each layer's counts, and reports them when the environment asks. */
#ifndef BRIM_RUNTIME_STATISTICS_H
#define BRIM_RUNTIME_STATISTICS_H

#include "device/device.h"

#include <brim/statistics.h>

/* Attaching comes after the other layers', and detaching before. */
brim_status statistics_attach(brim_device *device);
brim_status statistics_detach(brim_device *device);

/* Fills a caller's struct with the counts since `start`. */
brim_status statistics_since(brim_device *device, const brim_statistics *start,
                             brim_statistics *statistics);

#endif
