// Stages of shared memory that some warps fill and others empty, with two barriers each.
#ifndef BRIM_CONTRACT_GPU_DEVICE_RING_CUH
#define BRIM_CONTRACT_GPU_DEVICE_RING_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"

struct Stage {
    unsigned long long filled, emptied;
    unsigned long long notes[2];
};
static_assert(sizeof(Stage) == RING_STAGE_BYTES);

#if __CUDA_ARCH__ >= 800

// One thread's place in the ring.
struct Ring {
    unsigned stage = 0, lap = 0;
    const unsigned start = held(ptx_shared_address(block_shared));

    // A stage is full after `arrivals`. The block must synchronize before it uses the ring.
    static __device__ void build(unsigned stages, int arrivals) {
        const Ring mine = {threadIdx.x};
        if (threadIdx.x < stages) {
            ptx_barrier_init(mine.filled(), arrivals);
            ptx_barrier_init(mine.emptied(), CONSUMER_THREADS / 32);
        }
    }

    __device__ unsigned filled() const {
        return start + stage * RING_STAGE_BYTES;
    }

    __device__ unsigned emptied() const {
        return filled() + unsigned(sizeof(Stage::filled));
    }

    __device__ void wait_until_empty() const {
        if (lap)
            ptx_barrier_wait(emptied(), ~lap & 1);
    }

    __device__ void wait_until_full() const {
        ptx_barrier_wait(filled(), lap & 1);
    }

    // Every computing warp calls this. Where the warp is converged, __syncwarp() compiles to
    // nothing, so racecheck reports the other lanes' reads as racing with the next copies.
    __device__ void release(unsigned stages) {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            ptx_barrier_arrive(emptied());
        advance(stages);
    }

    __device__ void advance(unsigned stages) {
        if (++stage == stages) {
            stage = 0;
            lap++;
        }
    }
};

__device__ inline void wait_for_copies() {
    ptx_copy_commit();
    ptx_copy_wait<0>();
}

#endif

#endif
