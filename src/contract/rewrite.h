/* A solution that passes some operands through temporaries: it copies or sums inputs into them, has
 * an inner problem solved, and copies the result out. Strategies that delegate so fill one in. */
#ifndef BRIM_CONTRACT_REWRITE_H
#define BRIM_CONTRACT_REWRITE_H

#include "contract/planner.h"

typedef struct rewriting {
    /* A moved input is conjugated on its way, and a moved D is added to C on its way. */
    bool moved[OPERAND_COUNT];
    /* The problem with the same modes, in which each moved operand is a temporary. */
    problem inner;
    /* Indices to add to a role that only moved operands have, and that they lay out as one mode,
     * with room after it. Added terms are zeros; added rows and columns are thrown away. */
    int64_t padding[MODE_ROLE_COUNT];
    const char *strategy; /* the inner problem's, or NULL for the best */
} rewriting;

/* It declines unless the whole fits the request's limit, and beats its time. */
brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const rewriting *how, solution **offer);

/* What is left for the inner problem. It is not canonical. */
void rewrite_core(const rewriting *how, problem *core);

/* The owner's other functions. */
brim_status rewrite_prepare(solution *self);
brim_status rewrite_run(const solution *self, const run_arguments *arguments);
void rewrite_describe(const solution *self, text *out);
void rewrite_destroy(solution *self);
brim_status rewrite_specialize(solution *self);

#define REWRITE_STRATEGY_CALLS                                                                     \
    .prepare = rewrite_prepare, .run = rewrite_run, .describe = rewrite_describe,                  \
    .destroy = rewrite_destroy, .specialize = rewrite_specialize

#endif
