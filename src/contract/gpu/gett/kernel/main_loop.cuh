// The consumers' half of the main loop: multiplying the ring's tiles on the f64 tensor cores.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_MAIN_LOOP_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_MAIN_LOOP_CUH

#include "contract/gpu/device/ring.cuh"
#include "contract/gpu/gett/kernel/warp_tile.cuh"

// Adds the terms of one job to a warp's sums.
template <class Stored> struct MainLoop {
    using Sums = WarpSums<Stored>;
    const gett_main_loop_parameters &p;
    const WarpTile &tile;
    Sums &sums;
    // The addresses of a lane's first two rows and columns. The rest are whole panels away.
    unsigned row_starts[2], column_starts[2];

    __device__ MainLoop(const gett_main_loop_parameters &given, const WarpTile &own, Sums &into)
        : p(given), tile(own), sums(into) {
        const unsigned lane = threadIdx.x % 32, column = column_of<Stored>(lane / 8, lane / 4 % 2);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            row_starts[i] =
                shared_address_of<Stored>(p.input[0], tile.rows.first + 8 * i + lane / 4, lane % 4);
            column_starts[i] = shared_address_of<Stored>(
                p.input[1], tile.columns.first + 8 * i + column, lane % 4);
        }
    }

    template <int ROWS, int COLUMNS, int K_GROUPS>
    __device__ void add_k_groups(unsigned stage_offset, unsigned first_group) {
        auto find = [&](const unsigned(&starts)[2], int index, int group) {
            return (const Stored *)__cvta_shared_to_generic(
                starts[index % 2] + stage_offset + (first_group + group) * K_GROUP_BYTES<Stored> +
                index / 2 * PANEL_BYTES<Stored>);
        };
        F64Rows<Stored, ROWS, K_GROUPS> rows;
#pragma unroll
        for (int i = 0; i < 2 * ROWS * K_GROUPS; i++)
            rows.set(i / K_GROUPS, i % K_GROUPS,
                     read_by_parts(find(row_starts, i / K_GROUPS, i % K_GROUPS)));
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            Stored column[K_GROUPS];
#pragma unroll
            for (int group = 0; group < K_GROUPS; group++)
                column[group] = *find(column_starts, j, group);
            rows.add_products(column, p.conjugate_b, sums, j);
        }
    }

    // Recurses down to the fragments that the warp tile uses, since the compiler schedules a loop
    // tightly only if their number is a constant.
    template <int ROWS = Sums::ROWS, int COLUMNS = Sums::COLUMNS>
    __device__ void run(unsigned terms, Ring &ring) {
        if constexpr (ROWS > 1 && COLUMNS == Sums::COLUMNS)
            if (tile.rows.count <= 16 * (ROWS - 1))
                return run<ROWS - 1, COLUMNS>(terms, ring);
        if constexpr (COLUMNS > 1)
            if (tile.columns.count <= 8 * (COLUMNS - 1))
                return run<ROWS, COLUMNS - 1>(terms, ring);
        constexpr int AT_ONCE = 2 / Sums::PARTS;
        // Unrolled, these tiles leave the compiler so few registers that it moves the sums around.
        constexpr bool IS_CROWDED =
            sizeof(typename Element<Stored>::Real) == 8 && ROWS * COLUMNS * Sums::PARTS >= 16;
        const unsigned last_terms = terms % GETT_K_STEP_TERMS;
#pragma unroll 1
        for (unsigned k_steps = terms / GETT_K_STEP_TERMS; k_steps > 0; k_steps--) {
            ring.wait_until_full();
#pragma unroll(IS_CROWDED ? 1 : GETT_K_STEP_TERMS / 4)
            for (unsigned group = 0; group < GETT_K_STEP_TERMS / 4; group += AT_ONCE)
                add_k_groups<ROWS, COLUMNS, AT_ONCE>(ring.stage * p.stage_bytes, group);
            ring.release(p.stages);
        }
        if (last_terms == 0)
            return;
        ring.wait_until_full();
#pragma unroll 1
        for (unsigned group = 0; 4 * group < last_terms; group++)
            add_k_groups<ROWS, COLUMNS, 1>(ring.stage * p.stage_bytes, group);
        ring.release(p.stages);
    }
};

// A warp with an empty tile must still release each stage.
__device__ inline void skip_terms(const gett_main_loop_parameters &p, unsigned terms, Ring &ring) {
    for (unsigned first = 0; first < terms; first += GETT_K_STEP_TERMS) {
        ring.wait_until_full();
        ring.release(p.stages);
    }
}

#endif
