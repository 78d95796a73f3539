/* The plan of a network: a pairwise plan for each step, run once for each slice. */
#ifndef BRIM_EINSUM_SCHEDULE_H
#define BRIM_EINSUM_SCHEDULE_H

#include "einsum/slicing.h"
#include "program/plan.h"

/* One of the caller's tensors. */
typedef struct schedule_operand {
    brim_type type;
    footprint footprint;
    bool may_be_output; /* it is an input that is laid out as the output, and no label is summed */
    int64_t jumps[SLICING_MAX_CUTS]; /* bytes from one part of each cut to the next */
} schedule_operand;

typedef struct schedule_step {
    brim_plan *plan;
    int operands[2]; /* numbered as in an order */
    size_t bytes;    /* of its result */
    size_t live;     /* the bytes of all intermediates while it runs */
    double flops;    /* in one slice */
} schedule_step;

typedef struct schedule {
    brim_plan plan; /* only `composite`, `memory_limit` and those about devices are set */
    int input_count;
    brim_type compute;          /* of the intermediates */
    schedule_operand *operands; /* the inputs, then the output */
    schedule_step *steps;       /* input_count - 1 of them */
    slicing slicing;
    double flops;
    brim_plan *delivery; /* from a block's sums to the output, if slicing.terms is over 1 */
    /* For a long sum: from the first half of the last step's result to its second, the total. */
    brim_plan *add_group;

    /* What it takes to slice the network again, and the schedules that this has made. */
    brim_plan_options options;
    brim_operand *given; /* the inputs, then the output */
    int *order;
    _Atomic(struct schedule *) tighter; /* only ever pushed onto */
    struct schedule *next;
} schedule;

/* The steps, and then the delivery if there is one. The last of them writes the output. */
static inline int schedule_plan_count(const schedule *self) {
    return self->input_count - 1 + (self->delivery != NULL);
}

/* Plans a network of three inputs or more, with options that have been read. Progress goes to
 * `listener`, and the options' own callback is ignored. */
brim_status schedule_create(device_set *devices, const graph *network,
                            const brim_plan_options *options, progress *listener, brim_plan **plan);

/* Fills the operands, the steps and the delivery, from a tree that has been sliced. */
brim_status schedule_plan_steps(schedule *self, tree *nodes);

/* Finds or makes the schedule of the same network under a lower limit. `self` owns it. */
brim_status schedule_within(schedule *self, size_t limit, progress *listener,
                            const schedule **found);

/* As brim_plan_run() and brim_plan_explain(). */
brim_status schedule_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                         const brim_run_options *options);
brim_status schedule_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                             const brim_run_options *options, char **explanation);

#endif
