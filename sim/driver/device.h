/* Devices, their limits, and their faults. */
#ifndef BRIM_SIM_DRIVER_DEVICE_H
#define BRIM_SIM_DRIVER_DEVICE_H

#include "driver/call.h"

enum { MAX_BLOCK_THREADS = 1024, DEFAULT_SHARED_BYTES = 48 << 10 };

typedef struct device_model {
    int architecture;
    const char *name;
    int clock_khz, memory_clock_khz, bus_bits, l2_bytes, double_ratio;
    int processor_threads, processor_blocks, processor_shared_bytes, block_shared_bytes;
} device_model;

extern const int max_block_extents[3], max_grid_extents[3];

const device_model *device_model_in_use(void);

static inline int device_ordinal(const device *gpu) {
    return (int)(gpu - sim.devices);
}

CUresult device_from_ordinal(int ordinal, device **gpu);
CUresult device_from_context(CUcontext context, device **gpu);
CUresult device_check_current(void);

/* Makes the device return `code` from now on, unless it has faulted before. */
void device_fault(device *gpu, CUresult code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
