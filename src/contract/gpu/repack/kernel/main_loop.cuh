// The consumers' products. Two warpgroups take a box's units in turn. Each warp gathers its own
// rows of A into registers, while the products of the groups before are under way.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_MAIN_LOOP_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_MAIN_LOOP_CUH

#include "contract/gpu/repack/kernel/fragment.cuh"
#include "contract/gpu/repack/kernel/loader.cuh"

// A warp's part of one unit.
struct WarpUnit {
    unsigned first_slot, b_offset;
    bool exists, has_rows;

    // For the warpgroup's unit number `own`.
    __device__ WarpUnit(const repack_parameters &p, unsigned warp, int own) {
        const repack_unit &unit = p.units[2 * own + warp / 4];
        first_slot = unit.first_slot + warp % 4 * REPACK_FRAGMENT;
        b_offset = unit.b_offset;
        exists = unit.warps > 0;
        has_rows = warp % 4 < unit.warps;
    }
};

template <class Stored, int COLUMNS, int UNITS> struct MainLoop {
    static constexpr int COUNT = COLUMNS / 2;
    // A block of 512 threads starts with too few registers for an instruction of 256 columns.
    static constexpr int PARTS = COLUMNS > 192 ? 2 : 1;
    using Parts = float[PARTS][COUNT / PARTS];
    const repack_parameters &p;
    const unsigned warp;
    Ring ring, buffers = Ring::numbered(REPACK_BUFFER_RING);
    uint2 lines[UNITS]; // of a raw A
    Mask last_mask;
    unsigned a[2][4] = {}; // which the products that are under way read

    __device__ MainLoop(const repack_parameters &given, unsigned own_warp)
        : p(given), warp(own_warp) {
        if (!p.input[0].packed)
            last_mask = Mask::of_last_group(p, 0);
#pragma unroll
        for (int own = 0; own < UNITS; own++) {
            const WarpUnit unit(p, warp, own);
            lines[own] = unit.has_rows && !p.input[0].packed
                             ? lines_of_lane(p.input[0].line_table, unit.first_slot)
                             : uint2{};
        }
    }

    // Of a packed box, from its address in units of 16 bytes. It has no swizzle: a group's halves
    // of 8 terms are 128 bytes apart, and each 8 lines 256.
    __device__ unsigned long long descriptor(int side, unsigned address, int group,
                                             int part) const {
        return (256ull / 16) << 32 |
               ((128 / 16 << 16) + address + group * (p.input[side].group_bytes / 16) +
                part * (COLUMNS / PARTS * REPACK_SLOT_BYTES / 16));
    }

    static __device__ unsigned address_of(unsigned at) {
        return ((ptx_shared_address(block_shared) + at) & 0x3ffff) / 16;
    }

    // It may read two groups past the table's end, where other tables are.
    __device__ void read_terms(unsigned first_group, uint4 (&terms)[2]) const {
#pragma unroll
        for (int i = 0; i < 2; i++)
            terms[i] = terms_of_lane(p.input[0].term_table, first_group + i);
    }

    // Adds one group or two, of which the last has `mask`, and moves `terms` on. A warp that has no
    // rows of a unit reads the first, and its sums are never used.
    template <int GROUPS>
    __device__ void add_raw(float (&sums)[UNITS][COUNT], unsigned box, unsigned b, unsigned group,
                            uint4 (&terms)[2], Mask mask, bool adds) {
#pragma unroll
        for (int own = 0; own < UNITS; own++) {
            const WarpUnit unit(p, warp, own);
            if (own > 0 && !unit.exists)
                break;
            Elements elements[GROUPS];
#pragma unroll
            for (int i = 0; i < GROUPS; i++)
                elements[i].gather_shared({lines[own].x + box, lines[own].y + box}, terms[i]);
            if (UNITS == 1)
                read_terms(group + GROUPS, terms);
            ptx_wgmma_wait();
#pragma unroll
            for (int i = 0; i < GROUPS; i++) {
                ptx_pin_words(elements[i].low); // so that the pairing stays after the wait
#pragma unroll
                for (int word = 0; word < 4; word++)
                    a[i][word] = elements[i].word(word, i + 1 == GROUPS ? mask : Mask{});
                ptx_pin_words(a[i]);
            }
            ptx_wgmma_fence();
#pragma unroll
            for (int i = 0; i < GROUPS * PARTS; i++)
                ptx_wgmma_from_registers<TYPE_OF<Stored>>(
                    ((Parts &)sums[own])[i % PARTS], a[i / PARTS],
                    descriptor(1, b + unit.b_offset, i / PARTS, i % PARTS), adds || i >= PARTS);
            ptx_wgmma_commit();
        }
        if (UNITS > 1)
            read_terms(group + GROUPS, terms);
    }

    // Groups go in pairs, unless the box overlaps another.
    __device__ void multiply_raw(float (&sums)[UNITS][COUNT], unsigned b, bool adds) {
        const StageMessage stage = message_of(ring);
        const bool overlaps = stage.edge & p.ragged_terms;
        const unsigned groups = warp_uniform(p.groups), b_step = p.input[1].group_bytes / 16;
        const unsigned paired = warp_uniform(overlaps ? 0 : groups & ~1u);
        uint4 terms[2];
        read_terms(0, terms);
        unsigned group = 0;
#pragma unroll 1
        for (; group < paired; group += 2, b += 2 * b_step)
            add_raw<2>(sums, stage.origin[0], b, group, terms,
                       group + 2 == groups ? last_mask : Mask{}, adds || group > 0);
#pragma unroll 1
        for (; group < groups; group++, b += b_step)
            add_raw<1>(sums, stage.origin[0], b, group, terms,
                       overlaps ? Mask::of(p.input[0].edge_table, group, stage.edge) : last_mask,
                       adds || group > 0);
        ptx_wgmma_wait();
    }

    __device__ void multiply_packed(float (&sums)[UNITS][COUNT], unsigned b, bool adds) const {
        const unsigned box = address_of(p.input[0].at + ring.stage * p.input[0].stage_bytes);
#pragma unroll
        for (int own = 0; own < UNITS; own++) {
            const repack_unit &unit = p.units[2 * own + warp / 4];
            if (own > 0 && !unit.warps)
                break;
            unsigned group = 0;
#pragma unroll 1
            do {
                ptx_wgmma_fence();
#pragma unroll
                for (int part = 0; part < PARTS; part++)
                    ptx_wgmma<TYPE_OF<Stored>, 0, 0>(
                        ((Parts &)sums[own])[part],
                        descriptor(0, box + unit.first_slot * (REPACK_SLOT_BYTES / 16), group, 0),
                        descriptor(1, b + unit.b_offset, group, part), adds || group > 0);
                ptx_wgmma_commit();
            } while (++group < p.groups);
        }
        ptx_wgmma_wait();
    }

    __device__ void multiply(float (&sums)[UNITS][COUNT], unsigned b_at, bool adds) {
#pragma unroll
        for (int own = 0; own < UNITS; own++)
            ptx_pin(sums[own]);
        if (p.input[0].packed)
            multiply_packed(sums, address_of(b_at), adds);
        else
            multiply_raw(sums, address_of(b_at), adds);
#pragma unroll
        for (int own = 0; own < UNITS; own++)
            ptx_pin(sums[own]);
    }

    __device__ void add_k_step(float (&sums)[UNITS][COUNT], bool adds) {
        const repack_input &b = p.input[1];
        ring.wait_until_full();
        if (!b.packed)
            buffers.wait_until_full();
        if (WarpUnit(p, warp, 0).exists)
            multiply(sums,
                     b.packed ? b.at + ring.stage * b.stage_bytes
                              : p.repacked_at + buffers.stage * b.box_bytes,
                     adds);
        ring.release(p.stages);
        if (!b.packed && !p.holds_b)
            buffers.release(2);
    }
};

#endif
