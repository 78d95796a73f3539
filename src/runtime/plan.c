/* The entry points that make plans. Each finds the context that a new plan belongs to. */
#include "base/error.h"
#include "base/options.h"
#include "einsum/lower.h"
#include "einsum/subscripts.h"
#include "runtime/context.h"
#include "runtime/title.h"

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
    if (!a || !d)
        return fail(BRIM_ERROR_ARGUMENT, "operand %s is null", a ? "D" : "A");
    const brim_operand inputs[] = {*a, b ? *b : *a};
    labelled_operands given = {
        .input_count = b ? 2 : 1, .inputs = inputs, .output = d, .addend = c};
    TRY(plan_operands(devices, &given, &read, plan));
    title_by_equation(*plan, &given);
    return BRIM_OK;
}

brim_status brim_plan_network(int input_count, const brim_operand *inputs,
                              const brim_operand *output, const brim_plan_options *options,
                              brim_plan **plan) {
    brim_plan_options read;
    device_set *devices;
    TRY(read_request(options, plan, &read, &devices));
    labelled_operands given = {.input_count = input_count, .inputs = inputs, .output = output};
    TRY(plan_operands(devices, &given, &read, plan));
    title_by_equation(*plan, &given);
    return BRIM_OK;
}

brim_status brim_plan_einsum(const char *equation, int input_count, const brim_layout *inputs,
                             const brim_layout *output, const brim_plan_options *options,
                             brim_plan **plan) {
    if (!output)
        return fail(BRIM_ERROR_ARGUMENT, "the output's layout is null");
    subscripts spelt;
    brim_plan_options read;
    device_set *devices;
    TRY(subscripts_read(equation, input_count, inputs, output, 0, &spelt));
    brim_status status = read_request(options, plan, &read, &devices);
    if (status == BRIM_OK)
        status = plan_network(devices, &spelt.network, &read, plan);
    if (status == BRIM_OK)
        title_by_equation(*plan, &spelt.network.given);
    subscripts_release(&spelt);
    return status;
}
