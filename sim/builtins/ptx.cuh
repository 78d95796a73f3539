// The simulator's side of each function in ptx.cuh and ptx_hopper.cuh of
// src/contract/gpu/device, which say what they do.
inline unsigned ptx_shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

#if __CUDA_ARCH__ >= 800

template <int BYTES, bool THROUGH_L1 = BYTES != 16>
inline void ptx_copy_prefix_async(unsigned to, const void *from, int bytes, bool) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "cp.async copies 4, 8 or 16 bytes");
    brim_sim::trap(BRIM_SIM_COPY, to, (brim_sim_word)from, BYTES, bytes);
}

template <int BYTES, bool THROUGH_L1 = BYTES != 16>
inline void ptx_copy_async(unsigned to, const void *from, bool wanted, bool prefetches = false) {
    ptx_copy_prefix_async<BYTES>(to, from, wanted ? BYTES : 0, prefetches);
}

template <class T> inline void ptx_store_with_policy(void *to, const T &value, unsigned long long) {
    *(T *)to = value;
}

inline void ptx_copy_commit() {
    brim_sim::trap(BRIM_SIM_COPY_COMMIT);
}

template <int PENDING> inline void ptx_copy_wait() {
    brim_sim::trap(BRIM_SIM_COPY_WAIT, PENDING);
}

inline void ptx_barrier_init(unsigned barrier, int count) {
    brim_sim::trap(BRIM_SIM_PHASE_INIT, barrier, count);
}

inline void ptx_barrier_arrive(unsigned barrier) {
    brim_sim::trap(BRIM_SIM_PHASE_ARRIVE, barrier);
}

inline void ptx_barrier_arrive_after_copies(unsigned barrier) {
    brim_sim::trap(BRIM_SIM_COPY_ARRIVE, barrier);
}

inline void ptx_barrier_wait(unsigned barrier, int parity) {
    brim_sim::trap(BRIM_SIM_PHASE_WAIT, barrier, parity & 1);
}

namespace brim_sim {

// The scheduler reads and writes the fragments, wherever they are.
template <class D, class A, class B>
BRIM_SIM_UNCHECKED void mma(brim_sim_trap kind, D &d, const A &a, const B &b) {
    check_inline((word)&d, sizeof d, true);
    check_inline((word)&a, sizeof a, false);
    check_inline((word)&b, sizeof b, false);
    trap(kind, 0xffffffff, (word)&d, (word)&a, (word)&b);
}

} // namespace brim_sim

inline void ptx_mma_f64(double (&d)[4], const double (&a)[2], double b) {
    brim_sim::mma(BRIM_SIM_MMA_F64, d, a, b);
}

inline void ptx_mma_f64_twice(double (&d)[4], const double (&a)[2][2], double first_b,
                              double second_b) {
    ptx_mma_f64(d, a[0], first_b);
    ptx_mma_f64(d, a[1], second_b);
}

inline float ptx_round_to_tf32(float value) {
    return value != value ? value : __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu);
}

// The instruction ignores the low 13 bits of each factor.
inline void ptx_mma_tf32(float (&d)[4], const float (&a)[4], const float (&b)[2]) {
    auto cut = [](float value) -> double {
        return __uint_as_float(__float_as_uint(value) & ~0x1fffu);
    };
    double sums[4] = {d[0], d[1], d[2], d[3]};
    ptx_mma_f64_twice(sums, {{cut(a[0]), cut(a[1])}, {cut(a[2]), cut(a[3])}}, cut(b[0]), cut(b[1]));
    for (int i = 0; i < 4; i++)
        d[i] = float(sums[i]);
}

inline void ptx_mma_f16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    brim_sim::mma(BRIM_SIM_MMA_F16, d, a, b);
}

inline void ptx_mma_bf16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    brim_sim::mma(BRIM_SIM_MMA_BF16, d, a, b);
}

#endif

#if __CUDA_ARCH__ == 900

inline void ptx_publish_shared() {}

inline void ptx_barrier_publish() {}

