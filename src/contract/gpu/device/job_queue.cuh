// The numbers of a persistent block's jobs. A *static* schedule deals them out in turn.
//
// Where stores are the limit, some SMs get more bandwidth than others. With equal shares they drift
// apart, lose each other's lines in L2, and end at different times. So under a *dynamic* schedule
// each block draws its next job from a counter in global memory, and a ring tells its warps.
#ifndef BRIM_CONTRACT_GPU_DEVICE_JOB_QUEUE_CUH
#define BRIM_CONTRACT_GPU_DEVICE_JOB_QUEUE_CUH

#include "contract/gpu/device/ring.cuh"

// One warp's place among the jobs. The warp that is furthest ahead `leads`.
template <int RING> struct JobQueue {
    unsigned *const counter; // starts at 0; null for a static schedule
    const bool leads;
    unsigned number = blockIdx.x, taken = 0, drawn = 0;

    // So many warps go through the jobs.
    static __device__ void build(int warps) {
        Ring::numbered(RING).build(RING_MAX_STAGES, 1, warps);
    }

    __device__ explicit JobQueue(unsigned *given, bool is_leader = false)
        : counter(given), leads(is_leader) {
        if (counter && leads)
            draw();
    }

    __device__ void advance() {
        if (!counter) {
            number += gridDim.x;
            return;
        }
        Ring ring = {taken % RING_MAX_STAGES, taken / RING_MAX_STAGES, Ring::numbered(RING).start};
        StageHeader &header = shared_at<StageHeader>(0)[RING * RING_MAX_STAGES + ring.stage];
        taken++;
        if (leads) {
            ring.wait_until_empty();
            if (threadIdx.x % 32 == 0)
                header.message[0] = gridDim.x + drawn;
            Ring(ring).fill(RING_MAX_STAGES);
            draw();
        }
        ring.wait_until_full();
        // After a shuffle, the compiler would take the whole loop over the jobs to diverge.
        number = __reduce_max_sync(~0u, unsigned(header.message[0]));
        ring.release(RING_MAX_STAGES);
    }

  private:
    // The result is not used until the job ends, which hides the latency. The compiler would
    // combine a warp's atomicAdds, and wait for the result at once.
    __device__ void draw() {
        if (threadIdx.x % 32 == 0)
            drawn = atomicInc(counter, 1u << 31);
    }
};

#endif
