// What every kernel can use. NVRTC has no standard headers, and this stands in for them.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef long intptr_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
typedef unsigned long uintptr_t;

// Before 12.3, NVRTC has no way to write these as constant expressions.
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3
#define BRIM_FLOAT_OF_BITS(bits) __int_as_float(bits)
#else
#define BRIM_FLOAT_OF_BITS(bits) __builtin_bit_cast(float, bits)
#endif
#ifndef NAN
#define NAN BRIM_FLOAT_OF_BITS(0x7fc00000)
#endif
#ifndef INFINITY
#define INFINITY BRIM_FLOAT_OF_BITS(0x7f800000)
#endif

namespace brim_private {
// After this, a rounding to 16 bits is as good as a direct one.
__device__ inline float rounded_to_odd(double value) {
    const float near = float(value);
    if (near == value || value != value)
        return near;
    const bool overshot = (near > value) == (value > 0);
    return __uint_as_float((__float_as_uint(near) - overshot) | 1);
}
} // namespace brim_private

// Two 16-bit storage types. Arithmetic on them is done in float. Both round to nearest even, once.
// The constructors from double are templates, so that an integer takes the one from float.
struct brim_f16 {
    unsigned short bits;

    brim_f16() = default;
    template <class = void>
    __device__ explicit brim_f16(double value) : brim_f16(brim_private::rounded_to_odd(value)) {}
#ifdef BRIM_SIM
    explicit brim_f16(float value) {
        uint32_t word;
        __builtin_memcpy(&word, &value, sizeof word);
        float size = __builtin_fabsf(value);
        if (size != size) {
            bits = 0x7fff;
            return;
        }
        uint32_t rest = word & 0x7fffffff;
        if (size >= 65520.0f)
            rest = 0x7c00;
        else if (size < 0x1p-14f)
            rest = (uint32_t)__builtin_rintf(size * 0x1p24f);
        else
            rest = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
        bits = (unsigned short)((word >> 16 & 0x8000) | rest);
    }
    operator float() const {
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? fraction * 0x1p-24f
                                     : (1024 + fraction) * 0x1p-25f * (1 << exponent);
        return bits >> 15 ? -size : size;
    }
#else
    __device__ explicit brim_f16(float value) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
#endif
};

struct brim_bf16 {
    unsigned short bits;

    brim_bf16() = default;
    template <class = void>
    __device__ explicit brim_bf16(double value) : brim_bf16(brim_private::rounded_to_odd(value)) {}
    __device__ explicit brim_bf16(float value) {
#if !defined(BRIM_SIM) && __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        uint32_t word = __float_as_uint(value);
        bits = (unsigned short)(value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16);
#endif
    }
    __device__ operator float() const {
        return __uint_as_float((uint32_t)bits << 16);
    }
};

// Laid out and aligned as C's complex types are; float2 and double2 need twice the alignment.
template <class Real> struct brim_complex {
    Real real, imag;

    using Self = brim_complex;
    // clang-format off
    __device__ friend Self operator-(Self a) { return {-a.real, -a.imag}; }
    __device__ friend Self operator+(Self a, Self b) { return {a.real + b.real, a.imag + b.imag}; }
    __device__ friend Self operator-(Self a, Self b) { return {a.real - b.real, a.imag - b.imag}; }
    __device__ friend Self operator*(Self a, Real b) { return {a.real * b, a.imag * b}; }
    __device__ friend Self operator*(Real a, Self b) { return b * a; }
    __device__ friend Self operator/(Self a, Real b) { return {a.real / b, a.imag / b}; }
    __device__ friend bool operator==(Self a, Self b) { return a.real == b.real && a.imag == b.imag; }
    __device__ friend bool operator!=(Self a, Self b) { return !(a == b); }
    __device__ friend Self conj(Self a) { return {a.real, -a.imag}; }
    __device__ Self &operator+=(Self b) { return *this = *this + b; }
    __device__ Self &operator-=(Self b) { return *this = *this - b; }
    __device__ Self &operator*=(Self b) { return *this = *this * b; }
    __device__ Self &operator/=(Self b) { return *this = *this / b; }
    // clang-format on
    __device__ friend Self operator*(Self a, Self b) {
        return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
    }
    __device__ friend Self operator/(Self a, Self b) {
        // Scaled first, so that the squares neither overflow nor vanish.
        Real scale = (b.real < 0 ? -b.real : b.real) / 2 + (b.imag < 0 ? -b.imag : b.imag) / 2;
        b = b / scale;
        return a / scale * conj(b) / (b.real * b.real + b.imag * b.imag);
    }
};

typedef brim_complex<float> brim_c64;
typedef brim_complex<double> brim_c128;

// How a tensor argument arrives. Strides count elements.
template <class Element, int RANK> struct brim_view {
    Element *data;
    int64_t extents[RANK ? RANK : 1], strides[RANK ? RANK : 1];

    __device__ int64_t size() const {
        int64_t count = 1;
        for (int axis = 0; axis != RANK; axis++)
            count *= extents[axis];
        return count;
    }
    template <class... Index> __device__ Element &operator()(Index... index) const {
        static_assert(sizeof...(Index) == RANK, "a brim_view takes one index for each axis");
        int64_t offset = 0;
        [[maybe_unused]] int axis = 0;
        ((offset += (int64_t)index * strides[axis++]), ...);
        return data[offset];
    }
    // The element at a position in row-major order, whatever the strides.
    __device__ Element &operator[](int64_t position) const {
        int64_t offset = 0;
        for (int axis = RANK - 1; axis > 0; axis--) {
            offset += position % extents[axis] * strides[axis];
            position /= extents[axis];
        }
        return data[offset + position * strides[0]];
    }
};

// This thread's number along x in the whole grid, without overflow.
__device__ inline int64_t brim_thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}
