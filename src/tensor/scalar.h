/* Arithmetic on factors such as alpha and beta. */
#ifndef BRIM_TENSOR_SCALAR_H
#define BRIM_TENSOR_SCALAR_H

#include <brim/plan.h>
#include <stdbool.h>

static inline bool scalar_is_zero(brim_scalar x) {
    return x.real == 0 && x.imag == 0;
}

static inline bool scalar_is_one(brim_scalar x) {
    return x.real == 1 && x.imag == 0;
}

/* Real factors stay real, even if one is infinite. */
static inline brim_scalar scalar_times(brim_scalar x, brim_scalar y) {
    if (x.imag == 0 && y.imag == 0)
        return (brim_scalar){x.real * y.real, 0};
    return (brim_scalar){x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

/* A real number keeps +0 as its imaginary part. */
static inline brim_scalar scalar_conjugate(brim_scalar x) {
    return (brim_scalar){x.real, x.imag == 0 ? 0 : -x.imag};
}

#endif
