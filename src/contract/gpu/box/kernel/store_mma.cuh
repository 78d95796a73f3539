// The three ways from a warp's fragments to D:
//     direct     each lane runs the epilogue on its own sums, and stores to global memory
//     buffered   the sums go to shared memory, and the block runs the epilogue in D's order
//     packed     the epilogue stores to shared memory, and the block copies 16-byte chunks to D
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_STORE_MMA_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_STORE_MMA_CUH

#include "contract/gpu/box/kernel/fragments.cuh"
#include "contract/gpu/box/kernel/store.cuh"
#include "contract/gpu/box/kernel/warp_tile.cuh"

// A packed box has the same misalignment in shared memory as in D.
__device__ inline unsigned output_buffer_start(const box_parameters &p, const Origin &origin) {
    return p.store.output_buffer +
           (p.store.packed ? unsigned((uintptr_t)(p.epilogue.d + origin.offset[1]) & 15) : 0);
}

template <bool PACKED, class Stored, int ROWS, int COLUMNS>
__device__ inline void store_to_buffer(const box_parameters &p, const Origin &origin,
                                       const WarpTile<Stored, ROWS, COLUMNS> &tile,
                                       const Fragments<Stored, ROWS, COLUMNS> &sums) {
    using Value = ValueOf<Stored>;
    const unsigned start = output_buffer_start(p, origin) + tile.batch_entry(p.warp_tiles).global;
    const auto epilogue = Epilogue<Stored>::for_warp(p.epilogue);
    // Padding repeats the first row or column, so it writes the same values to the same addresses.
    unsigned rows[2 * ROWS], columns[2 * COLUMNS];
#pragma unroll
    for (int i = 0; i < 2 * ROWS; i++)
        rows[i] = start + unsigned(tile.row(p.warp_tiles, i).global);
#pragma unroll
    for (int j = 0; j < 2 * COLUMNS; j++)
        columns[j] = unsigned(tile.column(p.warp_tiles, j / 2, threadIdx.x, j % 2).global);
#pragma unroll
    for (int j = 0; j < 2 * COLUMNS; j++) {
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
            if constexpr (PACKED)
                epilogue.apply_without_c(sums.get(i, j), shared_at<char>(rows[i] + columns[j]));
            else
                *shared_at<Value>(rows[i] + columns[j]) = sums.get(i, j);
        }
    }
}

// Stores a row at a time, so that the parts of a sector reach L2 together. WIDTH is 2 if a lane's
// two columns in a fragment are paired. C is laid out as D.
template <int WIDTH, class Stored, int ROWS, int COLUMNS>
__device__ inline void store_directly(const box_parameters &p, const Origin &origin,
                                      const WarpTile<Stored, ROWS, COLUMNS> &tile,
                                      const Fragments<Stored, ROWS, COLUMNS> &sums) {
    constexpr int PIECES = 2 * COLUMNS / WIDTH;
    const auto epilogue = HintedEpilogue<Stored, WIDTH>::for_warp(p.epilogue);
    char *const d = warp_uniform_pointer(p.epilogue.d + origin.offset[1]);
    const unsigned edge_mask = warp_uniform(p.store.map.edge_mask);
    const Position entry = tile.batch_entry(p.warp_tiles);
    const Position *const first_columns[2] = {&tile.column(p.warp_tiles, 0, threadIdx.x, 0),
                                              &tile.column(p.warp_tiles, 0, threadIdx.x, 1)};
    auto column_of = [&](int piece) -> const Position & {
        return first_columns[piece * WIDTH % 2][piece * WIDTH / 2 * 8];
    };
#pragma unroll
    for (int i = 0; i < 2 * ROWS; i++) {
        const Position row = tile.row(p.warp_tiles, i);
        const long long start = entry.global + row.global;
        const unsigned edge = origin.edge[0] + entry.edge + row.edge;
        ValueOf<Stored> values[2 * COLUMNS];
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++)
            values[j] = sums.get(i, j);
        auto wanted = [&](int piece) { return !((edge + column_of(piece).edge) & edge_mask); };
        epilogue.combine(values, p.epilogue.c != nullptr, wanted, [&](int piece) {
            return p.epilogue.c + origin.offset[1] + start + column_of(piece).global;
        });
        // The table is read first, since the compiler cannot move those reads past the stores.
        long long offsets[PIECES];
        bool inside[PIECES];
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            offsets[piece] = column_of(piece).global;
            inside[piece] = wanted(piece);
        }
        epilogue.store(
            values, [&](int piece) { return inside[piece]; },
            [&](int piece) { return d + start + offsets[piece]; });
    }
}

