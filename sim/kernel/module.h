/* A loaded image: one kernel, and the memory of its own that it may touch. */
#ifndef BRIM_SIM_KERNEL_MODULE_H
#define BRIM_SIM_KERNEL_MODULE_H

#include "driver/memory/memory.h"
#include "kernel/machine.h"

typedef enum area_kind { AREA_CONSTANT, AREA_VARIABLE, AREA_SHARED, AREA_DYNAMIC_SHARED } area_kind;

typedef struct area {
    span addresses; /* of dynamic shared memory, only the start counts */
    area_kind kind;
} area;

typedef struct module {
    uint64_t serial; /* tells it from a later module with the same handle */
    device *gpu;
    char *name;
    void *library;
    uintptr_t origin;
    const brim_sim_kernel *kernel;
    area *areas;
    size_t area_count;
    int max_threads, static_shared_bytes, max_dynamic_shared_bytes;
} module;

/* On failure too, the module must be given to module_unload(). */
CUresult module_load(module *loaded, const void *image);
void module_unload(module *loaded);

#endif
