// The store warps: they scatter each output buffer to D, while the consumers go on to the next job.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_STORE_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/wgmma/kernel/index.cuh"

// The offset of a slot that has no line. Those of lines are not negative.
constexpr long long NO_LINE = -1;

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

template <class Piece> __device__ inline void copy_pieces(const Pieces &all, bool streams = false) {
    constexpr int AT_ONCE = WGMMA_PIECES_AT_ONCE(sizeof(Piece), false);
    all.for_each<Piece, AT_ONCE>([&](const Piece *pieces, const long long *starts, long long offset) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (starts[i] >= 0) {
#ifndef BRIM_SIM
                if (sizeof(Piece) == 16 && streams) __stcs((Piece *)ptx_global_pointer(starts[i] + offset), pieces[i]); else
#endif
                *(Piece *)ptx_global_pointer(starts[i] + offset) = pieces[i];
            }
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
    all.for_each<Piece, AT_ONCE>([&](const Piece *pieces, const long long *starts, long long offset) {
        float sums[AT_ONCE * WIDTH];
#pragma unroll
        for (int i = 0; i < AT_ONCE * WIDTH; i++)
            sums[i] = pieces[i / WIDTH].sums[i % WIDTH];
        epilogue.apply(
            sums, [&](int i) { return starts[i] >= 0; }, [&](int i) { return ptx_global_pointer(starts[i] + offset + c_from_d); },
            [&](int i) { return ptx_global_pointer(starts[i] + offset); });
    });
}

template <class Stored>
__device__ inline void store_pieces(const wgmma_parameters &p, const Pieces &all) {
    const unsigned width = p.store.width;
    if constexpr (sizeof(Stored) == 2) {
        if (!p.buffer.holds_sums)
            return width == 8   ? copy_pieces<uint4>(all, p.store.streams)
                   : width == 4 ? copy_pieces<uint2>(all)
                   : width == 2 ? copy_pieces<unsigned>(all)
                                : copy_pieces<unsigned short>(all);
        if (p.epilogue.type_d != TYPE_F32)
            return width == 4 ? finish_pieces<Stored, 4>(all, p.epilogue)
                              : finish_pieces<Stored, 1>(all, p.epilogue);
    }
    return width == 4 ? finish_pieces<float, 4>(all, p.epilogue)
                      : finish_pieces<float, 1>(all, p.epilogue);
}

template <class Stored>
__device__ inline void store_jobs(const wgmma_parameters &p, unsigned thread) {
    const wgmma_store_parameters &store = p.store;
    unsigned slow = thread;
    const unsigned entry = take_digit(slow, store.entries);
    const unsigned fast = take_digit(slow, store.fast_pieces);
    Ring buffers = Ring::second();
    unsigned turn = 0;
    for (Scheduler scheduler = {p.scheduler}; scheduler.has_job(); scheduler.advance()) {
        const Job job = scheduler.job();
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
        const Pieces all = {walk(store.held_side), walk(!store.held_side),
                            buffer_offset(p.buffer, buffers) + entry * p.buffer.entry_pitch,
                            (long long)p.epilogue.d + shared_at<long long>(table)[WGMMA_MAX_ROWS + WGMMA_MAX_COLUMNS] +
                                output_offset(p.scheduler, job) +
                                entry * p.indices.entry.output_stride};
        buffers.wait_until_full();
        if (slow < store.slow_pieces && entry < entries_of(p.indices, job))
            store_pieces<Stored>(p, all);
        buffers.release(p.buffer.count);
    }
}

#endif
