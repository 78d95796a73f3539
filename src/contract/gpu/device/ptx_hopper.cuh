// The PTX that only sm_90a has: tensor copies (TMA), and a warpgroup's products (wgmma). A
// *warpgroup* is four warps from a multiple of 128 threads. The simulator has its own of each.
#ifndef BRIM_CONTRACT_GPU_DEVICE_PTX_HOPPER_CUH
#define BRIM_CONTRACT_GPU_DEVICE_PTX_HOPPER_CUH

#include "contract/gpu/device/element.cuh"

// The TYPE that ptx_wgmma() takes.
template <class Stored> constexpr int TYPE_OF = TYPE_F32;
template <> constexpr int TYPE_OF<brim_f16> = TYPE_F16;
template <> constexpr int TYPE_OF<brim_bf16> = TYPE_BF16;

#ifndef BRIM_SIM

// Lets wgmma read what this thread has written to shared memory, after a barrier.
__device__ inline void ptx_publish_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Lets tensor copies use the mbarriers that this thread has initialized.
__device__ inline void ptx_barrier_publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    ptx_publish_shared();
}

// Arrives, and keeps the phase open until tensor copies have delivered so many more bytes.
__device__ inline void ptx_barrier_arrive_expecting(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Starts to copy the box at some coordinates of a map of three modes. What lies outside the tensor
// arrives as zeros, and the barrier counts the whole box.
__device__ inline void ptx_copy_tensor(unsigned to, const void *map, int x, int y, int z,
                                       unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier)
                 : "memory");
}

// Starts to copy a multiple of 16 aligned bytes, which the barrier counts.
__device__ inline void ptx_copy_bulk(unsigned to, const void *from, unsigned bytes,
                                     unsigned barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

// A warp writes four matrices of 8 x 8 16-bit elements to shared memory. Word m of lane 4g + t has
// elements 2t and 2t + 1 of row g of matrix m. Lane 8m + g gives that row's aligned address.
__device__ inline void ptx_store_matrices(unsigned row, const unsigned (&words)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}

// Keeps the compiler from moving the making or the use of some words past here.
__device__ inline void ptx_pin_words(unsigned (&words)[4]) {
    asm volatile("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])::"memory");
}

// Tells the compiler that products change the sums, so that it moves no use of them past here.
template <int COUNT> __device__ inline void ptx_pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(sums[i])::"memory");
}

// A warpgroup calls the first before some products, and the second after them. Until the third has
// waited for all such products, it leaves their registers alone.
__device__ inline void ptx_wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void ptx_wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ inline void ptx_wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// clang-format off
#define WGMMA_TEN(tens) \
    ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4" \
    ",%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define WGMMA_TO_9 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define WGMMA_TO_29 WGMMA_TO_9 WGMMA_TEN(1) WGMMA_TEN(2)
#define WGMMA_TO_59 WGMMA_TO_29 WGMMA_TEN(3) WGMMA_TEN(4) WGMMA_TEN(5)
#define WGMMA_TO_89 WGMMA_TO_59 WGMMA_TEN(6) WGMMA_TEN(7) WGMMA_TEN(8)
#define WGMMA_8(i) \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
    "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define WGMMA_32(i) WGMMA_8(i), WGMMA_8(i + 8), WGMMA_8(i + 16), WGMMA_8(i + 24)

#define WGMMA(shape, sums, a_and_b, adds_at, transposes, ...) \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " adds_at ", 0; wgmma.mma_async.sync.aligned." \
                 shape " {" sums "}, " a_and_b ", p, 1, 1" transposes "; }" \
                 : __VA_ARGS__ \
                 : "l"(a), "l"(b), "r"(unsigned(adds)), "n"(TRANSPOSE_A), "n"(TRANSPOSE_B))
#define WGMMA_OF_TYPE(size, sums, a_and_b, adds_at, transposes, ...) \
    if constexpr (TYPE == TYPE_F16) \
        WGMMA(size "k16.f32.f16.f16", sums, a_and_b, adds_at, transposes, __VA_ARGS__); \
    else if constexpr (TYPE == TYPE_BF16) \
        WGMMA(size "k16.f32.bf16.bf16", sums, a_and_b, adds_at, transposes, __VA_ARGS__); \
    else \
        WGMMA(size "k8.f32.tf32.tf32", sums, a_and_b, adds_at, "", __VA_ARGS__)

