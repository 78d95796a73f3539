// Indices, barriers, warp collectives and atomics.
namespace brim_sim {

// `const` is true of each thread, which is all that the compiler can see.
#define BRIM_SIM_INDEX(T, name, values)                                                            \
    BRIM_SIM_UNCHECKED __attribute__((const)) inline T name() {                                    \
        return __builtin_bit_cast(T, values);                                                      \
    }
BRIM_SIM_INDEX(uint3, thread_index, machine.thread->index)
BRIM_SIM_INDEX(uint3, block_index, machine.block_index)
BRIM_SIM_INDEX(dim3, block_extents, machine.block_extents)
BRIM_SIM_INDEX(dim3, grid_extents, machine.grid_extents)

BRIM_SIM_UNCHECKED __attribute__((const)) inline int lane() {
    const unsigned *index = machine.thread->index, *extents = machine.block_extents;
    return (index[0] + extents[0] * (index[1] + extents[1] * index[2])) % 32;
}

BRIM_SIM_UNCHECKED __attribute__((const)) inline char *shared_origin() {
    return machine.shared_origin;
}

template <class T> word to_word(T value) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a warp exchanges numbers of 4 or 8 bytes");
    if constexpr (sizeof(T) == 4)
        return __builtin_bit_cast(unsigned, value);
    else
        return __builtin_bit_cast(word, value);
}

template <class T> T shuffle(unsigned mask, T value, int source) {
    word result = trap(BRIM_SIM_SHUFFLE, mask, to_word(value), source);
    if constexpr (sizeof(T) == 4)
        return __builtin_bit_cast(T, (unsigned)result);
    else
        return __builtin_bit_cast(T, result);
}

// Only one thread runs at a time, so an update is atomic if it cannot be preempted.
template <class T, class Change> BRIM_SIM_UNCHECKED T update_unchecked(T *address, Change change) {
    T old = *address;
    *address = change(old);
    return old;
}

BRIM_SIM_UNCHECKED inline void check_atomic(const void *address, word bytes) {
    if ((word)address % bytes)
        fault(BRIM_SIM_MISALIGNED, nullptr, 0, address, bytes);
    check_inline((word)address, bytes, true, true);
}

BRIM_SIM_UNCHECKED inline void note_write() {
    machine.wrote = true;
}

template <class T, class Change> T update(T *address, Change change) {
    check_atomic(address, sizeof(T));
    note_write();
    return update_unchecked(address, change);
}

// An update that changes nothing may be a turn of a spin lock, so others get to run.
template <class T, class Change> T poll(T *address, Change change) {
    check_atomic(address, sizeof(T));
    T old = update_unchecked(address, change);
    if (change(old) == old)
        trap(BRIM_SIM_YIELD);
    else
        note_write();
    return old;
}

} // namespace brim_sim

#define threadIdx (brim_sim::thread_index())
#define blockIdx (brim_sim::block_index())
#define blockDim (brim_sim::block_extents())
#define gridDim (brim_sim::grid_extents())
static const int warpSize = 32;

// clang-format off
inline size_t __cvta_generic_to_shared(const void *pointer) { return (const char *)pointer - brim_sim::shared_origin(); }
inline void *__cvta_shared_to_generic(size_t address) { return brim_sim::shared_origin() + address; }

// A barrier returns its count of true predicates.
inline int __syncthreads_count(int predicate) { return (int)brim_sim::trap(BRIM_SIM_BARRIER, 0, 0, predicate != 0); }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return !__syncthreads_or(!predicate); }
inline void __syncthreads() { __syncthreads_count(0); }

inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { brim_sim::trap(BRIM_SIM_YIELD); }

#define __activemask() ((unsigned)brim_sim::trap(BRIM_SIM_ACTIVE_MASK, 0, __LINE__))
inline unsigned __ballot_sync(unsigned mask, int predicate) { return (unsigned)brim_sim::trap(BRIM_SIM_BALLOT, mask, predicate != 0); }
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return !__any_sync(mask, !predicate); }
inline int __uni_sync(unsigned mask, int predicate) { return __all_sync(mask, predicate) | __all_sync(mask, !predicate); }
inline void __syncwarp(unsigned mask = 0xffffffff) { __ballot_sync(mask, 0); }

// Unary plus promotes as CUDA's overloads do, and refuses a struct as they do.
template <class T> auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return brim_sim::shuffle(mask, +value, (brim_sim::lane() & -width) | (source & (width - 1)));
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = brim_sim::lane(), step = delta % 32;
    return brim_sim::shuffle(mask, +value, (lane & (width - 1)) >= step ? lane - step : lane);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = brim_sim::lane(), step = delta % 32;
    return brim_sim::shuffle(mask, +value, (lane & (width - 1)) + step < width ? lane + step : lane);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
    int lane = brim_sim::lane(), source = lane ^ (flipped & 31);
    return brim_sim::shuffle(mask, +value, source <= (lane | (width - 1)) ? source : lane);
}
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
    return (unsigned)brim_sim::trap(BRIM_SIM_MATCH, mask, brim_sim::to_word(+value));
}
template <class T> unsigned __match_all_sync(unsigned mask, T value, int *same) {
    unsigned matching = __match_any_sync(mask, value);
    *same = matching == __ballot_sync(mask, 1);
    return *same ? mask : 0;
}