// Unless the stores are direct, flush_output_buffer() must follow a job's warp tiles.
template <class Stored, int ROWS, int COLUMNS>
__device__ inline void store_warp_tile(const box_parameters &p, const Origin &origin,
                                       const WarpTile<Stored, ROWS, COLUMNS> &tile,
                                       const Fragments<Stored, ROWS, COLUMNS> &sums) {
    if (sizeof(Stored) < 16 && p.store.packed)
        store_to_buffer<true>(p, origin, tile, sums);
    else if (p.store.output_buffer)
        store_to_buffer<false>(p, origin, tile, sums);
    else if (sizeof(Stored) < 16 && p.warp_tiles.paired_columns)
        store_directly<sizeof(Stored) < 16 ? 2 : 1>(p, origin, tile, sums);
    else
        store_directly<1>(p, origin, tile, sums);
}

template <class Stored>
__device__ inline void flush_sums(const box_parameters &p, const Origin &origin,
                                  const BoxWriter<Stored> &writer) {
    using Value = ValueOf<Stored>;
#pragma unroll 1
    for (unsigned first = 0; first < writer.iterations; first += BOX_OUTPUTS_AT_ONCE) {
        Position positions[BOX_OUTPUTS_AT_ONCE];
        Value sums[BOX_OUTPUTS_AT_ONCE];
        writer.find(p, first, positions);
#pragma unroll
        for (int i = 0; i < BOX_OUTPUTS_AT_ONCE; i++)
            sums[i] = shared_at<Value>(p.store.output_buffer)[positions[i].shared];
        writer.write(p, origin, first, positions, sums);
    }
}

// Copies the bytes from `begin` to `end` of a chunk, in aligned stores that grow and then shrink.
template <int BYTES>
__device__ inline void copy_partial_chunk(char *to, unsigned from, int &begin, int end) {
    auto copy_if = [&](bool aligns) {
        if (aligns && begin + BYTES <= end) {
            *(Bytes<BYTES> *)(to + begin) = *shared_at<Bytes<BYTES>>(from + begin);
            begin += BYTES;
        }
    };
    copy_if(begin & BYTES);
    if constexpr (BYTES < 8)
        copy_partial_chunk<2 * BYTES>(to, from, begin, end);
    copy_if(true);
}

template <class Stored>
__device__ inline void flush_packed(const box_parameters &p, const Origin &origin,
                                    const BoxWriter<Stored> &writer) {
    const box_thread_map &map = p.store.map;
    char *const start = writer.d + origin.offset[1];
    const unsigned buffer =
        output_buffer_start(p, origin) + writer.mine.shared * unsigned(sizeof(Stored));
#pragma unroll 2
    for (unsigned i = 0; i < writer.iterations; i++) {
        const Position at = read_position(map.table, i);
        const unsigned edge = writer.mine.edge + at.edge;
        const unsigned from = (buffer + at.shared * unsigned(sizeof(Stored))) & ~15u;
        const int shift = int((uintptr_t)(start + at.global) & 15);
        char *const to = start + at.global - shift;
        int begin = edge & map.run_mask ? 0 : shift;
        const int end = min(16, chunk_end<Stored>(map, to + shift, edge + origin.edge[0]));
        if (end - begin == 16)
            store_with_hint(p.epilogue, to, uint4(*shared_at<uint4>(from)));
        else if (end > begin)
            copy_partial_chunk<sizeof(Stored) < 16 ? sizeof(Stored) : 8>(to, from, begin, end);
    }
}

// Every thread that computes must call this, after a barrier.
template <class Stored>
__device__ inline void flush_output_buffer(const box_parameters &p, const Job &job,
                                           const BoxWriter<Stored> &writer) {
    if (sizeof(Stored) < 16 && p.store.packed)
        flush_packed(p, Origin(job.outputs), writer);
    else
        flush_sums(p, Origin(job.outputs), writer);
}

#endif
