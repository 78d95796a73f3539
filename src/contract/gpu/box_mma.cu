// The box kernel for work with many terms for each byte. The box's M, N and batch modes are
// flattened into rows, columns and batches, and warps multiply them on the tensor cores.

constexpr unsigned PADDING_ROW = 1u << BOX_EDGE_BITS, PADDING_COLUMN = 2u << BOX_EDGE_BITS;

template <class Stored, int ROWS, int COLUMNS> struct Unit {
    using Value = ValueOf<Stored>;
    using Sums = Fragments<Stored, ROWS, COLUMNS>;
    Sums fragments = {};
    unsigned batch, first_row, first_column;

    static __device__ void build_tables(const box_parameters &p, Team team) {
        const box_mma_parameters &mma = p.mma;
        build_table(p, team, mma.row_table, mma.row_index, mma.rows,
                    mma.row_units.value * 16 * ROWS, PADDING_ROW);
        build_table(p, team, mma.column_table, mma.column_index, mma.columns,
                    mma.column_units.value * 8 * COLUMNS, PADDING_COLUMN);
        build_table(p, team, mma.batch_table, mma.batch_index, mma.batches);
        build_term_table<Stored>(p, team, (p.terms + Sums::TERMS - 1) / Sums::TERMS * Sums::TERMS);
        if (mma.staging)
            Writer<Stored>::build_tables(p, team);
    }

    __device__ void locate(const box_mma_parameters &mma, unsigned number) {
        const unsigned rest = quotient(number, mma.column_units);
        batch = quotient(rest, mma.row_units);
        first_column = (number - rest * mma.column_units.value) * 8 * COLUMNS;
        first_row = (rest - batch * mma.row_units.value) * 16 * ROWS;
    }

    // A lane has every eighth row.
    __device__ const Place &row(const box_parameters &p, int index) const {
        return shared_at<Place>(p.mma.row_table)[first_row + 8 * index + threadIdx.x % 32 / 4];
    }

    __device__ const Place &column(const box_parameters &p, int fragment, unsigned within) const {
        return shared_at<Place>(p.mma.column_table)[first_column + 8 * fragment + within];
    }

    __device__ void multiply(const box_parameters &p, Term buffers) {
        const unsigned entry = shared_at<Place>(p.mma.batch_table)[batch].shared;
        FragmentStarts<ROWS, COLUMNS> starts;
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            starts.row[i / 2][i % 2] =
                buffers.a + split_offsets<Stored>(entry + row(p, i).shared).a;
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            starts.column[j] =
                buffers.b +
                split_offsets<Stored>(entry + column(p, j, threadIdx.x % 32 / 4).shared).b;
        unsigned term = 0;
#pragma unroll(sizeof(Sums) <= 512 ? 2 : 1)
        for (; term + Sums::TERMS <= p.terms; term += Sums::TERMS)
            fragments.template multiply<false>(p, starts, term);
        if (term < p.terms)
            fragments.template multiply<true>(p, starts, term);
    }

    __device__ void stage(const box_parameters &p) const {
        const unsigned start = p.mma.staging + shared_at<Place>(p.mma.batch_table)[batch].global;
        // Padding, which no tensor has, is marked by an offset of ~0.
        unsigned rows[2 * ROWS];
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            rows[i] = row(p, i).edge & PADDING_ROW ? ~0u : start + unsigned(row(p, i).global);
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++) {
            const Place at = column(p, j / 2, 2 * (threadIdx.x % 4) + j % 2);
#pragma unroll
            for (int i = 0; i < 2 * ROWS; i++)
                if (rows[i] != ~0u && !(at.edge & PADDING_COLUMN))
                    *shared_at<Value>(rows[i] + unsigned(at.global)) =
                        fragments.get(i / 2, j / 2, 2 * (i % 2) + j % 2);
        }
    }

    template <int WIDTH> struct alignas(WIDTH * sizeof(Stored)) Vector { Stored elements[WIDTH]; };

    // Stores WIDTH of the two columns that a lane has in each fragment, from number FIRST on.
    template <int FIRST, int WIDTH>
    __device__ void store(const box_parameters &p, const Corner &corner) const {
        const output_parameters &out = p.output;
        const Place entry = shared_at<Place>(p.mma.batch_table)[batch];
        Place columns[COLUMNS];
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            columns[j] = column(p, j, 2 * (threadIdx.x % 4) + FIRST);
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
            const Place at = row(p, i);
            const long long start = corner.offset[1] + entry.global + at.global;
            const unsigned edge = corner.edge[0] + entry.edge + at.edge;
            auto wanted = [&](int j) {
                return !((edge + columns[j].edge) & p.output_walk.edge_mask);
            };
            Value results[COLUMNS][WIDTH];
#pragma unroll
            for (int j = 0; j < COLUMNS * WIDTH; j++)
                results[j / WIDTH][j % WIDTH] = times_alpha<Value>(
                    out, fragments.get(i / 2, j / WIDTH, 2 * (i % 2) + FIRST + j % WIDTH));
            if (out.c) {
#pragma unroll
                for (int j = 0; j < COLUMNS; j++) {
                    Vector<WIDTH> c = {};
                    if (wanted(j))
                        c = *(const Vector<WIDTH> *)(out.c + start + columns[j].global);
#pragma unroll
                    for (int w = 0; w < WIDTH; w++)
                        results[j][w] = plus_beta_times(out, results[j][w], Value(c.elements[w]));
                }
            }
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                Vector<WIDTH> d;
#pragma unroll
                for (int w = 0; w < WIDTH; w++)
                    d.elements[w] = Stored(results[j][w]);
                if (wanted(j))
                    *(Vector<WIDTH> *)(out.d + start + columns[j].global) = d;
            }
        }
    }

    __device__ void finish(const box_parameters &p, const Corner &corner) {
        if (p.mma.staging) {
            stage(p);
        } else if (sizeof(Stored) < 16 && p.mma.paired_columns) {
            store<0, 2>(p, corner);
        } else {
            store<0, 1>(p, corner);
            store<1, 1>(p, corner);
        }
        fragments = {};
    }
};

