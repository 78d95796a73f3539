// The box kernel for one input, and for products with few terms for each byte. Threads take the
// elements of D's box in D's own order. If the box is small, several threads share each sum.
#include "contract/gpu/box/kernel/main_loop_elementwise.cuh"
#include "contract/gpu/box/kernel/scheduler.cuh"
#include "contract/gpu/box/kernel/store.cuh"

template <class Stored, int INPUTS, int COUNT>
__device__ inline void run_jobs(const box_parameters &p) {
    using Value = ValueOf<Stored>;
    const box_elementwise_parameters &own = p.main_loop.elementwise;
    MultistagePipeline<Stored, INPUTS> pipeline(p);
    const SumShare share(own);
    BoxWriter<Stored> writer(p, threadIdx.x - share.number * own.output_threads.value);
    if (share.number >= own.sum_threads)
        writer.iterations = 0;
    auto build_tables = [&] {
        build_job_table<true>(p.scheduler, TableShare(0));
        writer.build_tables(p, TableShare(1));
        build_term_table<Stored>(p, TableShare(2), p.main_loop.terms);
    };
    const bool only_permutes = INPUTS == 1 && COUNT > 1 && own.inner_terms == 1 &&
                               p.scheduler.k_steps == 1 && epilogue_is_identity(p.epilogue);

    // In a job of several k steps a thread has at most COUNT outputs, so these last for the job.
    Value totals[COUNT];
    auto clear = [&] {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            totals[i] = empty_sum<Value>();
    };
    clear();
    for (unsigned index = 0; index < count_jobs(p.scheduler); index++) {
        const Job &job = job_at(p.scheduler, index);
        Position positions[COUNT];
        for (unsigned left = job.end_k_step - job.first_k_step; left > 0; left--) {
            const InputOffsets buffers = pipeline.acquire(p, build_tables);
            const Origin origin = COUNT > 1 ? job.outputs : Origin{};
            if (only_permutes) {
                writer.copy_from(p, origin, buffers.a);
                continue;
            }
#pragma unroll 1
            for (unsigned first = 0; first < writer.iterations; first += COUNT) {
                writer.find(p, first, positions);
                add_k_step<Stored, INPUTS>(p.main_loop, buffers, share, positions, totals);
                if (COUNT > 1 && left == 1) {
                    writer.write(p, origin, first, positions, totals);
                    clear();
                }
            }
        }
        if constexpr (COUNT == 1) {
            join_sums(own, share, totals[0]);
            if (share.number == 0 && writer.iterations)
                writer.write(p, job.outputs, 0, positions, totals);
            clear();
        }
    }
}

// COUNT is 1 if no thread has more than one output, and else BOX_OUTPUTS_AT_ONCE.
template <class Stored, int INPUTS, int COUNT, int BLOCKS>
__global__ void __launch_bounds__(BOX_MAX_THREADS, BLOCKS)
    box_elementwise(const __grid_constant__ box_parameters given) {
    run_jobs<Stored, INPUTS, COUNT>(specialized(given));
}
