// The box kernel for work with few terms for each byte, and for one input. Threads take D's box in
// D's own order and sum straight from shared memory; when the box is small, they share each sum.
#include "contract/gpu/box/kernel/loader.cuh"

// A thread's first term along the sum's first digit, and its first run of that digit.
struct SumShare {
    unsigned first_term, first_run;
};

template <class Stored, int INPUTS, int COUNT>
__device__ inline void add_terms(const box_parameters &p, Term buffers, SumShare share,
                                 const Place (&places)[COUNT], ValueOf<Stored> (&totals)[COUNT]) {
    using Value = ValueOf<Stored>;
    const box_elementwise_parameters &lanes = p.lanes;
    // Each step is summed apart, which keeps a long sum's error small.
    Value sums[COUNT];
    Term starts[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        sums[i] = empty_sum<Value>();
        starts[i] = buffers + split_offsets<Stored>(places[i].shared);
    }
    auto add_term = [&](Term term) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            Value a = Value(*shared_at<Stored>(starts[i].a + term.a));
            if constexpr (INPUTS == 1) {
                sums[i] = sums[i] + a;
            } else {
                Value b = Value(*shared_at<Stored>(starts[i].b + term.b));
                sums[i] = multiply_add(a, conjugate_if(b, p.output.conjugate_b), sums[i]);
            }
        }
    };
    if (lanes.run_length == 1) {
        add_term({});
    } else {
#pragma unroll 1
        for (unsigned run = share.first_run; run < p.terms; run += lanes.runs_at_once) {
            const Term start = shared_at<Term>(p.term_table)[run];
#pragma unroll(COUNT == 1 ? 4 : 1)
            for (unsigned k = share.first_term; k < lanes.run_length; k += lanes.run_threads.value)
                add_term({start.a + k * lanes.run_stride[0], start.b + k * lanes.run_stride[1]});
        }
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        totals[i] = totals[i] + sums[i];
}

// Leaves each output's whole sum with the first of its threads. Every thread takes part.
template <class Value>
__device__ inline void join_sums(const box_elementwise_parameters &lanes, unsigned part,
                                 Value &sum) {
    constexpr unsigned FAN_IN = 16;
    Value *mine = shared_at<Value>(lanes.scratch) + threadIdx.x;
#pragma unroll 1
    for (unsigned parts = lanes.sum_threads; parts > 1;) {
        *mine = sum;
        __syncthreads();
        const unsigned kept = (parts + FAN_IN - 1) / FAN_IN;
        if (part < kept)
            for (unsigned other = kept; part + other < parts; other += kept)
                sum = sum + mine[other * lanes.output_threads.value];
        parts = kept;
        if (parts > 1)
            __syncthreads();
    }
}

// A permutation needs no arithmetic, and for narrow types only this is quick enough.
template <class Stored>
__device__ inline void move_box(const box_parameters &p, const Writer<Stored> &writer,
                                unsigned buffer, const Corner &corner) {
    char *const to = writer.d + corner.offset[1];
    const unsigned from = buffer + writer.mine.shared * unsigned(sizeof(Stored));
    const unsigned edge = writer.mine.edge + corner.edge[0],
                   edge_mask = held(p.output_walk.edge_mask);
    auto move = [&](const Place &place, Stored value) {
        if (!((place.edge + edge) & edge_mask))
            *(Stored *)(to + place.global) = value;
    };
    auto read = [&](const Place &place) {
        return *shared_at<Stored>(from + place.shared * unsigned(sizeof(Stored)));
    };
    constexpr int AT_ONCE = sizeof(Stored) <= 4 ? 6 : 4;
    unsigned first = 0;
#pragma unroll 1
    for (; first + AT_ONCE <= writer.iterations; first += AT_ONCE) {
        Place places[AT_ONCE];
        Stored values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            places[i] = read_place(p.output_walk.table, first + i);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            values[i] = read(places[i]);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            move(places[i], values[i]);
    }
#pragma unroll 1
    for (; first < writer.iterations; first++) {
        const Place place = read_place(p.output_walk.table, first);
        move(place, read(place));
    }
}

template <class Stored, int INPUTS, int COUNT>
__device__ inline void run_elementwise(const box_parameters &p) {
    using Value = ValueOf<Stored>;
    const box_elementwise_parameters &lanes = p.lanes;
    SharedPipeline<Stored, INPUTS> pipeline(p);
    const unsigned part = quotient(threadIdx.x, lanes.output_threads);
    const unsigned first_run = quotient(part, lanes.run_threads);
    const SumShare share = {part - first_run * lanes.run_threads.value, first_run};
    Writer<Stored> writer(p, threadIdx.x - part * lanes.output_threads.value);
    if (part >= lanes.sum_threads)
        writer.iterations = 0;
    auto build_tables = [&] {
        build_job_table<true>(p, Team(0));
        writer.build_tables(p, Team(1));
        build_term_table<Stored>(p, Team(2), p.terms);
    };

    const epilogue_parameters &out = p.output;
    const bool only_moves = INPUTS == 1 && COUNT > 1 && lanes.run_length == 1 && p.steps == 1 &&
                            out.native && !out.c && !out.scaled && !out.conjugate_sum;

    // A job of several steps has no more than COUNT outputs a thread, so these carry over.
    Value totals[COUNT];
    auto clear = [&] {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            totals[i] = empty_sum<Value>();
    };
    clear();
    for (unsigned number = 0; number < count_jobs(p); number++) {
        const Job &job = job_at(p, number);
        Place places[COUNT];
        for (unsigned left = job.end_step - job.first_step; left > 0; left--) {
            const Term buffers = pipeline.acquire(p, build_tables);
            const Corner corner = COUNT > 1 ? job.outputs : Corner{};
            if (only_moves) {
                move_box(p, writer, buffers.a, corner);
                continue;
            }
#pragma unroll 1
            for (unsigned first = 0; first < writer.iterations; first += COUNT) {
                writer.find(p, first, places);
                add_terms<Stored, INPUTS>(p, buffers, share, places, totals);
                if (COUNT > 1 && left == 1) {
                    writer.write(p, corner, first, places, totals);
                    clear();
                }
            }
        }
        if constexpr (COUNT == 1) {
            join_sums(lanes, part, totals[0]);
            if (part == 0 && writer.iterations)
                writer.write(p, job.outputs, 0, places, totals);
            clear();
        }
    }
}

// COUNT is 1 if no thread has more than one output, and else BOX_OUTPUTS_AT_ONCE.
template <class Stored, int INPUTS, int COUNT, int BLOCKS>
__global__ void __launch_bounds__(BOX_MAX_THREADS, BLOCKS)
    box_elementwise(const __grid_constant__ box_parameters given) {
    run_elementwise<Stored, INPUTS, COUNT>(with_fixed_values(given));
}