inline void ptx_barrier_arrive_expecting(unsigned barrier, unsigned bytes) {
    brim_sim::trap(BRIM_SIM_PHASE_ARRIVE, barrier, bytes);
}

inline void ptx_copy_tensor(unsigned to, const void *map, int x, int y, int z, unsigned barrier) {
    const int coordinates[] = {x, y, z};
    brim_sim::trap(BRIM_SIM_COPY_TENSOR, to, (brim_sim_word)map, (brim_sim_word)coordinates,
                   barrier);
}

inline void ptx_copy_bulk(unsigned to, const void *from, unsigned bytes, unsigned barrier) {
    brim_sim::trap(BRIM_SIM_COPY_BULK, to, (brim_sim_word)from, bytes, barrier);
}

inline void ptx_store_matrices(unsigned row, const unsigned (&words)[4]) {
    const unsigned lane = threadIdx.x % 32;
    if (row % 16)
        __trap();
    for (int m = 0; m < 4; m++)
        ((unsigned *)__cvta_shared_to_generic(__shfl_sync(~0u, row, 8 * m + lane / 4)))[lane % 4] =
            words[m];
}

inline void ptx_pin_words(unsigned (&)[4]) {}

template <int COUNT> inline void ptx_pin(float (&)[COUNT]) {}

inline void ptx_wgmma_fence() {
    brim_sim::trap(BRIM_SIM_WGMMA_BEGIN, 0xffffffff);
}

inline void ptx_wgmma_commit() {
    brim_sim::trap(BRIM_SIM_WGMMA_COMMIT, 0xffffffff);
}

inline void ptx_wgmma_wait() {
    brim_sim::trap(BRIM_SIM_WGMMA_FINISH, 0xffffffff);
}

template <int TYPE, int TRANSPOSE_A, int TRANSPOSE_B, int COUNT>
inline void ptx_wgmma(float (&d)[COUNT], unsigned long long a, unsigned long long b, bool adds) {
    static_assert(COUNT % 4 == 0 && COUNT <= 128, "wgmma has 8 to 256 columns");
    const brim_sim_product product = {{a, b}, {TRANSPOSE_A, TRANSPOSE_B}, TYPE, 2 * COUNT, adds};
    brim_sim::trap(BRIM_SIM_WGMMA, 0xffffffff, (brim_sim_word)&d, (brim_sim_word)&product);
}

template <int TYPE, int COUNT>
inline void ptx_wgmma_from_registers(float (&d)[COUNT], const unsigned (&a)[4],
                                     unsigned long long b, bool adds) {
    const brim_sim_product product = {{0, b}, {}, TYPE, 2 * COUNT, adds, a};
    brim_sim::trap(BRIM_SIM_WGMMA, 0xffffffff, (brim_sim_word)&d, (brim_sim_word)&product);
}

template <class Stored> inline unsigned ptx_round_pair(float low, float high) {
    return Stored(low).bits | unsigned(Stored(high).bits) << 16;
}

#endif

inline void ptx_store_words(void *to, unsigned low, unsigned high) {
    *(uint2 *)to = {low, high};
}

inline unsigned ptx_pick_bytes(unsigned low, unsigned high, unsigned selector) {
    return __byte_perm(low, high, selector);
}

inline long long ptx_multiply_add_wide(int a, int b, long long sum) {
    return (long long)((unsigned long long)sum + (unsigned long long)((long long)a * b));
}

inline char *ptx_global_pointer(long long address) {
    return (char *)address;
}

template <class T> inline const T *ptx_generic_pointer(const T *parameter) {
    return parameter;
}

inline void ptx_prefetch(const void *) {}

inline void ptx_sync_group(int number, int threads) {
    brim_sim::trap(BRIM_SIM_BARRIER, number, threads ? threads : -1);
}

template <int COUNT> inline void ptx_raise_registers() {
    static_assert(COUNT >= 24 && COUNT <= 256 && COUNT % 8 == 0, "not a count for setmaxnreg");
}

template <int COUNT> inline void ptx_lower_registers() {
    ptx_raise_registers<COUNT>();
}
