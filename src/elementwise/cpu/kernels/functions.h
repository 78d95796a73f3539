/* Real functions of every lane. exp and log are within about an ulp, and keep special values. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_FUNCTIONS_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_FUNCTIONS_H

#include "contract/cpu/kernels/vector.h"

#include <float.h>
#include <math.h>

/* LN2_HIGH has so few bits that its product with an exponent is exact. */
#if REAL_BYTES == 4
typedef uint32_t lane_bits;
enum { FRACTION_BITS = 23, BIAS = 127, EXP_DEGREE = 7, LOG_TERMS = 4 };
static const real LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 1.42860682030941723e-6f;
static const real LEAST_NORMAL = FLT_MIN, EXP_RANGE = 110;
#define LANE_SQRT __builtin_sqrtf
#else
typedef uint64_t lane_bits;
enum { FRACTION_BITS = 52, BIAS = 1023, EXP_DEGREE = 13, LOG_TERMS = 10 };
static const real LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 1.90821492927058770e-10;
static const real LEAST_NORMAL = DBL_MIN, EXP_RANGE = 760;
#define LANE_SQRT __builtin_sqrt
#endif

typedef lane_bits word_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Adding this to a small number rounds it to an integer, which the sum's low bits then hold. */
static const real ROUNDER = (real)((lane_bits)3 << (FRACTION_BITS - 1));

SPECIALIZED vector choose(index_vector condition, vector if_true, vector if_false) {
    return (vector)((condition & (index_vector)if_true) | (~condition & (index_vector)if_false));
}

SPECIALIZED vector vector_abs(vector x) {
    return (vector)((word_vector)x & (~(lane_bits)0 >> 1));
}

SPECIALIZED vector vector_sign(vector x) {
    return choose(x > 0, splat(1), choose(x < 0, splat(-1), x + 0));
}

SPECIALIZED vector vector_sqrt(vector x) {
    UNROLLED for (int i = 0; i < LANES; i++) {
        x[i] = LANE_SQRT(x[i]);
    }
    return x;
}

/* 2^n, given n + ROUNDER. */
SPECIALIZED vector power_of_two(vector shifted) {
    return (vector)(((word_vector)shifted + BIAS) << FRACTION_BITS);
}

/* exp(x) = 2^n exp(r), by Taylor's series. 2^n is two factors, since it may be out of range. */
SPECIALIZED vector vector_exp(vector x) {
    static const double FACTORIALS[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    x = choose(x > EXP_RANGE, splat(EXP_RANGE), choose(x < -EXP_RANGE, splat(-EXP_RANGE), x));
    vector n = x * (real)M_LOG2E + ROUNDER - ROUNDER;
    vector r = x - n * LN2_HIGH - n * LN2_LOW, series = splat((real)(1 / FACTORIALS[EXP_DEGREE]));
    UNROLLED for (int k = EXP_DEGREE - 1; k >= 0; k--) {
        series = series * r + (real)(1 / FACTORIALS[k]);
    }
    vector half = n * (real)0.5 + ROUNDER;
    return series * power_of_two(half) * power_of_two(n - (half - ROUNDER) + ROUNDER);
}

/* log(2^n (1 + f)) = n log(2) + 2 atanh(f / (2 + f)), with 1 + f between the roots of 1/2 and 2. */
SPECIALIZED vector vector_log(vector x) {
    index_vector is_subnormal = x < LEAST_NORMAL;
    word_vector bits = (word_vector)choose(is_subnormal, x * (real)0x1p60, x);
    word_vector one = (word_vector)splat(1);
    word_vector biased = (bits + (one - (word_vector)splat((real)M_SQRT1_2))) >> FRACTION_BITS;
    vector n = (vector)(biased + (word_vector)splat(ROUNDER)) - ROUNDER -
               choose(is_subnormal, splat(BIAS + 60), splat(BIAS));
    vector f = (vector)(bits - (biased << FRACTION_BITS) + one) - 1;
    vector s = f / (2 + f), square = s * s, series = splat(0);
    UNROLLED for (int k = LOG_TERMS; k > 0; k--) {
        series = (series + (real)(2.0 / (2 * k + 1))) * square;
    }
    vector result = n * LN2_HIGH + (f - (s * (f - series) - n * LN2_LOW));
    vector special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < (real)INFINITY), result, special);
}

#endif
