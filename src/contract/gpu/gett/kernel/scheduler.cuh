// Which jobs a block does. The jobs go in *waves*, of one for each block, and a block's place moves
// on by `rotation` from one wave to the next.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_SCHEDULER_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_SCHEDULER_CUH

#include "contract/gpu/device/scheduler.cuh"
#include "contract/gpu/gett/kernel/parameters.h"

struct RotatingScheduler {
    const gett_parameters &p;
    unsigned wave_start = 0, place = blockIdx.x;

    __device__ bool has_job() const {
        return wave_start + place < p.scheduler.jobs;
    }

    __device__ void advance() {
        wave_start += gridDim.x;
        place += p.rotation;
        place -= place < gridDim.x ? 0 : gridDim.x;
    }

    __device__ Job job() const {
        return job_numbered(p.scheduler, wave_start + place);
    }
};

#endif
