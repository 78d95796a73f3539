/* Computing into a temporary, and finishing D from there.
 *
 * The temporary, or *accumulator*, holds plain sums. The *epilogue* is a second, small problem that
 * scales them, adds C, and rounds them to D's type once. TTGT uses it for a D of another layout,
 * split-K for partial sums that lie side by side, and staging for tiles that add up in turn. */
#ifndef BRIM_CONTRACT_ACCUMULATOR_H
#define BRIM_CONTRACT_ACCUMULATOR_H

#include "contract/planner.h"

/* The caller sets the first three fields, and zeroes the rest. */
typedef struct accumulator {
    int64_t splits;      /* dense copies of the sums, end to end, which the epilogue adds */
    int64_t terms;       /* runs that add to the sums, one after another */
    size_t total_offset; /* of a second block, for a long sum; see long_sum.h */

    planned epilogue;
    planned add_group; /* from the sums to the total */
    bool holds_scaled; /* it is narrower than the type of the sums, so alpha cannot wait */
} accumulator;

/* `sums` has the modes of `whole`, and its D is the accumulator. Destroy it after a failure too. */
brim_status accumulator_plan(accumulator *self, const planning *request, const problem *whole,
                             const problem *sums);

/* These two accept one that is all zeros. */
brim_status accumulator_prepare(accumulator *self);
void accumulator_destroy(accumulator *self);

static inline bool accumulator_is_used(const accumulator *self) {
    return self->epilogue.solution != NULL;
}

/* The arguments with which term number `term` computes into `block`, in place of D. */
run_arguments accumulator_begin_term(const accumulator *self, void *block, int64_t term,
                                     const run_arguments *whole);

/* Follows each term, and writes D after the last. */
brim_status accumulator_end_term(const accumulator *self, void *block, int64_t term,
                                 const run_arguments *whole);

#endif
