// Several copies of contiguous bytes. Their addresses and sizes are even.
#include "kernel/copies/parameters.h"

template <class Piece>
__device__ inline void copy_pieces(char *to, const char *from, unsigned bytes) {
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < bytes / sizeof(Piece); i += COPY_THREADS)
        ((Piece *__restrict__)to)[i] = ((const Piece *__restrict__)from)[i];
}

__global__ void __launch_bounds__(COPY_THREADS)
    copy_several(const __grid_constant__ copies_parameters p) {
    unsigned number = 0, block = blockIdx.x;
    while (blockIdx.x >= p.copies[number].end_block)
        block = blockIdx.x - p.copies[number++].end_block;
    const unsigned start = block * COPY_BLOCK_BYTES;
    const unsigned bytes = min(p.copies[number].bytes - start, unsigned(COPY_BLOCK_BYTES));
    char *to = p.copies[number].to + start;
    const char *from = p.copies[number].from + start;
    const unsigned bits = unsigned((uintptr_t)to | (uintptr_t)from) | bytes;
    if (bits % 16 == 0)
        copy_pieces<uint4>(to, from, bytes);
    else if (bits % 8 == 0)
        copy_pieces<uint2>(to, from, bytes);
    else
        copy_pieces<unsigned short>(to, from, bytes);
}
