// The tile scheduler: which tile and which terms a job's number stands for.
#ifndef BRIM_CONTRACT_GPU_DEVICE_SCHEDULER_CUH
#define BRIM_CONTRACT_GPU_DEVICE_SCHEDULER_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/scheduler_parameters.h"

struct Job {
    unsigned first_line[2], lines[2];
    unsigned batch, split, first_term, end_term;
};

__device__ inline Job job_numbered(const scheduler_parameters &p, unsigned number) {
    Job job;
    const unsigned inner_batch = take_digit(number, p.inner_batches);
    unsigned strip = take_digit(number, p.tiles);
    job.batch = take_digit(number, p.outer_batches) * p.inner_batches.value + inner_batch;
    job.split = number;
    unsigned tile[2] = {take_digit(strip, p.strip_tiles)};
    tile[1] = take_digit(tile[0], strip == p.last_strip ? p.last_strip_width : p.strip_width) +
              strip * p.strip_width.value;
#pragma unroll
    for (int side = 0; side < 2; side++) {
        job.first_line[side] = tile[side] * p.tile_lines[side];
        job.lines[side] = min(p.tile_lines[side], p.lines[side] - job.first_line[side]);
    }
    job.first_term = job.split * p.terms_per_split;
    job.end_term = min(p.terms, job.first_term + p.terms_per_split);
    return job;
}

// Where a job's D starts, in bytes. With split-K, each split has partial sums of its own.
__device__ inline long long output_offset(const scheduler_parameters &p, const Job &job) {
    return job.split * p.split_stride;
}

#endif
