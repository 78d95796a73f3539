// The tables of offsets within a box, which each block builds in shared memory.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_INDEX_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"
#include "contract/gpu/repack/kernel/parameters.h"

constexpr unsigned PADDING_EDGE = 1u << REPACK_PADDING_BIT;

// An element's offsets from its box's origin, in the units of repack_mode, and its edge word.
struct Position {
    unsigned global, shared, edge;

    // A value past the index's end is padding, and repeats the last one. If there is an even
    // number, an even value repeats the one before, so that a lane's pair of columns is still a
    // pair.
    __device__ Position plus(const repack_parameters &p, const repack_index &index, unsigned value,
                             int operand) const {
        Position sum = {global, shared, edge | (value < index.values ? 0 : PADDING_EDGE)};
        if (value >= index.values)
            value = index.values - (value % 2 == 0 && index.values % 2 == 0 ? 2 : 1);
#pragma unroll 1
        for (unsigned i = 0; i < index.count; i++) {
            const repack_mode &mode = p.modes[index.modes[i]];
            const unsigned coordinate = take_digit(value, mode.tile);
            sum.global += coordinate * mode.global[operand];
            sum.shared += coordinate * mode.shared[operand];
            sum.edge |= unsigned(coordinate < mode.overlap) << index.modes[i];
        }
        return sum;
    }
};

// The warps of one kind. Each kind builds the tables that it reads, so the loads start early.
struct Team {
    unsigned thread, threads;
    int barrier;

    // Calls write(i) for each i under `count`. The next table starts at the next warp, so that
    // small ones are built in parallel.
    template <class Write> __device__ void build(unsigned count, Write write) {
#pragma unroll 1
        for (unsigned i = thread >= first ? thread - first : thread + threads - first; i < count;
             i += threads)
            write(i);
        first = count < threads - first ? (first + count + 31) & ~31u : 0;
    }

    __device__ void synchronize() const {
        ptx_sync_group(barrier, int(threads));
    }

    unsigned first = 0;
};

// The slots of all the entries follow each other.
__device__ inline Position slot_position(const repack_parameters &p, int side, unsigned slot,
                                         int operand) {
    const unsigned line = take_digit(slot, p.slots[side]);
    return Position{}.plus(p, p.lines[side], line, operand).plus(p, p.entries, slot, operand);
}

// An input's lines and terms, as `offset` gives them from a Position. Each four places in the table
// of terms are one lane's, and neighbouring lanes get neighbouring terms, which spares banks.
template <class Offset>
__device__ inline void build_input_tables(const repack_parameters &p, Team &team, int side,
                                          unsigned line_table, unsigned term_table,
                                          unsigned edge_table, Offset offset) {
    team.build(p.entries.values * p.slots[side].value, [&](unsigned slot) {
        shared_at<unsigned>(line_table)[slot] = offset(slot_position(p, side, slot, side));
    });
    team.build(p.groups * REPACK_FRAGMENT, [&](unsigned i) {
        const unsigned term = i - i % REPACK_FRAGMENT + i % 4 * 4 + i / 4 % 4;
        const Position at = Position{}.plus(p, p.terms, term, side);
        shared_at<unsigned>(term_table)[i] = offset(at);
        shared_at<unsigned>(edge_table)[i] = at.edge;
    });
}

__device__ inline void build_raw_tables(const repack_parameters &p, Team &team, int side) {
    const repack_input &input = p.input[side];
    build_input_tables(p, team, side, input.line_table, input.term_table, input.edge_table,
                       [](const Position &at) { return at.shared; });
}

// Each run's offsets in global and in shared memory, both in bytes.
__device__ inline void build_run_table(const repack_parameters &p, Team &team,
                                       const repack_runs &runs, int operand) {
    team.build(runs.index.values, [&](unsigned run) {
        const Position at = Position{}.plus(p, runs.index, run, operand);
        shared_at<uint2>(runs.table)[run] = {2 * at.global, at.shared};
    });
}

// One aligned chunk of one run.
struct Chunk {
    unsigned global, shared;
    int from_start; // bytes from the run's start to the chunk's, which may be negative
};

// A box's chunks. Each run has the same misalignment in shared memory as in global memory.
struct Chunks {
    const repack_runs &runs;
    unsigned misalignment; // of the box's origin, from `base`
    unsigned shared;       // where the origin is
    long long base;

    __device__ Chunks(const repack_runs &given, long long origin, unsigned at)
        : runs(given), misalignment(unsigned(origin) % 128),
          shared(at + misalignment % REPACK_CHUNK), base(origin - misalignment) {}

    __device__ unsigned count() const {
        return runs.index.values * runs.chunks.value;
    }

    __device__ Chunk at(unsigned number) const {
        const unsigned in_run = take_digit(number, runs.chunks);
        const uint2 run = shared_at<uint2>(runs.table)[number];
        const unsigned start = misalignment + run.x;
        const int from_start = int(REPACK_CHUNK * in_run) - int(start & (runs.alignment - 1));
        return {start + from_start, shared + run.y + from_start, from_start};
    }
};

#endif
