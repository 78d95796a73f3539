// The producers' half of the main loop: gathering the inputs' tiles into the ring.
#ifndef BRIM_CONTRACT_GPU_GETT_KERNEL_LOADER_CUH
#define BRIM_CONTRACT_GPU_GETT_KERNEL_LOADER_CUH

#include "contract/gpu/device/ring.cuh"
#include "contract/gpu/device/scheduler.cuh"
#include "contract/gpu/gett/kernel/index.cuh"

// One thread's share of copying one input. The threads form a grid of terms by *slots*, and the one
// in slot s copies its term from lines s, s + slots, and so on. Lines past the tensor's end keep
// stale values, since their sums are never stored.
template <class Stored> struct TileCopy {
    unsigned term, slot, target, copies;

    __device__ TileCopy(const gett_input &input, unsigned thread) {
        auto take_bits = [&](unsigned count) {
            const unsigned bits = thread & ((1u << count) - 1);
            thread >>= count;
            return bits;
        };
        term = take_bits(input.early_term_bits);
        slot = take_bits(input.early_line_bits);
        term |= take_bits(input.term_bits - input.early_term_bits) << input.early_term_bits;
        term <<= input.term_vector_log;
        slot |= thread << input.early_line_bits;
        target = shared_address_of<Stored>(input, slot << input.line_vector_log, term);
    }

    static __device__ unsigned slot_bits(const gett_input &input) {
        static_assert(PRODUCER_THREADS == 1 << 8);
        return 8 - input.term_bits;
    }

    // Writes the offsets of a job's lines into table number `turn`. A slot's next few lines are
    // adjacent there, so that one read fetches them.
    template <int SIDE>
    __device__ void build_table(const gett_input &input, const gett_indices &indices,
                                digit_range digits, const Job &job, int batch_offset,
                                unsigned thread, unsigned turn) {
        const unsigned bits = slot_bits(input), vectors = job.lines[SIDE] >> input.line_vector_log;
        copies = (vectors + (1u << bits) - 1 - slot) >> bits;
        int *table = shared_at<int>(input.table) + turn * input.table_entries;
#pragma unroll 1
        for (unsigned i = thread; i < vectors; i += PRODUCER_THREADS) {
            const unsigned copy = i >> bits, line = i << input.line_vector_log;
            const unsigned group = copy / GETT_COPIES_AT_ONCE << bits | i - (copy << bits);
            table[group * GETT_COPIES_AT_ONCE + copy % GETT_COPIES_AT_ONCE] =
                batch_offset + decode(indices, digits, job.first_line[SIDE] + line).in[SIDE];
        }
    }

    template <int BYTES, bool THROUGH_L1, bool PREFETCHES>
    __device__ void start_as(const gett_input &input, unsigned stage_offset, unsigned turn,
                             int term_offset, bool wanted) const {
        const unsigned bits = slot_bits(input);
        const unsigned pitch = PANEL_BYTES<Stored> << (bits + input.line_vector_log - 4);
        const int4 *lines =
            (int4 *)(shared_at<int>(input.table) + turn * input.table_entries) + slot;
        unsigned to = target + stage_offset;
#pragma unroll 1
        for (int left = int(copies); left > 0; left -= GETT_COPIES_AT_ONCE) {
            const int4 next = *lines;
            const int offsets[GETT_COPIES_AT_ONCE] = {next.x, next.y, next.z, next.w};
            lines += 1u << bits;
#pragma unroll
            for (int i = 0; i < GETT_COPIES_AT_ONCE; i++, to += pitch)
                if (i == 0 || i < left)
                    ptx_copy_async<BYTES, THROUGH_L1>(
                        to, (const Stored *)input.data + (term_offset + offsets[i]), wanted,
                        PREFETCHES);
        }
    }

    // Starts the copies of one k step. A term that is not `wanted` becomes zeros.
    template <bool PREFETCHES>
    __device__ void start(const gett_input &input, unsigned stage_offset, unsigned turn,
                          int term_offset, bool wanted) const {
        if (sizeof(Stored) == 4 && input.copy_bytes == 4)
            start_as<4, true, PREFETCHES>(input, stage_offset, turn, term_offset, wanted);
        else if (sizeof(Stored) <= 8 && input.copy_bytes == 8)
            start_as<8, true, PREFETCHES>(input, stage_offset, turn, term_offset, wanted);
        else if (input.through_l1)
            start_as<16, true, PREFETCHES>(input, stage_offset, turn, term_offset, wanted);
        else
            start_as<16, false, PREFETCHES>(input, stage_offset, turn, term_offset, wanted);
    }
};

