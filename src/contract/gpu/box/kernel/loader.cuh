// Bringing the boxes of A and B to shared memory, each in its own order, some steps ahead.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_LOADER_CUH

#include "contract/gpu/box/kernel/index.cuh"
#include "contract/gpu/device/ring.cuh"

// One thread's share of copying one box. Elements outside the tensor become zeros.
template <class Stored> struct Copy {
    const box_walk &walk;
    const char *from;
    bool whole_chunks; // a shifted box that needs no zeros after its runs, and may read past them
    unsigned to, edge, edge_mask, iterations;

    __device__ unsigned target(const Place &place) const {
        return to + place.shared * unsigned(sizeof(Stored));
    }

    __device__ bool wanted(const Place &place) const {
        return !((place.edge + edge) & edge_mask);
    }

    // Through registers, with several loads in flight.
    template <class Piece, class Load> __device__ void by_loads(Load load) const {
        constexpr int AT_ONCE = sizeof(Piece) <= 4 ? 8 : 2;
#pragma unroll 1
        for (unsigned first = 0; first < iterations; first += AT_ONCE) {
            Piece pieces[AT_ONCE] = {};
            unsigned targets[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const Place place = read_place(walk.table, min(first + i, iterations - 1));
                targets[i] = target(place);
                if (wanted(place))
                    pieces[i] = load(from + place.global);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                *shared_at<Piece>(targets[i]) = pieces[i];
        }
    }

#if __CUDA_ARCH__ >= 800
    // A copy that follows a read of shared memory stalls, so the places are read a few at a time.
    template <class Start> __device__ void asynchronously(Start start_copy) const {
        const unsigned base = ptx_shared_address(block_shared);
#pragma unroll 1
        for (unsigned first = 0; first < iterations; first += BOX_COPIES_AT_ONCE) {
            Place places[BOX_COPIES_AT_ONCE];
#pragma unroll
            for (int i = 0; i < BOX_COPIES_AT_ONCE; i++)
                places[i] = read_place(walk.table, first + i);
#pragma unroll
            for (int i = 0; i < BOX_COPIES_AT_ONCE; i++)
                if (i == 0 || first + i < iterations)
                    start_copy(base + target(places[i]), from + places[i].global, places[i]);
        }
    }

    static __device__ const char *chunk_of(const char *address) {
        return (const char *)((uintptr_t)address & ~uintptr_t(15));
    }

    __device__ void shifted() const {
        if (whole_chunks)
            asynchronously([&](unsigned into, const char *source, const Place &place) {
                ptx_copy_async<16>(into & ~15u, chunk_of(source), wanted(place));
            });
        else
            asynchronously([&](unsigned into, const char *source, const Place &place) {
                const int end = chunk_end<Stored>(walk, source, place.edge + edge);
                ptx_copy_prefix_async(into & ~15u, chunk_of(source), max(0, min(end, 16)));
            });
    }
#endif

    template <int BYTES> __device__ void unchanged() const {
#if __CUDA_ARCH__ >= 800
        if constexpr (BYTES >= 4)
            asynchronously([&](unsigned into, const char *source, const Place &place) {
                ptx_copy_async<BYTES>(into, source, wanted(place));
            });
        else
#endif
            by_loads<Chunk<BYTES>>([](const char *at) { return *(const Chunk<BYTES> *)at; });
    }

    __device__ void run(const box_input &input) const {
#if __CUDA_ARCH__ >= 800
        if (sizeof(Stored) < 16 && walk.run_mask)
            return shifted();
#endif
        if (input.copy_bytes == 16)
            unchanged<16>();
        else if (sizeof(Stored) <= 8 && input.copy_bytes == 8)
            unchanged<8>();
        else if (sizeof(Stored) <= 4 && input.copy_bytes == 4)
            unchanged<4>();
        else if constexpr (sizeof(Stored) == 2)
            unchanged<2>();
        else
            by_loads<Stored>([&](const char *at) { return load_any<Stored>(at, input.type); });
    }
};

// Where a stage's boxes start.
__device__ inline Term &stage_buffers(unsigned stage) {
    return *(Term *)shared_at<Stage>(0)[stage].notes;
}

// Goes through a block's steps ahead of those who compute, and starts each one's copies.
template <class Stored, int INPUTS> struct Feeder {
    Place mine[INPUTS];
    unsigned thread, job = 0, step = 0; // within the job

    static __device__ void build_tables(const box_parameters &p) {
        build_job_table<false>(p, Team(0));
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const box_walk &walk = p.input[i].walk;
            build_table(p, Team(1 + i), walk.table, walk.iteration_index, walk.iterations);
        }
    }

    __device__ Feeder(const box_parameters &p, unsigned number) : thread(number) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            mine[i] = decode(p, p.input[i].walk.thread_index, thread);
    }

    __device__ bool has_started() const {
        return job | step;
    }

    __device__ bool has_more(const box_parameters &p) const {
        return job < count_jobs(p);
    }

    __device__ void feed(const box_parameters &p, unsigned stage) {
        Corner corner = job_at(p, job).inputs;
        const unsigned number = job_at(p, job).first_step + step, end = job_at(p, job).end_step;
        move_corner<0>(p, p.output_grid_modes, p.grid_modes, number, corner);
        unsigned buffers[2] = {};
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const box_input &input = p.input[i];
            const char *start = held_pointer(input.data + corner.offset[i]);
            const unsigned edge_mask = held(input.walk.edge_mask);
            buffers[i] = input.buffer + stage * input.stage_bytes +
                         (input.walk.run_mask ? unsigned((uintptr_t)start & 15) : 0);
            if (input.stage_bytes || !has_started())
                Copy<Stored>{input.walk,
                             start + mine[i].global,
                             corner.offset[i] < input.inner_end &&
                                 !(corner.edge[i] & input.walk.run_mask),
                             buffers[i] + mine[i].shared * unsigned(sizeof(Stored)),
                             corner.edge[i] + mine[i].edge,
                             edge_mask,
                             iterations_of(input.walk, thread)}
                    .run(input);
        }
        if (thread == 0)
            stage_buffers(stage) = {buffers[0], buffers[1]};
        job += number + 1 == end;
        step = number + 1 == end ? 0 : step + 1;
    }
};

