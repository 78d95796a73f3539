// Packs the boxes of one input or both, each once, for a main kernel that reads them many times.
// It reads single elements, so it takes any layout, and leaves the rest to L1.
#include "contract/gpu/repack/kernel/fragment.cuh"
#include "contract/gpu/repack/kernel/scheduler.cuh"

__global__ void __launch_bounds__(REPACK_PACK_THREADS, 3)
    repack_pack(const __grid_constant__ repack_parameters p) {
    constexpr unsigned WARPS = REPACK_PACK_THREADS / 32;
    const int side = blockIdx.x >= p.input[0].packing_blocks;
    const repack_input &input = p.input[side];
    const unsigned term_table = 0, edge_table = REPACK_PACK_TABLE(1, p.groups);
    const unsigned line_table = REPACK_PACK_TABLE(2, p.groups);
    const repack_mode &mode = mode_of_lane(p);
    const fast_divisor place = mode.packed_place[side], boxes = mode.boxes;
    const Steps steps = Steps::of_tensor(mode, side);
    Team team = {threadIdx.x, REPACK_PACK_THREADS};
    build_input_tables(p, team, side, line_table, term_table, edge_table,
                       [](const Position &at) { return at.global; });
    __syncthreads();

    const unsigned fragments = p.entries.values * p.slots[side].value / REPACK_FRAGMENT;
    const unsigned tasks = fragments * ((p.groups + REPACK_PACK_GROUPS - 1) / REPACK_PACK_GROUPS);
    const unsigned block = blockIdx.x - side * p.input[0].packing_blocks;
#pragma unroll 1
    for (unsigned task = block * WARPS + threadIdx.x / 32; task < tasks * input.packed_boxes;
         task += input.packing_blocks * WARPS) {
        const unsigned box = task / tasks, first_slot = task % fragments * REPACK_FRAGMENT;
        const unsigned first_group = task % tasks / fragments * REPACK_PACK_GROUPS;
        const Coordinate mine(box, place, boxes);
        const unsigned short *const from = (const unsigned short *)input.data + mine.origin(steps);
        const unsigned edge = mine.edge();
        const uint2 lines = lines_of_lane(line_table, first_slot);
        Elements elements[REPACK_PACK_GROUPS];
#pragma unroll
        for (int i = 0; i < REPACK_PACK_GROUPS; i++) {
            if (first_group + i < p.groups) {
                elements[i].gather(lines, terms_of_lane(term_table, first_group + i),
                                   [&](unsigned offset) { return __ldg(from + offset); });
            }
        }
        char *const to = input.packed + (unsigned long long)box * input.box_bytes;
#pragma unroll
        for (int i = 0; i < REPACK_PACK_GROUPS; i++) {
            if (first_group + i < p.groups) {
                write_packed(
                    elements[i], Mask::of(edge_table, first_group + i, edge),
                    (unsigned *)(to + packed_offset(p, side, first_slot, first_group + i)));
            }
        }
    }
}
