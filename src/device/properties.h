/* Learning what a device is. */
#ifndef BRIM_DEVICE_PROPERTIES_H
#define BRIM_DEVICE_PROPERTIES_H

#include "device/device.h"

void properties_read_cpu(device_properties *properties);
brim_status properties_read_gpu(brim_device *device);

#endif
