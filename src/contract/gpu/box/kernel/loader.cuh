// Copying the boxes of A and B to shared memory, each in its own memory order.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_LOADER_CUH

#include "contract/gpu/box/kernel/scheduler.cuh"
#include "contract/gpu/device/ring.cuh"

// One thread's share of copying one box. Elements outside the tensor become zeros.
template <class Stored> struct BoxCopy {
    const box_thread_map &map;
    const char *from;
    bool whole_chunks; // a shifted box that needs no zeros after its runs, and may read past them
    bool prefetches;
    unsigned to, edge, edge_mask, iterations;

    __device__ unsigned target(const Position &at) const {
        return to + at.shared * unsigned(sizeof(Stored));
    }

    __device__ bool wanted(const Position &at) const {
        return !((at.edge + edge) & edge_mask);
    }

    // Several loads are in flight before the first is stored.
    template <class Piece, class Load> __device__ void through_registers(Load load) const {
        constexpr int AT_ONCE = sizeof(Piece) <= 4 ? 8 : 2;
#pragma unroll 1
        for (unsigned first = 0; first < iterations; first += AT_ONCE) {
            Piece pieces[AT_ONCE] = {};
            unsigned targets[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const Position at = read_position(map.table, min(first + i, iterations - 1));
                targets[i] = target(at);
                if (wanted(at))
                    pieces[i] = load(from + at.global);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                *shared_at<Piece>(targets[i]) = pieces[i];
        }
    }

#if __CUDA_ARCH__ >= 800
    // A cp.async that follows a read of shared memory stalls, so positions are read in batches.
    template <class Start> __device__ void asynchronously(Start start_copy) const {
        const unsigned base = ptx_shared_address(block_shared);
#pragma unroll 1
        for (unsigned first = 0; first < iterations; first += BOX_COPIES_AT_ONCE) {
            Position positions[BOX_COPIES_AT_ONCE];
#pragma unroll
            for (int i = 0; i < BOX_COPIES_AT_ONCE; i++)
                positions[i] = read_position(map.table, first + i);
#pragma unroll
            for (int i = 0; i < BOX_COPIES_AT_ONCE; i++)
                if (i == 0 || first + i < iterations)
                    start_copy(base + target(positions[i]), from + positions[i].global,
                               positions[i]);
        }
    }

    static __device__ const char *chunk_of(const char *address) {
        return (const char *)((uintptr_t)address & ~uintptr_t(15));
    }

    __device__ void shifted() const {
        if (whole_chunks)
            asynchronously([&](unsigned into, const char *source, const Position &at) {
                ptx_copy_async<16>(into & ~15u, chunk_of(source), wanted(at), prefetches);
            });
        else
            asynchronously([&](unsigned into, const char *source, const Position &at) {
                const int end = chunk_end<Stored>(map, source, at.edge + edge);
                ptx_copy_prefix_async<16>(into & ~15u, chunk_of(source), max(0, min(end, 16)),
                                          prefetches);
            });
    }
#endif

    template <int BYTES> __device__ void aligned() const {
#if __CUDA_ARCH__ >= 800
        if constexpr (BYTES >= 4)
            asynchronously([&](unsigned into, const char *source, const Position &at) {
                ptx_copy_async<BYTES>(into, source, wanted(at), prefetches);
            });
        else
#endif
            through_registers<Bytes<BYTES>>(
                [](const char *source) { return *(const Bytes<BYTES> *)source; });
    }

    __device__ void start(const box_input &input) const {
#if __CUDA_ARCH__ >= 800
        if (sizeof(Stored) < 16 && map.run_mask)
            return shifted();
#endif
        if (input.copy_bytes == 16)
            aligned<16>();
        else if (sizeof(Stored) <= 8 && input.copy_bytes == 8)
            aligned<8>();
        else if (sizeof(Stored) <= 4 && input.copy_bytes == 4)
            aligned<4>();
        else if constexpr (sizeof(Stored) == 2)
            aligned<2>();
        else
            through_registers<Stored>(
                [&](const char *source) { return load_any<Stored>(source, input.type); });
    }
};

// Where a stage's boxes start. The loader writes it in the stage's header, since a shifted box
// starts at another offset in each k step.
__device__ inline InputOffsets &stage_buffers(unsigned stage) {
    return *(InputOffsets *)shared_at<StageHeader>(0)[stage].message;
}

// One thread's part in loading a block's k steps, in turn.
template <class Stored, int INPUTS> struct Loader {
    Position mine[INPUTS];
    unsigned thread;
    KStepIterator k_steps;

    static __device__ void build_tables(const box_parameters &p) {
        build_job_table<false>(p.scheduler, TableShare(0));
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const box_thread_map &map = p.main_loop.input[i].map;
            build_table(p, TableShare(1 + i), map.table, map.iteration_index, map.iterations);
        }
    }

    __device__ Loader(const box_parameters &p, unsigned number) : thread(number) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            mine[i] = decode(p, p.main_loop.input[i].map.thread_index, thread);
    }

    // Starts the copies of the next k step.
    __device__ void load(const box_parameters &p, unsigned stage) {
        k_steps.next(p.scheduler, [&](const Origin &origin) {
            unsigned buffers[2] = {};
#pragma unroll
            for (int i = 0; i < INPUTS; i++) {
                const box_input &input = p.main_loop.input[i];
                const char *start = warp_uniform_pointer(input.data + origin.offset[i]);
                const unsigned edge_mask = warp_uniform(input.map.edge_mask);
                buffers[i] = input.buffer + stage * input.stage_bytes +
                             (input.map.run_mask ? unsigned((uintptr_t)start & 15) : 0);
                if (input.stage_bytes || !k_steps.has_started())
                    BoxCopy<Stored>{input.map,
                                    start + mine[i].global,
                                    origin.offset[i] < input.whole_chunks_end &&
                                        !(origin.edge[i] & input.map.run_mask),
                                    input.prefetches != 0,
                                    buffers[i] + mine[i].shared * unsigned(sizeof(Stored)),
                                    origin.edge[i] + mine[i].edge,
                                    edge_mask,
                                    iterations_of(input.map, thread)}
                        .start(input);
            }
            if (thread == 0)
                stage_buffers(stage) = {buffers[0], buffers[1]};
        });
    }
};

#endif