template <class Stored> struct Loader {
    const unsigned thread;
    TileCopy<Stored> a, b;
    Ring ring;
    // These alternate, so a thread can build the next tables while others read the last.
    unsigned turn = 0, term_turn = 0;

    __device__ Loader(const gett_main_loop_parameters &p, unsigned number)
        : thread(number), a(p.input[0], number), b(p.input[1], number) {}

    // For inputs that are copied in another pattern than the last.
    __device__ void change_inputs(const gett_main_loop_parameters &p) {
        a = TileCopy<Stored>(p.input[0], thread);
        b = TileCopy<Stored>(p.input[1], thread);
    }

    // The offsets of some terms, from `first` on, in A and then in B. Finding one takes longer than
    // a small tile's k step, so the producers share the work of several k steps.
    __device__ const int *build_term_table(const gett_indices &indices, digit_range digits,
                                           unsigned first) {
        static_assert(PRODUCER_THREADS == 2 * GETT_TABLE_TERMS);
        int *table = shared_at<int>(GETT_TERM_TABLES) + term_turn * PRODUCER_THREADS;
        const Offsets found = decode(indices, digits, first + thread % GETT_TABLE_TERMS);
        table[thread] = thread < GETT_TABLE_TERMS ? found.in[0] : found.in[1];
        term_turn ^= 1;
        return table;
    }

    // Starts the present stage's copies. `offsets` are those of the thread's term in each input.
    template <bool PREFETCHES>
    __device__ void start(const gett_main_loop_parameters &loop, const int (&offsets)[2],
                          unsigned terms) const {
        const unsigned at = ring.stage * loop.stage_bytes;
        a.template start<PREFETCHES>(loop.input[0], at, turn, offsets[0], a.term < terms);
        b.template start<PREFETCHES>(loop.input[1], at, turn, offsets[1], b.term < terms);
    }

    // Starts the copies of all of a job's k steps. Every producer must call it.
    __device__ void load(const gett_main_loop_parameters &loop, const gett_indices &indices,
                         const gett_ranges &ranges, const Job &job) {
        const Offsets batch = decode(indices, ranges.batch, job.batch);
        a.template build_table<0>(loop.input[0], indices, ranges.line[0], job, batch.in[0], thread,
                                  turn);
        b.template build_table<1>(loop.input[1], indices, ranges.line[1], job, batch.in[1],
                                  PRODUCER_THREADS - 1 - thread, turn);
#pragma unroll 1
        for (unsigned first = job.first_term; first < job.end_term;) {
            const int *terms = build_term_table(indices, ranges.term, first);
            const unsigned end = min(first + GETT_TABLE_TERMS, job.end_term);
            ptx_sync_group(1, PRODUCER_THREADS);
#pragma unroll 1
            for (; first < end; first += GETT_K_STEP_TERMS, terms += GETT_K_STEP_TERMS) {
                const int offsets[2] = {terms[a.term], terms[GETT_TABLE_TERMS + b.term]};
                ring.wait_until_empty();
                if (loop.prefetches)
                    start<true>(loop, offsets, end - first);
                else
                    start<false>(loop, offsets, end - first);
                ptx_barrier_arrive_after_copies(ring.full_barrier());
                ring.advance(loop.stages);
            }
        }
        turn ^= 1;
    }
};

#endif
