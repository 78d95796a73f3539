// The frame of a pass's kernel; mapping.h has the words. source.c writes these before it:
//
//   real, Index, Offset          the types of a number, an index, and a signed count of elements
//   VALUE, SCALAR                those of the expression, and of alpha and beta
//   REPEATS, REPEAT_IS_KEPT      each thread's points, and whether they are results of their own
//   SUMMED_BITS, KEPT_FLAT_BITS, SUMMED_FLAT_BITS      masks of a thread's number
//   KEPT_INDICES, SUMMED_INDICES statements that turn `flat` into the index of each mode. They
//                                clear `inside`, and `inside_at[r]` for a repeat, past an extent.
//   FETCH_TILES                  statements for the whole block, if HAS_TILES; see shared_tiles.h
//   EVALUATE                     statements that set value[r]
//   RESULT_AT, ADDEND_AT         pointers, for repeat r
#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/ptx.cuh"
#include "elementwise/gpu/kernel/parameters.h"

#define REAL_FUNCTION __device__ inline real
#include "elementwise/complex_parts.h"

using Word = unsigned long long;
using Value = VALUE;
using Scalar = SCALAR;

struct Parameters {
    char *data[OPERAND_COUNT];
    Word words[WORD_COUNT];
};

extern __shared__ __align__(16) unsigned char tiles[];

#define EACH(count) _Pragma("unroll") for (int r = 0; r < (count); r++)

__device__ inline real number(Word word) {
    return sizeof(real) == 4 ? __uint_as_float(unsigned(word)) : __longlong_as_double(word);
}

__device__ inline real sign(real x) {
    return x > 0 ? 1 : x < 0 ? -1 : x + 0;
}

// The bits of the thread's number that MASK selects, side by side.
template <unsigned MASK> __device__ inline unsigned thread_bits() {
    constexpr unsigned lowest = MASK & -MASK, run = MASK & ~(MASK + lowest);
    if constexpr (MASK == 0)
        return 0;
    else
        return (threadIdx.x & run) / lowest + thread_bits<MASK - run>() * (run / lowest + 1);
}

__device__ constexpr int threads_in(unsigned mask) {
    return mask ? 2 * threads_in(mask & (mask - 1)) : 1;
}

// The exclusive or of the constants that the bits of `n` select.
template <unsigned FIRST, unsigned... REST> __device__ inline unsigned select_xor(unsigned n) {
    if constexpr (sizeof...(REST) == 0)
        return n & 1 ? FIRST : 0;
    else
        return (n & 1 ? FIRST : 0) ^ select_xor<REST...>(n >> 1);
}

// The place in a tile for this thread's turn r.
template <class T, unsigned... CONSTANTS> __device__ inline T &in_tile(unsigned offset, int r) {
    const unsigned own = select_xor<CONSTANTS...>(threadIdx.x % PASS_THREADS);
    return ((T *)(tiles + offset))[own ^ select_xor<CONSTANTS...>(r * PASS_THREADS)];
}

#if HAS_TILES
template <class T> __device__ inline void fetch(T &to, const T *from) {
    ptx_copy_async<sizeof(T)>(ptx_shared_address(&to), from, true);
}

// The first barrier waits for those who still read the tiles before.
#define FILL_TILES                                                                                 \
    __syncthreads();                                                                               \
    FETCH_TILES                                                                                    \
    ptx_copy_commit();                                                                             \
    ptx_copy_wait<0>();                                                                            \
    __syncthreads();
#else
#define FILL_TILES
#endif

// The index, in one mode, of the element that this thread fetches for a tile in turn r.
template <int SPAN, int SHIFT> __device__ inline Index tile_index(Index digit, int r, Word extent) {
    const unsigned element = threadIdx.x % PASS_THREADS + r * PASS_THREADS;
    return min(digit * SPAN + (element >> SHIFT) % SPAN, Index(extent) - 1);
}

// Returns the remainder, and leaves the quotient in `n`, whose top bit must be clear.
__device__ inline Index take_digit(Index &n, Word radix, Word multiplier, Word shift) {
    const Index whole = n;
    const Index high = sizeof n == 4 ? __umulhi(n, multiplier) : __umul64hi(n, multiplier);
    n = (high + n) >> unsigned(shift);
    return whole - n * Index(radix);
}

template <class T> __device__ inline T *moved(T *at, Index count, Word bytes) {
    return (T *)((char *)at + (long long)Offset(count) * Offset(bytes));
}

// Keeps a load where it is written. The compiler would move it to its use, which may follow the
// branch of a division, and a thread would then wait for its loads one by one.
__device__ inline real loaded(real x) {
#if !defined(BRIM_SIM) && IS_DOUBLE
    asm volatile("" : "+d"(x));
#elif !defined(BRIM_SIM)
    asm volatile("" : "+f"(x));
#endif
    return x;
}

template <class To, class Stored> __device__ inline To converted(Stored x) {
    return make_value<To>(real(x), real(0));
}
template <class To, class Part> __device__ inline To converted(Complex<Part> x) {
    return make_value<To>(x.real, x.imag);
}
template <class To, class Part> __device__ inline To converted(brim_complex<Part> x) {
    return make_value<To>(x.real, x.imag);
}

