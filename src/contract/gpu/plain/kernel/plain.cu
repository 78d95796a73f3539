// One thread, or a few lanes of a warp, for each element of D, straight from global memory.
#include "contract/gpu/device/element.cuh"
#include "contract/gpu/plain/kernel/parameters.h"

template <int MODES> struct PlainParameters {
    plain_header header;
    plain_mode modes[MODES];
};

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

template <class Value> __device__ inline Value from_lane(Value value, int distance) {
    auto real = __shfl_xor_sync(~0u, real_part(value), distance);
    if constexpr (Element<Value>::is_complex)
        return {real, __shfl_xor_sync(~0u, value.imag, distance)};
    else
        return real;
}

// This lane's share of one element's sum. It is taken in blocks, to keep its error small.
template <class Value>
__device__ inline Value lane_sum(const plain_header &p, const plain_mode *summed,
                                 const long long *start, unsigned lane) {
    constexpr int BLOCK = 512;
    const unsigned run_elementwise = 1u << p.log_run_lanes;
    Value total = empty_sum<Value>(), block = total;
    int terms = 0;
    for (unsigned long long run = lane >> p.log_run_lanes; run < p.runs;
         run += 1u << (p.log_lanes - p.log_run_lanes)) {
        long long offset[2] = {start[0], start[1]};
        add_offsets<2>(summed + 1, p.mode_count - p.output_modes - 1, run, offset);
        for (long long k = lane & (run_elementwise - 1); k < (long long)summed->extent;
             k += run_elementwise) {
            Value a =
                load_any<Value>(p.input[0] + offset[0] + k * summed->stride[0], p.input_type[0]);
            if (p.input[1]) {
                Value b = load_any<Value>(p.input[1] + offset[1] + k * summed->stride[1],
                                          p.input_type[1]);
                block = multiply_add(a, conjugate_if(b, p.output.conjugate_b), block);
            } else {
                block = block + a;
            }
            if (++terms == BLOCK) {
                total = total + block;
                block = empty_sum<Value>();
                terms = 0;
            }
        }
    }
    return total + block;
}

template <class Value, int MODES>
__global__ void __launch_bounds__(PLAIN_THREADS)
    contract_plain(const __grid_constant__ PlainParameters<MODES> parameters) {
    const plain_header &p = parameters.header;
    const unsigned lane = threadIdx.x & ((1u << p.log_lanes) - 1);
    const unsigned long long per_block = PLAIN_THREADS >> p.log_lanes;
    for (unsigned long long first = blockIdx.x * per_block; first < p.outputs;
         first += gridDim.x * per_block) {
        unsigned long long index = first + (threadIdx.x >> p.log_lanes);
        long long offset[4] = {};
        Value sum = p.output.c ? empty_sum<Value>() : make_value<Value>(0.0f, 0.0f);
        if (index < p.outputs) {
            add_offsets<4>(parameters.modes, p.output_modes, index, offset);
            if (p.input[0])
                sum = lane_sum<Value>(p, parameters.modes + p.output_modes, offset, lane);
        }
        for (int level = 0; level < p.log_lanes; level++)
            sum = sum + from_lane(sum, 1 << level);
        if (index < p.outputs && lane == 0)
            finish_any(p.output, offset[2], offset[3], sum);
    }
}
