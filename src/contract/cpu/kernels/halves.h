/* Reading and writing 16-bit elements as vectors of floats. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_HALVES_H
#define BRIM_CONTRACT_CPU_KERNELS_HALVES_H

#include "contract/cpu/kernels/element.h"
#include "contract/cpu/kernels/vector.h"

typedef uint16_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t bits_vector __attribute__((vector_size(VECTOR_BYTES)));

/* How lanes are stored in memory. Bare halves are moved without conversion. */
typedef enum lane_format { AS_FLOATS, AS_F16, AS_BF16, AS_BARE_HALVES } lane_format;

SPECIALIZED int format_bytes(lane_format format) {
    return format == AS_FLOATS ? 4 : 2;
}

SPECIALIZED half_vector load_halves(const uint16_t *from, int count) {
    half_vector halves = {0};
    if (VECTOR_BYTES < 64 && count == LANES) {
        memcpy(&halves, from, sizeof halves);
        return halves;
    }
#if VECTOR_BYTES == 64
    return (half_vector)_mm256_maskz_loadu_epi16(first_words(count), from);
#elif VECTOR_BYTES == 32
    half_vector is_last = (half_vector){1, 2, 3, 4, 5, 6, 7, 8} == (uint16_t)count;
    __m128i pairs = _mm256_castsi256_si128(first_lanes(count / 2));
    return (half_vector)_mm_maskload_epi32((const int *)from, pairs) | (is_last & from[count - 1]);
#else
    memcpy(&halves, from, (size_t)count * sizeof *from);
    return halves;
#endif
}

SPECIALIZED void store_halves(uint16_t *to, half_vector halves, int count) {
    if (VECTOR_BYTES < 64 && count == LANES) {
        memcpy(to, &halves, sizeof halves);
        return;
    }
#if VECTOR_BYTES == 64
    _mm256_mask_storeu_epi16(to, first_words(count), (__m256i)halves);
#elif VECTOR_BYTES == 32
    _mm_maskstore_epi32((int *)to, _mm256_castsi256_si128(first_lanes(count / 2)), (__m128i)halves);
    to[count - 1] = halves[count - 1];
#else
    memcpy(to, &halves, (size_t)count * sizeof *to);
#endif
}

/* These two use intrinsics, since the compiler would convert each half of the vector apart. */
SPECIALIZED bits_vector extended(half_vector halves) {
#if VECTOR_BYTES == 64
    return (bits_vector)_mm512_cvtepu16_epi32((__m256i)halves);
#elif VECTOR_BYTES == 32
    return (bits_vector)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, bits_vector);
#endif
}

SPECIALIZED half_vector narrowed(bits_vector bits) {
#if VECTOR_BYTES == 64
    return (half_vector)_mm512_cvtepi32_epi16((__m512i)bits);
#elif VECTOR_BYTES == 32
    return (half_vector)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                                         _mm256_extracti128_si256((__m256i)bits, 1));
#else
    return __builtin_convertvector(bits, half_vector);
#endif
}

SPECIALIZED vector widened(half_vector halves, lane_format format) {
    if (format != AS_F16)
        return (vector)(extended(halves) << (format == AS_BF16 ? 16 : 0));
#if VECTOR_BYTES == 64
    return (vector)_mm512_cvtph_ps((__m256i)halves);
#elif VECTOR_BYTES == 32
    return (vector)_mm256_cvtph_ps((__m128i)halves);
#elif defined(__aarch64__)
    return (vector)vcvt_f32_f16((float16x4_t)halves);
#else
    return (vector){float_from_f16(halves[0]), float_from_f16(halves[1]), float_from_f16(halves[2]),
                    float_from_f16(halves[3])};
#endif
}

/* Each result is in the upper half of its lane. */
SPECIALIZED bits_vector rounded_to_bf16(bits_vector bits) {
    bits_vector nearest = bits + 0x7fff + (bits >> 16 & 1);
#if VECTOR_BYTES == 64
    enum { ANY_NAN = 0x81 };
    return (bits_vector)_mm512_mask_or_epi32((__m512i)nearest,
                                             _mm512_fpclass_ps_mask((__m512)bits, ANY_NAN),
                                             (__m512i)bits, _mm512_set1_epi32(0x400000));
#else
    bits_vector is_nan = (bits_vector)((index_vector)(bits & 0x7fffffff) > 0x7f800000);
    return (is_nan & (bits | 0x400000)) | (~is_nan & nearest);
#endif
}

