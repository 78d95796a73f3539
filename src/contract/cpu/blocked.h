/* What the blocked strategies share: all but their block_method. */
#ifndef BRIM_CONTRACT_CPU_BLOCKED_H
#define BRIM_CONTRACT_CPU_BLOCKED_H

#include "contract/cpu/blocking/blocking.h"
#include "contract/cpu/strategies.h"

typedef struct blocked_solution {
    solution base;
    blocking plan;
} blocked_solution;

extern const block_method outer_method, elementwise_method, dot_method;

brim_status blocked_plan(const strategy *owner, const block_method *method, const planning *request,
                         const problem *p, solution **offer);
brim_status blocked_run(const solution *base, const run_arguments *arguments);
void blocked_describe(const solution *base, text *out);

/* Lists one element for each point of `loops`. */
void table_of_elements(table *self, const loop_nest *loops);

/* Lists the vectors that cover `lanes`, at each point of `others`, which may be NULL. Each is
 * contiguous on every side that the method reads or writes in vectors. */
void table_of_vectors(table *self, const blocking *plan, const loop_nest *lanes,
                      const loop_nest *others);

/* The loops of D's modes, but for those of one role. */
void output_loops(const block_loops *loops, mode_role except, loop_nest *outputs);

/* The `cycles` of outer_method. */
double outer_cycles(const blocking *plan, const block_shape *shape, double *entries);

/* The cost of one term of the lanes or the dot kernel. */
static inline double product_cycles(const blocking *plan) {
    const blocking_weights *weights = plan->cpu->weights;
    if (plan->p.input_count < 2)
        return weights->single_term;
    return type_is_complex(plan->p.compute) ? weights->complex_term : weights->real_term;
}

#endif
