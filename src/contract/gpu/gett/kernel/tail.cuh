// Adding up the pieces of a job in the tail. Each warp leaves its sums in global memory, and the
// one that finishes last adds them all in a fixed order. So no block waits for another, and the
// bits do not depend on which is last.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_TAIL_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_TAIL_CUH

#include "contract/gpu/gett/kernel/warp_tile.cuh"

// Calls visit(pair, offset) for each two of a lane's sums in the fragments that the tile uses.
template <class Sums, class Visit>
__device__ inline void for_each_pair(const WarpTile &tile, Sums &sums, Visit visit) {
#pragma unroll
    for (int i = 0; i < Sums::PARTS * Sums::ROWS * Sums::COLUMNS * 2; i++) {
        const int column = i / 2 % Sums::COLUMNS, row = i / 2 / Sums::COLUMNS % Sums::ROWS;
        if (16 * row < tile.rows.count && 8 * column < tile.columns.count)
            visit(sums.parts[i / 2 / Sums::COLUMNS / Sums::ROWS][row][column] + i % 2 * 2, 32 * i);
    }
}

// Returns whether this warp was the last. Its sums are then the whole job's.
template <class Stored>
__device__ inline bool join_pieces(const gett_tail_parameters &p, unsigned piece, unsigned warp,
                                   const WarpTile &tile, WarpSums<Stored> &sums) {
    constexpr unsigned WARPS = CONSUMER_THREADS / 32;
    constexpr unsigned PAIRS = GETT_WARP_SUMS(Element<Stored>::is_complex) / 2;
    const unsigned lane = threadIdx.x % 32;
    auto sums_of = [&](unsigned number) {
        return (double2 *)p.sums + (number * WARPS + warp) * PAIRS + lane;
    };
    double2 *const own = sums_of(piece);
    for_each_pair(tile, sums, [&](double *pair, int at) {
        __stcg(own + at, double2{pair[0], pair[1]});
    });
    __threadfence();
    __syncwarp();
    const unsigned job = take_digit(piece, p.jobs);
    const unsigned before = lane == 0 ? atomicAdd(p.finished + job * WARPS + warp, 1u) : 0;
    if (warp_uniform(before) + 1 < p.pieces_per_job)
        return false;
    __threadfence();
    __syncwarp();
    sums = {};
#pragma unroll 1
    for (unsigned i = 0; i < p.pieces_per_job; i++) {
        const double2 *const other = sums_of(i * p.jobs.value + job);
        for_each_pair(tile, sums, [&](double *pair, int at) {
            const double2 addend = __ldcg(other + at);
            pair[0] += addend.x;
            pair[1] += addend.y;
        });
    }
    return true;
}

#endif
