// The warps that gather the inputs' tiles into shared memory, some steps ahead.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_LOADER_CUH

#include "contract/gpu/device/ring.cuh"
#include "contract/gpu/gett/kernel/index.cuh"

// One thread's share of copying one input: one term, in every so many lines. Lines past the
// tensor's end are left as they are, since their sums are never stored.
template <class Stored> struct Gatherer {
    unsigned term, slot, target, copies;

    __device__ Gatherer(const gett_side &side, unsigned thread) {
        auto take_bits = [&](unsigned count) {
            const unsigned bits = thread & ((1u << count) - 1);
            thread >>= count;
            return bits;
        };
        term = take_bits(side.early_term_bits);
        slot = take_bits(side.early_line_bits);
        term |= take_bits(side.term_bits - side.early_term_bits) << side.early_term_bits;
        term <<= side.term_vector_log;
        slot |= thread << side.early_line_bits;
        target = place_of<Stored>(side, slot << side.line_vector_log, term);
    }

    static __device__ unsigned slot_bits(const gett_side &side) {
        static_assert(PRODUCER_THREADS == 1 << 8);
        return 8 - side.term_bits;
    }

    // A slot's next few lines lie together in the table, so that one read fetches them.
    template <int INPUT>
    __device__ void start(const gett_parameters &p, const Job &job, int batch_offset,
                          unsigned thread, unsigned turn) {
        const gett_side &side = p.side[INPUT];
        const unsigned bits = slot_bits(side), vectors = job.lines[INPUT] >> side.line_vector_log;
        copies = (vectors + (1u << bits) - 1 - slot) >> bits;
        int *table = shared_at<int>(side.table) + turn * side.table_entries;
#pragma unroll 1
        for (unsigned i = thread; i < vectors; i += PRODUCER_THREADS) {
            const unsigned copy = i >> bits, line = i << side.line_vector_log;
            const unsigned group = copy / GETT_COPIES_AT_ONCE << bits | i - (copy << bits);
            table[group * GETT_COPIES_AT_ONCE + copy % GETT_COPIES_AT_ONCE] =
                batch_offset + decode(p, side.index, job.first_line[INPUT] + line).in[INPUT];
        }
    }

    template <int BYTES>
    __device__ void copy(const gett_side &side, unsigned stage, unsigned turn, int term_offset,
                         bool wanted) const {
        const unsigned bits = slot_bits(side);
        const unsigned pitch = PANEL_BYTES<Stored> << (bits + side.line_vector_log - 4);
        const int4 *lines = (int4 *)(shared_at<int>(side.table) + turn * side.table_entries) + slot;
        unsigned to = target + stage;
#pragma unroll 1
        for (int left = int(copies); left > 0; left -= GETT_COPIES_AT_ONCE) {
            const int4 next = *lines;
            const int offsets[GETT_COPIES_AT_ONCE] = {next.x, next.y, next.z, next.w};
            lines += 1u << bits;
#pragma unroll
            for (int i = 0; i < GETT_COPIES_AT_ONCE; i++, to += pitch)
                if (i == 0 || i < left)
                    ptx_copy_async<BYTES>(
                        to, (const Stored *)side.data + (term_offset + offsets[i]), wanted);
        }
    }

    __device__ void feed(const gett_side &side, unsigned stage, unsigned turn, int term_offset,
                         bool wanted) const {
        if (sizeof(Stored) == 4 && side.copy_bytes == 4)
            copy<4>(side, stage, turn, term_offset, wanted);
        else if (sizeof(Stored) <= 8 && side.copy_bytes == 8)
            copy<8>(side, stage, turn, term_offset, wanted);
        else
            copy<16>(side, stage, turn, term_offset, wanted);
    }
};

template <class Stored> __device__ inline void gett_all(const gett_parameters &p) {
    const unsigned thread = threadIdx.x - CONSUMER_THREADS;
    Gatherer<Stored> a(p.side[0], thread), b(p.side[1], thread);
    Ring ring;
    unsigned turn = 0;
    for (unsigned number = blockIdx.x; number < p.jobs; number += gridDim.x, turn ^= 1) {
        const Job job(p, number);
        const Offsets batch = decode(p, p.batch_index, job.batch);
        a.template start<0>(p, job, batch.in[0], thread, turn);
        b.template start<1>(p, job, batch.in[1], PRODUCER_THREADS - 1 - thread, turn);
        ptx_sync_group(1, PRODUCER_THREADS);
#pragma unroll 1
        for (unsigned first = job.first_term; first < job.end_term; first += GETT_K_STEP_TERMS) {
            unsigned terms[2] = {first + a.term, first + b.term};
            const bool wanted[2] = {terms[0] < job.end_term, terms[1] < job.end_term};
            Offsets offsets[2] = {};
            decode(p, p.term_index, terms, offsets);
            ring.wait_until_empty();
            a.feed(p.side[0], ring.stage * p.stage_bytes, turn, offsets[0].in[0], wanted[0]);
            b.feed(p.side[1], ring.stage * p.stage_bytes, turn, offsets[1].in[1], wanted[1]);
            ptx_barrier_arrive_after_copies(ring.filled());
            ring.advance(p.stages);
        }
    }
    wait_for_copies();
}

#endif
