/* A sum of several products in one kernel, so that D is written once and not once for each:
 *
 *     D = factor[0] * A[0] * B[0] + factor[1] * A[1] * B[1] + ... + beta * C
 *
 * It is the one product whose summed index is all of theirs, end to end. */
#ifndef BRIM_CONTRACT_GPU_PRODUCT_SUM_H
#define BRIM_CONTRACT_GPU_PRODUCT_SUM_H

#include "contract/strategy.h"

enum { PRODUCT_SUM_MAX_PRODUCTS = 8 };

typedef struct product_sum product_sum;

/* The problems need not be canonical. They start with the modes of D, in one order, and differ only
 * in their inputs and their summed modes. It leaves *made NULL if no kernel is predicted to take
 * under `seconds_to_beat`. The caller frees that with free(). It needs no scratch. */
brim_status product_sum_plan(brim_device *device, int count, const problem *products,
                             const double *factors, double seconds_to_beat, product_sum **made);
double product_sum_seconds(const product_sum *self);
brim_status product_sum_prepare(product_sum *self);
/* `inputs` has A and B of each product in turn, in place of those of `arguments`. */
brim_status product_sum_run(const product_sum *self, void *const *inputs,
                            const run_arguments *arguments);
void product_sum_describe(const product_sum *self, text *out);

#endif
