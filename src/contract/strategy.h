/* A strategy looks at a problem and offers a step with a cost, or declines. The planner takes the
 * cheapest offer. A step may delegate: it plans smaller problems and runs them. */
#ifndef BRIM_CONTRACT_STRATEGY_H
#define BRIM_CONTRACT_STRATEGY_H

#include "contract/problem.h"
#include "contract/progress.h"
#include "device/device.h"

#include <brim/plan.h>

typedef struct strategy strategy;

/* The first member of each strategy's own record. Once it is prepared, several threads may
 * run it. */
typedef struct step {
    const strategy *strategy;
    double seconds;       /* predicted, from the problem and the device alone */
    size_t scratch_bytes; /* the most that a run holds of the device's pool */
} step;

typedef struct step_arguments {
    /* All in the device's memory. That of an absent input is NULL, and so is C when beta is 0. */
    void *data[OPERAND_COUNT];
    brim_scalar alpha, beta; /* real unless `compute` is complex */
    brim_stream *stream;     /* never NULL; a GPU's context is current */
    progress *progress;      /* NULL unless the run is long and the caller is listening */
} step_arguments;

typedef struct planning {
    brim_device *device;
    /* The caller named this strategy: offer a step if one is possible at all, however poor. */
    bool forced;
    /* The best offer so far. A strategy that cannot beat it may decline without a search. */
    double seconds_to_beat;
    /* An offer that needs more scratch is dropped. SIZE_MAX for no limit. */
    size_t scratch_limit;
    /* 0 for the strategy's best offer. Each other number asks for some plausible alternative. */
    unsigned attempt;
} planning;

struct strategy {
    const char *name;
    /* Leaves *offer NULL to decline. It must be quick: anything costly waits for prepare(). */
    brim_status (*plan)(const planning *request, const problem *p, step **offer);
    /* Optional. Called once on the chosen step, before it first runs: compiles, builds tables. */
    brim_status (*prepare)(step *self);
    brim_status (*run)(const step *self, const step_arguments *arguments);
    /* Optional. Appends the step's choices, on one line that follows the strategy's name. */
    void (*describe)(const step *self, text *out);
    /* Optional. Releases what the step owns, prepared or not. The planner frees the record. */
    void (*destroy)(step *self);
    /* Optional. Compiles a prepared step for its own shape, without changing its results. */
    brim_status (*specialize)(step *self);
};

/* Each ends with NULL, and has a strategy named "plain" that accepts every problem. */
extern const strategy *const cpu_strategies[];
extern const strategy *const gpu_strategies[];

#endif
