// Storing 16-bit entries eight at a time, where they fill aligned chunks of 16 bytes in D. A thread
// reads eight columns of eight entries, and transposes them in its registers.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_TRANSPOSED_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_TRANSPOSED_CUH

#include "contract/gpu/wgmma/kernel/store_pieces.cuh"

// `buffer` and `start` are those of the thread's first entry.
__device__ inline void store_transposed(const wgmma_parameters &p, const Walk &rows,
                                        const Walk &columns, unsigned buffer, long long start) {
#pragma unroll 1
    for (unsigned row = rows.first; row < rows.end; row += rows.step) {
        const long long row_offset = rows.offset(row);
#pragma unroll 1
        for (unsigned first = columns.first; row_offset >= 0 && first < columns.end;
             first += columns.step) {
            uint4 entries[8];
#pragma unroll
            for (int i = 0; i < 8; i++)
                entries[i] = *shared_at<uint4>(buffer + i * p.buffer.entry_pitch +
                                               row * rows.pitch + first * columns.pitch);
#pragma unroll
            for (int j = 0; j < 8; j++) {
                const auto word = [&](const uint4 &of) {
                    return j < 2 ? of.x : j < 4 ? of.y : j < 6 ? of.z : of.w;
                };
                const auto pair = [&](int i) {
                    return __byte_perm(word(entries[i]), word(entries[i + 1]),
                                       j % 2 ? 0x7632 : 0x5410);
                };
                const long long offset = columns.offset(first + j);
                if (offset >= 0)
                    store_with_hint(p.epilogue, ptx_global_pointer(start + row_offset + offset),
                                    uint4{pair(0), pair(2), pair(4), pair(6)});
            }
        }
    }
}

#endif
