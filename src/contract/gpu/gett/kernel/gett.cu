// A GEMM kernel whose rows, columns and terms may lie anywhere. Eight warps gather the inputs'
// tiles into shared memory, and eight multiply them on the f64 tensor cores.
#include "contract/gpu/device/mma_f64.cuh"
#include "contract/gpu/gett/kernel/loader.cuh"

// A warp's rows or columns within a tile.
struct Share {
    unsigned first, lines;

    __device__ Share(const gett_side &side, unsigned warp, unsigned tile_lines,
                     unsigned fragment_lines) {
        const unsigned place = warp >> side.warp_shift & side.warp_mask;
        first = (place * side.fragments_each + min(place, side.warps_with_more)) * fragment_lines;
        const unsigned most =
            (side.fragments_each + (place < side.warps_with_more)) * fragment_lines;
        lines = min(most, max(tile_lines, first) - first);
    }
};

// Eight lanes have neighbouring rows, which may straddle sectors, and L2 takes parts of sectors
// slowly. So the lanes past the last boundary store each value one instruction later.
template <class Stored, int COUNT>
__device__ inline void store_column(Stored *d, int column, const int (&rows)[COUNT], int wanted,
                                    const Stored (&values)[COUNT], bool shifts) {
    constexpr unsigned IN_SECTOR = 32 / sizeof(Stored);
    const unsigned place = (unsigned((uintptr_t)d) / sizeof(Stored) + column + rows[0]) % IN_SECTOR;
    const bool late = shifts && threadIdx.x % 32 / 4 + IN_SECTOR - place > 8;
#pragma unroll
    for (int i = 0; i <= COUNT; i++) {
        const int now = min(i, COUNT - 1), before = max(i - 1, 0);
        if (unsigned(i - late) < unsigned(wanted))
            d[column + (late ? rows[before] : rows[now])] = late ? values[before] : values[now];
    }
}

