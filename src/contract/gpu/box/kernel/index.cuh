// Turning indices within a box into addresses, and the tables in shared memory that hold them.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_INDEX_CUH

#include "contract/gpu/box/kernel/specialize.cuh"
#include "contract/gpu/device/block.cuh"

// An element's offsets from its box's origin, in the units of box_digit.
struct alignas(16) Position {
    long long global;
    unsigned shared, edge;
};

// In one 16-byte read, which the compiler would otherwise divide.
__device__ inline Position read_position(unsigned table, unsigned index) {
    const uint4 words = shared_at<uint4>(table)[index];
    return {(long long)((unsigned long long)words.y << 32 | words.x), words.z, words.w};
}

// If `addend` is given, the offset in C is added to it.
__device__ inline Position decode(const box_parameters &p, digit_range digits, unsigned index,
                                  long long *addend = nullptr) {
    Position position = {};
#pragma unroll UNROLL_IF_SPECIALIZED
    for (int i = digits.first; i < digits.first + digits.count; i++) {
        const box_digit &digit = digit_at(p, i);
        unsigned rest = __umulhi(index, digit.reciprocal);
        unsigned coordinate = index - rest * digit.extent;
        position.global += coordinate * digit.global;
        position.shared += coordinate * digit.shared;
        position.edge += coordinate * digit.edge;
        if (addend)
            *addend += coordinate * digit.addend;
        index = rest;
    }
    return position;
}

// The entries of a table that one thread builds: `first`, and every `stride` after it. Each table
// rotates the threads by another number of warps, so that small tables are built in parallel.
struct TableShare {
    unsigned first, stride;

    __device__ explicit TableShare(unsigned warps) : stride(blockDim.x) {
        first = (threadIdx.x + 32 * warps) % stride;
    }
};

// Entries from `count` to `padded` repeat the origin, with `padding_edge` as their edge word.
__device__ inline void build_table(const box_parameters &p, TableShare share, unsigned table,
                                   digit_range digits, unsigned count, unsigned padded = 0,
                                   unsigned padding_edge = 0) {
#pragma unroll 1
    for (unsigned i = share.first; i < max(count, padded); i += share.stride)
        shared_at<Position>(table)[i] =
            i < count ? decode(p, digits, i) : Position{0, 0, padding_edge};
}

// Byte offsets in shared memory, one for A and one for B.
struct alignas(8) InputOffsets {
    unsigned a, b;

    __device__ InputOffsets operator+(InputOffsets other) const {
        return {a + other.a, b + other.b};
    }
};

// From a Position's `shared`, where that serves both inputs.
template <class Stored> __device__ inline InputOffsets unpack_offsets(unsigned shared) {
    return {(shared & 0xffff) * unsigned(sizeof(Stored)),
            (shared >> 16) * unsigned(sizeof(Stored))};
}

// Where each term of a k step is in the inputs' boxes. Entries past the last term are zeros.
template <class Stored>
__device__ inline void build_term_table(const box_parameters &p, TableShare share,
                                        unsigned padded) {
    const box_main_loop_parameters &loop = p.main_loop;
#pragma unroll 1
    for (unsigned i = share.first; i < padded; i += share.stride)
        shared_at<InputOffsets>(loop.term_table)[i] =
            unpack_offsets<Stored>(i < loop.terms ? decode(p, loop.term_index, i).shared : 0);
}

__device__ inline unsigned iterations_of(const box_thread_map &map, unsigned thread) {
    return thread < map.tail_threads ? map.iterations
           : thread < map.threads    ? map.short_iterations
                                     : 0;
}

// For a shifted map: where the run ends, in bytes from the start of the aligned chunk around
// `address`. The result may be under 0 or over 16.
template <class Stored>
__device__ inline int chunk_end(const box_thread_map &map, const char *address, unsigned edge) {
    const int end = int(map.run_elements - (edge & map.run_mask)) * int(sizeof(Stored)) +
                    int((uintptr_t)address & 15);
    return edge & map.edge_mask ? 0 : end;
}

// Raw bytes that move in one instruction.
template <int BYTES> struct alignas(BYTES) Bytes { unsigned words[BYTES / 4]; };
template <> struct Bytes<2> { unsigned short half; };

#endif
