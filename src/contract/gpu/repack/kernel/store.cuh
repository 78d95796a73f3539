// The two ways from the consumers' sums to D:
//     image    they scatter finished elements to an image of D's box, which other warps copy out
//     direct   each warp runs the epilogue on its own sums, and stores single elements
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_STORE_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/repack/kernel/main_loop.cuh"

// The rows' tables have all the entries, and the columns' only the first.
__device__ inline void build_output_tables(const repack_parameters &p, Team &team) {
    const repack_output &output = p.output;
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        const unsigned slots = (side ? 1 : p.entries.values) * p.slots[side].value;
        team.build(slots, [&](unsigned slot) {
            const Position at = side ? Position{}.plus(p, p.lines[1], slot, REPACK_D)
                                     : slot_position(p, 0, slot, REPACK_D);
            shared_at<unsigned>(output.line_table[side])[slot] =
                output.images ? at.shared : at.global;
            if (!output.images)
                shared_at<unsigned>(output.edge_table[side])[slot] = at.edge;
        });
    }
}

__device__ inline Chunks image_chunks(const repack_parameters &p, const Ring &images,
                                      unsigned origin) {
    return {p.output.runs, (long long)p.epilogue.d + 2 * origin,
            p.output.at + images.stage * p.output.image_bytes};
}

// The scatter is compiled three times, since it is bound by its count of instructions.
enum Scatter { SCATTER_PAIRS, SCATTER_ELEMENTS, SCATTER_SCALED };

// Writes a lane's two columns of one row.
template <class Stored, Scatter HOW>
__device__ inline void write_pair(const Epilogue<Stored> &epilogue, unsigned row, uint2 columns,
                                  const float *sums) {
    const unsigned pair =
        HOW == SCATTER_SCALED
            ? ptx_round_pair<Stored>(epilogue.without_c(sums[0]), epilogue.without_c(sums[1]))
            : ptx_round_pair<Stored>(sums[0], sums[1]);
    if constexpr (HOW == SCATTER_PAIRS) {
        *shared_at<unsigned>(row + columns.x) = pair;
    } else {
        *shared_at<unsigned short>(row + columns.x) = (unsigned short)pair;
        *shared_at<unsigned short>(row + columns.y) = (unsigned short)(pair >> 16);
    }
}

// Empty slots repeat a line, so they write the same elements to the same places.
template <class Stored, Scatter HOW, int UNITS, int COUNT>
__device__ inline void scatter_to_image(const repack_parameters &p, unsigned warp, unsigned image,
                                        const float (&sums)[UNITS][COUNT]) {
    // The compiler cannot move reads of the table past the stores, so they come well before.
    constexpr int AHEAD = 4;
    const uint2 *const table = shared_at<uint2>(p.output.line_table[1]) + threadIdx.x % 4;
    const Epilogue<Stored> epilogue(p.epilogue);
    const unsigned width = p.lines[1].values;
#pragma unroll
    for (int own = 0; own < UNITS; own++) {
        const WarpUnit unit(p, warp, own);
        if (!unit.has_rows)
            continue;
        const uint2 rows = lines_of_lane(p.output.line_table[0], unit.first_slot);
        uint2 columns[COUNT / 4];
#pragma unroll
        for (int j = 0; j < AHEAD; j++)
            columns[j] = table[4 * j];
#pragma unroll
        for (int j = 0; j < COUNT / 4; j++) {
            // A wide kernel tests only once for each fragment, which has slots for two turns.
            if ((j % 2 == 0 || COUNT < 32) && 8 * j >= width)
                break;
            if (j + AHEAD < COUNT / 4)
                columns[j + AHEAD] = table[4 * (j + AHEAD)];
            write_pair<Stored, HOW>(epilogue, image + rows.x, columns[j], &sums[own][4 * j]);
            write_pair<Stored, HOW>(epilogue, image + rows.y, columns[j], &sums[own][4 * j + 2]);
        }
    }
}

