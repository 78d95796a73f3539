/* A step that passes some operands through temporaries: it copies or sums inputs into them, runs an
 * inner step, and copies the result out. Strategies that delegate in this way fill one in. */
#ifndef BRIM_CONTRACT_REWRITE_H
#define BRIM_CONTRACT_REWRITE_H

#include "contract/planner.h"

/* Offers a step that computes `outer` by way of `inner`, which has the same modes. An operand whose
 * flag is set in `moved` is a dense temporary in `inner`; a moved input is conjugated on its way,
 * and a moved D is added to C on its way. `inner_strategy` may be NULL for the best. */
brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const problem *inner, const bool moved[OPERAND_COUNT],
                          const char *inner_strategy, step **offer);

/* What is left for the inner step to do. It is not canonical. */
void rewrite_core(const problem *inner, const bool moved[OPERAND_COUNT], problem *core);

/* The owner's other functions. */
brim_status rewrite_prepare(step *self);
brim_status rewrite_run(const step *self, const step_arguments *arguments);
void rewrite_describe(const step *self, text *out);
void rewrite_destroy(step *self);

#endif
