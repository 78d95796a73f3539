// What the generated kernel of a chain calls. It follows this text; design.h has the words.
#include "chain/gpu/kernel/parameters.h"
#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/ptx.cuh"

using Word = unsigned long long;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// An expression's struct derives from this, to have the functions in its precision.
template <class real> struct Functions {
#define REAL_FUNCTION static __device__ real
#include "elementwise/complex_parts.h"

    REAL_FUNCTION sign(real x) {
        return x > 0 ? 1 : x < 0 ? -1 : x + 0;
    }
    REAL_FUNCTION number(Word bits) {
        return sizeof(real) == 8 ? __longlong_as_double(bits) : __uint_as_float(unsigned(bits));
    }
};

// A real number from a complex one is its real part.
template <class To, class From> __device__ inline To to(From x) {
    using Real = typename Element<To>::Real;
    if constexpr (Element<To>::is_complex)
        return {Real(x), 0};
    else
        return To(x);
}
template <class To, class Part> __device__ inline To to(Complex<Part> x) {
    if constexpr (Element<To>::is_complex)
        return make_value<To>(x.real, x.imag);
    else
        return To(x.real);
}
template <class To, class Part> __device__ inline To to(brim_complex<Part> x) {
    return to<To>(Complex<Part>{x.real, x.imag});
}

template <class Half> __device__ inline unsigned pair(const Half *two) {
    return two[0].bits | unsigned(two[1].bits) << 16;
}

template <int COUNT, class T> struct alignas(COUNT * sizeof(T)) Piece { T elements[COUNT]; };

// Stores COUNT neighbours, which are aligned to their size together. Four halves go as two words:
// when they are shifted into one of 64 bits, the ptxas of CUDA 13.0 may lose its upper part.
template <int COUNT, class Stored, class Value>
__device__ inline void put(Stored *at, const Value *values) {
    Piece<COUNT, Stored> piece;
    EACH(i, COUNT) piece.elements[i] = to<Stored>(values[i]);
    if constexpr (sizeof(Stored) == 2 && COUNT == 4)
        ptx_store_words(at, pair(piece.elements), pair(piece.elements + 2));
    else
        *(Piece<COUNT, Stored> *)at = piece;
}
template <int COUNT, class Part, class Value>
__device__ inline void put(brim_complex<Part> *at, const Value *values) {
    *at = {Part(real_part(*values)), Part(imag_part(*values))};
}

template <class Value> __device__ inline Value scalar(Word real, Word imag) {
    using Own = Functions<typename Element<Value>::Real>;
    return make_value<Value>(Own::number(real), Own::number(imag));
}

template <class Value> __device__ inline Value scaled(Value by, Value x) {
    return scale_add(by, x, empty_sum<Value>());
}

// A real factor scales each part of a complex one alone.
template <class Real>
__device__ inline Complex<Real> multiply_add(Real a, Complex<Real> b, Complex<Real> sum) {
    return {multiply_add(a, b.real, sum.real), multiply_add(a, b.imag, sum.imag)};
}
template <class Real>
__device__ inline Complex<Real> multiply_add(Complex<Real> a, Real b, Complex<Real> sum) {
    return multiply_add(b, a, sum);
}

// The thread's number. The compiler cannot tell that it is the same for every tile, and so does not
// fill the registers with every stage's addresses.
template <unsigned THREADS> __device__ inline unsigned own_thread() {
    unsigned thread = threadIdx.x;
#ifndef BRIM_SIM
    asm volatile("" : "+r"(thread));
#endif
    return thread % THREADS;
}

// Returns the remainder, and leaves the quotient in `n`. The second word has the multiplier and,
// above it, the shift.
__device__ inline unsigned take_digit(unsigned &n, Word radix, Word inverse) {
    return take_digit(n, fast_divisor{unsigned(radix), unsigned(inverse), unsigned(inverse >> 32)});
}

// Starts to copy COUNT elements to shared memory, in aligned pieces of BYTES.
template <int BYTES, int COUNT, class To, class From>
__device__ inline void fetch(To *at, const From *from, bool wanted) {
    using Bytes = Piece<BYTES / 2, unsigned short>;
    EACH(i, int(COUNT * sizeof(To) / BYTES)) {
#if __CUDA_ARCH__ >= 800
        if constexpr (BYTES >= 4)
            ptx_copy_async<BYTES>(ptx_shared_address((Bytes *)at + i), (const Bytes *)from + i,
                                  wanted);
        else
#endif
            ((Bytes *)at)[i] = wanted ? ((const Bytes *)from)[i] : Bytes{};
    }
}

// Closes a group of fetches.
__device__ inline void commit_fetches() {
#if __CUDA_ARCH__ >= 800
    ptx_copy_commit();
#endif
}

