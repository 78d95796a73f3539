/* A solution that passes some operands through temporaries. It *moves* inputs into them, by a copy
 * or a sum, solves the *inner* problem there, and moves the result out. TTGT and presum are such
 * strategies: each fills in a `rewriting`, and is the *owner* of the solution. */
#ifndef BRIM_CONTRACT_REWRITE_H
#define BRIM_CONTRACT_REWRITE_H

#include "contract/planner.h"

typedef struct rewriting {
    /* Moving an input also conjugates it, and moving D also scales it and adds C. */
    bool moved[OPERAND_COUNT];
    /* The problem with the same modes, in which each moved operand is a temporary. */
    problem inner;
    /* Indices to add to a role. Every operand with that role must be moved, and lay its modes out
     * as one, with a gap after them. Added terms are zeros; added rows and columns are dropped. */
    int64_t padding[MODE_ROLE_COUNT];
} rewriting;

/* Has the planner solve the inner problem and the moves. It declines if the temporaries exceed the
 * request's limit, or if the inner problem alone cannot beat its time. The request's attempt is
 * passed on to the inner problem. */
brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const rewriting *how, solution **offer);

/* The two halves of rewrite_offer(), for an owner that compares several rewritings. The first
 * leaves inner->solution NULL to decline. The second takes that solution over, whatever happens. */
brim_status rewrite_solve_inner(const strategy *owner, const planning *request,
                                const rewriting *how, double seconds_to_beat, planned *inner);
brim_status rewrite_offer_solved(const strategy *owner, const planning *request,
                                 const problem *outer, const rewriting *how, planned *inner,
                                 solution **offer);

/* The rest of the owner's strategy. */
brim_status rewrite_prepare(solution *self);
brim_status rewrite_run(const solution *base, const run_arguments *outer);
void rewrite_describe(const solution *self, text *out);
void rewrite_destroy(solution *self);
brim_status rewrite_specialize(solution *self);

#define REWRITE_STRATEGY_CALLS                                                                     \
    .prepare = rewrite_prepare, .run = rewrite_run, .describe = rewrite_describe,                  \
    .destroy = rewrite_destroy, .specialize = rewrite_specialize

#endif
