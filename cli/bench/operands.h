/* A case's operands on a device, and the check of its result. */
#ifndef BRIM_CLI_BENCH_OPERANDS_H
#define BRIM_CLI_BENCH_OPERANDS_H

#include "bench/case.h"

typedef struct bench_operands {
    const bench_case *description;
    brim_device *device;
    brim_data data[CASE_OPERANDS];
    brim_scalar *cycles[2]; /* the values that each input repeats */
} bench_operands;

/* Fills the inputs with random values and the output with NaN. Release it after a failure too. */
bool operands_create(const bench_case *description, brim_device *device, bench_operands *out);
bool operands_release(bench_operands *self);

/* Whether the output holds the case's result. */
bool operands_check(const bench_operands *self);

#endif
