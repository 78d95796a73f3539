/* A kernel loaded on one device. */
#ifndef BRIM_KERNEL_FUNCTION_H
#define BRIM_KERNEL_FUNCTION_H

#include "device/device.h"
#include "kernel/compile/compile.h"
#include "kernel/source/signature.h"

typedef struct kernel_function {
    brim_device *device;
    char *title;
    CUmodule module;
    CUfunction handle;
    kernel_parameter *parameters;
    int parameter_count;
    int max_threads;         /* in a block */
    int static_shared;       /* bytes */
    atomic_int best_threads; /* for forall; 0 until that is first used */
    /* A kept function lives as long as its device: it is built in, or a CUDA graph may hold it. */
    atomic_bool is_kept;
} kernel_function;

/* Fills a zeroed function. This may be called during a capture. */
brim_status function_load(brim_device *device, const char *title, const compile_result *code,
                          kernel_function *function);

/* The context must be current, and no launch of it may be queued. */
brim_status function_unload(kernel_function *function);

#endif
