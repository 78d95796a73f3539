// The two pipelines that keep a main loop supplied with boxes. Each has these functions:
//     acquire(p, meanwhile)   waits for the next k step's boxes, and returns where they are
//     release(p)              says that the thread has finished with them
//     synchronize()           is a barrier among the threads that compute
// The arithmetic is in main_loop_elementwise.cuh and main_loop_mma.cuh.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_CUH

#include "contract/gpu/box/kernel/loader.cuh"

// Every thread both copies and computes. Other blocks on the SM hide the waits.
template <class Stored, int INPUTS> struct MultistagePipeline {
    Loader<Stored, INPUTS> loader;
    unsigned stage = 0;

    __device__ explicit MultistagePipeline(const box_parameters &p) : loader(p, threadIdx.x) {
        loader.build_tables(p);
        __syncthreads();
    }

    // The first call runs `meanwhile` while its copies are in flight.
    template <class Work> __device__ InputOffsets acquire(const box_parameters &p, Work meanwhile) {
        const unsigned stages = p.main_loop.stages;
        const bool first = !loader.k_steps.has_started();
        if (!first && loader.k_steps.has_more(p.scheduler))
            __syncthreads();
#pragma unroll 1
        for (unsigned unfilled = first ? stages : 1; unfilled; unfilled--) {
            if (loader.k_steps.has_more(p.scheduler))
                loader.load(p, stage);
#if __CUDA_ARCH__ >= 800
            ptx_copy_commit();
#endif
            stage = stage + 1 == stages ? 0 : stage + 1;
        }
        if (first)
            meanwhile();
#if __CUDA_ARCH__ >= 800
        if (stages == 1)
            ptx_copy_wait<0>();
        else if (stages == 2)
            ptx_copy_wait<1>();
        else
            ptx_copy_wait<2>();
#endif
        __syncthreads();
        return stage_buffers(stage);
    }

    __device__ void release(const box_parameters &) {}

    __device__ void synchronize() const {
        __syncthreads();
    }
};

#if __CUDA_ARCH__ >= 800

// The producer warps call produce(), and the consumer warps call the rest. The kernel builds every
// table before they part, so acquire() has no use for `meanwhile`.
struct WarpSpecializedPipeline {
    Ring ring;

    // The first producer arrives once more, after it has written stage_buffers().
    static __device__ void build_barriers(const box_parameters &p) {
        Ring{}.build(p.main_loop.stages, PRODUCER_THREADS + 1);
    }

    template <class Stored> __device__ void produce(const box_parameters &p, unsigned thread) {
        const box_main_loop_parameters &loop = p.main_loop;
        Loader<Stored, 2> loader(p, thread);
        const bool all_async = loop.input[0].copy_bytes >= 4 && loop.input[1].copy_bytes >= 4;
        for (; loader.k_steps.has_more(p.scheduler); ring.advance(loop.stages)) {
            ring.wait_until_empty();
            loader.load(p, ring.stage);
            if (thread == 0)
                ptx_barrier_arrive(ring.full_barrier());
            if (all_async) {
                ptx_barrier_arrive_after_copies(ring.full_barrier());
            } else {
                wait_for_copies();
                ptx_barrier_arrive(ring.full_barrier());
            }
        }
        wait_for_copies();
    }

    template <class Work> __device__ InputOffsets acquire(const box_parameters &, Work) {
        ring.wait_until_full();
        return stage_buffers(ring.stage);
    }

    __device__ void release(const box_parameters &p) {
        ring.release(p.main_loop.stages);
    }

    __device__ void synchronize() const {
        ptx_sync_group(1, CONSUMER_THREADS);
    }
};

#endif

#endif
