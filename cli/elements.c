/* The 16-bit types are taken apart by arithmetic, since C has neither. */
#include "elements.h"

#include <float.h>
#include <math.h>

enum { SIGN_BIT = 0x8000 };

int significand_bits(brim_type type) {
    if (type == BRIM_F16 || type == BRIM_BF16)
        return type == BRIM_F16 ? 11 : 8;
    return type == BRIM_F32 || type == BRIM_C64 ? FLT_MANT_DIG : DBL_MANT_DIG;
}

size_t layout_bytes(const brim_layout *layout) {
    ptrdiff_t bytes = (ptrdiff_t)brim_type_size(layout->type);
    for (int mode = 0; mode < layout->rank; mode++)
        if (__builtin_mul_overflow(bytes, layout->extents[mode], &bytes))
            bytes = PTRDIFF_MAX;
    return (size_t)bytes;
}

static int exponent_bias(brim_type type) {
    return type == BRIM_F16 ? 15 : 127;
}

static double widen(brim_type type, uint16_t bits) {
    int fraction_bits = significand_bits(type) - 1, bias = exponent_bias(type);
    int exponent = (bits & ~SIGN_BIT) >> fraction_bits;
    double fraction = ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits), magnitude;
    if (exponent == 2 * bias + 1)
        magnitude = fraction == 0 ? INFINITY : NAN;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias);
    else
        magnitude = ldexp(1 + fraction, exponent - bias);
    return bits & SIGN_BIT ? -magnitude : magnitude;
}

static uint16_t narrow(brim_type type, double value) {
    int fraction_bits = significand_bits(type) - 1, least_exponent = 1 - exponent_bias(type);
    int exponent = ilogb(fmax(fabs(value), ldexp(1, least_exponent)));
    /* The hidden bit, and any carry from rounding, add to the exponent's field. */
    long significand = lrint(ldexp(fabs(value), fraction_bits - exponent));
    long bits = ((long)(exponent - least_exponent) << fraction_bits) + significand;
    return (uint16_t)(signbit(value) ? bits | SIGN_BIT : bits);
}

static double load_part(brim_type type, const void *array, int64_t index) {
    if (type == BRIM_F16 || type == BRIM_BF16)
        return widen(type, ((const uint16_t *)array)[index]);
    if (type == BRIM_F32 || type == BRIM_C64)
        return ((const float *)array)[index];
    return ((const double *)array)[index];
}

static void store_part(brim_type type, void *array, int64_t index, double value) {
    if (type == BRIM_F16 || type == BRIM_BF16)
        ((uint16_t *)array)[index] = narrow(type, value);
    else if (type == BRIM_F32 || type == BRIM_C64)
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

brim_scalar element_load(brim_type type, const void *array, int64_t index) {
    if (!is_complex(type))
        return (brim_scalar){load_part(type, array, index), 0};
    return (brim_scalar){load_part(type, array, 2 * index), load_part(type, array, 2 * index + 1)};
}

void element_store(brim_type type, void *array, int64_t index, brim_scalar value) {
    store_part(type, array, is_complex(type) ? 2 * index : index, value.real);
    if (is_complex(type))
        store_part(type, array, 2 * index + 1, value.imag);
}
