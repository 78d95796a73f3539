/* Reading and writing one element of any type. Rounding is to nearest, ties to even. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_ELEMENT_H
#define BRIM_CONTRACT_CPU_KERNELS_ELEMENT_H

#include "tensor/type.h"

#include <brim/plan.h>
#include <math.h>

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

static inline float float_from_bf16(uint16_t half) {
    return (float_bits){.bits = (uint32_t)half << 16}.value;
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = (float_bits){.value = value}.bits;
    return (uint16_t)((isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float float_from_f16(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu;
    float_bits result = {.bits = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224u : 112u) << 23)};
    if (magnitude < 0x400)
        result.value = (float)magnitude * 0x1p-24f;
    result.bits |= (half & 0x8000u) << 16;
    return result.value;
}

static inline uint16_t f16_from_float(float value) {
    float_bits magnitude = {.value = fabsf(value)};
    uint32_t half = (magnitude.bits - (112u << 23) + 0xfff + (magnitude.bits >> 13 & 1)) >> 13;
    if (isnan(value))
        half = 0x7e00;
    else if (magnitude.value >= 65520.0f)
        half = 0x7c00;
    else if (magnitude.value < 0x1p-14f) /* adding 0.5 rounds to a multiple of 2^-24 */
        half = (float_bits){.value = magnitude.value + 0.5f}.bits & 0x7ff;
    return (uint16_t)(half | ((float_bits){.value = value}.bits >> 16 & 0x8000));
}

/* Rounds to odd, so that a second rounding to 16 bits gives the same result as a direct one. */
static inline float float_rounded_to_odd(double value) {
    float_bits near = {.value = (float)value};
    if (near.value != value && !isnan(value))
        near.bits = (near.bits - (fabsf(near.value) > fabs(value))) | 1;
    return near.value;
}

static inline brim_scalar element_load(const void *data, int64_t index, brim_type type,
                                       bool conjugate) {
    const uint16_t *halves = data;
    const float *floats = data;
    const double *doubles = data;
    switch (type) {
    case BRIM_F16:
        return (brim_scalar){float_from_f16(halves[index]), 0};
    case BRIM_BF16:
        return (brim_scalar){float_from_bf16(halves[index]), 0};
    case BRIM_F32:
        return (brim_scalar){floats[index], 0};
    case BRIM_F64:
        return (brim_scalar){doubles[index], 0};
    case BRIM_C64:
        return (brim_scalar){floats[2 * index],
                             conjugate ? -floats[2 * index + 1] : floats[2 * index + 1]};
    default:
        return (brim_scalar){doubles[2 * index],
                             conjugate ? -doubles[2 * index + 1] : doubles[2 * index + 1]};
    }
}

static inline void element_store(void *data, int64_t index, brim_type type, brim_scalar value) {
    uint16_t *halves = data;
    float *floats = data;
    double *doubles = data;
    switch (type) {
    case BRIM_F16:
        halves[index] = f16_from_float(float_rounded_to_odd(value.real));
        break;
    case BRIM_BF16:
        halves[index] = bf16_from_float(float_rounded_to_odd(value.real));
        break;
    case BRIM_F32:
        floats[index] = (float)value.real;
        break;
    case BRIM_F64:
        doubles[index] = value.real;
        break;
    case BRIM_C64:
        floats[2 * index] = (float)value.real;
        floats[2 * index + 1] = (float)value.imag;
        break;
    default:
        doubles[2 * index] = value.real;
        doubles[2 * index + 1] = value.imag;
    }
}

static inline brim_scalar scalar_sum(brim_scalar x, brim_scalar y) {
    return (brim_scalar){x.real + y.real, x.imag + y.imag};
}

static inline brim_scalar scalar_product(brim_scalar x, brim_scalar y) {
    return (brim_scalar){x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

/* A real factor scales each part alone, so that an infinite one does not spoil the other. */
static inline brim_scalar scalar_scaled(brim_scalar by, brim_scalar x) {
    return by.imag == 0 ? (brim_scalar){by.real * x.real, by.real * x.imag} : scalar_product(by, x);
}

/* The epilogue of the scalar strategies: stores alpha * *sum + beta * *addend, rounded to `type`.
 * Either term may be NULL. It is then left out rather than taken as 0, which would turn -0 to +0.
 */
static inline void element_epilogue(brim_scalar alpha, const brim_scalar *sum, brim_scalar beta,
                                    const brim_scalar *addend, void *d, int64_t index,
                                    brim_type type) {
    brim_scalar value = sum ? scalar_scaled(alpha, *sum) : (brim_scalar){0, 0};
    if (addend) {
        brim_scalar scaled = scalar_scaled(beta, *addend);
        value = sum ? scalar_sum(value, scaled) : scaled;
    }
    element_store(d, index, type, value);
}

#endif
