/* The entry points that read an equation, and the one that plans and runs it in one call. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "buffer/buffer.h"
#include "device/route.h"
#include "einsum/subscripts.h"
#include "runtime/context.h"
#include "runtime/plan_cache.h"

enum { FEW_INPUTS = 8 };

/* Past Unicode, and so no letter's. */
enum { FIRST_BROADCAST_LABEL = 0x110000 };

static brim_status check_places(const int *rank, int capacity, const void *array,
                                const char *name) {
    if (!rank)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer for the rank is null");
    if (capacity > 0 && !array)
        return fail(BRIM_ERROR_ARGUMENT, "the capacity is %d, but the %s are null", capacity, name);
    return BRIM_OK;
}

brim_status brim_einsum_shape(const char *equation, int input_count, const brim_layout *inputs,
                              int capacity, int *rank, int64_t *extents) {
    subscripts spelt;
    TRY(check_places(rank, capacity, extents, "extents"));
    TRY(subscripts_read(equation, input_count, inputs, NULL, 0, &spelt));
    const network *labelled = &spelt.network;
    *rank = labelled->given.output->layout.rank;
    for (int mode = 0; mode < *rank && *rank <= capacity; mode++)
        extents[mode] = labelled->labels[network_labels_of(labelled, input_count)[mode]].extent;
    subscripts_release(&spelt);
    return BRIM_OK;
}

brim_status brim_einsum_labels(const char *equation, int input_count, const brim_layout *inputs,
                               unsigned flags, int capacity, int *output_rank, int64_t *labels) {
    if (flags & ~(unsigned)BRIM_EINSUM_SUM_ELLIPSIS)
        return fail(BRIM_ERROR_ARGUMENT, "the flags are %#x, which has an unknown one", flags);
    subscripts spelt;
    TRY(check_places(output_rank, capacity, labels, "labels"));
    TRY(subscripts_read(equation, input_count, inputs, NULL, flags, &spelt));
    const network *labelled = &spelt.network;
    *output_rank = labelled->given.output->layout.rank;
    int64_t unused = FIRST_BROADCAST_LABEL;
    for (int i = 0, count = labelled->first_mode[input_count + 1]; i < count && count <= capacity;
         i++) {
        int label = labelled->mode_labels[i];
        labels[i] = label == NONE ? unused++ : labelled->labels[label].name;
    }
    subscripts_release(&spelt);
    return BRIM_OK;
}

static bool is_in_other_context(brim_data data, const device_set *devices) {
    device_set *own;
    return data.buffer.record && buffer_devices(data.buffer, &own) == BRIM_OK && own != devices;
}

/* A call that names nothing takes the context of the thread's scope, and so is routed like any
 * other. Buffers of the process-wide context keep it there. */
static void follow_scope(int input_count, const brim_tensor *inputs, const brim_tensor *output,
                         const brim_run_options *run_options, brim_plan_options *options) {
    const brim_stream *routed = route_stream();
    brim_run_options run;
    device_set *usual;
    if (!routed || options->context || options->device ||
        context_devices(NULL, &usual) != BRIM_OK || usual == routed->device->set ||
        options_read(&run, sizeof run, run_options, "brim_run_options") != BRIM_OK)
        return;
    const device_set *devices = routed->device->set;
    bool stays = run.stream || run.cuda_stream || is_in_other_context(output->data, devices) ||
                 is_in_other_context(run.addend, devices);
    for (int i = 0; i < input_count; i++)
        stays |= is_in_other_context(inputs[i].data, devices);
    if (!stays)
        options->device = routed->device;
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
    TRY(network_check_input_count(input_count));
    brim_plan_options options;
    TRY(options_read(&options, sizeof options, plan_options, "brim_plan_options"));
    options.size = sizeof options;
    follow_scope(input_count, inputs, output, run_options, &options);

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
