/* One call of a plan for a single contraction, on its way from the arguments to a placement. */
#ifndef BRIM_PROGRAM_CALL_H
#define BRIM_PROGRAM_CALL_H

#include "program/buffers.h"

/* It starts as zeros. */
typedef struct plan_call {
    brim_run_options options;
    run_arguments arguments;
    placement where;
    bool has_pinned_operand;
    bool gpu_is_optional;   /* Brim chose it for host data */
    size_t peak_bytes;      /* of the last attempt, or 0 if it was not planned */
    bool committed;         /* so it cannot be tried again, or cancelled */
    bool output_is_scratch; /* so a cancel may spoil it after all */
    size_t limit;           /* what is left of the plan's */
    progress listener;
} plan_call;

/* The three stages, in order. */
brim_status call_read_options(const brim_plan *plan, const brim_run_options *options, plan_call *c);
/* Checks the pointers, finds where they live, and tests them for overlap. */
brim_status call_place_operands(const brim_plan *plan, const brim_data *inputs, brim_data output,
                                plan_call *c);
brim_status call_choose_device(brim_plan *plan, plan_call *c);

/* False for an operand that is absent, or that a scalar of 0 multiplies. */
bool call_uses_operand(const brim_plan *plan, const plan_call *c, int operand);

/* An empty sum reads none. */
static inline int plan_inputs_read(const brim_plan *plan) {
    return plan->contraction.repeats != 0 ? plan->contraction.problem.input_count : 0;
}

plan_operands contraction_operands(const brim_plan *plan);

#endif
