// The PTX that our kernels use, one instruction a function. The simulator has its own of each.
#ifndef BRIM_CONTRACT_GPU_DEVICE_PTX_CUH
#define BRIM_CONTRACT_GPU_DEVICE_PTX_CUH

#ifndef BRIM_SIM

// An address in the block's shared memory, as the instructions below take it.
__device__ inline unsigned ptx_shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

#if __CUDA_ARCH__ >= 800

// Starts a copy to 4, 8 or 16 aligned bytes, of which the first `bytes`, an even number, are read.
// The rest become zeros. Only 16 bytes can pass L1 by. With `prefetches`, a miss in L2 fetches the
// whole cache line.
template <int BYTES, bool THROUGH_L1 = BYTES != 16>
__device__ inline void ptx_copy_prefix_async(unsigned to, const void *from, int bytes,
                                             bool prefetches) {
#define COPY_ASYNC(qualifiers)                                                                     \
    asm volatile("cp.async" qualifiers " [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES),    \
                 "r"(bytes))
    if constexpr (THROUGH_L1) {
        if (prefetches)
            COPY_ASYNC(".ca.shared.global.L2::128B");
        else
            COPY_ASYNC(".ca.shared.global");
    } else {
        if (prefetches)
            COPY_ASYNC(".cg.shared.global.L2::128B");
        else
            COPY_ASYNC(".cg.shared.global");
    }
#undef COPY_ASYNC
}

// Copies all of the bytes, or where `wanted` is false none: then `from` is not read.
template <int BYTES, bool THROUGH_L1 = BYTES != 16>
__device__ inline void ptx_copy_async(unsigned to, const void *from, bool wanted,
                                      bool prefetches = false) {
    ptx_copy_prefix_async<BYTES, THROUGH_L1>(to, from, wanted ? BYTES : 0, prefetches);
}

// One aligned store to global memory.
template <class T>
__device__ inline void ptx_store_with_policy(void *to, const T &value, unsigned long long policy) {
    unsigned long long words[2] = {};
    static_assert(sizeof value <= sizeof words);
    memcpy(words, &value, sizeof value);
    if constexpr (sizeof(T) == 2)
        asm volatile("st.global.L2::cache_hint.b16 [%0], %1, %2;" ::"l"(to),
                     "h"((unsigned short)words[0]), "l"(policy));
    else if constexpr (sizeof(T) == 4)
        asm volatile("st.global.L2::cache_hint.b32 [%0], %1, %2;" ::"l"(to),
                     "r"(unsigned(words[0])), "l"(policy));
    else if constexpr (sizeof(T) == 8)
        asm volatile("st.global.L2::cache_hint.b64 [%0], %1, %2;" ::"l"(to), "l"(words[0]),
                     "l"(policy));
    else
        asm volatile("st.global.L2::cache_hint.v2.b64 [%0], {%1, %2}, %3;" ::"l"(to), "l"(words[0]),
                     "l"(words[1]), "l"(policy));
}

// Closes a group of this thread's copies.
__device__ inline void ptx_copy_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most PENDING of this thread's latest groups are unfinished.
template <int PENDING> __device__ inline void ptx_copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// An mbarrier is 8 bytes of shared memory. Its phase ends after `count` arrivals.
__device__ inline void ptx_barrier_init(unsigned barrier, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

__device__ inline void ptx_barrier_arrive(unsigned barrier) {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(barrier)
                 : "memory");
}

// Arrives once the copies that this thread has started are done.
__device__ inline void ptx_barrier_arrive_after_copies(unsigned barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

// Waits until the barrier's present phase does not have this parity. The first phase has 0.
__device__ inline void ptx_barrier_wait(unsigned barrier, int parity) {
    unsigned done;
    do {
#if __CUDA_ARCH__ >= 900
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
#else
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
#endif
                     " selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier), "r"(parity)
                     : "memory");
    } while (!done);
}

// In the products below, a warp computes d += a * b, with g = lane / 4 and t = lane % 4.
// d holds rows and columns (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).

// 16 x 8 x 4: a holds (g, t) and (g + 8, t); b is (t, g).
__device__ inline void ptx_mma_f64(double (&d)[4], const double (&a)[2], double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a[0]), "d"(a[1]), "d"(b));
#else
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64"
            " {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(d[2 * half]), "+d"(d[2 * half + 1])
            : "d"(a[half]), "d"(b));
#endif
}

// 16 x 8 x 8: two of those, which read and write the registers of d only once.
__device__ inline void ptx_mma_f64_twice(double (&d)[4], const double (&a)[2][2], double first_b,
                                         double second_b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a[0][0]), "d"(a[0][1]), "d"(a[1][0]), "d"(a[1][1]), "d"(first_b), "d"(second_b));
#else
    ptx_mma_f64(d, a[0], first_b);
    ptx_mma_f64(d, a[1], second_b);
#endif
}

// Rounds to 10 bits after the point, with ties away from zero.
__device__ inline float ptx_round_to_tf32(float value) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return __uint_as_float(bits);
}

// 16 x 8 x 8, on numbers that are TF32 already: a holds (g, t), (g + 8, t), (g, t + 4) and
// (g + 8, t + 4); b holds (t, g) and (t + 4, g).
__device__ inline void ptx_mma_tf32(float (&d)[4], const float (&a)[4], const float (&b)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}

// 16 x 8 x 16, on words of two neighbours in K: a holds (g, 2t), (g + 8, 2t), (g, 2t + 8) and
// (g + 8, 2t + 8); b holds (2t, g) and (2t + 8, g).
__device__ inline void ptx_mma_f16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ inline void ptx_mma_bf16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#endif

// One store to 8 aligned bytes of global memory, which the compiler would otherwise divide.
__device__ inline void ptx_store_words(void *to, unsigned low, unsigned high) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(low), "r"(high) : "memory");
}

// As __byte_perm(), for a selector whose digits are under 8, which spares masking them.
__device__ inline unsigned ptx_pick_bytes(unsigned low, unsigned high, unsigned selector) {
    unsigned word;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(selector));
    return word;
}

// a * b + sum in one instruction. The compiler takes four, once it has widened a factor for reuse.
__device__ inline long long ptx_multiply_add_wide(int a, int b, long long sum) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
    return sum;
}

// A pointer that the compiler knows to be to global memory.
__device__ inline char *ptx_global_pointer(long long address) {
    return (char *)__cvta_global_to_generic(address);
}

// The address of a __grid_constant__ parameter, hidden so that lanes read it like global memory.
// Constant memory would serve their different addresses one at a time.
template <class T> __device__ inline const T *ptx_generic_pointer(const T *parameter) {
    asm("" : "+l"(parameter));
    return parameter;
}

// Starts to bring a line of global memory into L1. The address need not be valid.
__device__ inline void ptx_prefetch(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// A barrier among `threads` threads, a multiple of 32. Number 0 is __syncthreads()'s.
__device__ inline void ptx_sync_group(int number, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Four warps together take or give up registers. Elsewhere than on sm_90a these do nothing.
template <int COUNT> __device__ inline void ptx_raise_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
#endif
}

template <int COUNT> __device__ inline void ptx_lower_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
#endif
}

#endif

#endif
