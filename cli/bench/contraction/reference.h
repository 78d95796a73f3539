/* Single elements of a network's result, computed on the host without Brim. */
#ifndef BRIM_CLI_BENCH_CONTRACTION_REFERENCE_H
#define BRIM_CLI_BENCH_CONTRACTION_REFERENCE_H

#include "bench/contraction/operands.h"
#include "bench/contraction/pairing.h"

typedef struct network_sum {
    double real, imag;
    double squares; /* of the terms, as if the whole network were one sum */
} network_sum;

typedef struct network_reference {
    const bench_case *description;
    input_group *groups;                  /* with the output's labels fixed */
    network_sum *cycles[CASE_MAX_INPUTS]; /* each value as a sum of one term */
    double multiply_adds;                 /* for one element */
} network_reference;

/* Release it after a failure too. */
bool network_reference_create(const bench_operands *operands, network_reference *out);
void network_reference_release(network_reference *self);

/* `element` counts in row-major order. */
bool network_reference_element(const network_reference *self, int64_t element, network_sum *out);

#endif
