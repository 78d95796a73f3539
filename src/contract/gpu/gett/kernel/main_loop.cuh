// The consumers' half of the main loop: multiplying the ring's tiles on the f64 tensor cores.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_MAIN_LOOP_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_MAIN_LOOP_CUH

#include "contract/gpu/device/ring.cuh"
#include "contract/gpu/gett/kernel/warp_tile.cuh"

// Adds the terms of one job to a warp's sums.
template <class Stored> struct MainLoop {
    using Sums = WarpSums<Stored>;
    using Wide = typename Element<Stored>::Wide;
    // A *turn* has the k groups that one instruction adds.
    static constexpr int TURN_GROUPS = 2 / Sums::PARTS;
    const gett_main_loop_parameters &p;
    const WarpTile &tile;
    Sums &sums;
    // The addresses of a lane's first two rows and columns. The rest are whole panels away.
    unsigned row_starts[2], column_starts[2];
    unsigned group = 0; // within the present stage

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

    // A lane's element of some line. `at` is a k group's offset from the first stage's first.
    static __device__ const Stored *find(const unsigned (&starts)[2], int line, unsigned at) {
        return (const Stored *)__cvta_shared_to_generic(starts[line % 2] + at +
                                                        line / 2 * PANEL_BYTES<Stored>);
    }

    static __device__ Wide widen(Stored value) {
        return make_value<Wide>(real_part(value), imag_part(value));
    }

    template <int GROUPS>
    __device__ void read_row(int row, unsigned at, F64Rows<Wide, 1, GROUPS> &to) const {
#pragma unroll
        for (int i = 0; i < 2 * GROUPS; i++)
            to.set(i % 2, i / 2,
                   widen(read_by_parts(
                       find(row_starts, 2 * row + i % 2, at + i / 2 * K_GROUP_BYTES<Stored>))));
    }

    template <int GROUPS>
    __device__ void read_column(int column, unsigned at, Wide (&to)[GROUPS]) const {
#pragma unroll
        for (int i = 0; i < GROUPS; i++)
            to[i] = widen(*find(column_starts, column, at + i * K_GROUP_BYTES<Stored>));
    }

    // Waits for the next k group if it starts a stage, and returns its offset.
    __device__ unsigned begin_groups(const Ring &ring) const {
        if (group == 0)
            ring.wait_until_full();
        return ring.stage * p.stage_bytes + group * K_GROUP_BYTES<Stored>;
    }

    // The two warps of a tensor core fall into step, so neither covers the other's reads. Each
    // therefore leaves its last row of fragments for the next turn, and reads that turn's columns
    // meanwhile.
    template <bool IS_FIRST, int ROWS, int COLUMNS>
    __device__ void add_turn(F64Rows<Wide, 1, TURN_GROUPS> &row,
                             Wide (&columns)[COLUMNS][TURN_GROUPS], Ring &ring) {
        const unsigned at = begin_groups(ring);
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const auto before = row;
            read_row(i, at, row);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                if (i > 0 || !IS_FIRST)
                    before.add_products(columns[j], p.conjugate_b, sums, j, (i + ROWS - 1) % ROWS);
                if (i == 0)
                    read_column(j, at, columns[j]);
            }
        }
        group = (group + TURN_GROUPS) % (GETT_K_STEP_TERMS / 4);
        if (group == 0)
            ring.release(p.stages);
    }

    template <int ROWS, int COLUMNS> __device__ void add_turns(unsigned turns, Ring &ring) {
        F64Rows<Wide, 1, TURN_GROUPS> row = {};
        Wide columns[COLUMNS][TURN_GROUPS];
        add_turn<true, ROWS>(row, columns, ring);
#pragma unroll 1
        while (--turns > 0)
            add_turn<false, ROWS>(row, columns, ring);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            row.add_products(columns[j], p.conjugate_b, sums, j, ROWS - 1);
    }

    template <int ROWS, int COLUMNS> __device__ void add_last_group(const Ring &ring) {
        const unsigned at = begin_groups(ring);
        Wide columns[COLUMNS][1];
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            read_column(j, at, columns[j]);
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            F64Rows<Wide, 1, 1> row;
            read_row(i, at, row);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                row.add_products(columns[j], p.conjugate_b, sums, j, i);
        }
        group++;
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
        const unsigned groups = (terms + 3) / 4;
        if (groups >= TURN_GROUPS)
            add_turns<ROWS, COLUMNS>(groups / TURN_GROUPS, ring);
        if (groups % TURN_GROUPS)
            add_last_group<ROWS, COLUMNS>(ring);
        if (group > 0)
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
