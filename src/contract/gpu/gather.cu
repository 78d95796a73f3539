// A GEMM kernel whose rows, columns and terms may lie anywhere. Eight warps gather the inputs'
// tiles into shared memory, and eight multiply them on the f64 tensor cores.

struct Offsets {
    int in[3]; // A, B and D
};

template <int COUNT>
__device__ inline void decode(const gather_parameters &p, digit_range digits,
                              unsigned (&indices)[COUNT], Offsets (&sums)[COUNT]) {
#pragma unroll 1
    for (int d = digits.first; d < digits.first + digits.count; d++) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int coordinate = int(take_digit(indices[i], p.digits[d].extent));
#pragma unroll
            for (int operand = 0; operand < 3; operand++)
                sums[i].in[operand] += coordinate * p.digits[d].stride[operand];
        }
    }
}

__device__ inline Offsets decode(const gather_parameters &p, digit_range digits, unsigned index) {
    unsigned indices[1] = {index};
    Offsets sums[1] = {};
    decode(p, digits, indices, sums);
    return sums[0];
}

template <class Stored> constexpr unsigned SLICE_BYTES = GATHER_SLICE_BYTES(sizeof(Stored));
template <class Stored> constexpr unsigned PANEL_BYTES = GATHER_PANEL_BYTES(sizeof(Stored));

// An element's address in the first stage.
template <class Stored>
__device__ inline unsigned place_of(const gather_side &side, unsigned line, unsigned term) {
    return ptx_shared_address(block_shared) + side.buffer + line / 16 * PANEL_BYTES<Stored> +
           term / 4 * SLICE_BYTES<Stored> + line % 16 * side.line_pitch +
           term % 4 * side.term_pitch;
}

struct Job {
    unsigned first_line[2], lines[2];
    unsigned batch, split, first_term, end_term;

    __device__ Job(const gather_parameters &p, unsigned number) {
        const unsigned near = take_digit(number, p.near_batches);
        unsigned strip = take_digit(number, p.tiles);
        batch = take_digit(number, p.far_batches) * p.near_batches.value + near;
        split = number;
        unsigned tile[2] = {take_digit(strip, p.strip_tiles)};
        tile[1] = take_digit(tile[0], strip == p.last_strip ? p.last_strip_width : p.strip_width) +
                  strip * p.strip_width.value;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            first_line[i] = tile[i] * p.side[i].tile_lines;
            lines[i] = min(p.side[i].tile_lines, p.side[i].lines - first_line[i]);
        }
        first_term = split * p.terms_per_split;
        end_term = min(p.terms, first_term + p.terms_per_split);
    }
};

