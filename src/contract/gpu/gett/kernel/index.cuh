// Turning flat indices into offsets in the tensors and into addresses in shared memory.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_INDEX_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"
#include "contract/gpu/gett/kernel/parameters.h"

struct Offsets {
    int in[3]; // A, B and D
};

// Adds the offsets of several indices, which it overwrites, in one pass over the digits.
template <int COUNT>
__device__ inline void decode(const gett_indices &p, digit_range digits, unsigned (&indices)[COUNT],
                              Offsets (&sums)[COUNT]) {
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

__device__ inline Offsets decode(const gett_indices &p, digit_range digits, unsigned index) {
    unsigned indices[1] = {index};
    Offsets sums[1] = {};
    decode(p, digits, indices, sums);
    return sums[0];
}

template <class Stored> constexpr unsigned K_GROUP_BYTES = GETT_K_GROUP_BYTES(sizeof(Stored));
template <class Stored> constexpr unsigned PANEL_BYTES = GETT_PANEL_BYTES(sizeof(Stored));

// The address of an element of a tile, in the first stage.
template <class Stored>
__device__ inline unsigned shared_address_of(const gett_input &input, unsigned line,
                                             unsigned term) {
    return ptx_shared_address(block_shared) + input.buffer + line / 16 * PANEL_BYTES<Stored> +
           term / 4 * K_GROUP_BYTES<Stored> + line % 16 * input.line_pitch +
           term % 4 * input.term_pitch;
}

#endif
