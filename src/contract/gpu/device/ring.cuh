// The circular buffer of a warp-specialized kernel. Producers fill its stages of shared memory, and
// consumers empty them. Each stage has an mbarrier for each direction.
#ifndef BRIM_CONTRACT_GPU_DEVICE_RING_CUH
#define BRIM_CONTRACT_GPU_DEVICE_RING_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"

struct StageHeader {
    unsigned long long full_barrier, empty_barrier;
    unsigned long long message[2]; // from the producers to the consumers, as the kernel likes
};
static_assert(sizeof(StageHeader) == RING_STAGE_BYTES);

#if __CUDA_ARCH__ >= 800

// One thread's position in the ring. `phase` counts how often it has gone around.
struct Ring {
    unsigned stage = 0, phase = 0;
    const unsigned start = warp_uniform(ptx_shared_address(block_shared));

    // Each further ring's headers follow those of the one before.
    static __device__ Ring numbered(unsigned number) {
        const Ring first;
        return {0, 0, first.start + number * RING_MAX_STAGES * RING_STAGE_BYTES};
    }

    // A stage is full after `arrivals`, and empty once so many warps have released it. The block
    // must synchronize before it uses the ring.
    __device__ void build(unsigned stages, int arrivals, int warps = CONSUMER_THREADS / 32) const {
        const Ring mine = {threadIdx.x, 0, start};
        if (threadIdx.x < stages) {
            ptx_barrier_init(mine.full_barrier(), arrivals);
            ptx_barrier_init(mine.empty_barrier(), warps);
        }
    }

    __device__ unsigned full_barrier() const {
        return start + stage * RING_STAGE_BYTES;
    }

    __device__ unsigned empty_barrier() const {
        return full_barrier() + unsigned(sizeof(StageHeader::full_barrier));
    }

    __device__ void wait_until_empty() const {
        if (phase)
            ptx_barrier_wait(empty_barrier(), ~phase & 1);
    }

    __device__ void wait_until_full() const {
        ptx_barrier_wait(full_barrier(), phase & 1);
    }

    // Every consumer warp calls this after each stage. In a converged warp __syncwarp() compiles to
    // nothing, so racecheck wrongly reports the other lanes' reads as racing with the next copies.
    __device__ void release(unsigned stages) {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            ptx_barrier_arrive(empty_barrier());
        advance(stages);
    }

    // The same for a warp that fills stages, where one arrival stands for each such warp.
    __device__ void fill(unsigned stages) {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            ptx_barrier_arrive(full_barrier());
        advance(stages);
    }

    __device__ void advance(unsigned stages) {
        if (++stage == stages) {
            stage = 0;
            phase++;
        }
    }
};

__device__ inline void wait_for_copies() {
    ptx_copy_commit();
    ptx_copy_wait<0>();
}

#endif

#endif
