/* What each way of running a pass provides: the CPU's, the GPU's, and staging. */
#ifndef BRIM_ELEMENTWISE_STRATEGY_H
#define BRIM_ELEMENTWISE_STRATEGY_H

#include "elementwise/elementwise.h"

typedef struct elementwise_strategy {
    brim_status (*prepare)(elementwise_solution *self); /* optional */
    brim_status (*run)(const elementwise_solution *self, const elementwise_arguments *arguments);
    /* Appends the solution's choices, which follow its name. */
    void (*describe)(const elementwise_solution *self, text *out);
    /* Releases what the solution owns, however little of it was made, but not the record. */
    void (*destroy)(elementwise_solution *self);
} elementwise_strategy;

/* Each takes a problem whose modes are merged, and the GPU's may change it. Each sets *made as soon
 * as there is a record, which the caller destroys after a failure. */
brim_status cpu_pass_plan(const elementwise_problem *p, int most_threads,
                          elementwise_solution **made);
brim_status gpu_pass_plan(const planning *request, elementwise_problem *p,
                          elementwise_solution **made);
brim_status staged_pass_plan(const planning *request, brim_device *const *home,
                             const elementwise_problem *p, elementwise_solution **made);

/* A pass that was planned for one thread of the CPU can run in the caller's own scratch memory,
 * which is aligned to a cache line. */
size_t cpu_pass_scratch_bytes(const elementwise_solution *base);
void cpu_pass_run_alone(const elementwise_solution *base, const elementwise_arguments *arguments,
                        void *scratch);

/* The *epilogue* of a pass that was changed by pass_write_to_sums() adds `copies` of those sums,
 * applies alpha, beta and the addend, and writes the result. `p` is as it was before the change. It
 * needs no scratch. */
brim_status elementwise_plan_epilogue(brim_device *device, const elementwise_problem *p,
                                      int64_t copies, elementwise_solution **made);
brim_status elementwise_run_epilogue(const elementwise_solution *self,
                                     const elementwise_arguments *whole, void *sums);

#endif
