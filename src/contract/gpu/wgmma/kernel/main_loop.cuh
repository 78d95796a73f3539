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

    // Where a row of the warp's is in the present buffer.
    __device__ unsigned row_offset(unsigned entry, unsigned row) const {
        return buffer_offset(p.buffer, buffers) + entry * p.buffer.entry_pitch +
               (16 * warp + row) * p.buffer.row_pitch;
    }

    __device__ void write_sums(const float (&sums)[COUNT], unsigned entry, unsigned columns) const {
        const unsigned lane = threadIdx.x % 32;
        float2 *const upper = shared_at<float2>(row_offset(entry, lane / 4)) + lane % 4;
        float2 *const lower = shared_at<float2>(row_offset(entry, lane / 4 + 8)) + lane % 4;
#pragma unroll
        for (int j = 0; j < COLUMNS / 8; j++) {
            if (8 * j < columns) {
                upper[4 * j] = {sums[4 * j], sums[4 * j + 1]};
                lower[4 * j] = {sums[4 * j + 2], sums[4 * j + 3]};
            }
        }
    }

    // The tensor cores idle meanwhile, so this tests only the last 64 columns. A row of the buffer
    // has room for all before those.
    __device__ void write_results(float (&sums)[COUNT], unsigned entry, unsigned columns) const {
        if (p.epilogue.scaled) {
            const Epilogue<Stored> epilogue(p.epilogue);
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                sums[i] = epilogue.without_c(sums[i]);
        }
        const unsigned lane = threadIdx.x % 32;
        const unsigned row =
            ptx_shared_address(block_shared) + row_offset(entry, lane % 16) + lane / 16 * 16;
#pragma unroll
        for (int j = 0; j < COLUMNS / 16; j++) {
            unsigned words[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                words[i] = ptx_round_pair<Stored>(sums[8 * j + 2 * i], sums[8 * j + 2 * i + 1]);
            if (16 * j <= COLUMNS - 64 || 16 * j < columns)
                ptx_store_matrices(row + 32 * j, words);
        }
    }

    __device__ void write_to_buffer(float (&sums)[COUNT], unsigned entry, unsigned columns) const {
        if constexpr (sizeof(Stored) == 2 && !ADDS_OUTSIDE)
            if (!p.buffer.holds_sums)
                return write_results(sums, entry, columns);
        write_sums(sums, entry, columns);
    }

    __device__ void run() {
        float sums[COUNT] = {};
        for (Jobs jobs(p.job_counter); jobs.number < p.scheduler.jobs; jobs.advance()) {
            ring.wait_until_full();
            const JobMessage told = message_of(ring);
            const unsigned k_steps = warp_uniform(told.k_steps), rows = warp_uniform(told.slots[0]);
            const unsigned columns = warp_uniform(told.slots[1]);
            const unsigned entries = warp_uniform(told.entries);
#pragma unroll 1
            for (unsigned entry = 0; entry < entries; entry++) {
                if (warp / 4 * WGMMA_GROUP_ROWS < rows)
                    multiply_in_any_order(sums, k_steps);
                else
                    skip(k_steps);
                if (entry == 0)
                    buffers.wait_until_empty();
                if (16 * warp < rows)
                    write_to_buffer(sums, entry, columns);
            }
            buffers.fill(p.buffer.count);
        }
    }
};

#endif