// Every thread copies and computes. Other blocks on the multiprocessor fill the gaps.
template <class Stored, int INPUTS> struct SharedPipeline {
    Feeder<Stored, INPUTS> feeder;
    unsigned stage = 0;

    __device__ explicit SharedPipeline(const box_parameters &p) : feeder(p, threadIdx.x) {
        feeder.build_tables(p);
        __syncthreads();
    }

    // Waits for the next step's boxes. The first call runs `meanwhile` under their latency.
    template <class Work> __device__ Term acquire(const box_parameters &p, Work meanwhile) {
        const bool first = !feeder.has_started();
        if (!first && feeder.has_more(p))
            __syncthreads();
#pragma unroll 1
        for (unsigned unfilled = first ? p.stages : 1; unfilled; unfilled--) {
            if (feeder.has_more(p))
                feeder.feed(p, stage);
#if __CUDA_ARCH__ >= 800
            ptx_copy_commit();
#endif
            stage = stage + 1 == p.stages ? 0 : stage + 1;
        }
        if (first)
            meanwhile();
#if __CUDA_ARCH__ >= 800
        if (p.stages == 1)
            ptx_copy_wait<0>();
        else if (p.stages == 2)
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

// Eight warps copy and eight compute.
struct SplitPipeline {
    Ring ring;

    // The extra arrival follows the first thread's note of where the buffers are.
    static __device__ void build_barriers(const box_parameters &p) {
        Ring::build(p.stages, PRODUCER_THREADS + 1);
    }

    template <class Stored> __device__ void feed_all(const box_parameters &p, unsigned thread) {
        Feeder<Stored, 2> feeder(p, thread);
        const bool all_async = p.input[0].copy_bytes >= 4 && p.input[1].copy_bytes >= 4;
        for (; feeder.has_more(p); ring.advance(p.stages)) {
            ring.wait_until_empty();
            feeder.feed(p, ring.stage);
            if (thread == 0)
                ptx_barrier_arrive(ring.filled());
            if (all_async) {
                ptx_barrier_arrive_after_copies(ring.filled());
            } else {
                wait_for_copies();
                ptx_barrier_arrive(ring.filled());
            }
        }
        wait_for_copies();
    }

    template <class Work> __device__ Term acquire(const box_parameters &, Work) {
        ring.wait_until_full();
        return stage_buffers(ring.stage);
    }

    __device__ void release(const box_parameters &p) {
        ring.release(p.stages);
    }

    __device__ void synchronize() const {
        ptx_sync_group(1, BOX_MAX_THREADS);
    }
};

#endif

#endif
