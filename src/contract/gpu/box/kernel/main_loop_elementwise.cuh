// The elementwise kernel's arithmetic: each thread sums elements of D straight from shared memory.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_ELEMENTWISE_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_MAIN_LOOP_ELEMENTWISE_CUH

#include "contract/gpu/box/kernel/main_loop.cuh"

// Which terms a thread takes, where several share a sum. See box_elementwise_parameters.
struct SumShare {
    unsigned number; // among the sum's threads; from sum_threads on, the thread is idle
    unsigned first_inner, first_outer;

    __device__ explicit SumShare(const box_elementwise_parameters &p)
        : number(quotient(threadIdx.x, p.output_threads)) {
        first_outer = quotient(number, p.inner_threads);
        first_inner = number - first_outer * p.inner_threads.value;
    }
};

// Adds one k step to the totals of the elements of D at `positions`.
template <class Stored, int INPUTS, int COUNT>
__device__ inline void add_k_step(const box_main_loop_parameters &p, InputOffsets buffers,
                                  SumShare share, const Position (&positions)[COUNT],
                                  ValueOf<Stored> (&totals)[COUNT]) {
    using Value = ValueOf<Stored>;
    const box_elementwise_parameters &own = p.elementwise;
    // Summing each k step apart keeps a long sum's rounding error small.
    Value sums[COUNT];
    InputOffsets starts[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        sums[i] = empty_sum<Value>();
        starts[i] = buffers + unpack_offsets<Stored>(positions[i].shared);
    }
    auto add_term = [&](InputOffsets term) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            Value a = Value(*shared_at<Stored>(starts[i].a + term.a));
            if constexpr (INPUTS == 1) {
                sums[i] = sums[i] + a;
            } else {
                Value b = Value(*shared_at<Stored>(starts[i].b + term.b));
                sums[i] = multiply_add(a, conjugate_if(b, p.conjugate_b), sums[i]);
            }
        }
    };
    if (own.inner_terms == 1) {
        add_term({});
    } else {
#pragma unroll 1
        for (unsigned outer = share.first_outer; outer < p.terms; outer += own.outer_threads) {
            const InputOffsets start = shared_at<InputOffsets>(p.term_table)[outer];
#pragma unroll(COUNT == 1 ? 4 : 1)
            for (unsigned k = share.first_inner; k < own.inner_terms; k += own.inner_threads.value)
                add_term({start.a + k * own.inner_stride[0], start.b + k * own.inner_stride[1]});
        }
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        totals[i] = totals[i] + sums[i];
}

// Leaves each whole sum with the first of the threads that share it. The whole block must call it.
template <class Value>
__device__ inline void join_sums(const box_elementwise_parameters &p, SumShare share, Value &sum) {
    constexpr unsigned FAN_IN = 16;
    Value *mine = shared_at<Value>(p.join_buffer) + threadIdx.x;
#pragma unroll 1
    for (unsigned parts = p.sum_threads; parts > 1;) {
        *mine = sum;
        __syncthreads();
        const unsigned kept = (parts + FAN_IN - 1) / FAN_IN;
        if (share.number < kept)
            for (unsigned other = kept; share.number + other < parts; other += kept)
                sum = sum + mine[other * p.output_threads.value];
        parts = kept;
        if (parts > 1)
            __syncthreads();
    }
}

#endif
