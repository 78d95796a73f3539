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

// One row of a panel. Its columns from `head` up to `tail` make whole chunks.
struct ShiftedRow {
    unsigned short *to;
    unsigned from, head, tail;
    bool exists;
};

// A thread's rows of one panel.
struct ShiftedPanel {
    Walk rows;
    unsigned buffer, columns;
    long long start; // an address in D

    // Calls write(row, read(row)) for a few rows at once, so that their reads overlap.
    template <class Value, class Read, class Write>
    __device__ void for_each_row(Read read, Write write) const {
        constexpr int AT_ONCE = 3;
#pragma unroll 1
        for (unsigned first = rows.first; first < rows.end; first += AT_ONCE * rows.step) {
            ShiftedRow own[AT_ONCE];
            Value values[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const bool exists = first + i * rows.step < rows.end;
                const unsigned row = exists ? first + i * rows.step : first;
                const long long offset = rows.offset(row);
                const unsigned head = min(columns, unsigned(-(start + offset)) / 2 % 8);
                own[i] = {(unsigned short *)ptx_global_pointer(start + offset),
                          buffer + row * rows.pitch, head, columns - (columns - head) % 8,
                          exists && offset >= 0};
                values[i] = read(own[i]);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (own[i].exists)
                    write(own[i], values[i]);
        }
    }

    // Stores the chunk that starts so many columns after each row's head.
    __device__ void store_chunks(const epilogue_parameters &p, unsigned after) const {
        for_each_row<uint4>(
            [&](const ShiftedRow &row) {
                const uint4 *const chunks = shared_at<uint4>(row.from + 2 * after);
                return shifted_chunk(chunks[0], chunks[1], row.head);
            },
            [&](const ShiftedRow &row, uint4 chunk) {
                if (row.head + after < row.tail)
                    store_with_hint(p, (char *)(row.to + row.head + after), chunk);
            });
    }

    // Stores one of the up to 14 elements of each row that are in no whole chunk.
    __device__ void store_end(unsigned number) const {
        const auto column = [&](const ShiftedRow &row) {
            return number < row.head ? number : row.tail + number - row.head;
        };
        for_each_row<unsigned short>(
            [&](const ShiftedRow &row) {
                return shared_at<unsigned short>(row.from)[min(column(row), columns - 1)];
            },
            [&](const ShiftedRow &row, unsigned short element) {
                if (column(row) < columns)
                    row.to[column(row)] = element;
            });
    }
};

// A thread has one chunk of one panel, in each of its rows, and shares in the panel's ends.
__device__ inline void store_shifted(const wgmma_parameters &p, const Job &job, const Walk &rows,
                                     const Walk &columns, unsigned buffer, long long start) {
    if (columns.first >= columns.end)
        return;
    const wgmma_lines &lines = p.indices.lines[1];
    unsigned number = columns.first;
    const unsigned in_panel = take_digit(number, lines.panel_slots);
    const unsigned first_slot = columns.first - in_panel;
    number += job.first_line[1];
    const unsigned first_line = take_digit(number, lines.lead_panels) * lines.panel_lines;
    const ShiftedPanel panel = {rows, buffer + 2 * first_slot,
                                min(lines.panel_lines, lines.lead_extent - first_line),
                                start + columns.offset(first_slot)};
    panel.store_chunks(p.epilogue, in_panel);
#pragma unroll 1
    for (unsigned i = in_panel / 8; i < 2 * 7; i += lines.panel_slots.value / 8)
        panel.store_end(i);
}

#endif
