// Where the GETT kernel finds things: in the tensors, in shared memory and among its jobs.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_INDEX_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"
#include "contract/gpu/gett/kernel/parameters.h"

struct Offsets {
    int in[3]; // A, B and D
};

template <int COUNT>
__device__ inline void decode(const gett_parameters &p, digit_range digits,
                              unsigned (&indices)[COUNT], Offsets (&sums)[COUNT]) {
#pragma unroll 1
    for (int d = digits.first; d < digits.first + digits.count; d++) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int coordinate = int(take_digit(indices[i], p.digits[d].extent));
#pragma unroll
            for (int operand = 0; operand < 3; operand++)
                sums[i].in[operand] += coordinate * p.digits[d].stride[operand];
        }
    }
}

__device__ inline Offsets decode(const gett_parameters &p, digit_range digits, unsigned index) {
    unsigned indices[1] = {index};
    Offsets sums[1] = {};
    decode(p, digits, indices, sums);
    return sums[0];
}

template <class Stored> constexpr unsigned SLICE_BYTES = GETT_K_GROUP_BYTES(sizeof(Stored));
template <class Stored> constexpr unsigned PANEL_BYTES = GETT_PANEL_BYTES(sizeof(Stored));

// An element's address in the first stage.
template <class Stored>
__device__ inline unsigned place_of(const gett_side &side, unsigned line, unsigned term) {
    return ptx_shared_address(block_shared) + side.buffer + line / 16 * PANEL_BYTES<Stored> +
           term / 4 * SLICE_BYTES<Stored> + line % 16 * side.line_pitch +
           term % 4 * side.term_pitch;
}

struct Job {
    unsigned first_line[2], lines[2];
    unsigned batch, split, first_term, end_term;

    __device__ Job(const gett_parameters &p, unsigned number) {
        const unsigned near = take_digit(number, p.inner_batches);
        unsigned strip = take_digit(number, p.tiles);
        batch = take_digit(number, p.outer_batches) * p.inner_batches.value + near;
        split = number;
        unsigned tile[2] = {take_digit(strip, p.strip_tiles)};
        tile[1] = take_digit(tile[0], strip == p.last_strip ? p.last_strip_width : p.strip_width) +
                  strip * p.strip_width.value;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            first_line[i] = tile[i] * p.side[i].tile_lines;
            lines[i] = min(p.side[i].tile_lines, p.side[i].lines - first_line[i]);
        }
        first_term = split * p.terms_per_split;
        end_term = min(p.terms, first_term + p.terms_per_split);
    }
};

#endif
