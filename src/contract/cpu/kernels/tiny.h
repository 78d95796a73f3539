/* Scalar loops over a tiny problem's lists of offsets. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TINY_H
#define BRIM_CONTRACT_CPU_KERNELS_TINY_H

#include "contract/cpu/kernels/element.h"
#include "contract/cpu/kernels/vector.h"

/* A longer sum is taken in double precision. */
enum { LONGEST_NARROW_SUM = 32 };

SPECIALIZED void tiny_real(const tiny_tables *tables, const kernel_operands *operands, bool has_b) {
    const real *a = (const real *)operands->a, *b = (const real *)operands->b;
    const real *c = (const real *)operands->c;
    real *d = (real *)operands->d;
    real alpha = (real)operands->alpha.real, beta = (real)operands->beta.real;
    const int64_t *in_a = tables->term[SIDE_A], *in_b = tables->term[SIDE_B];
    for (int i = 0; i < tables->output_count; i++) {
        const real *left = a + tables->output[SIDE_A][i];
        const real *right = has_b ? b + tables->output[SIDE_B][i] : left;
        real sum = has_b ? *left * *right : *left;
        if (tables->term_count <= LONGEST_NARROW_SUM) {
            for (int k = 1; k < tables->term_count; k++)
                sum += has_b ? left[in_a[k]] * right[in_b[k]] : left[in_a[k]];
        } else {
            double wide = sum;
            for (int k = 1; k < tables->term_count; k++)
                wide += has_b ? left[in_a[k]] * right[in_b[k]] : left[in_a[k]];
            sum = (real)wide;
        }
        int64_t at = tables->output[SIDE_D][i];
        d[at] = c ? alpha * sum + beta * c[at] : alpha * sum;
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
        sum = scalar_scaled(operands->alpha, sum);
        int64_t at = tables->output[SIDE_D][i];
        if (operands->c)
            sum = scalar_sum(
                sum, scalar_scaled(operands->beta, element_load(operands->c, at, type, false)));
        element_store(operands->d, at, type, sum);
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
