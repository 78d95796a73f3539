// The loader warps: they copy each k step's boxes into a stage, raw ones by chunks or by runs,
// and packed ones whole. Each thread arrives at its barrier after its chunks, and each warp once
// more.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_LOADER_CUH

#include "contract/gpu/device/ptx_hopper.cuh"
#include "contract/gpu/device/ring.cuh"
#include "contract/gpu/repack/kernel/scheduler.cuh"

// What the loader tells the consumers of a stage: where the boxes' origins are, and the edge word.
struct alignas(16) StageMessage {
    unsigned origin[2], edge;
};

__device__ inline StageMessage &message_of(const Ring &ring) {
    return *(StageMessage *)shared_at<StageHeader>(0)[ring.stage].message;
}

// Calls copy(to, from, chunk) for a thread's chunks that hold a part of a run.
template <class Copy>
__device__ inline void for_each_chunk(const Chunks &chunks, unsigned thread, unsigned threads,
                                      Copy copy) {
    // A cp.async that follows a read of shared memory stalls, so the table is read in batches.
    constexpr int AT_ONCE = 4;
    const unsigned count = chunks.count(), start = ptx_shared_address(block_shared);
#pragma unroll 1
    for (unsigned first = thread; first < count; first += AT_ONCE * threads) {
        Chunk own[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            own[i] = chunks.at(min(first + i * threads, count - 1));
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * threads < count && unsigned(own[i].from_start + REPACK_CHUNK - 1) <
                                                   chunks.runs.bytes + REPACK_CHUNK - 1)
                copy(start + own[i].shared, ptx_global_pointer(chunks.base + own[i].global),
                     own[i]);
    }
}

// compute-sanitizer takes each mapping of a pool for an allocation, and stops a kernel whose bulk
// copy spans two. So no copy crosses a multiple of 2 MiB.
__device__ inline void copy_bulk(unsigned to, const char *from, unsigned bytes, unsigned barrier) {
    constexpr unsigned MAPPING = 2 << 20;
    const unsigned first = min(bytes, MAPPING - unsigned((uintptr_t)from) % MAPPING);
    ptx_copy_bulk(to, from, first, barrier);
    if (first < bytes)
        ptx_copy_bulk(to + first, from + first, bytes - first, barrier);
}

// Starts a bulk copy for each of a thread's runs, and returns their bytes. A warp starts its lanes'
// copies one after another, so neighbouring runs go to different warps.
__device__ inline unsigned copy_runs(const Chunks &chunks, unsigned thread, unsigned threads,
                                     unsigned barrier) {
    unsigned total = 0;
#pragma unroll 1
    for (unsigned i = thread % 32 * (threads / 32) + thread / 32; i < chunks.runs.index.values;
         i += threads) {
        const uint2 run = shared_at<uint2>(chunks.runs.table)[i];
        const unsigned start = chunks.misalignment + run.x, before = start % REPACK_CHUNK;
        const unsigned bytes =
            (before + chunks.runs.bytes + REPACK_CHUNK - 1) / REPACK_CHUNK * REPACK_CHUNK;
        copy_bulk(ptx_shared_address(block_shared) + chunks.shared + run.y - before,
                  ptx_global_pointer(chunks.base + (start - before)), bytes, barrier);
        total += bytes;
    }
    return total;
}

// Moves `at` to where the box's origin will be. Returns the bytes of the thread's bulk copies.
__device__ inline unsigned load_raw(const repack_parameters &p, const repack_input &input,
                                    unsigned origin, unsigned &at, unsigned thread,
                                    unsigned barrier) {
    const Chunks chunks(input.runs, (long long)input.data + 2 * origin, at);
    at = chunks.shared;
    if (origin >= input.safe_origins)
        for_each_chunk(chunks, thread, p.loader_threads,
                       [&](unsigned to, const char *from, const Chunk &chunk) {
                           const int left = int(input.runs.bytes) - chunk.from_start;
                           ptx_copy_prefix_async<REPACK_CHUNK>(to, from,
                                                               min(left, int(REPACK_CHUNK)), false);
                       });
    else if (input.runs.are_bulk)
        return copy_runs(chunks, thread, p.loader_threads, barrier);
    else if (p.prefetches)
        for_each_chunk(chunks, thread, p.loader_threads,
                       [](unsigned to, const char *from, const Chunk &) {
                           ptx_copy_async<REPACK_CHUNK>(to, from, true, true);
                       });
    else
        for_each_chunk(chunks, thread, p.loader_threads,
                       [](unsigned to, const char *from, const Chunk &) {
                           ptx_copy_async<REPACK_CHUNK>(to, from, true);
                       });
    return 0;
}

__device__ inline void load_jobs(const repack_parameters &p, Team team) {
    const unsigned thread = team.thread;
    const repack_mode &mode = mode_of_lane(p);
    const fast_divisor place = mode.place, boxes = mode.boxes;
    const bool is_summed = mode.is_summed;
    Steps steps[2];
#pragma unroll
    for (int side = 0; side < 2; side++)
        steps[side] =
            p.input[side].packed ? Steps::of_packed(mode, side) : Steps::of_tensor(mode, side);
#pragma unroll 1
    for (int side = 0; side < 2; side++)
        build_run_table(p, team, p.input[side].runs, side);
    team.synchronize();
    Ring ring;
    for (Jobs jobs(p.job_counter, warp_uniform(thread / 32) == 0); jobs.number < p.jobs;
         jobs.advance()) {
        const Job job(p, jobs.number);
#pragma unroll 1
        for (unsigned k_step = job.first_k_step; k_step < job.end_k_step; k_step++) {
            const Coordinate mine(is_summed ? k_step : job.box, place, boxes);
            StageMessage message = {{}, mine.edge()};
            const unsigned origins[2] = {mine.origin(steps[0]), mine.origin(steps[1])};
            unsigned bulk_bytes = 0;
            ring.wait_until_empty();
#pragma unroll
            for (int side = 0; side < 2; side++) {
                const repack_input &input = p.input[side];
                unsigned &at = message.origin[side] = input.at + ring.stage * input.stage_bytes;
                if (side == 1 && p.holds_b && jobs.number != blockIdx.x)
                    break;
                if (!input.packed) {
                    bulk_bytes +=
                        load_raw(p, input, origins[side], at, thread, ring.full_barrier());
                } else if (thread == p.loader_threads - 1) {
                    copy_bulk(ptx_shared_address(block_shared) + at,
                              input.packed + (unsigned long long)origins[side] * input.box_bytes,
                              input.box_bytes, ring.full_barrier());
                    bulk_bytes += input.box_bytes;
                }
            }
            if (thread == 0)
                message_of(ring) = message;
            bulk_bytes = __reduce_add_sync(~0u, bulk_bytes);
            if (thread % 32 == 0)
                ptx_barrier_arrive_expecting(ring.full_barrier(), bulk_bytes);
            ptx_barrier_arrive_after_copies(ring.full_barrier());
            ring.advance(p.stages);
        }
    }
    wait_for_copies();
}

#endif