#if __CUDA_ARCH__ >= 800
#define BRIM_SIM_REDUCTION(T, name, reduction)                                                     \
    inline T name(unsigned mask, T value) { return (T)brim_sim::trap(BRIM_SIM_REDUCE, mask, (long long)value, reduction); }
BRIM_SIM_REDUCTION(int, __reduce_add_sync, BRIM_SIM_ADD) BRIM_SIM_REDUCTION(unsigned, __reduce_add_sync, BRIM_SIM_ADD)
BRIM_SIM_REDUCTION(int, __reduce_min_sync, BRIM_SIM_MIN) BRIM_SIM_REDUCTION(unsigned, __reduce_min_sync, BRIM_SIM_MIN)
BRIM_SIM_REDUCTION(int, __reduce_max_sync, BRIM_SIM_MAX) BRIM_SIM_REDUCTION(unsigned, __reduce_max_sync, BRIM_SIM_MAX)
BRIM_SIM_REDUCTION(unsigned, __reduce_and_sync, BRIM_SIM_AND)
BRIM_SIM_REDUCTION(unsigned, __reduce_or_sync, BRIM_SIM_OR)
BRIM_SIM_REDUCTION(unsigned, __reduce_xor_sync, BRIM_SIM_XOR)
#endif

// Each takes just the types that CUDA's takes: those with a member in brim_sim::atomic.
namespace brim_sim {
template <class T> struct atomic {};
template <> struct atomic<int> { typedef int add, subtract, order, bits, exchange, compare; };
template <> struct atomic<unsigned> { typedef unsigned add, subtract, order, bits, exchange, compare, wrap; };
template <> struct atomic<word> { typedef word add, order, bits, exchange, compare; };
template <> struct atomic<long long> { typedef long long order, bits; };
template <> struct atomic<unsigned short> { typedef unsigned short compare; };
template <> struct atomic<float> { typedef float add, exchange; };
template <> struct atomic<double> { typedef double add; };
} // namespace brim_sim

#define BRIM_SIM_CHANGE(formula) [=](T old) __attribute__((no_sanitize("kernel-address"))) -> T { return formula; }
#define BRIM_SIM_ATOMIC(name, block, system, kind, polls, formula)                                 \
    template <class T> T name(T *address, typename brim_sim::atomic<T>::kind value) {              \
        auto change = BRIM_SIM_CHANGE(formula);                                                    \
        return polls ? brim_sim::poll(address, change) : brim_sim::update(address, change);        \
    }                                                                                              \
    template <class T, class V> T block(T *address, V value) { return name(address, value); }      \
    template <class T, class V> T system(T *address, V value) { return name(address, value); }
BRIM_SIM_ATOMIC(atomicAdd, atomicAdd_block, atomicAdd_system, add, T(0.5) == 0 && value == 0, old + value)
BRIM_SIM_ATOMIC(atomicSub, atomicSub_block, atomicSub_system, subtract, false, old - value)
BRIM_SIM_ATOMIC(atomicMin, atomicMin_block, atomicMin_system, order, false, value < old ? value : old)
BRIM_SIM_ATOMIC(atomicMax, atomicMax_block, atomicMax_system, order, false, value > old ? value : old)
BRIM_SIM_ATOMIC(atomicAnd, atomicAnd_block, atomicAnd_system, bits, false, old & value)
BRIM_SIM_ATOMIC(atomicOr, atomicOr_block, atomicOr_system, bits, value == 0, old | value)
BRIM_SIM_ATOMIC(atomicXor, atomicXor_block, atomicXor_system, bits, false, old ^ value)
BRIM_SIM_ATOMIC(atomicExch, atomicExch_block, atomicExch_system, exchange, true, value)
BRIM_SIM_ATOMIC(atomicInc, atomicInc_block, atomicInc_system, wrap, false, old >= value ? 0 : old + 1)
BRIM_SIM_ATOMIC(atomicDec, atomicDec_block, atomicDec_system, wrap, false, old == 0 || old > value ? value : old - 1)

template <class T, class V = typename brim_sim::atomic<T>::compare>
T atomicCAS(T *address, typename brim_sim::same<V>::type expected, typename brim_sim::same<V>::type value) {
    return brim_sim::poll(address, BRIM_SIM_CHANGE(old == expected ? value : old));
}
template <class T, class... V> T atomicCAS_block(T *address, V... values) { return atomicCAS(address, values...); }
template <class T, class... V> T atomicCAS_system(T *address, V... values) { return atomicCAS(address, values...); }
// clang-format on
