// The box kernel for work with many terms for each byte. The box's M, N and batch modes are
// flattened into rows, columns and batches, and warps multiply them on the tensor cores.
#include "contract/gpu/box/kernel/fragments.cuh"
#include "contract/gpu/box/kernel/loader.cuh"

constexpr unsigned PADDING_ROW = 1u << BOX_EDGE_BITS, PADDING_COLUMN = 2u << BOX_EDGE_BITS;

__device__ inline unsigned staging_start(const box_parameters &p, const Corner &corner) {
    return p.mma.staging +
           (p.mma.packed ? unsigned((uintptr_t)(p.output.d + corner.offset[1]) & 15) : 0);
}

template <class Stored, int ROWS, int COLUMNS> struct Unit {
    using Value = ValueOf<Stored>;
    using Sums = Fragments<Stored, ROWS, COLUMNS>;
    Sums fragments = {};
    unsigned batch, first_row, first_column;
    FragmentStarts<ROWS, COLUMNS> starts;

    static __device__ void build_tables(const box_parameters &p) {
        const box_mma_parameters &mma = p.mma;
        build_job_table<true>(p, Team(3));
        build_table(p, Team(0), mma.row_table, mma.row_index, mma.rows,
                    mma.row_units.value * 16 * ROWS, PADDING_ROW);
        build_table(p, Team(4), mma.column_table, mma.column_index, mma.columns,
                    mma.column_units.value * 8 * COLUMNS, PADDING_COLUMN);
        build_table(p, Team(5), mma.batch_table, mma.batch_index, mma.batches);
        build_term_table<Stored>(p, Team(2), (p.terms / Sums::TERMS + 1) * Sums::TERMS);
        if (mma.staging)
            Writer<Stored>::build_tables(p, Team(6));
    }

    // A lane has every eighth row.
    __device__ const Place &row(const box_parameters &p, int index) const {
        return shared_at<Place>(p.mma.row_table)[first_row + 8 * index + threadIdx.x % 32 / 4];
    }

    // The first or second column that the lanes with this remainder by 4 have in a fragment.
    __device__ const Place &column(const box_parameters &p, int fragment, unsigned lane,
                                   unsigned second) const {
        const unsigned within = p.mma.paired_columns ? 2 * (lane % 4) + second
                                : second             ? SECOND_COLUMN(lane, sizeof(Stored))
                                                     : lane % 4;
        return shared_at<Place>(p.mma.column_table)[first_column + 8 * fragment + within];
    }

    __device__ void locate(const box_parameters &p, unsigned number) {
        first_column = take_digit(number, p.mma.column_units) * 8 * COLUMNS;
        first_row = take_digit(number, p.mma.row_units) * 16 * ROWS;
        batch = number;
        const unsigned entry = shared_at<Place>(p.mma.batch_table)[batch].shared;
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            starts.row[i / 2][i % 2] = split_offsets<Stored>(entry + row(p, i).shared).a;
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            starts.column[j] =
                split_offsets<Stored>(entry +
                                      column(p, j, threadIdx.x / 8, threadIdx.x / 4 % 2).shared)
                    .b;
    }

    __device__ void multiply(const box_parameters &p, Term buffers) {
        const unsigned slices = p.terms / Sums::TERMS;
        auto terms = Sums::find(p, buffers, 0);
#pragma unroll(sizeof(Sums) <= 256 ? 2 : 1)
        for (unsigned slice = 0; slice < slices; slice++) {
            const auto next = Sums::find(p, buffers, slice + 1);
            fragments.template multiply<false>(p, starts, terms);
            terms = next;
        }
        if (p.terms % Sums::TERMS)
            fragments.template multiply<true>(p, starts, terms);
    }

    template <bool PACKED>
    __device__ void stage(const box_parameters &p, const Corner &corner) const {
        const unsigned start =
            staging_start(p, corner) + shared_at<Place>(p.mma.batch_table)[batch].global;
        const Scaling<Value> scale(p.output, held(alpha_of<Value>(p.output)));
        // Padding repeats the first row or column, so it writes the same values to the same places.
        unsigned rows[2 * ROWS], columns[2 * COLUMNS];
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            rows[i] = start + unsigned(row(p, i).global);
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++)
            columns[j] = unsigned(column(p, j / 2, threadIdx.x, j % 2).global);
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++) {
#pragma unroll
            for (int i = 0; i < 2 * ROWS; i++) {
                const Value sum = fragments.get(i / 2, j / 2, 2 * (i % 2) + j % 2);
                if constexpr (PACKED)
                    *shared_at<Stored>(rows[i] + columns[j]) = Stored(scale(sum));
                else
                    *shared_at<Value>(rows[i] + columns[j]) = sum;
            }
        }
    }

    template <int WIDTH> struct alignas(WIDTH * sizeof(Stored)) Vector { Stored elements[WIDTH]; };

    // Stores a row at a time, so that the parts of a sector reach L2 together. WIDTH is 2 if a
    // lane's two columns in a fragment are paired.
    template <int WIDTH>
    __device__ void store(const box_parameters &p, const Corner &corner) const {
        constexpr int PIECES = 2 * COLUMNS / WIDTH;
        const epilogue_parameters &out = p.output;
        const Scaling<Value> scale(out, held(alpha_of<Value>(out)));
        char *const d = held_pointer(out.d + corner.offset[1]);
        const unsigned edge_mask = held(p.output_walk.edge_mask);
        const Place entry = shared_at<Place>(p.mma.batch_table)[batch];
        const Place *const first_columns[2] = {&column(p, 0, threadIdx.x, 0),
                                               &column(p, 0, threadIdx.x, 1)};
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
            const Place at = row(p, i);
            const long long start = entry.global + at.global;
            const unsigned edge = corner.edge[0] + entry.edge + at.edge;
            auto place_of = [&](int piece) -> const Place & {
                return first_columns[piece * WIDTH % 2][piece * WIDTH / 2 * 8];
            };
            auto wanted = [&](int piece) { return !((edge + place_of(piece).edge) & edge_mask); };
            Value results[PIECES][WIDTH];
#pragma unroll
            for (int j = 0; j < 2 * COLUMNS; j++)
                results[j / WIDTH][j % WIDTH] =
                    scale(fragments.get(i / 2, j / 2, 2 * (i % 2) + j % 2));
            if (out.c) {
#pragma unroll
                for (int j = 0; j < PIECES; j++) {
                    Vector<WIDTH> c = {};
                    if (wanted(j))
                        c = *(const Vector<WIDTH> *)(out.c + corner.offset[1] + start +
                                                     place_of(j).global);
#pragma unroll
                    for (int w = 0; w < WIDTH; w++)
                        results[j][w] = plus_beta_times(out, results[j][w], Value(c.elements[w]));
                }
            }
            long long offsets[PIECES];
            bool inside[PIECES];
#pragma unroll
            for (int j = 0; j < PIECES; j++) {
                offsets[j] = place_of(j).global;
                inside[j] = wanted(j);
            }
#pragma unroll
            for (int j = 0; j < PIECES; j++) {
                Vector<WIDTH> stored;
#pragma unroll
                for (int w = 0; w < WIDTH; w++)
                    stored.elements[w] = Stored(results[j][w]);
                if (inside[j])
                    *(Vector<WIDTH> *)(d + start + offsets[j]) = stored;
            }
        }
    }

    __device__ void finish(const box_parameters &p, const Corner &corner) const {
        if (sizeof(Stored) < 16 && p.mma.packed) {
            stage<true>(p, corner);
        } else if (p.mma.staging) {
            stage<false>(p, corner);
        } else if (sizeof(Stored) < 16 && p.mma.paired_columns) {
            store<2>(p, corner);
        } else {
            store<1>(p, corner);
        }
    }
};

