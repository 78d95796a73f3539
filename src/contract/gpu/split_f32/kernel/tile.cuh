// What the kernels share: reading a tile of an input, and what a line's range says.
#ifndef BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_TILE_CUH
#define BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_TILE_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/split_f32/kernel/parameters.h"

template <class Stored> constexpr int PARTS_OF = Element<Stored>::is_complex ? 2 : 1;

// Some terms of SPLIT_F32_TILE lines in shared memory, padded against bank conflicts.
template <class Stored, int TERMS> struct InputTile {
    Stored at[SPLIT_F32_TILE][TERMS + 1];

    // The whole block calls this. What lies outside the input is zero.
    __device__ void load(const split_f32_input &input, unsigned terms, unsigned batch,
                         unsigned first_line, unsigned first_term) {
        constexpr int EACH = SPLIT_F32_TILE * TERMS / SPLIT_F32_THREADS;
        const char *const matrix = input.data + batch * input.batch_stride;
        const auto line_of = [&](unsigned n) {
            return input.along_lines ? n % SPLIT_F32_TILE : n / TERMS;
        };
        const auto term_of = [&](unsigned n) {
            return input.along_lines ? n / SPLIT_F32_TILE : n % TERMS;
        };
        Stored values[EACH] = {};
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const unsigned n = threadIdx.x + i * SPLIT_F32_THREADS;
            const unsigned line = first_line + line_of(n), term = first_term + term_of(n);
            if (line < input.lines && term < terms)
                values[i] =
                    *(const Stored *)(matrix + line * input.line_stride + term * input.term_stride);
        }
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const unsigned n = threadIdx.x + i * SPLIT_F32_THREADS;
            at[line_of(n)][term_of(n)] = conjugate_if(values[i], input.conjugate);
        }
    }
};

__device__ inline line_range &range_of(const split_f32_input &input, unsigned batch,
                                       unsigned line) {
    return input.ranges[(input.batches > 1 ? batch : 0) * (long long)input.lines + line];
}

// A line is divided by 2 to this power, which puts its largest magnitude just under 2^15.
__device__ inline int scale_exponent(line_range range) {
    return max(int(range.largest >> 23) - 127 - 14, -126);
}

__device__ inline bool is_finite(line_range range) {
    return range.largest < 0x7f800000;
}

// Whether some of its scaled numbers are too small for f16 to hold all their bits.
__device__ inline bool loses_bits(line_range range) {
    return range.largest - (0 - range.negated_least) > 26u << 23;
}

#endif
