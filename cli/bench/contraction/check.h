/* The check of a contraction's result. */
#ifndef BRIM_CLI_BENCH_CONTRACTION_CHECK_H
#define BRIM_CLI_BENCH_CONTRACTION_CHECK_H

#include "bench/contraction/operands.h"

/* Whether the output holds the case's result. */
bool check_output(const bench_operands *self);

#endif