template <class Stored>
__device__ inline void write_staged(const box_parameters &p, const Corner &corner,
                                    const Writer<Stored> &writer) {
    using Value = ValueOf<Stored>;
#pragma unroll 1
    for (unsigned first = 0; first < writer.iterations; first += BOX_OUTPUTS_AT_ONCE) {
        Place places[BOX_OUTPUTS_AT_ONCE];
        Value sums[BOX_OUTPUTS_AT_ONCE];
        writer.find(p, first, places);
#pragma unroll
        for (int i = 0; i < BOX_OUTPUTS_AT_ONCE; i++)
            sums[i] = shared_at<Value>(p.mma.staging)[places[i].shared];
        writer.write(p, corner, first, places, sums);
    }
}

// Copies the bytes from `begin` to `end` of an aligned chunk in pieces that grow and then shrink.
template <int BYTES>
__device__ inline void write_part(char *to, unsigned from, int &begin, int end) {
    auto write_piece_if = [&](bool aligns) {
        if (aligns && begin + BYTES <= end) {
            *(Chunk<BYTES> *)(to + begin) = *shared_at<Chunk<BYTES>>(from + begin);
            begin += BYTES;
        }
    };
    write_piece_if(begin & BYTES);
    if constexpr (BYTES < 8)
        write_part<2 * BYTES>(to, from, begin, end);
    write_piece_if(true);
}

