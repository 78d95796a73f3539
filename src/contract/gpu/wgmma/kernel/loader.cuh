// The loader: one warp, in which each lane has TMA copy one panel of every stage.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_LOADER_CUH

#include "contract/gpu/device/ptx_hopper.cuh"
#include "contract/gpu/wgmma/kernel/index.cuh"

__device__ inline void load_jobs(const wgmma_argument &argument) {
    const wgmma_parameters &p = argument.rest;
    const wgmma_indices &indices = p.indices;
    const unsigned lane = threadIdx.x % 32, side = lane >= p.scheduler.tile_lines[0];
    const unsigned panel = lane - side * p.scheduler.tile_lines[0];
    const wgmma_input &input = p.main_loop.input[side];
    const unsigned first_stage =
        ptx_shared_address(block_shared) + stages_offset() + input.at + panel * input.panel_bytes;
    const bool along_lines = input.along_lines;
    Ring ring;
    for (Jobs jobs(p.job_counter, true); jobs.number < p.scheduler.jobs; jobs.advance()) {
        const Job job = job_numbered(p.scheduler, jobs.number);
        const wgmma_lines &lines = indices.lines[side];
        const bool has_panel = panel < (side ? job.lines[1] : job.lines[0]);
        const unsigned bytes = job.lines[0] * p.main_loop.input[0].copy_bytes +
                               job.lines[1] * p.main_loop.input[1].copy_bytes;
        unsigned number = (side ? job.first_line[1] : job.first_line[0]) + panel;
        const int line = take_digit(number, lines.lead_panels) * lines.panel_lines;
        unsigned offset = offset_in_input(indices, lines.outer, number, side) +
                          offset_in_input(indices, indices.batch, job.batch, side);
        const JobMessage message = {job.end_term - job.first_term,
                                    entries_of(indices, job),
                                    {slots_of(indices, job, 0), slots_of(indices, job, 1)}};
        for (unsigned left = message.entries; left > 0; left--) {
#pragma unroll 1
            for (unsigned k_step = job.first_term; k_step < job.end_term; k_step++) {
                number = k_step;
                const int term = take_digit(number, indices.lead_k_steps) * p.main_loop.step_terms;
                const int rest =
                    offset + offset_in_input(indices, indices.outer_terms, number, side);
                ring.wait_until_empty();
                // No lane may still be waiting when its stage is filled and emptied again.
                __syncwarp();
                if (lane == 0) {
                    message_of(ring) = message;
                    ptx_barrier_arrive_expecting(ring.full_barrier(), bytes);
                }
                __syncwarp();
                if (has_panel)
                    ptx_copy_tensor(first_stage + ring.stage * p.main_loop.stage_bytes,
                                    argument.maps[side], along_lines ? line : term,
                                    along_lines ? term : line, rest, ring.full_barrier());
                ring.advance(p.main_loop.stages);
            }
            offset += indices.entry.input_stride[side];
        }
    }
}

#endif
