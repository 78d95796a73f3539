/* Each lane of a vector works on its own index of the batch: element-wise products, batches of
 * tiny products, and permuting, scaling or summing one operand. */
#include "contract/cpu/blocked.h"

#include <math.h>

static block_kernel *lanes_kernel(const arithmetic_kernels *kernels) {
    return kernels->lanes;
}

static double lanes_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    double outputs = shape->vectors * shape->extent[MODE_M] * shape->extent[MODE_N];
    *entries = fmax(outputs, shape->extent[MODE_K]);
    return fmax(outputs, 2) *
           (shape->extent[MODE_K] * product_cycles(plan) + plan->cpu->weights->lanes_output);
}

static void lanes_tabulate(const blocking *plan, const block_loops *loops, block_tables *tables) {
    box others;
    output_loops(loops, MODE_BATCH, &others);
    table_of_vectors(&tables->outputs, plan, &loops->role[MODE_BATCH], &others);
    table_of_elements(&tables->terms, &loops->role[MODE_K]);
    if (plan->p.input_count == 0)
        tables->terms.count = 0;
}

const block_method lanes_method = {.lane_role = MODE_BATCH,
                                   .has_lanes = {true, true, true},
                                   .in_vectors = {true, true, true},
                                   .kernel = lanes_kernel,
                                   .cycles = lanes_cycles,
                                   .tabulate = lanes_tabulate};

static brim_status lanes_plan(const planning *request, const problem *p, solution **offer) {
    return blocked_plan(&cpu_lanes, &lanes_method, request, p, offer);
}

const strategy cpu_lanes = {
    .name = "lanes", .plan = lanes_plan, .run = blocked_run, .describe = blocked_describe};
