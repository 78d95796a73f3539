// Scattering a warp's sums to D, straight from its registers.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_STORE_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/gett/kernel/warp_tile.cuh"

// Stores the first `wanted` of a lane's results in one column. Eight lanes hold adjacent rows,
// which may straddle sectors, and L2 is slow to take a part of a sector. So with `aligns`, the
// lanes past the last sector boundary store each result one instruction later.
template <class Stored, int COUNT>
__device__ inline void store_column(const HintedEpilogue<Stored> &epilogue, Stored *d, int column,
                                    const int (&rows)[COUNT], int wanted,
                                    const Stored (&results)[COUNT], bool aligns) {
    constexpr unsigned IN_SECTOR = 32 / sizeof(Stored);
    const unsigned within =
        (unsigned((uintptr_t)d) / sizeof(Stored) + column + rows[0]) % IN_SECTOR;
    const bool late = aligns && threadIdx.x % 32 / 4 + IN_SECTOR - within > 8;
#pragma unroll
    for (int i = 0; i <= COUNT; i++) {
        const int now = min(i, COUNT - 1), before = max(i - 1, 0);
        const Stored result[1] = {late ? results[before] : results[now]};
        epilogue.store(
            result, [&](int) { return unsigned(i - late) < unsigned(wanted); },
            [&](int) { return (char *)(d + (column + (late ? rows[before] : rows[now]))); });
    }
}

// It goes a column at a time, since the planner makes the rows the role that is contiguous in D.
template <bool ADDS_C, class Stored>
__device__ inline void store_warp_tile(const gett_parameters &p, const Job &job,
                                       const WarpTile &tile, WarpSums<Stored> &sums) {
    constexpr int ROWS = 2 * WarpSums<Stored>::ROWS, COLUMNS = 2 * WarpSums<Stored>::COLUMNS;
    const unsigned lane = threadIdx.x % 32;

    // Each lane decodes two of the warp's rows and two of its columns, and shuffles fetch the rest.
    auto find = [&](int side, LineRange lines, Offsets(&found)[2]) {
        const unsigned first = job.first_line[side] + lines.first + lane;
        unsigned indices[2] = {first, first + 32};
        decode(p.indices, p.indices.ranges.line[side], indices, found);
    };
    Offsets found_rows[2] = {}, found_columns[2] = {};
    find(0, tile.rows, found_rows);
    find(1, tile.columns, found_columns);
    const int batch = decode(p.indices, p.indices.ranges.batch, job.batch).in[2];
    int row_offsets[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        row_offsets[i] = batch + __shfl_sync(~0u, found_rows[i / 4].in[2], 8 * (i % 4) + lane / 4);
    auto column_at = [&](int j) { return j / 2 * 8 + column_of<Stored>(lane, j % 2); };
    auto column_offset = [&](int j) {
        return __shfl_sync(~0u, found_columns[j / 8].in[2], column_at(j) % 32);
    };
    const int my_rows = int(tile.rows.count + 7 - lane / 4) / 8;

    const auto epilogue = HintedEpilogue<Stored>::for_warp(p.epilogue);
    auto combine_column = [&](int j, const Stored *c, Stored(&results)[ROWS]) {
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            results[i] = sums.get(i, j);
        epilogue.combine(
            results, ADDS_C,
            [&](int i) { return i < my_rows && column_at(j) < tile.columns.count; },
            [&](int i) { return (const char *)(c + row_offsets[i]); });
    };
    // All of C is read before any of D is written, so that the reads are in flight together.
    Stored results[COLUMNS][ROWS];
#pragma unroll
    for (int j = 0; ADDS_C && j < COLUMNS; j++)
        combine_column(j, (const Stored *)p.epilogue.c + column_offset(j), results[j]);
    Stored *const d = (Stored *)(p.epilogue.d + output_offset(p.scheduler, job));
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        const int offset = column_offset(j);
        if (column_at(j) >= tile.columns.count)
            continue;
        if constexpr (!ADDS_C)
            combine_column(j, nullptr, results[j]);
        store_column(epilogue, d, offset, row_offsets, my_rows, results[j],
                     p.store.aligns_to_sectors);
    }
}

#endif
