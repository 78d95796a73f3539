// A warp's 16 lines by 16 terms of an input, in the registers in which wgmma takes A.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_FRAGMENT_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_FRAGMENT_CUH

#include "contract/gpu/repack/kernel/index.cuh"

// A lane's two lines of the fragment that starts at a slot.
__device__ inline uint2 lines_of_lane(unsigned table, unsigned first_slot) {
    const unsigned *const slots = shared_at<unsigned>(table) + first_slot + threadIdx.x % 32 / 4;
    return {slots[0], slots[8]};
}

// A lane's four terms of a group, as two pairs.
__device__ inline uint4 terms_of_lane(unsigned table, unsigned group) {
    return shared_at<uint4>(table)[4 * group + threadIdx.x % 4];
}

// How each pair is put together, for ptx_pick_bytes(). A term that does not count is taken from the
// zeros above an element. Both inputs do that, since either may hold an infinity.
struct Mask {
    unsigned selectors[2] = {0x5410, 0x5410};

    static __device__ Mask of(unsigned edge_table, unsigned group, unsigned box_edge) {
        const uint4 edges = terms_of_lane(edge_table, group);
        const auto selector = [&](unsigned low, unsigned high) {
            return (low & box_edge ? 0x22u : 0x10u) | (high & box_edge ? 0x2200u : 0x5400u);
        };
        return {{selector(edges.x, edges.y), selector(edges.z, edges.w)}};
    }

    // For a box that overlaps no other, in which only the last group has terms that do not count.
    static __device__ Mask of_last_group(const repack_parameters &p, int side) {
        return of(p.input[side].edge_table, p.groups - 1, PADDING_EDGE);
    }
};

// A fragment before its elements are paired. Reading and pairing are apart, so that other work can
// go between them.
struct Elements {
    unsigned low[4], high[4];

    // read(offset) gives one element.
    template <class Read> __device__ void gather(uint2 lines, uint4 terms, Read read) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const unsigned line = i % 2 ? lines.y : lines.x;
            low[i] = read(line + (i < 2 ? terms.x : terms.z));
            high[i] = read(line + (i < 2 ? terms.y : terms.w));
        }
    }

    __device__ void gather_shared(uint2 lines, uint4 terms) {
        gather(lines, terms, [](unsigned at) { return *shared_at<unsigned short>(at); });
    }

    __device__ unsigned word(int i, Mask mask) const {
        return ptx_pick_bytes(low[i], high[i], mask.selectors[i / 2]);
    }
};

// Where a lane's word is in a packed fragment, which is four matrices of 8 lines by 8 terms. The
// two halves of the terms are adjacent.
__device__ inline unsigned packed_word(int i) {
    return i % 2 * 64 + i / 2 * 32 + threadIdx.x % 32;
}

__device__ inline void write_packed(const Elements &elements, Mask mask, unsigned *to) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        to[packed_word(i)] = elements.word(i, mask);
}

// Where a fragment is in a packed box, which holds a group's fragments for all the entries' slots,
// and then the next group's.
__device__ inline unsigned packed_offset(const repack_parameters &p, int side, unsigned first_slot,
                                         unsigned group) {
    return group * p.input[side].group_bytes + first_slot * REPACK_SLOT_BYTES;
}

#endif
