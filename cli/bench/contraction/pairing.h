/* The order of pairwise steps with the fewest multiply-adds. Brim's own order also weighs memory,
 * and changes between releases, so neither a floor nor a reference can rest on it. */
#ifndef BRIM_CLI_BENCH_CONTRACTION_PAIRING_H
#define BRIM_CLI_BENCH_CONTRACTION_PAIRING_H

#include "bench/case.h"

/* Bit n stands for the letter FIRST_LETTER + n. */
typedef uint64_t label_set;
enum { FIRST_LETTER = 'A', LABEL_BITS = 64 };

label_set label_set_of(const char *labels);

/* The product of the extents. */
double label_set_size(const bench_case *description, label_set labels);

/* Some of the inputs, contracted into one tensor. */
typedef struct input_group {
    label_set labels; /* of that tensor */
    double multiply_adds;
    unsigned left; /* the inputs of one operand of the last step; 0 for a single input */
} input_group;

static inline unsigned all_inputs(const bench_case *description) {
    return (1U << description->input_count) - 1;
}

/* Every group, indexed by the bit mask of its inputs, as if the `fixed` labels were not there.
 * It is for free(), or NULL after a complaint. */
input_group *pair_inputs(const bench_case *description, label_set fixed);

/* As case_flops(), for any number of inputs. */
bool cheapest_flops(const bench_case *description, double *flops);

#endif