SPECIALIZED half_vector rounded(vector values, lane_format format) {
    if (format == AS_BARE_HALVES)
        return narrowed((bits_vector)values);
    if (format == AS_BF16)
        return narrowed(rounded_to_bf16((bits_vector)values) >> 16);
#if VECTOR_BYTES == 64
    __m256i halves = _mm512_cvtps_ph((__m512)values, _MM_FROUND_TO_NEAREST_INT);
    __asm__("" : "+v"(halves)); /* Zen 5 converts straight to memory at half the speed */
    return (half_vector)halves;
#elif VECTOR_BYTES == 32
    return (half_vector)_mm256_cvtps_ph((__m256)values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
    return (half_vector)vcvt_f16_f32((float32x4_t)values);
#else
    return (half_vector){f16_from_float(values[0]), f16_from_float(values[1]),
                         f16_from_float(values[2]), f16_from_float(values[3])};
#endif
}

/* Loads `count` halves, a *pair* to each lane with its first in the low bits. The rest are zeros.
 * They lie within `most_bytes`, a constant: AMD's processors fetch every line under a masked
 * vector, so a narrow one is quicker. */
SPECIALIZED vector load_pairs(const char *from, int count, int most_bytes) {
#if VECTOR_BYTES == 64
    __mmask32 mask = _bzhi_u32(~0u, (unsigned)count);
    if (most_bytes <= 16)
        return (vector)_mm512_zextsi128_si512(_mm_maskz_loadu_epi16((__mmask8)mask, from));
    if (most_bytes <= 32)
        return (vector)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi16((__mmask16)mask, from));
    return (vector)_mm512_maskz_loadu_epi16(mask, from);
#else
    (void)most_bytes;
    bits_vector is_odd_one = (bits_vector)(lane_numbers() * 2 + 1 == count);
    return (vector)((bits_vector)load_part(from, count / 2) |
                    (is_odd_one & ((const uint16_t *)from)[count - 1]));
#endif
}

/* The same, for whole lanes. */
SPECIALIZED vector load_few(const char *from, int lanes, int most_bytes) {
    return VECTOR_BYTES == 64 && most_bytes < VECTOR_BYTES ? load_pairs(from, 2 * lanes, most_bytes)
                                                           : load_part(from, lanes);
}

/* The first or the second of each pair, widened. */
SPECIALIZED vector one_of_pairs(vector pairs, bool second, lane_format format) {
    bits_vector bits = (bits_vector)pairs;
    if (format == AS_BF16)
        return (vector)(second ? bits & 0xffff0000 : bits << 16);
    bits = second ? bits >> 16 : bits & 0xffff;
    return format == AS_F16 ? widened(narrowed(bits), format) : (vector)bits;
}

SPECIALIZED vector load_as(const char *from, int lanes, lane_format format) {
    return format == AS_FLOATS ? load_part(from, lanes)
                               : widened(load_halves((const uint16_t *)from, lanes), format);
}

SPECIALIZED void store_as(char *to, vector value, int lanes, lane_format format) {
    if (format == AS_FLOATS)
        store_part(to, value, lanes);
    else
        store_halves((uint16_t *)to, rounded(value, format), lanes);
}

/* Moves at most half a vector, with accesses that are no wider where that is possible. */
SPECIALIZED void move_few(const char *from, lane_format from_format, char *to,
                          lane_format to_format, int lanes) {
#if VECTOR_BYTES == 64
    __mmask8 mask = (__mmask8)first_words(lanes);
    vector value =
        from_format == AS_FLOATS
            ? load_few(from, lanes, VECTOR_BYTES / 2)
            : widened((half_vector)_mm256_zextsi128_si256(_mm_maskz_loadu_epi16(mask, from)),
                      from_format);
    if (to_format == AS_FLOATS)
        _mm256_mask_storeu_ps(to, mask, _mm512_castps512_ps256((__m512)value));
    else
        _mm_mask_storeu_epi16(to, mask, _mm256_castsi256_si128((__m256i)rounded(value, to_format)));
#else
    store_as(to, load_as(from, lanes, from_format), lanes, to_format);
#endif
}

#endif
