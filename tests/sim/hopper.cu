// One warpgroup copies 64 rows of 16 terms with TMA, and multiplies them by themselves. Each
// mistake breaks one rule of that.
#include "contract/gpu/device/ptx.cuh"
#include "contract/gpu/device/ptx_hopper.cuh"

struct alignas(64) Map {
    unsigned long long opaque[16];
};

extern __shared__ __align__(1024) unsigned char tile[];

__global__ void square(const __grid_constant__ Map map, int mistake, float *out) {
    constexpr unsigned BYTES = 64 * 32;
    const unsigned start = ptx_shared_address(tile), barrier = start + BYTES;
    if (threadIdx.x == 0) {
        ptx_barrier_init(barrier, 1);
        ptx_barrier_publish();
        ptx_barrier_arrive_expecting(barrier, mistake == EXPECTS_TOO_MUCH ? BYTES + 16 : BYTES);
        ptx_copy_tensor(start, &map, mistake == ODD_COLUMN ? 1 : 0, 0, mistake == PAST_THE_END,
                        barrier);
    }
    __syncthreads();
    if (mistake != NO_WAIT_FOR_COPY)
        ptx_barrier_wait(barrier, 0);
    // Rows of 32 bytes with their swizzle, and 256 bytes from 8 rows to the next.
    const unsigned long long matrix = 3ull << 62 | 16ull << 32 | (start & 0x3ffff) / 16;
    float sums[32] = {};
    if (mistake != NO_FENCE)
        ptx_wgmma_begin(sums);
    ptx_wgmma<TYPE_BF16, 0, 0>(sums, matrix, matrix, false);
    if (mistake != NO_WAIT_FOR_SUMS)
        ptx_wgmma_finish(sums);
    const unsigned row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < 32; i++)
        out[(row + i / 2 % 2 * 8) * 64 + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = sums[i];
}
