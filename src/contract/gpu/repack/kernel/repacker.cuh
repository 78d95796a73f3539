// The repacker warps: they turn each raw box of B into a packed one, in a ring of two buffers.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_REPACKER_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_REPACKER_CUH

#include "contract/gpu/repack/kernel/fragment.cuh"
#include "contract/gpu/repack/kernel/loader.cuh"

// Takes every `step`th slot from `slot` on, and leaves there where the next groups start.
template <int GROUPS>
__device__ inline void repack_groups(const repack_parameters &p, const StageMessage &stage,
                                     Mask last_mask, unsigned buffer, unsigned first_group,
                                     unsigned &slot, unsigned step) {
    const unsigned slots = p.entries.values * p.slots[1].value;
    if (slot < slots) {
        uint4 terms[GROUPS];
        Mask masks[GROUPS];
#pragma unroll
        for (int i = 0; i < GROUPS; i++) {
            terms[i] = terms_of_lane(p.input[1].term_table, first_group + i);
            if (stage.edge & p.ragged_terms)
                masks[i] = Mask::of(p.input[1].edge_table, first_group + i, stage.edge);
            else if (first_group + i + 1 == p.groups)
                masks[i] = last_mask;
        }
        uint2 lines = lines_of_lane(p.input[1].line_table, slot);
#pragma unroll 1
        do {
            Elements elements[GROUPS];
#pragma unroll
            for (int i = 0; i < GROUPS; i++)
                elements[i].gather_shared({lines.x + stage.origin[1], lines.y + stage.origin[1]},
                                          terms[i]);
            const unsigned at = buffer + packed_offset(p, 1, slot, first_group);
            slot += step;
            lines = lines_of_lane(p.input[1].line_table, slot < slots ? slot : 0);
#pragma unroll
            for (int i = 0; i < GROUPS; i++)
                write_packed(elements[i], masks[i],
                             shared_at<unsigned>(at + i * p.input[1].group_bytes));
        } while (slot < slots);
    }
    slot -= slots;
}

__device__ inline void repack_jobs(const repack_parameters &p, Team team) {
    build_raw_tables(p, team, 1);
    team.synchronize();
    const unsigned warp = warp_uniform(team.thread / 32), step = p.repacker_warps * REPACK_FRAGMENT;
    const Mask last_mask = Mask::of_last_group(p, 1);
    Ring ring, buffers = Ring::numbered(REPACK_BUFFER_RING);
    for (Jobs jobs(p.job_counter); jobs.number < p.jobs; jobs.advance()) {
        const Job job(p, jobs.number);
#pragma unroll 1
        for (unsigned k_step = job.first_k_step; k_step < job.end_k_step; k_step++) {
            ring.wait_until_full();
            const StageMessage stage = message_of(ring);
            const unsigned buffer = p.repacked_at + buffers.stage * p.input[1].box_bytes;
            unsigned slot = warp * REPACK_FRAGMENT, group = 0;
            buffers.wait_until_empty();
#pragma unroll 1
            for (; group + 2 <= p.groups; group += 2)
                repack_groups<2>(p, stage, last_mask, buffer, group, slot, step);
            if (group < p.groups)
                repack_groups<1>(p, stage, last_mask, buffer, group, slot, step);
            ptx_publish_shared();
            buffers.fill(2);
            if (p.holds_b)
                return;
            ring.release(p.stages);
        }
    }
}

#endif