// One thread's share of copying one input: one term, in every so many lines. Lines past the
// tensor's end are left as they are, since their sums are never stored.
template <class Stored> struct Gatherer {
    unsigned term, slot, target, copies;

    __device__ Gatherer(const gather_side &side, unsigned thread) {
        auto take_bits = [&](unsigned count) {
            const unsigned bits = thread & ((1u << count) - 1);
            thread >>= count;
            return bits;
        };
        term = take_bits(side.early_term_bits);
        slot = take_bits(side.early_line_bits);
        term |= take_bits(side.term_bits - side.early_term_bits) << side.early_term_bits;
        term <<= side.term_vector_log;
        slot |= thread << side.early_line_bits;
        target = place_of<Stored>(side, slot << side.line_vector_log, term);
    }

    static __device__ unsigned slot_bits(const gather_side &side) {
        static_assert(RING_COPYING_THREADS == 1 << 8);
        return 8 - side.term_bits;
    }

    // A slot's next few lines lie together in the table, so that one read fetches them.
    template <int INPUT>
    __device__ void start(const gather_parameters &p, const Job &job, int batch_offset,
                          unsigned thread, unsigned turn) {
        const gather_side &side = p.side[INPUT];
        const unsigned bits = slot_bits(side), vectors = job.lines[INPUT] >> side.line_vector_log;
        copies = (vectors + (1u << bits) - 1 - slot) >> bits;
        int *table = shared_at<int>(side.table) + turn * side.table_entries;
#pragma unroll 1
        for (unsigned i = thread; i < vectors; i += RING_COPYING_THREADS) {
            const unsigned copy = i >> bits, line = i << side.line_vector_log;
            const unsigned group = copy / GATHER_COPIES_AT_ONCE << bits | i - (copy << bits);
            table[group * GATHER_COPIES_AT_ONCE + copy % GATHER_COPIES_AT_ONCE] =
                batch_offset + decode(p, side.index, job.first_line[INPUT] + line).in[INPUT];
        }
    }

    template <int BYTES>
    __device__ void copy(const gather_side &side, unsigned stage, unsigned turn, int term_offset,
                         bool wanted) const {
        const unsigned bits = slot_bits(side);
        const unsigned pitch = PANEL_BYTES<Stored> << (bits + side.line_vector_log - 4);

        const int4 *lines = (int4 *)(shared_at<int>(side.table) + turn * side.table_entries) + slot;
        unsigned to = target + stage;
#pragma unroll 1
        for (int left = int(copies); left > 0; left -= GATHER_COPIES_AT_ONCE) {
            const int4 next = *lines;
            const int offsets[GATHER_COPIES_AT_ONCE] = {next.x, next.y, next.z, next.w};
            lines += 1u << bits;
#pragma unroll
            for (int i = 0; i < GATHER_COPIES_AT_ONCE; i++, to += pitch)
                if (i == 0 || i < left)
                    ptx_copy_async<BYTES>(
                        to, (const Stored *)side.data + (term_offset + offsets[i]), wanted);
        }
    }

    __device__ void feed(const gather_side &side, unsigned stage, unsigned turn, int term_offset,
                         bool wanted) const {
        if (sizeof(Stored) == 4 && side.copy_bytes == 4)
            copy<4>(side, stage, turn, term_offset, wanted);
        else if (sizeof(Stored) <= 8 && side.copy_bytes == 8)
            copy<8>(side, stage, turn, term_offset, wanted);
        else
            copy<16>(side, stage, turn, term_offset, wanted);
    }
};

template <class Stored> __device__ inline void gather_all(const gather_parameters &p) {
    const unsigned thread = threadIdx.x - RING_COMPUTING_THREADS;
    Gatherer<Stored> a(p.side[0], thread), b(p.side[1], thread);
    Ring ring;
    unsigned turn = 0;
    for (unsigned number = blockIdx.x; number < p.jobs; number += gridDim.x, turn ^= 1) {
        const Job job(p, number);
        const Offsets batch = decode(p, p.batch_index, job.batch);
        a.template start<0>(p, job, batch.in[0], thread, turn);
        b.template start<1>(p, job, batch.in[1], RING_COPYING_THREADS - 1 - thread, turn);
        ptx_sync_group(1, RING_COPYING_THREADS);
#pragma unroll 1
        for (unsigned first = job.first_term; first < job.end_term; first += GATHER_STEP_TERMS) {
            unsigned terms[2] = {first + a.term, first + b.term};
            const bool wanted[2] = {terms[0] < job.end_term, terms[1] < job.end_term};
            Offsets offsets[2] = {};
            decode(p, p.term_index, terms, offsets);
            ring.wait_until_empty();
            a.feed(p.side[0], ring.stage * p.stage_bytes, turn, offsets[0].in[0], wanted[0]);
            b.feed(p.side[1], ring.stage * p.stage_bytes, turn, offsets[1].in[1], wanted[1]);
            ptx_barrier_arrive_after_copies(ring.filled());
            ring.advance(p.stages);
        }
    }
    wait_for_copies();
}

// A warp's rows or columns within a tile.
struct Share {
    unsigned first, lines;

