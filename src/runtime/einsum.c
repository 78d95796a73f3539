/* The einsum entry points: an equation becomes labels, and the labels a plan. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "einsum/binding.h"
#include "einsum/graph.h"
#include "runtime/context.h"
#include "runtime/plan_cache.h"

enum { FEW_INPUTS = 8 };

static brim_status plan_network(const binding *bound, const brim_layout *inputs,
                                const brim_layout *output, const brim_plan_options *options,
                                brim_plan **plan) {
    int count = bound->input_count;
    brim_operand *operands = host_calloc(count, sizeof *operands);
    if (!operands)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        operands[i] = (brim_operand){.layout = inputs[i], .labels = bound->labels[i]};
    brim_operand result = {.layout = *output, .labels = bound->labels[count]};
    brim_status status = brim_plan_network(count, operands, &result, options, plan);
    free(operands);
    return status;
}

brim_status brim_plan_einsum(const char *equation, int input_count, const brim_layout *inputs,
                             const brim_layout *output, const brim_plan_options *options,
                             brim_plan **plan) {
    if (!output)
        return fail(BRIM_ERROR_ARGUMENT, "the output's layout is null");
    binding bound;
    TRY(binding_create(equation, input_count, inputs, output, &bound));
    brim_status status = plan_network(&bound, inputs, output, options, plan);
    binding_release(&bound);
    return status;
}

brim_status brim_einsum_shape(const char *equation, int input_count, const brim_layout *inputs,
                              int capacity, int *rank, int64_t *extents) {
    if (!rank)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer for the rank is null");
    if (capacity > 0 && !extents)
        return fail(BRIM_ERROR_ARGUMENT, "the capacity is %d, but the extents are null", capacity);
    binding bound;
    TRY(binding_create(equation, input_count, inputs, NULL, &bound));
    *rank = bound.output_rank;
    for (int mode = 0; mode < *rank && *rank <= capacity; mode++)
        extents[mode] = bound.extents[bound.labels[input_count][mode]];
    binding_release(&bound);
    return BRIM_OK;
}

static brim_status run_kept_plan(const plan_request *request, const brim_data *inputs,
                                 brim_data output, const brim_run_options *options) {
    device_set *devices;
    kept_plan *kept;
    TRY(context_for_plan(request->options, &devices));
    TRY(plan_cache_take(devices, request, &kept));
    brim_status status = BRIM_OK;
    if (!kept->plan)
        status = brim_plan_einsum(request->equation, request->input_count, request->inputs,
                                  request->output, request->options, &kept->plan);
    if (status == BRIM_OK)
        status = brim_plan_run(kept->plan, inputs, output, options);
    /* A plan that has failed may have chosen a GPU that is now lost. */
    if (status == BRIM_OK)
        plan_cache_put(kept);
    else
        plan_cache_discard(kept);
    return status;
}

brim_status brim_einsum(const char *equation, int input_count, const brim_tensor *inputs,
                        const brim_tensor *output, const brim_plan_options *plan_options,
                        const brim_run_options *run_options) {
    if (!inputs || !output)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null", output ? "array of inputs" : "output");
    TRY(graph_check_input_count(input_count));
    brim_plan_options options;
    TRY(options_read(&options, sizeof options, plan_options, "brim_plan_options"));
    options.size = sizeof options;

    brim_layout few_layouts[FEW_INPUTS];
    brim_data few_data[FEW_INPUTS];
    bool few = input_count <= FEW_INPUTS;
    brim_layout *layouts = few ? few_layouts : host_calloc(input_count, sizeof *layouts);
    brim_data *data = few ? few_data : host_calloc(input_count, sizeof *data);
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (layouts && data) {
        for (int i = 0; i < input_count; i++) {
            layouts[i] = inputs[i].layout;
            data[i] = inputs[i].data;
        }
        plan_request request = {equation, input_count, layouts, &output->layout, &options};
        status = run_kept_plan(&request, data, output->data, run_options);
    }
    if (!few) {
        free(layouts);
        free(data);
    }
    return status;
}
