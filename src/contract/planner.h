/* Choosing among a device's strategies, and using the solution that wins. */
#ifndef BRIM_CONTRACT_PLANNER_H
#define BRIM_CONTRACT_PLANNER_H

#include "contract/strategy.h"

#include <math.h>

/* A solution for a problem that need not be canonical. */
typedef struct planned {
    solution *solution;
    int64_t shift[OPERAND_COUNT]; /* from problem_normalize() */
} planned;

/* Remembers each answer by the hash of its problem and question, so that equal problems share one
 * search and one solution. It starts as zeros, and belongs to one thread. */
typedef struct planner {
    struct answer **buckets;
    size_t bucket_count, answer_count;
} planner;

/* Its solutions live on, wherever they are in use. */
void planner_release(planner *self);

/* The question with no bounds. `memory` may be NULL. */
static inline planning planning_on(planner *memory, brim_device *device) {
    return (planning){.planner = memory,
                      .device = device,
                      .seconds_to_beat = INFINITY,
                      .scratch_limit = SIZE_MAX};
}

/* The question that `parent` starts from, to have a child solved while it answers `request`. */
planning planning_for_child(const planning *request, const strategy *parent);

/* Normalizes a copy of `p` and solves it. If `seconds_to_beat` is finite and no offer beats it,
 * that is no failure, and out->solution is NULL. */
brim_status planner_solve(const planning *request, const problem *p, planned *out);

/* The name of a device's strategy number `index`, or NULL past the last. */
const char *planner_strategy_name(const brim_device *device, int index);

/* These two accept one that is all zeros. Specializing changes the solution, so none that shares it
 * may be running. */
brim_status planned_prepare(planned *self);
brim_status planned_specialize(planned *self);

static inline brim_status planned_run(const planned *self, const run_arguments *arguments) {
    run_arguments shifted = *arguments;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (shifted.data[operand])
            shifted.data[operand] = (char *)shifted.data[operand] + self->shift[operand];
    return self->solution->strategy->run(self->solution, &shifted);
}

/* Runs one that was made from problem_copy(). */
brim_status planned_copy(const planned *self, void *to, void *from, brim_stream *stream);
/* Appends the strategy's name and its choices. */
void planned_describe(const planned *self, text *out);
/* An estimate of its host memory, which leaves out its children. It accepts all zeros. */
size_t planned_host_bytes(const planned *self);
/* Accepts one that is all zeros. */
void planned_destroy(planned *self);

/* Gives up a reference, or destroys an offer that the planner has not seen. Accepts NULL. */
void solution_release(solution *self);

#endif
