/* Launching the warp-specialized kernels whose blocks are persistent, and take many jobs each. */
#ifndef BRIM_CONTRACT_GPU_PERSISTENT_H
#define BRIM_CONTRACT_GPU_PERSISTENT_H

#include "kernel/builtin.h"

typedef struct persistent_launch {
    kernel_function *function;
    int blocks;
    size_t shared_bytes;
    void *argument;
    size_t argument_bytes;
    /* The kernel gets so many counters of 0, as scratch. Their address goes to *counters, which is
     * within the argument. */
    size_t counter_count;
    unsigned **counters;
} persistent_launch;

brim_status launch_persistent(const persistent_launch *launch, brim_stream *stream);

#endif
