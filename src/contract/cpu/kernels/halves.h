/* Reading and writing 16-bit elements as vectors of floats. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_HALVES_H
#define BRIM_CONTRACT_CPU_KERNELS_HALVES_H

#include "contract/cpu/kernels/element.h"
#include "contract/cpu/kernels/vector.h"

typedef uint16_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t bits_vector __attribute__((vector_size(VECTOR_BYTES)));

#if VECTOR_BYTES == 64
typedef uint16_t word_vector __attribute__((vector_size(VECTOR_BYTES)));

SPECIALIZED word_vector word_numbers(void) {
    return (word_vector){0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                         16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
}
#endif

/* How lanes are stored in memory. Bare halves are moved without conversion. */
typedef enum lane_format { AS_FLOATS, AS_F16, AS_BF16, AS_BARE_HALVES } lane_format;

/* The constants that a copy's loop is specialized for. */
typedef struct move_form {
    lane_format from, to;
} move_form;

SPECIALIZED bool form_narrows(move_form form) {
    return form.from == AS_FLOATS && form.to != AS_FLOATS;
}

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

SPECIALIZED half_vector upper_halves(bits_vector bits) {
#if VECTOR_BYTES == 64
    return (half_vector)_mm512_castsi512_si256(
        _mm512_permutexvar_epi16((__m512i)(2 * word_numbers() + 1), (__m512i)bits));
#else
    return narrowed(bits >> 16);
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
#if VECTOR_BYTES == 64
    enum { ANY_NAN = 0x81 };
    __m512i wide = (__m512i)bits;
    __m512i nearest = _mm512_mask_add_epi32(
        (__m512i)(bits + 0x7fff), _mm512_test_epi32_mask(wide, _mm512_set1_epi32(0x10000)), wide,
        _mm512_set1_epi32(0x8000));
    return (bits_vector)_mm512_mask_or_epi32(nearest, _mm512_fpclass_ps_mask((__m512)bits, ANY_NAN),
                                             wide, _mm512_set1_epi32(0x400000));
#else
    bits_vector nearest = bits + 0x7fff + (bits >> 16 & 1);
    bits_vector is_nan = (bits_vector)((index_vector)(bits & 0x7fffffff) > 0x7f800000);
    return (is_nan & (bits | 0x400000)) | (~is_nan & nearest);
#endif
}

SPECIALIZED half_vector rounded(vector values, lane_format format) {
    if (format == AS_BARE_HALVES)
        return narrowed((bits_vector)values);
    if (format == AS_BF16)
        return upper_halves(rounded_to_bf16((bits_vector)values));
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

#if VECTOR_BYTES == 64
SPECIALIZED __m512i picked_words(__m512i first, __m512i second, word_vector picks) {
    return _mm512_permutex2var_epi16(first, (__m512i)picks, second);
}

/* Rounds two vectors at once, which takes half the instructions. The result has the lanes that
 * `picks` names, which count on from `first` into `second`. */
SPECIALIZED vector both_rounded(vector first, vector second, word_vector picks,
                                lane_format format) {
    if (format == AS_F16)
        return (vector)picked_words(_mm512_castsi256_si512((__m256i)rounded(first, format)),
                                    _mm512_castsi256_si512((__m256i)rounded(second, format)),
                                    picks + (picks & LANES));
    const __m512i one = _mm512_set1_epi16(1);
    __m512i lost = picked_words((__m512i)first, (__m512i)second, 2 * picks);
    __m512i kept = picked_words((__m512i)first, (__m512i)second, 2 * picks + 1);
    /* An odd `kept` tips a tie over the half. A NaN may have all its fraction in `lost`. */
    __mmask32 rounds_up = _mm512_cmpgt_epu16_mask(lost | (kept & one), _mm512_set1_epi16(-0x8000));
    __mmask32 is_nan =
        _mm512_cmpgt_epu16_mask((kept & _mm512_set1_epi16(0x7fff)) | _mm512_min_epu16(lost, one),
                                _mm512_set1_epi16(0x7f80));
    return (vector)_mm512_mask_mov_epi16(_mm512_mask_add_epi16(kept, rounds_up, kept, one), is_nan,
                                         kept | _mm512_set1_epi16(0x40));
}
#endif

/* Rounds two vectors to one of pairs, with the lanes of `first` in the low bits. */
SPECIALIZED vector rounded_pairs(vector first, vector second, lane_format format) {
#if VECTOR_BYTES == 64
    return both_rounded(first, second, word_numbers() / 2 + word_numbers() % 2 * LANES, format);
#else
    if (format == AS_BF16)
        return (vector)(rounded_to_bf16((bits_vector)first) >> 16 |
                        (rounded_to_bf16((bits_vector)second) & 0xffff0000));
    return (vector)(extended(rounded(first, format)) | extended(rounded(second, format)) << 16);
#endif
}

/* Stores the first `count` halves of one of a vector's equal pieces. Only AVX-512 has other than
 * two pieces. */
SPECIALIZED void store_piece(char *to, vector value, int piece, int pieces, int count) {
#if VECTOR_BYTES == 64
    __mmask32 mask = _bzhi_u32(~0u, (unsigned)count);
    if (pieces == 1) {
        _mm512_mask_storeu_epi16(to, mask, (__m512i)value);
    } else if (pieces == 2) {
        _mm256_mask_storeu_epi16(to, (__mmask16)mask,
                                 piece == 0 ? _mm512_castsi512_si256((__m512i)value)
                                            : _mm512_extracti64x4_epi64((__m512i)value, 1));
    } else {
        _mm_mask_storeu_epi16(to, (__mmask8)mask,
                              piece == 0   ? _mm512_castsi512_si128((__m512i)value)
                              : piece == 1 ? _mm512_extracti32x4_epi32((__m512i)value, 1)
                              : piece == 2 ? _mm512_extracti32x4_epi32((__m512i)value, 2)
                                           : _mm512_extracti32x4_epi32((__m512i)value, 3));
    }
#else
    (void)pieces;
    union {
        vector whole;
        half_vector half[2];
    } both = {value};
    store_halves((uint16_t *)to, both.half[piece], count);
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
#if VECTOR_BYTES == 64
    if (format == AS_F16) {
        word_vector apart = word_numbers() % LANES * 2 + word_numbers() / LANES;
        __m512i halves = _mm512_permutexvar_epi16((__m512i)apart, (__m512i)pairs);
        return widened((half_vector)(second ? _mm512_extracti64x4_epi64(halves, 1)
                                            : _mm512_castsi512_si256(halves)),
                       format);
    }
#endif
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
