// Turning flat indices into offsets in the tensors, and where things lie in shared memory.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_INDEX_CUH

#include "contract/gpu/device/job_queue.cuh"
#include "contract/gpu/device/scheduler.cuh"
#include "contract/gpu/wgmma/kernel/parameters.h"

using Jobs = JobQueue<WGMMA_JOB_RING>;

__device__ inline unsigned offset_in_input(const wgmma_indices &p, digit_range digits,
                                           unsigned index, unsigned side) {
    unsigned sum = 0;
#pragma unroll 1
    for (int d = digits.first; d < digits.first + digits.count; d++)
        sum += take_digit(index, p.digits[d].extent) * p.digits[d].input_stride[side];
    return sum;
}

// Adds the offsets of several indices, which it overwrites, in one pass over the digits.
template <int COUNT>
__device__ inline void add_output_offsets(const wgmma_indices &p, digit_range digits,
                                          unsigned (&indices)[COUNT], long long (&sums)[COUNT]) {
#pragma unroll 1
    for (int d = digits.first; d < digits.first + digits.count; d++) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            sums[i] += take_digit(indices[i], p.digits[d].extent) * p.digits[d].output_stride;
    }
}

// The last group of entries may be short.
__device__ inline unsigned entries_of(const wgmma_indices &p, const Job &job) {
    unsigned batch = job.batch;
    return min(p.entries, p.entry.extent.value - take_digit(batch, p.entry_groups) * p.entries);
}

__device__ inline unsigned slots_of(const wgmma_indices &p, const Job &job, int side) {
    return job.lines[side] * p.lines[side].panel_slots.value;
}

// What the loader tells the consumers with a job's stages. Finding it would leave the tensor cores
// idle for most of a k step.
struct alignas(16) JobMessage {
    unsigned k_steps, entries, slots[2];
};

__device__ inline JobMessage &message_of(const Ring &ring) {
    return *(JobMessage *)shared_at<StageHeader>(0)[ring.stage].message;
}

// The first stage's offset in shared memory. The swizzle depends on the bits of an address.
__device__ inline unsigned stages_offset() {
    const unsigned start = ptx_shared_address(block_shared);
    return ((start + WGMMA_HEADER_BYTES + WGMMA_SWIZZLE_PERIOD - 1) &
            -unsigned(WGMMA_SWIZZLE_PERIOD)) -
           start;
}

__device__ inline unsigned buffer_offset(const wgmma_buffer_parameters &p, const Ring &buffers) {
    return stages_offset() + p.at + buffers.stage * p.bytes_each;
}

#endif