// Starts d = a * b, or d += a * b, for 64 rows, 2 * COUNT columns and 32 bytes of terms. `a` and
// `b` are descriptors of matrices in shared memory, whose terms are adjacent unless transposed.
// f32 is read as TF32, and cannot be transposed. Each warp has 16 rows, and each 4 of `d` are as
// in ptx.cuh's products, for the next 8 columns.
template <int TYPE, int TRANSPOSE_A, int TRANSPOSE_B, int COUNT>
__device__ inline void ptx_wgmma(float (&d)[COUNT], unsigned long long a, unsigned long long b,
                                 bool adds) {
    if constexpr (COUNT == 16) {
        WGMMA_OF_TYPE("m64n32", WGMMA_TO_9 ",%10,%11,%12,%13,%14,%15", "%16, %17", "%18",
                      ", %19, %20", WGMMA_8(0), WGMMA_8(8));
    } else if constexpr (COUNT == 32) {
        WGMMA_OF_TYPE("m64n64", WGMMA_TO_29 ",%30,%31", "%32, %33", "%34", ", %35, %36",
                      WGMMA_32(0));
    } else if constexpr (COUNT == 64) {
        WGMMA_OF_TYPE("m64n128", WGMMA_TO_59 ",%60,%61,%62,%63", "%64, %65", "%66", ", %67, %68",
                      WGMMA_32(0), WGMMA_32(32));
    } else {
        static_assert(COUNT == 96);
        WGMMA_OF_TYPE("m64n192", WGMMA_TO_89 ",%90,%91,%92,%93,%94,%95", "%96, %97", "%98",
                      ", %99, %100", WGMMA_32(0), WGMMA_32(32), WGMMA_32(64));
    }
}

#define WGMMA_FROM_REGISTERS(shape, sums, a_and_b, adds_at, ...) \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " adds_at ", 0; wgmma.mma_async.sync.aligned." \
                 shape " {" sums "}, " a_and_b ", p, 1, 1, 0; }" \
                 : __VA_ARGS__ \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(unsigned(adds)))
#define WGMMA_FROM_REGISTERS_OF_TYPE(size, ...) \
    if constexpr (TYPE == TYPE_F16) \
        WGMMA_FROM_REGISTERS(size "k16.f32.f16.f16", __VA_ARGS__); \
    else \
        WGMMA_FROM_REGISTERS(size "k16.f32.bf16.bf16", __VA_ARGS__)

// The same for 16-bit types, with each warp's rows of A in registers, as in ptx_mma_f16().
template <int TYPE, int COUNT>
__device__ inline void ptx_wgmma_from_registers(float (&d)[COUNT], const unsigned (&a)[4],
                                                unsigned long long b, bool adds) {
    if constexpr (COUNT == 16) {
        WGMMA_FROM_REGISTERS_OF_TYPE("m64n32", WGMMA_TO_9 ",%10,%11,%12,%13,%14,%15",
                                     "{%16,%17,%18,%19}, %20", "%21", WGMMA_8(0), WGMMA_8(8));
    } else if constexpr (COUNT == 32) {
        WGMMA_FROM_REGISTERS_OF_TYPE("m64n64", WGMMA_TO_29 ",%30,%31", "{%32,%33,%34,%35}, %36",
                                     "%37", WGMMA_32(0));
    } else if constexpr (COUNT == 64) {
        WGMMA_FROM_REGISTERS_OF_TYPE("m64n128", WGMMA_TO_59 ",%60,%61,%62,%63",
                                     "{%64,%65,%66,%67}, %68", "%69", WGMMA_32(0), WGMMA_32(32));
    } else {
        static_assert(COUNT == 96);
        WGMMA_FROM_REGISTERS_OF_TYPE("m64n192", WGMMA_TO_89 ",%90,%91,%92,%93,%94,%95",
                                     "{%96,%97,%98,%99}, %100", "%101", WGMMA_32(0), WGMMA_32(32),
                                     WGMMA_32(64));
    }
}
// clang-format on

// Rounds two numbers to a 16-bit type in one instruction.
template <class Stored> __device__ inline unsigned ptx_round_pair(float low, float high) {
    unsigned pair;
    if constexpr (TYPE_OF<Stored> == TYPE_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

#endif

// These two bracket products that nothing overlaps.
template <int COUNT> __device__ inline void ptx_wgmma_begin(float (&sums)[COUNT]) {
    ptx_pin(sums);
    ptx_wgmma_fence();
}

template <int COUNT> __device__ inline void ptx_wgmma_finish(float (&sums)[COUNT]) {
    ptx_wgmma_commit();
    ptx_wgmma_wait();
    ptx_pin(sums);
}

#endif
