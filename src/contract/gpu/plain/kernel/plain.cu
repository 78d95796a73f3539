// One thread, or a few lanes of a warp, for each element of D, straight from global memory. It is
// small enough to have its scheduler, main loop and store in one file.
#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/plain/kernel/parameters.h"

template <int MODES> struct PlainParameters {
    plain_header header;
    plain_mode modes[MODES];
};

// Adds the offsets of a flat index over `count` modes, in the first OPERANDS of A, B, C and D.
template <int OPERANDS>
__device__ inline void add_offsets(const plain_mode *modes, int count, unsigned long long index,
                                   long long *offset) {
    for (int i = 0; i < count; i++) {
        unsigned long long rest = i + 1 < count ? index / modes[i].extent : 0;
        long long coordinate = index - rest * modes[i].extent;
        for (int operand = 0; operand < OPERANDS; operand++)
            offset[operand] += coordinate * modes[i].stride[operand];
        index = rest;
    }
}

// A grid-stride loop over D's elements. A block's threads all make the same number of rounds.
struct Scheduler {
    const plain_scheduler_parameters &p;
    const unsigned long long per_block = PLAIN_THREADS >> p.log_lanes;
    unsigned long long first = blockIdx.x * per_block;

    __device__ bool has_round() const {
        return first < p.outputs;
    }

    __device__ void advance() {
        first += gridDim.x * per_block;
    }

    // It may be past D's last element.
    __device__ unsigned long long output() const {
        return first + (threadIdx.x >> p.log_lanes);
    }
};

// One lane's share of an element's sum. It adds in groups, to keep the rounding error small.
template <class Value>
__device__ inline Value main_loop(const plain_main_loop_parameters &p, const plain_mode *summed,
                                  const long long *start, unsigned lane, int log_lanes) {
    constexpr int GROUP_TERMS = 512;
    const unsigned inner_lanes = 1u << p.log_inner_lanes;
    Value total = empty_sum<Value>(), group = total;
    int terms = 0;
    for (unsigned long long outer = lane >> p.log_inner_lanes; outer < p.outer_terms;
         outer += 1u << (log_lanes - p.log_inner_lanes)) {
        long long offset[2] = {start[0], start[1]};
        add_offsets<2>(summed + 1, p.summed_modes - 1, outer, offset);
        for (long long k = lane & (inner_lanes - 1); k < (long long)summed->extent;
             k += inner_lanes) {
            Value a =
                load_any<Value>(p.input[0] + offset[0] + k * summed->stride[0], p.input_type[0]);
            if (p.input[1]) {
                Value b = load_any<Value>(p.input[1] + offset[1] + k * summed->stride[1],
                                          p.input_type[1]);
                group = multiply_add(a, conjugate_if(b, p.conjugate_b), group);
            } else {
                group = group + a;
            }
            if (++terms == GROUP_TERMS) {
                total = total + group;
                group = empty_sum<Value>();
                terms = 0;
            }
        }
    }
    return total + group;
}

template <class Value> __device__ inline Value shuffle_xor(Value value, int distance) {
    auto real = __shfl_xor_sync(~0u, real_part(value), distance);
    if constexpr (Element<Value>::is_complex)
        return {real, __shfl_xor_sync(~0u, value.imag, distance)};
    else
        return real;
}

template <class Value, int MODES>
__global__ void __launch_bounds__(PLAIN_THREADS)
    contract_plain(const __grid_constant__ PlainParameters<MODES> parameters) {
    const plain_header &p = parameters.header;
    const int log_lanes = p.scheduler.log_lanes, output_modes = p.scheduler.output_modes;
    const unsigned lane = threadIdx.x & ((1u << log_lanes) - 1);
    for (Scheduler scheduler = {p.scheduler}; scheduler.has_round(); scheduler.advance()) {
        const bool is_inside = scheduler.output() < p.scheduler.outputs;
        long long offset[4] = {};
        // With no inputs, D is +0, or beta * C with the signs of its zeros.
        Value sum = p.epilogue.c ? empty_sum<Value>() : make_value<Value>(0.0f, 0.0f);
        if (is_inside) {
            add_offsets<4>(parameters.modes, output_modes, scheduler.output(), offset);
            if (p.main_loop.input[0])
                sum = main_loop<Value>(p.main_loop, parameters.modes + output_modes, offset, lane,
                                       log_lanes);
        }
        for (int level = 0; level < log_lanes; level++)
            sum = sum + shuffle_xor(sum, 1 << level);
        if (is_inside && lane == 0)
            epilogue_of_any_type(p.epilogue, offset[2], offset[3], sum);
    }
}
