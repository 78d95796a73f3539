// A warp-specialized kernel that multiplies 16-bit boxes of any layout on Hopper's tensor cores.
#include "contract/gpu/repack/kernel/repacker.cuh"
#include "contract/gpu/repack/kernel/store.cuh"

template <class Stored, int COLUMNS, int UNITS>
__device__ inline void compute_jobs(const repack_parameters &p) {
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    const OutputBoxes boxes(mode_of_lane(p));
    Team team = {threadIdx.x, CONSUMER_THREADS, 1};
    if (!p.input[0].packed)
        build_raw_tables(p, team, 0);
    build_output_tables(p, team);
    team.synchronize();
    MainLoop<Stored, COLUMNS, UNITS> loop(p, warp);
    Ring images = Ring::numbered(REPACK_IMAGE_RING);
    float sums[UNITS][COLUMNS / 2] = {};
    for (Jobs jobs(p.job_counter); jobs.number < p.jobs; jobs.advance()) {
        const Job job(p, jobs.number);
        const uint2 box = boxes.find(job);
#pragma unroll 1
        for (unsigned k_step = job.first_k_step; k_step < job.end_k_step; k_step++)
            loop.add_k_step(sums, k_step > job.first_k_step);
        if (!p.output.images) {
            store_directly<Stored>(p, job, box, warp, sums);
            continue;
        }
        images.wait_until_empty();
        const unsigned image = image_chunks(p, images, box.x).shared;
        if (p.epilogue.scaled)
            scatter_to_image<Stored, SCATTER_SCALED>(p, warp, image, sums);
        else if (p.output.is_paired)
            scatter_to_image<Stored, SCATTER_PAIRS>(p, warp, image, sums);
        else
            scatter_to_image<Stored, SCATTER_ELEMENTS>(p, warp, image, sums);
        images.fill(p.output.images);
    }
}

template <class Stored, int COLUMNS, int UNITS>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    repack(const __grid_constant__ repack_parameters p) {
    // A producer and a consumer share 256 registers.
    constexpr int PRODUCER_REGISTERS = 56;
    constexpr int CONSUMER_WARPS = CONSUMER_THREADS / 32;
    const unsigned first_storer = p.loader_threads + 32 * p.repacker_warps;
    const unsigned readers = CONSUMER_WARPS + (p.holds_b ? 0 : p.repacker_warps);
    const unsigned storers = p.output.images ? (PRODUCER_THREADS - first_storer) / 32 : 0;
    Ring{}.build(p.stages, p.loader_threads + p.loader_threads / 32, readers);
    Ring::numbered(REPACK_BUFFER_RING).build(p.repacker_warps ? 2 : 0, p.repacker_warps);
    Ring::numbered(REPACK_IMAGE_RING).build(p.output.images, CONSUMER_WARPS, storers);
    Jobs::build(p.loader_threads / 32 + readers + storers);
    ptx_barrier_publish();
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<PRODUCER_REGISTERS>();
        const unsigned thread = threadIdx.x - CONSUMER_THREADS;
        const unsigned warp = warp_uniform(thread / 32);
        if (32 * warp < p.loader_threads)
            load_jobs(p, {thread, p.loader_threads, 2});
        else if (32 * warp < first_storer)
            repack_jobs(p, {thread - p.loader_threads, 32 * p.repacker_warps, 3});
        else if (p.output.images)
            store_images(p, {thread - first_storer, PRODUCER_THREADS - first_storer, 4});
    } else {
        ptx_raise_registers<256 - PRODUCER_REGISTERS>();
        compute_jobs<Stored, COLUMNS, UNITS>(p);
    }
}
