// Which jobs a block does. The jobs go in *waves*, of one for each block, and a block's place moves
// on by `rotation` from one wave to the next.
//
// A last wave that would leave blocks idle may be a *tail*, whose jobs are cut along their terms
// into *pieces*, as in stream-K. Most blocks take one *head* each. The others share the jobs'
// remainders, which are shorter. So blocks read the same terms at once, and L2 still serves them.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_SCHEDULER_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_SCHEDULER_CUH

#include "contract/gpu/device/scheduler.cuh"
#include "contract/gpu/gett/kernel/parameters.h"

struct WaveScheduler {
    const gett_parameters &p;
    unsigned wave_start = 0, place = blockIdx.x; // in the tail, the place is a piece's number

    __device__ bool has_job() const {
        return wave_start + place < p.tail.end;
    }

    __device__ bool is_in_tail() const {
        return wave_start >= p.tail.first_job;
    }

    __device__ void advance() {
        if (is_in_tail()) {
            place += place < p.tail.heads ? p.tail.end : gridDim.x - p.tail.heads;
            return;
        }
        wave_start += gridDim.x;
        place += p.rotation;
        place -= place < gridDim.x ? 0 : gridDim.x;
    }

    __device__ Job job() const {
        unsigned piece = place;
        const unsigned in_wave = is_in_tail() ? take_digit(piece, p.tail.jobs) : place;
        Job job = job_numbered(p.scheduler, wave_start + in_wave);
        if (is_in_tail()) {
            job.first_term = piece * p.tail.head_terms;
            job.end_term = min(job.end_term, job.first_term + p.tail.head_terms);
        }
        return job;
    }
};

#endif
