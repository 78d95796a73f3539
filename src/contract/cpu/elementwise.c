/* The elementwise strategy: each lane of a vector has its own index of the batch. It suits
 * element-wise products, batches of tiny products, and permuting, scaling or summing one
 * operand. */
#include "contract/cpu/blocked.h"
#include "contract/cpu/cost/estimate.h"
#include "contract/cpu/run/tables.h"

#include <math.h>

static block_kernel *elementwise_kernel(const arithmetic_kernels *kernels) {
    return kernels->elementwise;
}

static double elementwise_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    double outputs = shape->vectors * shape->extent[MODE_M] * shape->extent[MODE_N];
    *entries = fmax(outputs, shape->extent[MODE_K]);
    return fmax(outputs, 2) *
           (shape->extent[MODE_K] * product_cycles(plan) + plan->cpu->weights->elementwise_output);
}

static void elementwise_tabulate(const blocking *plan, const block_loops *loops,
                                 block_tables *tables) {
    loop_nest others;
    output_loops(loops, MODE_BATCH, &others);
    table_of_vectors(&tables->outputs, plan, &loops->role[MODE_BATCH], &others);
    table_of_elements(&tables->terms, &loops->role[MODE_K]);
    if (plan->p.input_count == 0)
        tables->terms.count = 0;
}

const block_method elementwise_method = {.lane_role = MODE_BATCH,
                                         .has_lanes = {true, true, true},
                                         .in_vectors = {true, true, true},
                                         .kernel = elementwise_kernel,
                                         .cycles = elementwise_cycles,
                                         .tabulate = elementwise_tabulate};

static brim_status cpu_elementwise_plan(const planning *request, const problem *p,
                                        solution **offer) {
    return blocked_plan(&cpu_elementwise, &elementwise_method, request, p, offer);
}

const strategy cpu_elementwise = {.name = "elementwise",
                                  .plan = cpu_elementwise_plan,
                                  .run = blocked_run,
                                  .describe = blocked_describe};
