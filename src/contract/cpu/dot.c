/* The dot strategy: the sum lies along the vectors. It suits dot products, a matrix times a vector,
 * and sums of one operand along its contiguous modes. */
#include "contract/cpu/blocked.h"
#include "contract/cpu/cost/estimate.h"
#include "contract/cpu/run/tables.h"

#include <math.h>

static block_kernel *dot_kernel(const arithmetic_kernels *kernels) {
    return kernels->dot;
}

static double dot_cycles(const blocking *plan, const block_shape *shape, double *entries) {
    double outputs = shape->extent[MODE_BATCH] * shape->extent[MODE_M] * shape->extent[MODE_N];
    *entries = fmax(outputs, shape->vectors);
    const blocking_weights *weights = plan->cpu->weights;
    double left_over = outputs - OUTPUT_GROUP * floor(outputs / OUTPUT_GROUP);
    return (outputs + weights->lone_dot * left_over) *
           (shape->vectors * product_cycles(plan) + weights->dot_output);
}

static void dot_tabulate(const blocking *plan, const block_loops *loops, block_tables *tables) {
    loop_nest outputs;
    output_loops(loops, MODE_K, &outputs);
    table_of_elements(&tables->outputs, &outputs);
    table_of_vectors(&tables->terms, plan, &loops->role[MODE_K], NULL);
}

const block_method dot_method = {.lane_role = MODE_K,
                                 .has_lanes = {true, true, false},
                                 .in_vectors = {true, true, false},
                                 .kernel = dot_kernel,
                                 .cycles = dot_cycles,
                                 .tabulate = dot_tabulate};

static brim_status dot_plan(const planning *request, const problem *p, solution **offer) {
    return blocked_plan(&cpu_dot, &dot_method, request, p, offer);
}

const strategy cpu_dot = {
    .name = "dot", .plan = dot_plan, .run = blocked_run, .describe = blocked_describe};
