/* The 16-bit floating-point formats. */
#ifndef BRIM_SIM_HALF_H
#define BRIM_SIM_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bfloat_to_float(uint16_t bits) {
    return float_from_bits((uint32_t)bits << 16);
}

static inline float half_to_float(uint16_t bits) {
    uint32_t magnitude = (uint32_t)(bits & 0x7fff) << 13;
    float value = (bits & 0x7c00) == 0x7c00 ? float_from_bits(magnitude | 0x7f800000)
                                            : float_from_bits(magnitude) * 0x1p112f;
    return bits & 0x8000 ? -value : value;
}

/* Rounds to even, leaving `dropped` low bits zero. */
static inline float float_shorten(float value, int dropped) {
    if (isnan(value))
        return NAN;
    uint32_t bits = float_bits(value);
    bits += (1u << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return float_from_bits(bits >> dropped << dropped);
}

static inline uint16_t bfloat_from_float(float value) {
    return (uint16_t)(float_bits(float_shorten(value, 16)) >> 16);
}

static inline uint16_t half_from_float(float value) {
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (isnan(value))
        return 0x7fff;
    if (magnitude >= 65520)
        return sign | 0x7c00;
    if (magnitude < 0x1p-14f)
        return sign | (uint16_t)lrintf(magnitude * 0x1p24f);
    return sign | (uint16_t)(float_bits(float_shorten(magnitude, 13) * 0x1p-112f) >> 13);
}

#endif