template <class Stored> struct Sums {
    static constexpr int PARTS = Element<Stored>::is_complex ? 2 : 1;
    static constexpr int ROWS = GETT_ROW_FRAGMENTS(PARTS == 2),
                         COLUMNS = GETT_COLUMN_FRAGMENTS(PARTS == 2);
    double parts[PARTS][ROWS][COLUMNS][4] = {};

    // Where a lane's first two rows and first two columns are. The rest are whole panels away.
    struct Starts {
        unsigned row[2], column[2];
    };

    static __device__ unsigned column_of(unsigned lane, unsigned second) {
        return second ? SECOND_COLUMN(lane, sizeof(Stored)) : lane % 4;
    }

    template <int USED_ROWS, int USED_COLUMNS, int SLICES>
    __device__ void add_slices(const gett_parameters &p, const Starts &starts, unsigned stage,
                               unsigned first_slice) {
        auto find = [&](const unsigned(&first)[2], int index, int slice) {
            return (const Stored *)__cvta_shared_to_generic(
                first[index % 2] + stage + (first_slice + slice) * SLICE_BYTES<Stored> +
                index / 2 * PANEL_BYTES<Stored>);
        };
        Widened<Stored, USED_ROWS, SLICES> rows;
#pragma unroll
        for (int i = 0; i < 2 * USED_ROWS * SLICES; i++)
            rows.set(i / SLICES, i % SLICES,
                     read_by_parts(find(starts.row, i / SLICES, i % SLICES)));
#pragma unroll
        for (int j = 0; j < USED_COLUMNS; j++) {
            Stored column[SLICES];
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++)
                column[slice] = *find(starts.column, j, slice);
            rows.add_products(column, p.output.conjugate_b, parts, j);
        }
    }

    // Each size of share has a loop of its own, which the compiler can schedule tightly.
    template <int USED_ROWS = ROWS, int USED_COLUMNS = COLUMNS>
    __device__ void add_steps(const gett_parameters &p, const Starts &starts, Share rows,
                              Share columns, unsigned terms, Ring &ring) {
        if constexpr (USED_ROWS > 1 && USED_COLUMNS == COLUMNS)
            if (rows.lines <= 16 * (USED_ROWS - 1))
                return add_steps<USED_ROWS - 1, COLUMNS>(p, starts, rows, columns, terms, ring);
        if constexpr (USED_COLUMNS > 1)
            if (columns.lines <= 8 * (USED_COLUMNS - 1))
                return add_steps<USED_ROWS, USED_COLUMNS - 1>(p, starts, rows, columns, terms,
                                                              ring);
        constexpr int AT_ONCE = 2 / PARTS;
        const unsigned last_terms = terms % GETT_K_STEP_TERMS;
#pragma unroll 1
        for (unsigned steps = terms / GETT_K_STEP_TERMS; steps > 0; steps--) {
            ring.wait_until_full();
#pragma unroll
            for (unsigned slice = 0; slice < GETT_K_STEP_TERMS / 4; slice += AT_ONCE)
                add_slices<USED_ROWS, USED_COLUMNS, AT_ONCE>(p, starts, ring.stage * p.stage_bytes,
                                                             slice);
            ring.release(p.stages);
        }
        if (last_terms == 0)
            return;
        ring.wait_until_full();
#pragma unroll 1
        for (unsigned slice = 0; 4 * slice < last_terms; slice++)
            add_slices<USED_ROWS, USED_COLUMNS, 1>(p, starts, ring.stage * p.stage_bytes, slice);
        ring.release(p.stages);
    }

    __device__ void add_all(const gett_parameters &p, const Job &job, Share rows, Share columns,
                            Ring &ring) {
        const unsigned lane = threadIdx.x % 32, column = column_of(lane / 8, lane / 4 % 2);
        Starts starts;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            starts.row[i] = place_of<Stored>(p.side[0], rows.first + 8 * i + lane / 4, lane % 4);
            starts.column[i] =
                place_of<Stored>(p.side[1], columns.first + 8 * i + column, lane % 4);
        }
        add_steps(p, starts, rows, columns, job.end_term - job.first_term, ring);
    }

    // By a lane's own rows and columns.
    __device__ Stored get(int i, int j) const {
        const int at = 2 * (i % 2) + j % 2;
        return make_value<Stored>(parts[0][i / 2][j / 2][at], parts[PARTS - 1][i / 2][j / 2][at]);
    }

    __device__ void set(int i, int j, Stored value) {
        parts[PARTS - 1][i / 2][j / 2][2 * (i % 2) + j % 2] = imag_part(value);
        parts[0][i / 2][j / 2][2 * (i % 2) + j % 2] = real_part(value);
    }

    // A column at a time: the rows are the role that D starts with, if either is.
    template <bool ADDS>
    __device__ void store(const gett_parameters &p, const Job &job, Share rows, Share columns) {
        const unsigned lane = threadIdx.x % 32;
        auto find = [&](int side, Share share, Offsets(&found)[2]) {
            const unsigned first = job.first_line[side] + share.first + lane;
            unsigned indices[2] = {first, first + 32};
            decode(p, p.side[side].index, indices, found);
        };
        Offsets found_rows[2] = {}, found_columns[2] = {};
        find(0, rows, found_rows);
        find(1, columns, found_columns);
        const int batch = decode(p, p.batch_index, job.batch).in[2];
        int row_offsets[2 * ROWS];
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            row_offsets[i] =
                batch + __shfl_sync(~0u, found_rows[i / 4].in[2], 8 * (i % 4) + lane / 4);
        const epilogue_parameters &out = p.output;
        auto column_at = [&](int j) { return j / 2 * 8 + column_of(lane, j % 2); };
        auto column_offset = [&](int j) {
            return __shfl_sync(~0u, found_columns[j / 8].in[2], column_at(j) % 32);
        };
        const int my_rows = int(rows.lines + 7 - lane / 4) / 8;
        const Scaling<Stored> scale(out, held(alpha_of<Stored>(out)));
        // All of C is read before any of D is written, so that the reads are in flight together.
#pragma unroll
        for (int j = 0; ADDS && j < 2 * COLUMNS; j++) {
            const Stored *c = (const Stored *)out.c + column_offset(j);
#pragma unroll
            for (int i = 0; i < 2 * ROWS; i++) {
                const bool wanted = i < my_rows && column_at(j) < columns.lines;
                set(i, j,
                    plus_beta_times(out, scale(get(i, j)), wanted ? c[row_offsets[i]] : Stored{}));
            }
        }
        Stored *const d = (Stored *)(out.d + job.split * p.split_stride);
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++) {
            const int offset = column_offset(j);
            if (column_at(j) >= columns.lines)
                continue;
            Stored results[2 * ROWS];
#pragma unroll
            for (int i = 0; i < 2 * ROWS; i++)
                results[i] = ADDS ? get(i, j) : scale(get(i, j));
            store_column(d, offset, row_offsets, my_rows, results, p.shifts_stores);
        }
    }
};

template <class Stored> __device__ inline void compute_all(const gett_parameters &p) {
    const unsigned warp = held(threadIdx.x / 32);
    Ring ring;
    for (unsigned number = blockIdx.x; number < p.jobs; number += gridDim.x) {
        const Job job(p, number);
        const Share rows(p.side[0], warp, job.lines[0], 16);
        const Share columns(p.side[1], warp, job.lines[1], 8);
        if (rows.lines && columns.lines) {
            Sums<Stored> sums;
            sums.add_all(p, job, rows, columns, ring);
            if (p.output.c)
                sums.template store<true>(p, job, rows, columns);
            else
                sums.template store<false>(p, job, rows, columns);
            continue;
        }
        for (unsigned first = job.first_term; first < job.end_term; first += GETT_K_STEP_TERMS) {
            ring.wait_until_full();
            ring.release(p.stages);
        }
    }
}

template <class Stored>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    gett(const __grid_constant__ gett_parameters p) {
    Ring::build(p.stages, PRODUCER_THREADS);
    __syncthreads();
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<40>();
        gett_all<Stored>(p);
    } else {
        ptx_raise_registers<216>();
        compute_all<Stored>(p);
    }
}
