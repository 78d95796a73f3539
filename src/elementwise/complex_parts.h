/* The parts of functions of x + iy, with NumPy's branch cuts and special values. The host and the
 * GPU's kernels both read this, after they define `real` and REAL_FUNCTION. */
#ifndef BRIM_ELEMENTWISE_COMPLEX_PARTS_H
#define BRIM_ELEMENTWISE_COMPLEX_PARTS_H

REAL_FUNCTION modulus(real x, real y) {
    return hypot(x, y);
}

/* x over the modulus, and 0 at 0. */
REAL_FUNCTION direction(real x, real y) {
    real larger = fmax(fabs(x), fabs(y));
    if (x == 0 && y == 0)
        return 0;
    if (isinf(x) && !isinf(y))
        return copysign((real)1, x);
    return larger > 1 ? x / 2 / hypot(x / 2, y / 2) : x / hypot(x, y);
}

/* The size of the square root's larger part. Scaling keeps the sum in range. */
REAL_FUNCTION root_size(real x, real y) {
    real larger = fmax(fabs(x), fabs(y));
    real by = larger > (real)1e30 ? (real)0.5 : larger < (real)1e-30 ? (real)(1 << 30) : 1;
    return sqrt((fabs(x * by * by) + hypot(x * by * by, y * by * by)) / 2) / by;
}

REAL_FUNCTION root_real(real x, real y) {
    real size = root_size(x, y);
    return x >= 0 || isinf(y) ? (isinf(y) ? fabs(y) : size) : fabs(y) / (2 * size);
}

REAL_FUNCTION root_imag(real x, real y) {
    real size = root_size(x, y);
    if (isinf(y) || size == 0)
        return y;
    return x >= 0 ? y / (2 * size) : copysign(size, y);
}

/* exp(x) times a sine or a cosine, which may be finite though exp(x) is not. */
REAL_FUNCTION exp_times(real x, real factor) {
    if (isinf(x) && x < 0 && isnan(factor))
        return 0;
    real once = exp(x > 80 ? x / 2 : x);
    return x > 80 ? once * factor * once : once * factor;
}

REAL_FUNCTION exp_real(real x, real y) {
    return isinf(x) && x > 0 && !isfinite(y) ? x : exp_times(x, cos(y));
}

REAL_FUNCTION exp_imag(real x, real y) {
    return y == 0 ? y : exp_times(x, sin(y));
}

REAL_FUNCTION log_real(real x, real y) {
    real larger = fmax(fabs(x), fabs(y)), smaller = fmin(fabs(x), fabs(y));
    real by = larger > (real)1e30 ? (real)0.5 : larger < (real)1e-30 ? (real)(1ll << 60) : 1;
    real size = hypot(x * by, y * by);
    if (size > (real)0.75 && size < (real)1.5) /* where the logarithm would cancel */
        return log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2;
    return by == 1 ? log(size) : log(size) - log(by);
}

REAL_FUNCTION log_imag(real x, real y) {
    return atan2(y, x);
}

/* These two make a real multiple of x + iy whose larger part is 1. For a large number it is a half
 * instead, so that no sum of two products with it overflows. */
REAL_FUNCTION smith_real(real x, real y) {
    real larger = fmax(fabs(x), fabs(y)) > 1 ? (real)0.5 : 1;
    return fabs(x) >= fabs(y) ? larger : x / y * larger;
}

REAL_FUNCTION smith_imag(real x, real y) {
    real larger = fmax(fabs(x), fabs(y)) > 1 ? (real)0.5 : 1;
    return fabs(x) >= fabs(y) ? (y == 0 ? 0 : y / x * larger) : larger;
}

#endif
