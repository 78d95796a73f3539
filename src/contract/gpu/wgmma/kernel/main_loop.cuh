// The consumers: two warpgroups, which each multiply 64 rows of a tile and leave them in an output
// buffer. Each waits for its products after every k step, while the other's keep the tensor cores
// busy.
#ifndef BRIM_CONTRACT_GPU_WGMMA_KERNEL_MAIN_LOOP_CUH
#define BRIM_CONTRACT_GPU_WGMMA_KERNEL_MAIN_LOOP_CUH

#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/device/ptx_hopper.cuh"
#include "contract/gpu/wgmma/kernel/index.cuh"

// With ADDS_OUTSIDE, each k step's sum is added to the rest by the f32 units. Those round to
// nearest, where the tensor cores round toward zero.
template <class Stored, int COLUMNS, bool ADDS_OUTSIDE> struct Consumer {
    static constexpr int COUNT = COLUMNS / 2;
    const wgmma_parameters &p;
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    Ring ring, buffers = Ring::numbered(WGMMA_BUFFER_RING);

    // The descriptor of an input's matrix in the present stage, from the slot `first` on.
    __device__ unsigned long long descriptor(int side, unsigned first) const {
        const wgmma_main_loop_parameters &loop = p.main_loop;
        const unsigned address = ptx_shared_address(block_shared) + stages_offset() +
                                 ring.stage * loop.stage_bytes + loop.input[side].at +
                                 first * loop.step_products * WGMMA_PRODUCT_BYTES;
        return loop.input[side].descriptor | (address & 0x3ffff) / 16;
    }

    template <int A_ALONG_LINES, int B_ALONG_LINES, int PRODUCTS>
    __device__ void add_products(float (&sums)[COUNT], unsigned long long &a, unsigned long long &b,
                                 bool adds) const {
        // A block of 512 threads starts with too few registers for an instruction of 256 columns.
        constexpr int PARTS = COLUMNS > 192 ? 2 : 1;
        const unsigned part_bytes =
            COLUMNS / PARTS * p.main_loop.step_products * WGMMA_PRODUCT_BYTES;
        ptx_wgmma_begin(sums);
#pragma unroll
        for (int i = 0; i < PRODUCTS; i++) {
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                ptx_wgmma<TYPE_OF<Stored>, A_ALONG_LINES, B_ALONG_LINES>(
                    ((float(&)[PARTS][COUNT / PARTS]) sums)[part], a, b + part * (part_bytes / 16),
                    adds || i > 0);
            a += p.main_loop.input[0].product_stride / 16;
            b += p.main_loop.input[1].product_stride / 16;
        }
        ptx_wgmma_finish(sums);
    }

    // The compiler lets products overlap only in straight code. Short k steps are for short sums,
    // where that does not matter.
    template <int A_ALONG_LINES, int B_ALONG_LINES>
    __device__ void multiply_stage(float (&sums)[COUNT], bool adds) {
        unsigned long long a = descriptor(0, warp / 4 * WGMMA_GROUP_ROWS), b = descriptor(1, 0);
        ring.wait_until_full();
        if (p.main_loop.step_products == WGMMA_MAX_STEP_PRODUCTS) {
            add_products<A_ALONG_LINES, B_ALONG_LINES, WGMMA_MAX_STEP_PRODUCTS>(sums, a, b, adds);
        } else {
#pragma unroll 1
            for (unsigned i = 0; i < p.main_loop.step_products; i++)
                add_products<A_ALONG_LINES, B_ALONG_LINES, 1>(sums, a, b, adds || i > 0);
        }
        ring.release(p.main_loop.stages);
    }

    template <int A_ALONG_LINES, int B_ALONG_LINES>
    __device__ void multiply(float (&sums)[COUNT], unsigned k_steps) {
        if constexpr (ADDS_OUTSIDE) {
            float part[COUNT] = {};
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                sums[i] = 0;
#pragma unroll 1
            for (unsigned k_step = 0; k_step < k_steps; k_step++) {
                multiply_stage<A_ALONG_LINES, B_ALONG_LINES>(part, false);
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    sums[i] += part[i];
            }
        } else {
#pragma unroll 1
            for (unsigned k_step = 0; k_step < k_steps; k_step++)
                multiply_stage<A_ALONG_LINES, B_ALONG_LINES>(sums, k_step > 0);
        }
    }

    // The instruction has the inputs' orders as constants.
    __device__ void multiply_in_any_order(float (&sums)[COUNT], unsigned k_steps) {
        const bool a = p.main_loop.input[0].along_lines, b = p.main_loop.input[1].along_lines;
        if constexpr (sizeof(Stored) == 2 && !ADDS_OUTSIDE) {
            if (a && b)
                return multiply<1, 1>(sums, k_steps);
            if (a)
                return multiply<1, 0>(sums, k_steps);
            if (b)
                return multiply<0, 1>(sums, k_steps);
        }
        multiply<0, 0>(sums, k_steps);
    }

    __device__ void skip(unsigned k_steps) {
        for (; k_steps > 0; k_steps--) {
            ring.wait_until_full();
            ring.release(p.main_loop.stages);
        }
    }

    // Writes a lane's pairs of columns. pair_of(i) is what to write for the sums i and i + 1.
    template <class PairOf>
    __device__ void write_pairs(unsigned entry, unsigned columns, PairOf pair_of) const {
        using Pair = decltype(pair_of(0));
        const unsigned lane = threadIdx.x % 32, pitch = p.buffer.row_pitch;
        const unsigned at = buffer_offset(p.buffer, buffers) + entry * p.buffer.entry_pitch +
                            (16 * warp + lane / 4) * pitch + lane % 4 * sizeof(Pair);
        Pair *const upper = shared_at<Pair>(at), *const lower = shared_at<Pair>(at + 8 * pitch);
#pragma unroll
        for (int j = 0; j < COLUMNS / 8; j++) {
            if (8 * j >= columns)
                break;
            upper[4 * j] = pair_of(4 * j);
            lower[4 * j] = pair_of(4 * j + 2);
        }
    }

    __device__ void write_to_buffer(const float (&sums)[COUNT], unsigned entry,
                                    unsigned columns) const {
        if constexpr (sizeof(Stored) == 2 && !ADDS_OUTSIDE) {
            if (!p.buffer.holds_sums) {
                const Epilogue<Stored> epilogue(p.epilogue);
                return write_pairs(entry, columns, [&](int i) {
                    return ptx_round_pair<Stored>(epilogue.without_c(sums[i]),
                                                  epilogue.without_c(sums[i + 1]));
                });
            }
        }
        write_pairs(entry, columns, [&](int i) { return float2{sums[i], sums[i + 1]}; });
    }

    __device__ void run() {
        float sums[COUNT] = {};
        for (Scheduler scheduler = {p.scheduler}; scheduler.has_job(); scheduler.advance()) {
            const Job job = scheduler.job();
            const unsigned rows = slots_of(p.indices, job, 0), entries = entries_of(p.indices, job);
#pragma unroll 1
            for (unsigned entry = 0; entry < entries; entry++) {
                if (warp / 4 * WGMMA_GROUP_ROWS < rows)
                    multiply_in_any_order(sums, job.end_term - job.first_term);
                else
                    skip(job.end_term - job.first_term);
                if (entry == 0)
                    buffers.wait_until_empty();
                if (16 * warp < rows)
                    write_to_buffer(sums, entry, slots_of(p.indices, job, 1));
            }
            buffers.fill(p.buffer.count);
        }
    }
};

#endif
