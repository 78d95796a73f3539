// Storing 16-bit rows that do not start on 16 bytes, where each panel's columns are adjacent in D.
// L2 is slow to take a part of a sector, so the columns are shifted onto aligned chunks of 16
// bytes, and only the few at a panel's two ends are stored singly.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_SHIFTED_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_SHIFTED_CUH

#include "contract/gpu/wgmma/kernel/store_pieces.cuh"

// The eight elements that follow the first `skipped`, of sixteen.
__device__ inline uint4 shifted_chunk(uint4 low, uint4 high, unsigned skipped) {
    unsigned words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++)
        words[i] = skipped & 4 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++)
        words[i] = skipped & 2 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; i++)
        words[i] = __funnelshift_r(words[i], words[i + 1], skipped % 2 * 16);
    return {words[0], words[1], words[2], words[3]};
}

// A thread has one chunk of one panel, in each of its rows, and shares in the panel's ends.
__device__ inline void store_shifted(const wgmma_lines &lines, const Job &job, const Walk &rows,
                                     const Walk &columns, unsigned buffer, long long start) {
    if (columns.first >= columns.end)
        return;
    unsigned panel = columns.first;
    const unsigned in_panel = take_digit(panel, lines.panel_slots);
    const unsigned first_slot = columns.first - in_panel;
    panel += job.first_line[1];
    const unsigned count = min(
        lines.panel_lines, lines.lead_extent - take_digit(panel, lines.lead_panels) * lines.panel_lines);
    start += columns.offset(first_slot);
#pragma unroll 2
    for (unsigned row = rows.first; row < rows.end; row += rows.step) {
        const long long offset = rows.offset(row);
        const unsigned from = buffer + row * rows.pitch + 2 * first_slot;
        const uint4 *const chunks = shared_at<uint4>(from + 2 * in_panel);
        unsigned short *const to = (unsigned short *)ptx_global_pointer(start + offset);
        const unsigned head = min(count, unsigned(-(start + offset)) / 2 % 8);
        const unsigned tail = count - (count - head) % 8;
        const uint4 chunk = shifted_chunk(chunks[0], chunks[1], head);
        if (offset < 0)
            continue;
        if (head + in_panel < tail)
            *(uint4 *)(to + head + in_panel) = chunk;
#pragma unroll 1
        for (unsigned i = in_panel / 8; i < head + count - tail; i += lines.panel_slots.value / 8) {
            const unsigned column = i < head ? i : tail + i - head;
            to[column] = shared_at<unsigned short>(from)[column];
        }
    }
}

#endif
