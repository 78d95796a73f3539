// The store warps: they scatter each output buffer to D, while the consumers go on to the next job.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/wgmma/kernel/index.cuh"

// The offset of a slot that has no line. Those of lines are not negative.
constexpr long long NO_LINE = -1;

// Fills a table with the offsets in D of a job's rows, and then of its columns.
__device__ inline void fill_table(const wgmma_indices &p, const Job &job, unsigned thread,
                                  long long *table) {
    const unsigned rows = slots_of(p, job, 0), slots = rows + slots_of(p, job, 1);
#pragma unroll 1
    for (unsigned i = thread; i < slots; i += store_threads()) {
        const bool is_column = i >= rows;
        const wgmma_lines &lines = p.lines[is_column];
        unsigned panel = is_column ? i - rows : i;
        const unsigned in_panel = take_digit(panel, lines.panel_slots);
        panel += is_column ? job.first_line[1] : job.first_line[0];
        const unsigned line = take_digit(panel, lines.lead_panels) * lines.panel_lines + in_panel;
        table[i] = in_panel < lines.panel_lines && line < lines.lead_extent
                       ? offset_in_output(p, lines.lead, line) + offset_in_output(p, lines.outer, panel)
                       : NO_LINE;
    }
}

// A thread's slots along one side.
struct Walk {
    unsigned first, step, end;
    unsigned pitch; // bytes from one slot to the next, in a buffer
    const long long *offsets;
};

// Calls store(pieces, offsets) on AT_ONCE pieces at a time, so that their reads overlap. An offset
// is NO_LINE where there is no piece.
template <class Piece, int AT_ONCE, class Store>
__device__ inline void for_each_piece(const Walk &outer, const Walk &inner, unsigned buffer,
                                      Store store) {
#pragma unroll 1
    for (unsigned y = outer.first; y < outer.end; y += outer.step) {
        const long long start = outer.offsets[y];
        if (start < 0)
            continue;
#pragma unroll 1
        for (unsigned x = inner.first; x < inner.end; x += AT_ONCE * inner.step) {
            Piece pieces[AT_ONCE];
            long long offsets[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const unsigned slot = x + i * inner.step;
                const bool exists = slot < inner.end;
                offsets[i] = exists ? inner.offsets[slot] : NO_LINE;
                pieces[i] = exists ? *shared_at<Piece>(buffer + y * outer.pitch + slot * inner.pitch)
                                   : Piece{};
            }
            store(pieces, start, offsets);
        }
    }
}

template <class Piece>
__device__ inline void copy_pieces(const Walk &outer, const Walk &inner, unsigned buffer, char *d) {
    constexpr int AT_ONCE = sizeof(Piece) > 4 ? 4 : 8;
    for_each_piece<Piece, AT_ONCE>(
        outer, inner, buffer, [&](const Piece *pieces, long long start, const long long *offsets) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (offsets[i] >= 0)
                    *(Piece *)(d + start + offsets[i]) = pieces[i];
        });
}

// Runs the epilogue on pieces of sums, for a D of the type Result.
template <class Result, int WIDTH>
__device__ inline void finish_pieces(const epilogue_parameters &p, const Walk &outer,
                                     const Walk &inner, unsigned buffer, long long offset) {
    constexpr int AT_ONCE = WIDTH > 1 ? 2 : 4;
    struct alignas(WIDTH * sizeof(float)) Piece {
        float sums[WIDTH];
    };
    const Epilogue<Result, WIDTH> epilogue(p);
    for_each_piece<Piece, AT_ONCE>(
        outer, inner, buffer, [&](const Piece *pieces, long long start, const long long *offsets) {
            float sums[AT_ONCE * WIDTH];
#pragma unroll
            for (int i = 0; i < AT_ONCE * WIDTH; i++)
                sums[i] = pieces[i / WIDTH].sums[i % WIDTH];
            epilogue.apply(
                sums, [&](int i) { return offsets[i] >= 0; },
                [&](int i) { return p.c + offset + start + offsets[i]; },
                [&](int i) { return p.d + offset + start + offsets[i]; });
        });
}

template <class Stored>
__device__ inline void store_pieces(const wgmma_parameters &p, const Walk &outer, const Walk &inner,
                                    unsigned buffer, long long offset) {
    const unsigned width = p.store.width;
    if constexpr (sizeof(Stored) == 2) {
        if (!p.buffer.holds_sums) {
            char *const d = p.epilogue.d + offset;
            return width == 8   ? copy_pieces<uint4>(outer, inner, buffer, d)
                   : width == 4 ? copy_pieces<uint2>(outer, inner, buffer, d)
                   : width == 2 ? copy_pieces<unsigned>(outer, inner, buffer, d)
                                : copy_pieces<unsigned short>(outer, inner, buffer, d);
        }
        if (p.epilogue.type_d != TYPE_F32)
            return width == 4 ? finish_pieces<Stored, 4>(p.epilogue, outer, inner, buffer, offset)
                              : finish_pieces<Stored, 1>(p.epilogue, outer, inner, buffer, offset);
    }
    return width == 4 ? finish_pieces<float, 4>(p.epilogue, outer, inner, buffer, offset)
                      : finish_pieces<float, 1>(p.epilogue, outer, inner, buffer, offset);
}

template <class Stored> __device__ inline void store_jobs(const wgmma_parameters &p, unsigned thread) {
    const wgmma_store_parameters &store = p.store;
    unsigned slow = thread;
    const unsigned entry = take_digit(slow, store.entries);
    const unsigned fast = take_digit(slow, store.fast_pieces);
    Ring buffers = Ring::second();
    unsigned turn = 0;
    for (Scheduler scheduler = {p.scheduler}; scheduler.has_job(); scheduler.advance()) {
        const Job job = scheduler.job();
        // Jobs use two tables in turn, so one barrier also keeps the last one from being spoilt.
        long long *const table = shared_at<long long>(WGMMA_TABLES_AT) + turn * WGMMA_TABLE_ENTRIES;
        turn ^= 1;
        fill_table(p.indices, job, thread, table);
        const long long offset = output_offset(p.scheduler, job) +
                                 offset_in_output(p.indices, p.indices.batch, job.batch) +
                                 entry * p.indices.entry.output_stride;
        const unsigned rows = slots_of(p.indices, job, 0), columns = slots_of(p.indices, job, 1);
        const auto walk = [&](bool is_columns) -> Walk {
            const bool is_fast = is_columns == store.fast_side;
            const unsigned first = is_fast ? fast : slow;
            const unsigned step = is_fast ? store.fast_pieces.value : store.slow_pieces;
            if (!is_columns)
                return {first, step, rows, p.buffer.row_pitch, table};
            return {first * store.width, step * store.width, columns,
                    p.buffer.holds_sums ? 4u : 2u, table + rows};
        };
        ptx_sync_group(1, store_threads());
        buffers.wait_until_full();
        if (slow < store.slow_pieces && entry < entries_of(p.indices, job))
            store_pieces<Stored>(p, walk(!store.inner_side), walk(store.inner_side),
                                 buffer_offset(p.buffer, buffers) + entry * p.buffer.entry_pitch,
                                 offset);
        buffers.release(p.buffer.count);
    }
}

#endif
