// The mma kernels flatten a box's M, N and batch modes into rows, columns and batch entries. A warp
// tile is ROWS x COLUMNS fragments of 16 x 8 sums, within one batch entry.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_WARP_TILE_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_WARP_TILE_CUH

#include "contract/gpu/box/kernel/index.cuh"

// The edge words of the rows and columns that only fill up a warp tile.
constexpr unsigned PADDING_ROW = 1u << BOX_EDGE_BITS, PADDING_COLUMN = 2u << BOX_EDGE_BITS;

template <class Stored, int ROWS, int COLUMNS> struct WarpTile {
    unsigned batch, first_row, first_column;

    static __device__ void build_tables(const box_parameters &p) {
        const box_warp_tiles &tiles = p.warp_tiles;
        build_table(p, TableShare(0), tiles.row_table, tiles.row_index, tiles.rows,
                    tiles.along_rows.value * 16 * ROWS, PADDING_ROW);
        build_table(p, TableShare(4), tiles.column_table, tiles.column_index, tiles.columns,
                    tiles.along_columns.value * 8 * COLUMNS, PADDING_COLUMN);
        build_table(p, TableShare(5), tiles.batch_table, tiles.batch_index, tiles.batches);
    }

    __device__ void select(const box_warp_tiles &p, unsigned number) {
        first_column = take_digit(number, p.along_columns) * 8 * COLUMNS;
        first_row = take_digit(number, p.along_rows) * 16 * ROWS;
        batch = number;
    }

    __device__ const Position &batch_entry(const box_warp_tiles &p) const {
        return shared_at<Position>(p.batch_table)[batch];
    }

    // A lane holds every eighth row, so `index` is under 2 * ROWS.
    __device__ const Position &row(const box_warp_tiles &p, int index) const {
        return shared_at<Position>(p.row_table)[first_row + 8 * index + threadIdx.x % 32 / 4];
    }

    // The first or second of the two columns that a lane holds in a fragment.
    __device__ const Position &column(const box_warp_tiles &p, int fragment, unsigned lane,
                                      unsigned second) const {
        const unsigned within = p.paired_columns ? 2 * (lane % 4) + second
                                : second         ? SECOND_COLUMN(lane, sizeof(Stored))
                                                 : lane % 4;
        return shared_at<Position>(p.column_table)[first_column + 8 * fragment + within];
    }
};

#endif
