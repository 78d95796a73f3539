// The two kernels that read the inputs: one finds each line's range, and one writes its halves.
#ifndef BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_SPLIT_CUH
#define BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_SPLIT_CUH

#include "contract/gpu/split_f32/kernel/tile.cuh"

// The tile of A or B that a block takes.
struct InputPlace {
    unsigned side, batch, first_line, first_term;

    __device__ InputPlace(const split_f32_parameters &p, unsigned block)
        : side(block >= p.blocks_of_a), batch(block - side * p.blocks_of_a) {
        first_term = take_digit(batch, p.term_tiles) * SPLIT_F32_TILE;
        first_line = take_digit(batch, p.input[side].line_tiles) * SPLIT_F32_TILE;
    }
};

// The ranges start as zeros. Integer maxima do not depend on the order of the blocks.
template <class Stored>
__global__ void __launch_bounds__(SPLIT_F32_THREADS)
    find_ranges(const __grid_constant__ split_f32_parameters p) {
    constexpr int LANES = SPLIT_F32_THREADS / SPLIT_F32_TILE;
    __shared__ InputTile<Stored, SPLIT_F32_TILE> tile;
    const InputPlace place(p, blockIdx.x);
    const split_f32_input &input = p.input[place.side];
    tile.load(input, p.terms, place.batch, place.first_line, place.first_term);
    __syncthreads();
    const unsigned line = threadIdx.x / LANES, first = threadIdx.x % LANES * SPLIT_F32_TILE / LANES;
    line_range own = {0, 0};
    const auto include = [&](unsigned largest, unsigned negated_least) {
        own = {max(own.largest, largest), max(own.negated_least, negated_least)};
    };
#pragma unroll
    for (int i = 0; i < SPLIT_F32_TILE / LANES * PARTS_OF<Stored>; i++) {
        const unsigned bits = ((const unsigned *)&tile.at[line][first])[i] & 0x7fffffff;
        include(bits, 0 - bits);
    }
#pragma unroll
    for (int lanes = 1; lanes < LANES; lanes *= 2)
        include(__shfl_xor_sync(~0u, own.largest, lanes),
                __shfl_xor_sync(~0u, own.negated_least, lanes));
    if (first == 0 && place.first_line + line < input.lines) {
        line_range &range = range_of(input, place.batch, place.first_line + line);
        atomicMax(&range.largest, own.largest);
        atomicMax(&range.negated_least, own.negated_least);
    }
}

struct alignas(16) EightHalves {
    brim_f16 values[8];
};

// Writes eight terms of one line of halves, which has `length` of each kind.
__device__ inline void write_halves(const float (&scaled)[8], bool low_comes_first, char *line,
                                    unsigned length, unsigned term) {
    EightHalves high, low;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        high.values[i] = brim_f16(scaled[i]);
        low.values[i] = brim_f16((scaled[i] - float(high.values[i])) * (1 << SPLIT_F32_LOW_SHIFT));
    }
    *(EightHalves *)((brim_f16 *)line + term + (low_comes_first ? length : 0)) = high;
    *(EightHalves *)((brim_f16 *)line + term + (low_comes_first ? 0 : length)) = low;
}

// The blocks go backwards, since L2 still has what find_ranges() read last.
template <class Stored>
__global__ void __launch_bounds__(SPLIT_F32_THREADS)
    split_inputs(const __grid_constant__ split_f32_parameters p) {
    constexpr int PARTS = PARTS_OF<Stored>, GROUPS = SPLIT_F32_TILE * PARTS / 8;
    __shared__ InputTile<Stored, SPLIT_F32_TILE> tile;
    const InputPlace place(p, gridDim.x - 1 - blockIdx.x);
    const split_f32_input &input = p.input[place.side];
    tile.load(input, p.terms, place.batch, place.first_line, place.first_term);
    __syncthreads();
    const unsigned length = p.term_tiles.value * SPLIT_F32_TILE * PARTS;
    const long long line_bytes = 2ll * length * sizeof(brim_f16);
    for (unsigned n = threadIdx.x; n < SPLIT_F32_TILE * GROUPS; n += SPLIT_F32_THREADS) {
        const unsigned line = place.first_line + n / GROUPS, first = n % GROUPS * 8;
        if (line >= input.lines)
            return;
        const float scale =
            __int_as_float((127 - scale_exponent(range_of(input, place.batch, line))) << 23);
        const auto scaled = [&](int i) {
            return ((const float *)tile.at[n / GROUPS])[first + i] * scale;
        };
        const long long number = place.batch * (long long)input.lines + line;
        const unsigned term = place.first_term * PARTS + first;
        // A complex column makes two real ones: those of the result's real and imaginary parts.
        const int copies = place.side ? PARTS : 1;
        for (int copy = 0; copy < copies; copy++) {
            float values[8];
#pragma unroll
            for (int i = 0; i < 8; i++)
                values[i] = copy ? scaled(i ^ 1) : negate_if(scaled(i), copies > 1 && i % 2);
            write_halves(values, place.side, input.halves + (number * copies + copy) * line_bytes,
                         length, term);
        }
    }
}

#endif
