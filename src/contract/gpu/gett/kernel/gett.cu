// A warp-specialized GEMM kernel whose rows, columns and terms may lie anywhere in memory.
#include "contract/gpu/gett/kernel/loader.cuh"
#include "contract/gpu/gett/kernel/main_loop.cuh"
#include "contract/gpu/gett/kernel/scheduler.cuh"
#include "contract/gpu/gett/kernel/store.cuh"
#include "contract/gpu/gett/kernel/tail.cuh"

template <class Stored> __device__ inline void produce(const gett_parameters &p) {
    Loader<Stored> loader(p.main_loop, threadIdx.x - CONSUMER_THREADS);
    for (WaveScheduler scheduler = {p}; scheduler.has_job(); scheduler.advance())
        loader.load(p.main_loop, p.indices, p.indices.ranges, scheduler.job());
    wait_for_copies();
}

template <class Stored> __device__ inline void consume(const gett_parameters &p) {
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    Ring ring;
    for (WaveScheduler scheduler = {p}; scheduler.has_job(); scheduler.advance()) {
        const Job job = scheduler.job();
        const WarpTile tile(p, job, warp);
        if (tile.is_empty()) {
            skip_terms(p.main_loop, job.end_term - job.first_term, ring);
            continue;
        }
        WarpSums<Stored> sums = {};
        MainLoop<Stored>(p.main_loop, tile, sums).run(job.end_term - job.first_term, ring);
        if (scheduler.is_in_tail() &&
            !join_pieces<Stored>(p.tail, scheduler.place, warp, tile, sums))
            continue;
        if (p.epilogue.c)
            store_warp_tile<true, Stored>(p, job, tile, sums);
        else
            store_warp_tile<false, Stored>(p, job, tile, sums);
    }
}

// A sum of several products: each job goes through the terms of every segment in turn.
template <class Stored> __device__ inline void produce(const gett_sum_parameters &p) {
    Loader<Stored> loader(p.segments[0].main_loop, threadIdx.x - CONSUMER_THREADS);
    for (WaveScheduler scheduler = {p.whole}; scheduler.has_job(); scheduler.advance()) {
#pragma unroll 1
        for (int i = 0; i < p.segment_count; i++) {
            const gett_segment &own = p.segments[i];
            Job job = scheduler.job();
            job.first_term = 0;
            job.end_term = own.terms;
            loader.change_inputs(own.main_loop);
            loader.load(own.main_loop, p.whole.indices, own.ranges, job);
        }
    }
    wait_for_copies();
}

template <class Stored> __device__ inline void consume(const gett_sum_parameters &p) {
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    Ring ring;
    for (WaveScheduler scheduler = {p.whole}; scheduler.has_job(); scheduler.advance()) {
        const Job job = scheduler.job();
        const WarpTile tile(p.whole, job, warp);
        if (tile.is_empty()) {
            for (int i = 0; i < p.segment_count; i++)
                skip_terms(p.segments[i].main_loop, p.segments[i].terms, ring);
            continue;
        }
        WarpSums<Stored> sums = {};
#pragma unroll 1
        for (int i = 0; i < p.segment_count; i++) {
            const gett_segment &own = p.segments[i];
            if (own.rescale != 1)
                sums.scale(own.rescale);
            MainLoop<Stored>(own.main_loop, tile, sums).run(own.terms, ring);
        }
        if (p.whole.epilogue.c)
            store_warp_tile<true, Stored>(p.whole, job, tile, sums);
        else
            store_warp_tile<false, Stored>(p.whole, job, tile, sums);
    }
}

template <class Stored, class Parameters>
__device__ inline void specialize_warps(const Parameters &p, unsigned stages) {
    // A producer and a consumer share 256 registers. With f32 the main loop needs more, to convert.
    constexpr int PRODUCER_REGISTERS = sizeof(Stored) == 4 ? 32 : 40;
    Ring{}.build(stages, PRODUCER_THREADS);
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<PRODUCER_REGISTERS>();
        produce<Stored>(p);
    } else {
        ptx_raise_registers<256 - PRODUCER_REGISTERS>();
        consume<Stored>(p);
    }
}

template <class Stored>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    gett(const __grid_constant__ gett_parameters p) {
    specialize_warps<Stored>(p, p.main_loop.stages);
}

template <class Stored>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    gett_sum(const __grid_constant__ gett_sum_parameters p) {
    specialize_warps<Stored>(p, p.segments[0].main_loop.stages);
}
