/* Choosing among a device's strategies, and using the step that wins. */
#ifndef BRIM_CONTRACT_PLANNER_H
#define BRIM_CONTRACT_PLANNER_H

#include "contract/strategy.h"

/* A step for a problem that need not be canonical yet. */
typedef struct planned {
    step *step;
    int64_t shift[OPERAND_COUNT]; /* from problem_normalize() */
} planned;

/* Normalizes a copy of `p` and plans it, with the strategy named `forced` unless that is NULL. */
brim_status planned_create(brim_device *device, const problem *p, const char *forced, planned *out);
/* The same, among the steps whose scratch is within a limit. */
brim_status planned_create_within(brim_device *device, const problem *p, const char *forced,
                                  size_t scratch_limit, planned *out);
/* The same, with planning.attempt. */
brim_status planned_attempt(brim_device *device, const problem *p, const char *forced,
                            size_t scratch_limit, unsigned attempt, planned *out);
/* These two accept one that is all zeros. */
brim_status planned_prepare(planned *self);
brim_status planned_specialize(planned *self);
brim_status planned_run(const planned *self, const step_arguments *arguments);
/* Runs one that was made from problem_copy(). */
brim_status planned_copy(const planned *self, void *to, void *from, brim_stream *stream);
/* Runs one that was made from problem_deliver(), with the whole problem's arguments. */
brim_status planned_deliver(const planned *self, void *sums, const step_arguments *whole);
/* Appends the strategy's name and its choices. */
void planned_describe(const planned *self, text *out);
/* Accepts one that is all zeros. */
void planned_destroy(planned *self);

/* The name of a device's strategy number `index`, or NULL past the last. */
const char *planner_strategy_name(const brim_device *device, int index);

#endif
