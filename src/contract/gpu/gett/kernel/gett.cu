// A warp-specialized GEMM kernel whose rows, columns and terms may lie anywhere in memory.
#include "contract/gpu/gett/kernel/loader.cuh"
#include "contract/gpu/gett/kernel/main_loop.cuh"
#include "contract/gpu/gett/kernel/scheduler.cuh"
#include "contract/gpu/gett/kernel/store.cuh"

template <class Stored> __device__ inline void produce(const gett_parameters &p) {
    Loader<Stored> loader(p.main_loop, threadIdx.x - CONSUMER_THREADS);
    for (Scheduler scheduler = {p.scheduler}; scheduler.has_job(); scheduler.advance())
        loader.load(p, scheduler.job());
    wait_for_copies();
}

template <class Stored> __device__ inline void consume(const gett_parameters &p) {
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    Ring ring;
    for (Scheduler scheduler = {p.scheduler}; scheduler.has_job(); scheduler.advance()) {
        const Job job = scheduler.job();
        const WarpTile tile(p, job, warp);
        if (tile.is_empty()) {
            skip_job(p.main_loop, job, ring);
            continue;
        }
        WarpSums<Stored> sums = {};
        MainLoop<Stored>(p.main_loop, tile, sums).run(job.end_term - job.first_term, ring);
        if (p.epilogue.c)
            store_warp_tile<true, Stored>(p, job, tile, sums);
        else
            store_warp_tile<false, Stored>(p, job, tile, sums);
    }
}

template <class Stored>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    gett(const __grid_constant__ gett_parameters p) {
    // A producer and a consumer share 256 registers. With f32 the main loop needs more, to convert.
    constexpr int PRODUCER_REGISTERS = sizeof(Stored) == 4 ? 32 : 40;
    Ring::build(p.main_loop.stages, PRODUCER_THREADS);
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<PRODUCER_REGISTERS>();
        produce<Stored>(p);
    } else {
        ptx_raise_registers<256 - PRODUCER_REGISTERS>();
        consume<Stored>(p);
    }
}