    __device__ Share(const gather_side &side, unsigned warp, unsigned tile_lines,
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
                                    const Stored (&values)[COUNT], bool contiguous) {
    constexpr unsigned IN_SECTOR = 32 / sizeof(Stored);
    const unsigned place = (unsigned((uintptr_t)d) / sizeof(Stored) + column + rows[0]) % IN_SECTOR;
    const bool late = contiguous && threadIdx.x % 32 / 4 + IN_SECTOR - place > 8;
#pragma unroll
    for (int i = 0; i <= COUNT; i++) {
        const int now = min(i, COUNT - 1), before = max(i - 1, 0);
        if (unsigned(i - late) < unsigned(wanted))
            d[column + (late ? rows[before] : rows[now])] = late ? values[before] : values[now];
    }
}

template <class Stored> struct Sums {
    static constexpr int PARTS = Element<Stored>::is_complex ? 2 : 1;
    static constexpr int ROWS = GATHER_ROW_FRAGMENTS(PARTS == 2),
                         COLUMNS = GATHER_COLUMN_FRAGMENTS(PARTS == 2);
    double parts[PARTS][ROWS][COLUMNS][4] = {};

    // Where a lane's first two rows and first two columns are. The rest are whole panels away.
    struct Starts {
        unsigned row[2], column[2];
    };

    static __device__ unsigned column_of(unsigned lane, unsigned second) {
        return second ? SECOND_COLUMN(lane, sizeof(Stored)) : lane % 4;
    }

    template <int USED_ROWS, int USED_COLUMNS, int SLICES>
    __device__ void add_slices(const gather_parameters &p, const Starts &starts, unsigned stage,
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
    __device__ void add_steps(const gather_parameters &p, const Starts &starts, Share rows,
                              Share columns, unsigned terms, Ring &ring) {
        if constexpr (USED_ROWS > 1 && USED_COLUMNS == COLUMNS)
            if (rows.lines <= 16 * (USED_ROWS - 1))
                return add_steps<USED_ROWS - 1, COLUMNS>(p, starts, rows, columns, terms, ring);
        if constexpr (USED_COLUMNS > 1)
            if (columns.lines <= 8 * (USED_COLUMNS - 1))
                return add_steps<USED_ROWS, USED_COLUMNS - 1>(p, starts, rows, columns, terms,
                                                              ring);
        constexpr int AT_ONCE = 2 / PARTS;
        const unsigned last_terms = terms % GATHER_STEP_TERMS;
#pragma unroll 1
        for (unsigned steps = terms / GATHER_STEP_TERMS; steps > 0; steps--) {
            ring.wait_until_full();
#pragma unroll
            for (unsigned slice = 0; slice < GATHER_STEP_TERMS / 4; slice += AT_ONCE)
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

    __device__ void add_all(const gather_parameters &p, const Job &job, Share rows, Share columns,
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

    // A column at a time: the rows are the role that D starts with, if either is.
    template <bool ADDS>
    __device__ void store(const gather_parameters &p, const Job &job, Share rows,
                          Share columns) const {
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
        const output_parameters &out = p.output;
        const Scaling<Stored> scale(out, held(alpha_of<Stored>(out)));
        Stored *const d = (Stored *)(out.d + job.split * p.split_stride);
        const int my_rows = int(rows.lines + 7 - lane / 4) / 8;
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++) {
            const unsigned column = j / 2 * 8 + column_of(lane, j % 2);
            const int offset = __shfl_sync(~0u, found_columns[j / 8].in[2], column % 32);
            if (column >= columns.lines)
                continue;
            Stored results[2 * ROWS];
#pragma unroll
            for (int i = 0; i < 2 * ROWS; i++) {
                const int at = 2 * (i % 2) + j % 2;
                results[i] = scale(make_value<Stored>(parts[0][i / 2][j / 2][at],
                                                      parts[PARTS - 1][i / 2][j / 2][at]));
                if (ADDS && i < my_rows)
                    results[i] = plus_beta_times(out, results[i],
                                                 ((const Stored *)out.c)[offset + row_offsets[i]]);
            }
            store_column(d, offset, row_offsets, my_rows, results, p.rows_are_contiguous);
        }
    }
};

template <class Stored> __device__ inline void compute_all(const gather_parameters &p) {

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
        for (unsigned first = job.first_term; first < job.end_term; first += GATHER_STEP_TERMS) {
            ring.wait_until_full();
            ring.release(p.stages);
        }
    }
}

template <class Stored>
__global__ void __launch_bounds__(RING_COMPUTING_THREADS + RING_COPYING_THREADS, 1)
    gather(const __grid_constant__ gather_parameters p) {
    Ring::build(p.stages, RING_COPYING_THREADS);
    __syncthreads();
    if (threadIdx.x >= RING_COMPUTING_THREADS) {
        ptx_lower_registers<40>();
        gather_all<Stored>(p);
    } else {
        ptx_raise_registers<216>();
        compute_all<Stored>(p);
    }
}