// Copies the chunks that lie wholly within runs.
__device__ inline void store_whole_chunks(const epilogue_parameters &p, const Chunks &chunks,
                                          unsigned thread, unsigned threads) {
    constexpr int AT_ONCE = 4;
    const unsigned count = chunks.count();
    const int last_start = int(chunks.runs.bytes) - REPACK_CHUNK;
#pragma unroll 1
    for (unsigned first = thread; first < count; first += AT_ONCE * threads) {
        Chunk own[AT_ONCE];
        uint4 values[AT_ONCE];
        bool is_whole[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            own[i] = chunks.at(min(first + i * threads, count - 1));
            is_whole[i] = first + i * threads < count && own[i].from_start >= 0 &&
                          own[i].from_start <= last_start;
            values[i] = *shared_at<uint4>(is_whole[i] ? own[i].shared : 0);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (is_whole[i])
                store_with_hint(p, ptx_global_pointer(chunks.base + own[i].global), values[i]);
    }
}

// Copies the rest. Eight lanes take the elements of a run's first chunk, and eight of its last.
__device__ inline void store_ends(const Chunks &chunks, unsigned thread, unsigned threads) {
    constexpr int AT_ONCE = 4;
    const repack_runs &runs = chunks.runs;
    const unsigned count = runs.index.values, step = threads / 16, in_chunk = thread % 8 * 2;
    const bool is_tail = thread % 16 >= 8;
#pragma unroll 1
    for (unsigned first = thread / 16; first < count; first += AT_ONCE * step) {
        unsigned offsets[AT_ONCE];
        unsigned short values[AT_ONCE];
        bool is_wanted[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const uint2 run = shared_at<uint2>(runs.table)[min(first + i * step, count - 1)];
            const unsigned start = chunks.misalignment + run.x;
            const unsigned end = is_tail ? start + runs.bytes : start;
            offsets[i] = end - end % REPACK_CHUNK + in_chunk;
            const unsigned from_start = offsets[i] - start;
            is_wanted[i] =
                first + i * step < count && end % REPACK_CHUNK != 0 && from_start < runs.bytes;
            values[i] =
                *shared_at<unsigned short>(is_wanted[i] ? chunks.shared + run.y + from_start : 0);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (is_wanted[i])
                *(unsigned short *)ptx_global_pointer(chunks.base + offsets[i]) = values[i];
    }
}

__device__ inline void store_images(const repack_parameters &p, Team team) {
    const OutputBoxes boxes(mode_of_lane(p));
    build_run_table(p, team, p.output.runs, REPACK_D);
    team.synchronize();
    Ring images = Ring::numbered(REPACK_IMAGE_RING);
    for (Jobs jobs(p.job_counter); jobs.number < p.jobs; jobs.advance()) {
        const Chunks chunks = image_chunks(p, images, boxes.find(Job(p, jobs.number)).x);
        images.wait_until_full();
        store_whole_chunks(p.epilogue, chunks, team.thread, team.threads);
        if (!p.output.is_aligned)
            store_ends(chunks, team.thread, team.threads);
        images.release(p.output.images);
    }
}

// Runs the epilogue on the 16 x 16 sums that a warp has left at `at`. `box` is from OutputBoxes.
template <class Result>
__device__ inline void finish_sums(const repack_parameters &p, const Job &job, uint2 box,
                                   const unsigned (&first_slots)[2], unsigned at) {
    constexpr int COUNT = REPACK_FRAGMENT / 2;
    const repack_output &output = p.output;
    const unsigned lane = threadIdx.x % 32, fast = !output.along_rows;
    const unsigned pitches[2] = {fast ? 4u : unsigned(REPACK_DIRECT_PITCH),
                                 fast ? unsigned(REPACK_DIRECT_PITCH) : 4u};
    const unsigned own = (fast ? first_slots[1] : first_slots[0]) + lane % 16;
    const unsigned first_other = (fast ? first_slots[0] : first_slots[1]) + lane / 16;
    const unsigned start = box.x + shared_at<unsigned>(output.line_table[fast])[own];
    const unsigned edge = shared_at<unsigned>(output.edge_table[fast])[own];
    float sums[COUNT];
    unsigned offsets[COUNT];
    bool is_wanted[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const unsigned other = first_other + 2 * i;
        sums[i] = *shared_at<float>(at + lane % 16 * pitches[0] + (lane / 16 + 2 * i) * pitches[1]);
        offsets[i] = start + shared_at<unsigned>(output.line_table[!fast])[other];
        is_wanted[i] = !((edge | shared_at<unsigned>(output.edge_table[!fast])[other]) & box.y);
    }
    Result *const d = (Result *)(p.epilogue.d + job.split * output.split_stride);
    Epilogue<Result>(p.epilogue)
        .apply(
            sums, [&](int i) { return is_wanted[i]; },
            [&](int i) { return (const char *)((const Result *)p.epilogue.c + offsets[i]); },
            [&](int i) { return (char *)(d + offsets[i]); });
}

// The sums pass through shared memory, so that the epilogue is compiled once, and not for each.
template <class Stored, int UNITS, int COUNT>
__device__ inline void store_directly(const repack_parameters &p, const Job &job, uint2 box,
                                      unsigned warp, const float (&sums)[UNITS][COUNT]) {
    constexpr int FRAGMENTS = COUNT / 8;
    const unsigned lane = threadIdx.x % 32, at = p.output.at + warp * REPACK_DIRECT_BYTES;
    float2 *const mine = shared_at<float2>(at + lane / 4 * REPACK_DIRECT_PITCH) + lane % 4;
#pragma unroll 1
    for (int wanted = 0; wanted < UNITS * FRAGMENTS; wanted++) {
        const WarpUnit unit(p, warp, wanted / FRAGMENTS);
        const unsigned first_slots[2] = {unit.first_slot,
                                         unsigned(wanted % FRAGMENTS * REPACK_FRAGMENT)};
        if (!unit.has_rows || first_slots[1] >= p.slots[1].value)
            continue;
#pragma unroll
        for (int each = 0; each < UNITS * FRAGMENTS; each++) {
            if (each != wanted)
                continue;
            const float *const own = sums[each / FRAGMENTS] + each % FRAGMENTS * 8;
#pragma unroll
            for (int i = 0; i < 4; i++)
                mine[i % 2 * REPACK_DIRECT_PITCH + i / 2 * 4] = {own[2 * i], own[2 * i + 1]};
        }
        __syncwarp();
        if (p.epilogue.type_d == TYPE_F32)
            finish_sums<float>(p, job, box, first_slots, at);
        else
            finish_sums<Stored>(p, job, box, first_slots, at);
        __syncwarp();
    }
}

#endif
