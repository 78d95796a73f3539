// The box kernels that multiply on the tensor cores, for products with many terms for each byte.
#include "contract/gpu/box/kernel/main_loop_mma.cuh"
#include "contract/gpu/box/kernel/scheduler.cuh"
#include "contract/gpu/box/kernel/store_mma.cuh"

// The tables that the loader does not need.
template <class Stored, int ROWS, int COLUMNS>
__device__ inline void build_consumer_tables(const box_parameters &p) {
    build_job_table<true>(p.scheduler, TableShare(3));
    WarpTile<Stored, ROWS, COLUMNS>::build_tables(p);
    MmaMainLoop<Stored, ROWS, COLUMNS>::build_tables(p);
    if (p.store.output_buffer)
        BoxWriter<Stored>::build_tables(p, TableShare(6));
}

template <class Stored, int ROWS, int COLUMNS, class Pipeline>
__device__ inline void run_jobs(const box_parameters &p, Pipeline &pipeline, unsigned warps) {
    auto build_tables = [&] { build_consumer_tables<Stored, ROWS, COLUMNS>(p); };
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    for (unsigned index = 0; index < count_jobs(p.scheduler); index++) {
        const Job &job = job_at(p.scheduler, index);
        const unsigned k_steps = warp_uniform(job.end_k_step - job.first_k_step);
        const unsigned tiles = p.warp_tiles.count;
        InputOffsets buffers;
#pragma unroll 1
        for (unsigned number = warp; number < max(tiles, warps); number += warps) {
            MmaMainLoop<Stored, ROWS, COLUMNS> loop;
            loop.run(p, pipeline, build_tables, k_steps, number, number == warp,
                     number + warps >= tiles, buffers);
            if (number < tiles)
                store_warp_tile(p, Origin(job.outputs), loop.tile, loop.sums);
        }
        if (p.store.output_buffer) {
            const BoxWriter<Stored> writer(p, threadIdx.x);
            pipeline.synchronize();
            flush_output_buffer(p, job, writer);
            if (index + 1 < count_jobs(p.scheduler))
                pipeline.synchronize();
        }
    }
}

template <class Stored, int ROWS, int COLUMNS, int BLOCKS>
__global__ void __launch_bounds__(BOX_MAX_THREADS, BLOCKS)
    box_mma(const __grid_constant__ box_parameters given) {
    const box_parameters &p = specialized(given);
    MultistagePipeline<Stored, 2> pipeline(p);
    run_jobs<Stored, ROWS, COLUMNS>(p, pipeline, blockDim.x / 32);
}

// Warp-specialized, so that one block with large warp tiles can keep the tensor cores busy.
template <class Stored, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    box_mma_ws(const __grid_constant__ box_parameters given) {
    const box_parameters &p = specialized(given);
    WarpSpecializedPipeline pipeline;
    pipeline.build_barriers(p);
    Loader<Stored, 2>::build_tables(p);
    build_consumer_tables<Stored, ROWS, COLUMNS>(p);
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<48>();
        pipeline.produce<Stored>(p, threadIdx.x - CONSUMER_THREADS);
    } else {
        ptx_raise_registers<208>();
        run_jobs<Stored, ROWS, COLUMNS>(p, pipeline, CONSUMER_THREADS / 32);
    }
}
