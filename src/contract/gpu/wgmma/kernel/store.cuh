// The store warps: they scatter each output buffer to D, while the consumers go on to the next job.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH

#include "contract/gpu/wgmma/kernel/store_shifted.cuh"
#include "contract/gpu/wgmma/kernel/store_transposed.cuh"

// Fills a table with the offsets in D of a job's rows, of its columns, and of its batch entry. Each
// warp does one of those, two slots to a thread, since a short job waits for their latency.
__device__ inline void fill_table(const wgmma_indices &p, const Job &job, unsigned thread,
                                  unsigned table) {
    const unsigned first = 2 * thread;
    if (first >= WGMMA_MAX_ROWS + WGMMA_MAX_COLUMNS) {
        unsigned batch[1] = {job.batch};
        long long offset[1] = {0};
        add_output_offsets(p, p.batch, batch, offset);
        if (first == WGMMA_MAX_ROWS + WGMMA_MAX_COLUMNS)
            shared_at<long long>(table)[first] = offset[0];
        return;
    }
    const bool is_column = first >= WGMMA_MAX_ROWS;
    const wgmma_lines &own = p.lines[is_column];
    unsigned panel = is_column ? first - WGMMA_MAX_ROWS : first;
    const unsigned in_panel = take_digit(panel, own.panel_slots);
    panel += is_column ? job.first_line[1] : job.first_line[0];
    const unsigned line = take_digit(panel, own.lead_panels) * own.panel_lines + in_panel;
    unsigned panels[1] = {panel}, lines[2] = {line, line + 1};
    long long outer[1] = {0}, offsets[2] = {0, 0};
    add_output_offsets(p, own.outer, panels, outer);
    add_output_offsets(p, own.lead, lines, offsets);
#pragma unroll
    for (int i = 0; i < 2; i++)
        shared_at<long long>(table)[first + i] =
            in_panel + i < own.panel_lines && line + i < own.lead_extent ? outer[0] + offsets[i]
                                                                         : NO_LINE;
}

template <class Stored>
__device__ inline void store_jobs(const wgmma_parameters &p, unsigned thread) {
    const wgmma_store_parameters &store = p.store;
    unsigned slow = thread;
    const unsigned entry = take_digit(slow, store.entries) * (store.transposed ? 8 : 1);
    const unsigned fast = take_digit(slow, store.fast_pieces);
    Ring buffers = Ring::numbered(WGMMA_BUFFER_RING);
    unsigned turn = 0;
    for (Jobs jobs(p.job_counter); jobs.number < p.scheduler.jobs; jobs.advance()) {
        const Job job = job_numbered(p.scheduler, jobs.number);
        // Jobs use two tables in turn, so one barrier also keeps the last one from being spoilt.
        const unsigned table = WGMMA_TABLES_AT + turn * WGMMA_TABLE_BYTES;
        turn ^= 1;
        fill_table(p.indices, job, thread, table);
        const auto walk = [&](bool is_columns) -> Walk {
            const bool is_fast = is_columns == store.fast_side;
            const unsigned first = is_fast ? fast : slow;
            const unsigned step = is_fast ? store.fast_pieces.value : store.slow_pieces;
            if (!is_columns)
                return {first, step, slots_of(p.indices, job, 0), p.buffer.row_pitch, table};
            return {first * store.width, step * store.width, slots_of(p.indices, job, 1),
                    p.buffer.holds_sums ? 4u : 2u, table + 8 * WGMMA_MAX_ROWS};
        };
        ptx_sync_group(1, WGMMA_STORE_THREADS);
        const unsigned buffer = buffer_offset(p.buffer, buffers) + entry * p.buffer.entry_pitch;
        const long long start = (long long)p.epilogue.d + output_offset(p.scheduler, job) +
                                shared_at<long long>(table)[WGMMA_MAX_ROWS + WGMMA_MAX_COLUMNS] +
                                entry * p.indices.entry.output_stride;
        const bool has_pieces = slow < store.slow_pieces && entry < entries_of(p.indices, job);
        buffers.wait_until_full();
        if (has_pieces && sizeof(Stored) == 2 && store.shifted)
            store_shifted(p, job, walk(false), walk(true), buffer, start);
        else if (has_pieces && sizeof(Stored) == 2 && store.transposed)
            store_transposed(p, walk(false), walk(true), buffer, start);
        else if (has_pieces)
            store_pieces<Stored>(p, {walk(store.held_side), walk(!store.held_side), buffer, start});
        buffers.release(p.buffer.count);
    }
}

#endif