template <class Stored> __device__ inline void store(Stored *to, Scalar x) {
    *to = Stored(real_part(x));
}
template <class Part> __device__ inline void store(Complex<Part> *to, Scalar x) {
    *to = {Part(real_part(x)), Part(imag_part(x))};
}
template <class Part> __device__ inline void store(brim_complex<Part> *to, Scalar x) {
    *to = {Part(real_part(x)), Part(imag_part(x))};
}

__device__ inline Value exchanged(Value x, int lanes) {
    const real other = __shfl_xor_sync(~0u, real_part(x), lanes);
    if (!Element<Value>::is_complex)
        return make_value<Value>(other, other);
    return make_value<Value>(other, __shfl_xor_sync(~0u, imag_part(x), lanes));
}

// Adds over the threads that differ in SUMMED_BITS. The one with none of those gets the sum.
__device__ inline Value sum_in_block(Value sum) {
    constexpr int WARP = 1 << WARP_BITS, ACROSS_WARPS = SUMMED_BITS & -WARP;
    EACH(WARP_BITS) {
        if (SUMMED_BITS >> r & 1)
            sum = sum + exchanged(sum, 1 << r);
    }
    if (ACROSS_WARPS) {
        __shared__ Value sums[PASS_THREADS];
        sums[threadIdx.x] = sum;
        __syncthreads();
        if (!(threadIdx.x & SUMMED_BITS)) {
            EACH(PASS_THREADS / WARP) {
                if (r > 0 && !(r * WARP & ~ACROSS_WARPS))
                    sum = sum + sums[threadIdx.x + r * WARP];
            }
        }
        __syncthreads();
    }
    return sum;
}

__global__ void __launch_bounds__(PASS_THREADS, RESIDENT_BLOCKS)
    elementwise_pass(const Parameters p) {
    constexpr int RESULTS = REPEAT_IS_KEPT ? REPEATS : 1;
    const Word *const w = p.words;
    const Scalar alpha = make_value<Scalar>(number(w[WORD_ALPHA]), number(w[WORD_ALPHA + 1]));
    const Scalar beta = make_value<Scalar>(number(w[WORD_BETA]), number(w[WORD_BETA + 1]));
    const bool adds = HAS_ADDEND && (real_part(beta) != 0 || imag_part(beta) != 0);

    const Index job = Index(w[WORD_FIRST_JOB]) + blockIdx.x;
    Index split = HAS_SUM ? job : 0, flat = job;
    if (HAS_SUM)
        flat = take_digit(split, w[WORD_KEPT_BLOCKS], w[WORD_KEPT_BLOCKS + 1],
                          w[WORD_KEPT_BLOCKS + 2]);
    flat = flat * threads_in(KEPT_FLAT_BITS) + thread_bits<KEPT_FLAT_BITS>();
    bool inside = flat < Index(w[WORD_KEPT_COUNT]), inside_at[REPEATS];
    EACH(REPEATS) inside_at[r] = true;
    KEPT_INDICES
#if !HAS_SUM
    FILL_TILES
    if (!inside)
        return;
#endif

    Scalar addend[RESULTS];
    Value value[REPEATS], sum[RESULTS], total[RESULTS];
    if (!HAS_SUM && adds)
        EACH(RESULTS) addend[r] = converted<Scalar>(*ADDEND_AT);
#if HAS_SUM
    EACH(RESULTS) sum[r] = total[r] = make_value<Value>(0, 0);
    constexpr int LANES = threads_in(SUMMED_FLAT_BITS);
    const bool is_kept_inside = inside;
    const Index end = inside || HAS_TILES ? w[WORD_SUMMED_COUNT] : 0,
                stride = w[WORD_SPLITS] * LANES;
    unsigned terms = 0;
    for (Index next = split * LANES + thread_bits<SUMMED_FLAT_BITS>(); next < end; next += stride) {
        Index flat = next;
        bool inside = is_kept_inside;
        SUMMED_INDICES
        FILL_TILES
        if (!inside)
            continue;
        EVALUATE
        EACH(REPEATS) {
            if (REPEAT_IS_KEPT || inside_at[r])
                sum[r % RESULTS] = sum[r % RESULTS] + value[r];
        }
        if (sizeof(real) == 4 && ++terms == unsigned(w[WORD_GROUP_TERMS])) {
            terms = 0;
            EACH(RESULTS) total[r] = total[r] + sum[r];
            EACH(RESULTS) sum[r] = make_value<Value>(0, 0);
        }
    }
    EACH(RESULTS) value[r] = sum_in_block(sizeof(real) == 4 ? total[r] + sum[r] : sum[r]);
    if (!inside || threadIdx.x & SUMMED_BITS)
        return;
    if (adds)
        EACH(RESULTS) addend[r] = converted<Scalar>(*ADDEND_AT);
#else
    EVALUATE
#endif
    EACH(RESULTS) {
        Scalar result = scale_add(alpha, converted<Scalar>(value[r]), empty_sum<Scalar>());
        if (adds)
            result = scale_add(beta, addend[r], result);
        if (!REPEAT_IS_KEPT || inside_at[r])
            store(RESULT_AT + split * Index(w[WORD_SPLIT_STRIDE]), result);
    }
}
