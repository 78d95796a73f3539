// The part of a tile that one consumer warp sums, and the registers that hold it.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_WARP_TILE_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_WARP_TILE_CUH

#include "contract/gpu/device/mma_f64.cuh"
#include "contract/gpu/device/scheduler.cuh"
#include "contract/gpu/gett/kernel/index.cuh"

// A warp's lines along one side, counted from the tile's first. A short tile may leave it none.
struct LineRange {
    unsigned first, count;

    __device__ LineRange(const gett_warp_layout &p, unsigned warp, unsigned tile_lines,
                         unsigned fragment_lines) {
        const unsigned mask = (1u << p.count_log) - 1, number = warp >> p.shift & mask;
        const unsigned fragments = (tile_lines + fragment_lines - 1) / fragment_lines;
        const unsigned each = fragments >> p.count_log, warps_with_more = fragments & mask;
        first = (number * each + min(number, warps_with_more)) * fragment_lines;
        const unsigned most = (each + (number < warps_with_more)) * fragment_lines;
        count = min(most, max(tile_lines, first) - first);
    }
};

struct WarpTile {
    LineRange rows, columns;

    __device__ WarpTile(const gett_parameters &p, const Job &job, unsigned warp)
        : rows(p.warps[0], warp, job.lines[0], 16), columns(p.warps[1], warp, job.lines[1], 8) {}

    __device__ bool is_empty() const {
        return !rows.count || !columns.count;
    }
};

template <class Stored>
using WarpSums = F64Sums<Stored, GETT_ROW_FRAGMENTS(Element<Stored>::is_complex),
                         GETT_COLUMN_FRAGMENTS(Element<Stored>::is_complex)>;

// Which of a fragment's columns is a lane's first or second.
template <class Stored> __device__ inline unsigned column_of(unsigned lane, unsigned second) {
    return second ? SECOND_COLUMN(lane, sizeof(Stored)) : lane % 4;
}

#endif
