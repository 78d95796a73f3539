// A warp-specialized kernel in which TMA gathers the inputs' tiles, Hopper's warpgroup instructions
// multiply them, and other warps scatter the result.
#include "contract/gpu/wgmma/kernel/loader.cuh"
#include "contract/gpu/wgmma/kernel/main_loop.cuh"
#include "contract/gpu/wgmma/kernel/store.cuh"

template <class Stored, int COLUMNS, bool ADDS_OUTSIDE>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    wgmma(const __grid_constant__ wgmma_argument argument) {
    // A producer and a consumer share 256 registers.
    constexpr int PRODUCER_REGISTERS = 80;
    const wgmma_parameters &p = argument.rest;
    Ring{}.build(p.main_loop.stages, 1);
    Ring::numbered(WGMMA_BUFFER_RING)
        .build(p.buffer.count, CONSUMER_THREADS / 32, WGMMA_STORE_THREADS / 32);
    Jobs::build((CONSUMER_THREADS + PRODUCER_THREADS) / 32);
    ptx_barrier_publish();
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<PRODUCER_REGISTERS>();
        const unsigned thread = threadIdx.x - CONSUMER_THREADS;
        if (warp_uniform(thread / 32) == WGMMA_STORE_THREADS / 32)
            load_jobs(argument);
        else
            store_jobs<Stored>(p, thread);
    } else {
        ptx_raise_registers<256 - PRODUCER_REGISTERS>();
        Consumer<Stored, COLUMNS, ADDS_OUTSIDE>{p}.run();
    }
}
