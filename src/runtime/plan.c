/* The entry points that take labels. Each finds the context that a new plan belongs to. */
#include "base/error.h"
#include "base/options.h"
#include "einsum/order.h"
#include "einsum/schedule.h"
#include "runtime/context.h"

static brim_status read_request(const brim_plan_options *options, brim_plan **plan,
                                brim_plan_options *read, device_set **devices) {
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the new plan is null");
    TRY(options_read(read, sizeof *read, options, "brim_plan_options"));
    return context_for_plan(read, devices);
}

brim_status brim_plan_contraction(const brim_operand *a, const brim_operand *b,
                                  const brim_operand *c, const brim_operand *d,
                                  const brim_plan_options *options, brim_plan **plan) {
    brim_plan_options read;
    device_set *devices;
    TRY(read_request(options, plan, &read, &devices));
    return plan_create(devices, (const brim_operand *const[]){a, b, c, d}, &read, plan);
}

brim_status brim_plan_network(int input_count, const brim_operand *inputs,
                              const brim_operand *output, const brim_plan_options *options,
                              brim_plan **plan) {
    if (inputs && (input_count == 1 || input_count == 2))
        return brim_plan_contraction(inputs, input_count == 2 ? &inputs[1] : NULL, NULL, output,
                                     options, plan);
    brim_plan_options read;
    device_set *devices;
    graph labelled;
    TRY(read_request(options, plan, &read, &devices));
    TRY(graph_create(input_count, inputs, output, &labelled));
    progress listener;
    progress_start(&listener, read.progress, read.progress_data, NULL);
    brim_status status = schedule_create(devices, &labelled, &read, &listener, plan);
    graph_release(&labelled);
    return status;
}

brim_status brim_network_order(int input_count, const brim_operand *inputs,
                               const brim_operand *output, const brim_plan_options *options,
                               int *order) {
    if (!order && input_count > 1)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the order is null");
    brim_plan_options read;
    graph labelled;
    tree nodes;
    TRY(options_read(&read, sizeof read, options, "brim_plan_options"));
    TRY(graph_create(input_count, inputs, output, &labelled));
    progress listener;
    progress_start(&listener, read.progress, read.progress_data, NULL);
    brim_status status = tree_create(&labelled, &listener, &nodes);
    if (status == BRIM_OK)
        status = order_check_options(input_count, &read);
    if (status == BRIM_OK)
        status = order_choose(&nodes, &read, order);
    tree_release(&nodes);
    graph_release(&labelled);
    return status;
}
