// The mma kernels' main loop: a warp multiplies one warp tile through all the k steps of a job.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_MMA_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_MMA_CUH

#include "contract/gpu/box/kernel/fragments.cuh"
#include "contract/gpu/box/kernel/main_loop.cuh"
#include "contract/gpu/box/kernel/warp_tile.cuh"

template <class Stored, int ROWS, int COLUMNS> struct MmaMainLoop {
    using Sums = Fragments<Stored, ROWS, COLUMNS>;
    Sums sums = {};
    WarpTile<Stored, ROWS, COLUMNS> tile;
    FragmentStarts<ROWS, COLUMNS> starts;

    // The table has one k group more than a k step, since add_k_step() reads ahead.
    static __device__ void build_tables(const box_parameters &p) {
        build_term_table<Stored>(p, TableShare(2),
                                 (p.main_loop.terms / Sums::TERMS + 1) * Sums::TERMS);
    }

    __device__ void select_tile(const box_warp_tiles &p, unsigned number) {
        tile.select(p, number);
        const unsigned entry = tile.batch_entry(p).shared;
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            starts.row[i / 2][i % 2] = unpack_offsets<Stored>(entry + tile.row(p, i).shared).a;
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            const Position &column = tile.column(p, j, threadIdx.x / 8, threadIdx.x / 4 % 2);
            starts.column[j] = unpack_offsets<Stored>(entry + column.shared).b;
        }
    }

    __device__ void add_k_step(const box_main_loop_parameters &p, InputOffsets buffers) {
        const unsigned k_groups = p.terms / Sums::TERMS;
        auto terms = Sums::find(p, buffers, 0);
#pragma unroll(sizeof(Sums) <= 256 ? 2 : 1)
        for (unsigned k_group = 0; k_group < k_groups; k_group++) {
            const auto next = Sums::find(p, buffers, k_group + 1);
            sums.template multiply<false>(p, starts, terms);
            terms = next;
        }
        if (p.terms % Sums::TERMS)
            sums.template multiply<true>(p, starts, terms);
    }

    // Sums warp tile `number`. A warp whose number is past the last tile only keeps the pipeline
    // moving. A warp has several tiles only in a job of one k step: it then acquires `buffers` for
    // its first tile, and releases them after its last.
    template <class Pipeline, class Work>
    __device__ void run(const box_parameters &p, Pipeline &pipeline, Work meanwhile,
                        unsigned k_steps, unsigned number, bool is_first, bool is_last,
                        InputOffsets &buffers) {
        const bool has_tile = number < p.warp_tiles.count;
#pragma unroll 1
        for (unsigned k_step = 0; k_step < k_steps; k_step++) {
            if (is_first)
                buffers = pipeline.acquire(p, meanwhile);
            if (has_tile && k_step == 0)
                select_tile(p.warp_tiles, number);
            if (has_tile)
                add_k_step(p.main_loop, buffers);
            if (is_last)
                pipeline.release(p);
        }
    }
};

#endif
