/* Average-and-propagate. The sum is a buffer that visits each tensor where that lives. */
#ifndef BRIM_OPS_AVERAGE_H
#define BRIM_OPS_AVERAGE_H

#include "device/device_set.h"

#include <brim/tensor.h>

/* As brim_average(). */
brim_status average(device_set *devices, int count, const brim_tensor *tensors,
                    const brim_tensor *output);

#endif
