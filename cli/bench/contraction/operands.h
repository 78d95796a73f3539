/* A case's operands on a device. */
#ifndef BRIM_CLI_BENCH_CONTRACTION_OPERANDS_H
#define BRIM_CLI_BENCH_CONTRACTION_OPERANDS_H

#include "bench/case.h"

/* Different primes: a wrong stride or offset reads other values. */
extern const int64_t CYCLE_LENGTHS[CASE_MAX_INPUTS];

typedef struct bench_operands {
    const bench_case *description;
    brim_device *device;
    brim_data inputs[CASE_MAX_INPUTS], output;
    brim_scalar *cycles[CASE_MAX_INPUTS]; /* the values that each input repeats */
    bool may_round_to_tf32;
} bench_operands;

/* Fills the inputs with random values and the output with NaN. Release it after a failure too. */
bool operands_create(const bench_case *description, brim_device *device, bench_operands *out);
bool operands_release(bench_operands *self);

/* An input's element, counted in row-major order. */
static inline double _Complex operands_input(const bench_operands *self, int input,
                                             int64_t element) {
    brim_scalar value = self->cycles[input][element % CYCLE_LENGTHS[input]];
    return __builtin_complex(value.real, value.imag);
}

#endif
