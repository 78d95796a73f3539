/* Scalar loops over a tiny problem's lists of offsets. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TINY_H
#define BRIM_CONTRACT_CPU_KERNELS_TINY_H

#include "contract/cpu/kernels/element.h"
#include "contract/cpu/kernels/vector.h"

/* A longer sum is taken in double precision. */
enum { LONGEST_NARROW_SUM = 32 };

SPECIALIZED void tiny_write(const kernel_operands *operands, brim_scalar sum, int64_t index,
                            brim_type type) {
    brim_scalar alpha = operands->alpha, beta = operands->beta, addend = {0, 0};
    if (!type_is_complex(type))
        alpha.imag = beta.imag = 0; /* as a constant, which removes the complex arithmetic */
    if (operands->c)
        addend = element_load(operands->c, index, type, false);
    element_epilogue(alpha, &sum, beta, operands->c ? &addend : NULL, operands->d, index, type);
}

SPECIALIZED void tiny_outputs(const tiny_tables *tables, const kernel_operands *given, bool has_b,
                              int term_count) {
    const kernel_operands operands = *given; /* a copy, which the stores to D cannot alias */
    const real *a = (const real *)operands.a, *b = (const real *)operands.b;
    const int64_t *in_a = tables->term[SIDE_A], *in_b = tables->term[SIDE_B];
    for (int i = 0; i < tables->output_count; i++) {
        const real *left = a + tables->output[SIDE_A][i];
        const real *right = has_b ? b + tables->output[SIDE_B][i] : left;
        real sum = has_b ? *left * *right : *left;
        if (term_count <= LONGEST_NARROW_SUM) {
#pragma GCC unroll 3
            for (int k = 1; k < term_count; k++)
                sum += has_b ? left[in_a[k]] * right[in_b[k]] : left[in_a[k]];
        } else {
            double wide = sum;
            for (int k = 1; k < term_count; k++)
                wide += has_b ? left[in_a[k]] * right[in_b[k]] : left[in_a[k]];
            sum = (real)wide;
        }
        tiny_write(&operands, (brim_scalar){sum, 0}, tables->output[SIDE_D][i],
                   REAL_BYTES == 4 ? BRIM_F32 : BRIM_F64);
    }
}

/* The loop of a short sum would be much of each element's time, so those lengths are constants. */
SPECIALIZED void tiny_real(const tiny_tables *tables, const kernel_operands *given, bool has_b) {
    switch (tables->term_count) {
    case 1:
        tiny_outputs(tables, given, has_b, 1);
        break;
    case 2:
        tiny_outputs(tables, given, has_b, 2);
        break;
    case 3:
        tiny_outputs(tables, given, has_b, 3);
        break;
    case 4:
        tiny_outputs(tables, given, has_b, 4);
        break;
    default:
        tiny_outputs(tables, given, has_b, tables->term_count);
    }
}

static inline brim_scalar tiny_complex_term(const tiny_tables *tables,
                                            const kernel_operands *operands, brim_type type,
                                            int output, int term) {
    brim_scalar left =
        element_load(operands->a, tables->output[SIDE_A][output] + tables->term[SIDE_A][term], type,
                     operands->conjugate_a);
    if (!operands->b)
        return left;
    int64_t in_b = tables->output[SIDE_B][output] + tables->term[SIDE_B][term];
    return scalar_product(left, element_load(operands->b, in_b, type, operands->conjugate_b));
}

static void tiny_complex(const tiny_tables *tables, const kernel_operands *operands) {
    const brim_type type = REAL_BYTES == 4 ? BRIM_C64 : BRIM_C128;
    for (int i = 0; i < tables->output_count; i++) {
        brim_scalar sum = tiny_complex_term(tables, operands, type, i, 0);
        for (int k = 1; k < tables->term_count; k++)
            sum = scalar_sum(sum, tiny_complex_term(tables, operands, type, i, k));
        tiny_write(operands, sum, tables->output[SIDE_D][i], type);
    }
}

static void tiny_kernel(const tiny_tables *tables, const kernel_operands *operands) {
    if (operands->is_complex)
        tiny_complex(tables, operands);
    else if (operands->b)
        tiny_real(tables, operands, true);
    else
        tiny_real(tables, operands, false);
}

#endif