template <class Stored>
__device__ inline void write_packed(const box_parameters &p, const Corner &corner,
                                    const Writer<Stored> &writer) {
    const box_walk &walk = p.output_walk;
    char *const start = writer.d + corner.offset[1];
    const unsigned staged =
        staging_start(p, corner) + writer.mine.shared * unsigned(sizeof(Stored));
#pragma unroll 2
    for (unsigned i = 0; i < writer.iterations; i++) {
        const Place place = read_place(walk.table, i);
        const unsigned edge = writer.mine.edge + place.edge;
        const unsigned from = (staged + place.shared * unsigned(sizeof(Stored))) & ~15u;
        const int shift = int((uintptr_t)(start + place.global) & 15);
        char *const to = start + place.global - shift;
        int begin = edge & walk.run_mask ? 0 : shift;
        const int end = min(16, chunk_end<Stored>(walk, to + shift, edge + corner.edge[0]));
        if (end - begin == 16)
            *(uint4 *)to = *shared_at<uint4>(from);
        else if (end > begin)
            write_part<sizeof(Stored) < 16 ? sizeof(Stored) : 8>(to, from, begin, end);
    }
}

template <class Stored, int ROWS, int COLUMNS, class Pipeline>
__device__ inline void run_units(const box_parameters &p, Pipeline &pipeline, unsigned warps) {
    using WarpUnit = Unit<Stored, ROWS, COLUMNS>;
    auto build_tables = [&] { WarpUnit::build_tables(p); };
    const unsigned warp = held(threadIdx.x / 32);
    for (unsigned index = 0; index < count_jobs(p); index++) {
        const Job &job = job_at(p, index);
        const unsigned steps = held(job.end_step - job.first_step), units = p.mma.units;
        Term buffers;
        // A job of several steps has no more than one unit a warp, and so takes one pass.
#pragma unroll 1
        for (unsigned number = warp; number < max(units, warps); number += warps) {
            WarpUnit unit;
#pragma unroll 1
            for (unsigned step = 0; step < steps; step++) {
                if (number == warp)
                    buffers = pipeline.acquire(p, build_tables);
                if (number < units && step == 0)
                    unit.locate(p, number);
                if (number < units)
                    unit.multiply(p, buffers);
                if (number + warps >= units)
                    pipeline.release(p);
            }
            if (number < units)
                unit.finish(p, Corner(job.outputs));
        }
        if (p.mma.staging) {
            const Writer<Stored> writer(p, threadIdx.x);
            pipeline.synchronize();
            if (sizeof(Stored) < 16 && p.mma.packed)
                write_packed(p, Corner(job.outputs), writer);
            else
                write_staged(p, Corner(job.outputs), writer);
            if (index + 1 < count_jobs(p))
                pipeline.synchronize();
        }
    }
}

template <class Stored, int ROWS, int COLUMNS, int BLOCKS>
__global__ void __launch_bounds__(BOX_MAX_THREADS, BLOCKS)
    box_mma(const __grid_constant__ box_parameters given) {
    const box_parameters &p = with_fixed_values(given);
    SharedPipeline<Stored, 2> pipeline(p);
    run_units<Stored, ROWS, COLUMNS>(p, pipeline, blockDim.x / 32);
}

// With warps of its own for copying, so that one block can keep the tensor cores busy.
template <class Stored, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(BOX_MAX_THREADS + PRODUCER_THREADS, 1)
    box_mma_ws(const __grid_constant__ box_parameters given) {
    const box_parameters &p = with_fixed_values(given);
    SplitPipeline pipeline;
    pipeline.build_barriers(p);
    Feeder<Stored, 2>::build_tables(p);
    Unit<Stored, ROWS, COLUMNS>::build_tables(p);
    __syncthreads();
    if (threadIdx.x >= BOX_MAX_THREADS) {
        ptx_lower_registers<48>();
        pipeline.feed_all<Stored>(p, threadIdx.x - BOX_MAX_THREADS);
    } else {
        ptx_raise_registers<208>();
        run_units<Stored, ROWS, COLUMNS>(p, pipeline, BOX_MAX_THREADS / 32);
    }
}
