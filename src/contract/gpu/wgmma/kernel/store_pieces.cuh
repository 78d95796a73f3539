// Moving an output buffer to D in pieces, each at the sum of its row's and its column's offsets.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_PIECES_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_PIECES_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/wgmma/kernel/index.cuh"

// The offset of a slot that has no line. Those of lines are not negative.
constexpr long long NO_LINE = -1;

// A thread's slots along one side.
struct Walk {
    unsigned first, step, end;
    unsigned pitch;   // bytes from one slot to the next, in a buffer
    unsigned offsets; // where the side's part of the table is

    __device__ long long offset(unsigned slot) const {
        return shared_at<long long>(offsets)[slot];
    }
};

// Where a thread's pieces of one job are.
struct Pieces {
    Walk held, other;
    unsigned buffer;
    long long start; // an address in D

    // Calls store(pieces, starts, offset) on AT_ONCE pieces at a time, along the side whose
    // addresses it holds in registers. A piece goes to starts[i] + offset, unless the first is
    // NO_LINE.
    template <class Piece, int AT_ONCE, class Store> __device__ void for_each(Store store) const {
#pragma unroll 1
        for (unsigned x = held.first; x < held.end; x += AT_ONCE * held.step) {
            long long starts[AT_ONCE];
            unsigned places[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const bool exists = x + i * held.step < held.end;
                const unsigned slot = exists ? x + i * held.step : x;
                const long long offset = held.offset(slot);
                starts[i] = exists && offset >= 0 ? start + offset : NO_LINE;
                places[i] = buffer + slot * held.pitch;
            }
#pragma unroll 1
            for (unsigned y = other.first; y < other.end; y += other.step) {
                const long long offset = other.offset(y);
                Piece pieces[AT_ONCE];
#pragma unroll
                for (int i = 0; i < AT_ONCE; i++)
                    pieces[i] = *shared_at<Piece>(places[i] + y * other.pitch);
                if (offset >= 0)
                    store(pieces, starts, offset);
            }
        }
    }
};

template <class Piece>
__device__ inline void copy_pieces(const Pieces &all, const epilogue_parameters &p) {
    constexpr int AT_ONCE = WGMMA_PIECES_AT_ONCE(sizeof(Piece), false);
    all.for_each<Piece, AT_ONCE>(
        [&](const Piece *pieces, const long long *starts, long long offset) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (starts[i] >= 0)
                    store_with_hint(p, ptx_global_pointer(starts[i] + offset), pieces[i]);
        });
}

// Runs the epilogue on pieces of sums, for a D of the type Result.
template <class Result, int WIDTH>
__device__ inline void finish_pieces(const Pieces &all, const epilogue_parameters &p) {
    struct alignas(WIDTH * sizeof(float)) Piece {
        float sums[WIDTH];
    };
    constexpr int AT_ONCE = WGMMA_PIECES_AT_ONCE(sizeof(Piece), true);
    const Epilogue<Result, WIDTH> epilogue(p);
    const long long c_from_d = (long long)p.c - (long long)p.d;
    all.for_each<Piece, AT_ONCE>(
        [&](const Piece *pieces, const long long *starts, long long offset) {
            float sums[AT_ONCE * WIDTH];
#pragma unroll
            for (int i = 0; i < AT_ONCE * WIDTH; i++)
                sums[i] = pieces[i / WIDTH].sums[i % WIDTH];
            epilogue.apply(
                sums, [&](int i) { return starts[i] >= 0; },
                [&](int i) { return ptx_global_pointer(starts[i] + offset + c_from_d); },
                [&](int i) { return ptx_global_pointer(starts[i] + offset); });
        });
}

template <class Stored>
__device__ inline void store_pieces(const wgmma_parameters &p, const Pieces &all) {
    const unsigned width = p.store.width;
    if constexpr (sizeof(Stored) == 2) {
        if (!p.buffer.holds_sums)
            return width == 8   ? copy_pieces<uint4>(all, p.epilogue)
                   : width == 4 ? copy_pieces<uint2>(all, p.epilogue)
                   : width == 2 ? copy_pieces<unsigned>(all, p.epilogue)
                                : copy_pieces<unsigned short>(all, p.epilogue);
        if (p.epilogue.type_d != TYPE_F32)
            return width == 4 ? finish_pieces<Stored, 4>(all, p.epilogue)
                              : finish_pieces<Stored, 1>(all, p.epilogue);
    }
    return width == 4 ? finish_pieces<float, 4>(all, p.epilogue)
                      : finish_pieces<float, 1>(all, p.epilogue);
}

#endif
