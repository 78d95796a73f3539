/* From the caller's labelled operands to a problem, or to a message that says what is wrong. */
#ifndef BRIM_CONTRACT_CHECK_H
#define BRIM_CONTRACT_CHECK_H

#include "contract/problem.h"

#include <brim/plan.h>

typedef struct contraction {
    problem problem; /* has no mode under 2, but is otherwise not yet canonical */
    bool conjugate_scalars;
    bool output_is_empty;
    /* Multiplies alpha: the extents of sums along which nothing varies, and 0 for an empty sum. */
    double repeats;
} contraction;

/* operands[] holds NULL for an absent B or C. */
brim_status contraction_check(const brim_operand *const operands[OPERAND_COUNT],
                              brim_precision precision, contraction *out);

/* "A", "B", "C" or "D". */
const char *operand_name(int operand);

#endif
