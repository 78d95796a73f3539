// The last kernel: it scales the sums back, and computes again in plain f32 those that the halves
// may have got wrong. A thread has 4 x 4 elements of a tile of D.
#ifndef BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_FINISH_CUH
#define BRIM_CONTRACT_GPU_SPLIT_F32_KERNEL_FINISH_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/split_f32/kernel/tile.cuh"

constexpr int OWN_LINES = 4, OWN_ELEMENTS = OWN_LINES * OWN_LINES;

// The line within the tile, on one side, of a thread's element.
__device__ inline unsigned own_line(int side, int element) {
    constexpr int APART = SPLIT_F32_TILE / OWN_LINES;
    return side ? threadIdx.x % APART + element % OWN_LINES * APART
                : threadIdx.x / APART + element / OWN_LINES * APART;
}

// Halves cannot hold an infinity or a NaN, and would hide a product that overflows. The bits that
// a line loses matter only to a sum that is far smaller than its largest terms could be.
template <class Stored>
__device__ inline bool is_trusted(const split_f32_parameters &p, Stored scaled, line_range row,
                                  line_range column) {
    const bool may_overflow = (row.largest >> 23) + (column.largest >> 23) >= 3 * 127;
    const float size = fmaxf(fabsf(real_part(scaled)), fabsf(imag_part(scaled)));
    const bool is_zero = row.largest == 0 || column.largest == 0;
    return is_finite(row) && is_finite(column) && !may_overflow &&
           (size >= p.least_trusted || is_zero || !(loses_bits(row) || loses_bits(column)));
}

template <class Stored>
__device__ inline Stored scale_back(Stored scaled, line_range row, line_range column) {
    const double by =
        __hiloint2double((1023 + scale_exponent(row) + scale_exponent(column)) << 20, 0);
    return make_value<Stored>(real_part(scaled) * by, imag_part(scaled) * by);
}

// The whole block calls this. It replaces the sums that have a bit in `wanted`.
template <class Stored>
__device__ inline void sum_plainly(const split_f32_parameters &p, unsigned batch,
                                   const unsigned (&first)[2], unsigned wanted,
                                   Stored (&sums)[OWN_ELEMENTS]) {
    constexpr int TERMS = 32;
    __shared__ InputTile<Stored, TERMS> tiles[2];
#pragma unroll
    for (int i = 0; i < OWN_ELEMENTS; i++)
        sums[i] = wanted >> i & 1 ? Stored{} : sums[i];
    for (unsigned first_term = 0; first_term < p.terms; first_term += TERMS) {
        __syncthreads();
#pragma unroll 1
        for (int side = 0; side < 2; side++)
            tiles[side].load(p.input[side], p.terms, batch, side ? first[1] : first[0], first_term);
        __syncthreads();
        if (!wanted)
            continue;
        Stored parts[OWN_ELEMENTS] = {};
#pragma unroll 4
        for (int term = 0; term < TERMS; term++) {
#pragma unroll
            for (int i = 0; i < OWN_ELEMENTS; i++)
                parts[i] = multiply_add(tiles[0].at[own_line(0, i)][term],
                                        tiles[1].at[own_line(1, i)][term], parts[i]);
        }
#pragma unroll
        for (int i = 0; i < OWN_ELEMENTS; i++)
            sums[i] = wanted >> i & 1 ? sums[i] + parts[i] : sums[i];
    }
}

template <class Stored>
__global__ void __launch_bounds__(SPLIT_F32_THREADS, 2)
    finish(const __grid_constant__ split_f32_parameters p) {
    unsigned batch = blockIdx.x, first[2];
    first[1] = take_digit(batch, p.input[1].line_tiles) * SPLIT_F32_TILE;
    first[0] = take_digit(batch, p.input[0].line_tiles) * SPLIT_F32_TILE;
    const auto line = [&](int side, int i) { return first[side] + own_line(side, i); };
    const auto exists = [&](int i) {
        return line(0, i) < p.input[0].lines && line(1, i) < p.input[1].lines;
    };
    const auto range = [&](int side, int i) {
        return range_of(p.input[side], batch, min(line(side, i), p.input[side].lines - 1));
    };
    Stored sums[OWN_ELEMENTS] = {};
#pragma unroll
    for (int i = 0; i < OWN_ELEMENTS; i++)
        if (exists(i))
            sums[i] =
                ((const Stored *)
                     p.sums)[(batch * (long long)p.input[0].lines + line(0, i)) * p.input[1].lines +
                             line(1, i)];
    unsigned doubted = 0;
#pragma unroll
    for (int i = 0; i < OWN_ELEMENTS; i++) {
        doubted |= unsigned(exists(i) && !is_trusted(p, sums[i], range(0, i), range(1, i))) << i;
        sums[i] = scale_back(sums[i], range(0, i), range(1, i));
    }
    if (__syncthreads_or(doubted))
        sum_plainly(p, batch, first, doubted, sums);
    const auto offset = [&](const long long(&stride)[3], int i) {
        return line(0, i) * stride[0] + line(1, i) * stride[1] + batch * stride[2];
    };
    Epilogue<Stored>(p.epilogue)
        .apply(
            sums, exists, [&](int i) { return p.epilogue.c + offset(p.c_stride, i); },
            [&](int i) { return p.epilogue.d + offset(p.d_stride, i); });
}

#endif
