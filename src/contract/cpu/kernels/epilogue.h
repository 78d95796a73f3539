/* The epilogue of the vector kernels, which turns sums into results: conjugation, alpha, beta and
 * C. It works in the compute type. A narrower D is rounded later, when it is unpacked.
 *
 * Complex numbers stay interleaved. A kernel keeps two sums in real arithmetic: of A times B's real
 * part, and of A times B's imaginary part. joined() combines them, and conjugation is a sign
 * there. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_EPILOGUE_H
#define BRIM_CONTRACT_CPU_KERNELS_EPILOGUE_H

#include "contract/cpu/kernels/vector.h"

typedef struct factor {
    vector real_part, imaginary_part; /* the latter negated in the even lanes */
    bool is_real;
} factor;

typedef struct epilogue {
    factor alpha, beta;
    vector by_real_sign, by_imaginary_sign;
    bool streams;
} epilogue;

SPECIALIZED vector alternating(real even, real odd) {
    return shuffle(splat(even), splat(odd), lane_numbers() + (lane_numbers() & 1) * LANES);
}

SPECIALIZED vector parts_swapped(vector x) {
    return shuffle(x, x, lane_numbers() ^ 1);
}

SPECIALIZED factor factor_of(brim_scalar value) {
    return (factor){splat((real)value.real), alternating((real)-value.imag, (real)value.imag),
                    value.imag == 0};
}

SPECIALIZED epilogue epilogue_of(const kernel_operands *operands) {
    real a_sign = operands->conjugate_a ? -1 : 1, b_sign = operands->conjugate_b ? -1 : 1;
    return (epilogue){factor_of(operands->alpha), factor_of(operands->beta), alternating(1, a_sign),
                      alternating(-a_sign * b_sign, b_sign), operands->streams};
}

SPECIALIZED vector scaled(const factor *by, vector x, bool is_complex) {
    if (!is_complex || by->is_real)
        return by->real_part * x;
    return by->real_part * x + by->imaginary_part * parts_swapped(x);
}

SPECIALIZED vector joined(const epilogue *finish, vector by_real, vector by_imaginary) {
    return finish->by_real_sign * by_real + finish->by_imaginary_sign * parts_swapped(by_imaginary);
}

/* Writes the first `lanes` of alpha * sum + beta * C, at `offset` bytes into C and D. `c` is NULL
 * if there is no C. A caller gets a loop without branches by passing constants. */
SPECIALIZED void epilogue_write(const epilogue *self, vector sum, const char *c, char *d,
                                int64_t offset, int lanes, bool is_complex) {
    vector result = scaled(&self->alpha, sum, is_complex);
    if (c)
        result += scaled(&self->beta, load_part(c + offset, lanes), is_complex);
    if (self->streams)
        store_streaming(d + offset, result);
    else if (__builtin_constant_p(lanes) && lanes == 1)
        *(real *)(d + offset) = result[0]; /* a masked store can be far slower */
    else
        store_part(d + offset, result, lanes);
}

#endif
