/* Arrays that repeat a short cycle, so that gigabytes are filled by a few copies on the device. */
#ifndef BRIM_CLI_BENCH_CYCLE_H
#define BRIM_CLI_BENCH_CYCLE_H

#include "cli.h"

bool copy_and_wait(brim_device *device, void *to, const void *from, size_t bytes);

/* Fills an array on the device with a cycle that is on the host. */
bool cycle_repeat(brim_device *device, void *array, size_t bytes, const void *cycle,
                  size_t cycle_bytes);

#endif
