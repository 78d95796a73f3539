/* What the outer, elementwise and dot strategies share. They differ only in their block_method. */
#ifndef BRIM_CONTRACT_CPU_BLOCKED_H
#define BRIM_CONTRACT_CPU_BLOCKED_H

#include "contract/cpu/blocking/blocking.h"
#include "contract/cpu/strategies.h"

typedef struct blocked_solution {
    solution base;
    blocking plan;
} blocked_solution;

extern const block_method outer_method, elementwise_method, dot_method;

/* A strategy's plan(), run() and describe(), given its method. */
brim_status blocked_plan(const strategy *owner, const block_method *method, const planning *request,
                         const problem *p, solution **offer);
brim_status blocked_run(const solution *base, const run_arguments *arguments);
void blocked_describe(const solution *base, text *out);

#endif
