/* Launching the warp-specialized kernels whose blocks are persistent, and take many jobs each. */
#ifndef BRIM_CONTRACT_GPU_PERSISTENT_H
#define BRIM_CONTRACT_GPU_PERSISTENT_H

#include "contract/problem.h"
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

/* Whether a dynamic schedule (device/job_queue.cuh) repays the launch that clears its counter, and
 * whether that counter fits the scratch that is left. */
bool should_schedule_dynamically(const brim_device *device, const problem *p, int64_t jobs,
                                 size_t scratch_left);

#endif