template <class Stored>
__device__ inline void write_staged(const box_parameters &p, const Corner &corner) {
    using Value = ValueOf<Stored>;
    const Writer<Stored> writer(p, threadIdx.x);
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

template <class Stored, int ROWS, int COLUMNS, class Pipeline>
__device__ inline void run_units(const box_parameters &p, Pipeline &pipeline, unsigned warps) {
    using WarpUnit = Unit<Stored, ROWS, COLUMNS>;
    auto build_tables = [&] { WarpUnit::build_tables(p, {threadIdx.x, blockDim.x}); };
    for (Job job(p); job.left; job.next(p)) {
        // A job of several steps has no more than one unit a warp, so its sums carry over.
        WarpUnit unit;
        for (unsigned step = job.first_step; step < job.end_step; step++) {
            const Term buffers = pipeline.acquire(p, build_tables);
            const bool last = step + 1 == job.end_step;
            const Corner corner = last && !p.mma.staging ? job.output_corner(p) : Corner{};
#pragma unroll 1
            for (unsigned number = threadIdx.x / 32; number < p.mma.units; number += warps) {
                unit.locate(p.mma, number);
                unit.multiply(p, buffers);
                if (last)
                    unit.finish(p, corner);
            }
            pipeline.release(p);
        }
        if (p.mma.staging) {
            pipeline.synchronize();
            write_staged<Stored>(p, job.output_corner(p));
            if (job.left > 1)
                pipeline.synchronize();
        }
    }
}

template <class Stored, int ROWS, int COLUMNS, int BLOCKS>
__global__ void __launch_bounds__(BOX_MAX_THREADS, BLOCKS)
    box_mma(const __grid_constant__ box_parameters p) {
    SharedPipeline<Stored, 2> pipeline(p);
    run_units<Stored, ROWS, COLUMNS>(p, pipeline, blockDim.x / 32);
}

// With warps of its own for copying, so that one block can keep the tensor cores busy.
template <class Stored, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(BOX_MAX_THREADS + BOX_COPYING_THREADS, 1)
    box_mma_fed(const __grid_constant__ box_parameters p) {
    SplitPipeline pipeline;
    pipeline.build_barriers(p);
    Feeder<Stored, 2>::build_tables(p, {threadIdx.x, blockDim.x});
    Unit<Stored, ROWS, COLUMNS>::build_tables(p, {threadIdx.x, blockDim.x});
    __syncthreads();
    if (threadIdx.x >= BOX_MAX_THREADS) {
        ptx_lower_registers<56>();
        pipeline.feed_all<Stored>(p, threadIdx.x - BOX_MAX_THREADS);
    } else {
        ptx_raise_registers<224>();
        run_units<Stored, ROWS, COLUMNS>(p, pipeline, BOX_MAX_THREADS / 32);
    }
}