// Closes a group, and waits for all but the latest PENDING groups of every thread.
template <int PENDING> __device__ inline void await_fetches() {
    commit_fetches();
#if __CUDA_ARCH__ >= 800
    ptx_copy_wait<PENDING>();
#endif
    __syncthreads();
}

// Adds over LANES neighbours. Each gets the sum.
template <int LANES, class Value> __device__ inline Value sum_of_lanes(Value sum) {
    if constexpr (Element<Value>::is_complex) {
        return {sum_of_lanes<LANES>(sum.real), sum_of_lanes<LANES>(sum.imag)};
    } else if constexpr (LANES > 1) {
        return sum_of_lanes<LANES / 2>(sum + __shfl_xor_sync(~0u, sum, LANES / 2));
    } else {
        return sum;
    }
}

// In the products below, a thread has the sums of its own rows and columns. `a` has its terms of
// each row, and `b` those of each column or, on the tensor cores, of each fragment.
template <class Sum, class A, class B, int ROWS, int COLUMNS>
__device__ inline void add_products(Sum (&sums)[ROWS][COLUMNS], const A (&a)[ROWS][1],
                                    const B (&b)[COLUMNS][1]) {
    EACH(i, ROWS) EACH(j, COLUMNS) sums[i][j] = multiply_add(a[i][0], b[j][0], sums[i][j]);
}

#if __CUDA_ARCH__ >= 800

// In f64 and TF32, a lane's columns are not neighbours, so that a fragment is written as it is
// read.
__device__ inline unsigned spread_column(unsigned t, unsigned second) {
    return second ? SECOND_COLUMN(t, 8) : t;
}

template <class Value> __device__ inline double &part(Value &x, int which) {
    return ((double *)&x)[which];
}

// With `is_short`, only the first of each two terms counts.
template <class Sum, class A, class B, int ROWS, int FRAGMENTS>
__device__ inline void add_f64_products(Sum (&sums)[ROWS][2 * FRAGMENTS], A (&a)[ROWS][2],
                                        B (&b)[FRAGMENTS][2], bool is_short) {
    EACH(p, int(sizeof(A) / 8)) EACH(q, int(sizeof(B) / 8)) {
        EACH(i, ROWS / 2) EACH(j, FRAGMENTS) {
            double d[4], rows[2][2], terms[2];
            EACH(e, 4) d[e] = part(sums[2 * i + e / 2][2 * j + e % 2], p ^ q);
            EACH(e, 4) rows[e / 2][e % 2] = part(a[2 * i + e % 2][e / 2], p);
            EACH(e, 2) terms[e] = p && q ? negate_if(part(b[j][e], q), true) : part(b[j][e], q);
            if (is_short)
                ptx_mma_f64(d, rows[0], terms[0]);
            else
                ptx_mma_f64_twice(d, rows, terms[0], terms[1]);
            EACH(e, 4) part(sums[2 * i + e / 2][2 * j + e % 2], p ^ q) = d[e];
        }
    }
}

template <int ROWS, int FRAGMENTS>
__device__ inline void add_tf32_products(float (&sums)[ROWS][2 * FRAGMENTS],
                                         const float (&a)[ROWS][2],
                                         const float (&b)[FRAGMENTS][2]) {
    EACH(i, ROWS / 2) EACH(j, FRAGMENTS) {
        float d[4], rows[4];
        EACH(e, 4) d[e] = sums[2 * i + e / 2][2 * j + e % 2];
        EACH(e, 4) rows[e] = a[2 * i + e % 2][e / 2];
        ptx_mma_tf32(d, rows, b[j]);
        EACH(e, 4) sums[2 * i + e / 2][2 * j + e % 2] = d[e];
    }
}

__device__ inline void mma(float (&d)[4], const unsigned (&a)[4], const brim_f16 (&b)[4]) {
    ptx_mma_f16(d, a, {pair(b), pair(b + 2)});
}
__device__ inline void mma(float (&d)[4], const unsigned (&a)[4], const brim_bf16 (&b)[4]) {
    ptx_mma_bf16(d, a, {pair(b), pair(b + 2)});
}

template <class Half, int ROWS, int FRAGMENTS>
__device__ inline void add_16_bit_products(float (&sums)[ROWS][2 * FRAGMENTS],
                                           const Half (&a)[ROWS][4],
                                           const Half (&b)[FRAGMENTS][4]) {
    EACH(i, ROWS / 2) EACH(j, FRAGMENTS) {
        float d[4];
        unsigned rows[4];
        EACH(e, 4) d[e] = sums[2 * i + e / 2][2 * j + e % 2];
        EACH(e, 4) rows[e] = pair(a[2 * i + e % 2] + e / 2 * 2);
        mma(d, rows, b[j]);
        EACH(e, 4) sums[2 * i + e / 2][2 * j + e % 2] = d[e];
    }
}

#endif
