/* Running a call, and running it again in less memory or on the CPU if it finds too little. */
#include "base/error.h"
#include "contract/room.h"
#include "device/raw_stream.h"
#include "program/call.h"
#include "timing/timing.h"

/* The device of the call's stream. */
static brim_device *queueing_device(const plan_call *c) {
    if (device_is_gpu(c->where.device))
        return c->where.device;
    if (c->options.stream && device_is_gpu(c->options.stream->device))
        return c->options.stream->device;
    brim_device *gpu = placement_gpu_with_an_operand(&c->where);
    return gpu ? gpu : c->where.device;
}

/* NULL if the caller is not listening. */
static progress *listener_of(plan_call *c) {
    if (c->options.progress && !c->listener.callback)
        progress_start(&c->listener, c->options.progress, c->options.progress_data,
                       c->output_is_scratch ? NULL : &c->committed);
    return c->options.progress ? &c->listener : NULL;
}

static brim_status run_entered(brim_plan *plan, plan_call *c, brim_device *device) {
    brim_stream borrowed;
    run_arguments arguments = c->arguments;
    arguments.stream = &device->default_stream;
    if (c->options.stream && c->options.stream->device == device) {
        arguments.stream = c->options.stream;
    } else if (c->options.cuda_stream && device_is_gpu(device)) {
        brim_status status = stream_borrow(device, c->options.cuda_stream, &borrowed);
        /* The stream may be another GPU's, which is no fault of the caller's if Brim chose. */
        if (status == BRIM_OK)
            arguments.stream = &borrowed;
        else if (status != BRIM_ERROR_ARGUMENT || !c->gpu_is_optional)
            return status;
    }
    const variant *chosen;
    if (plan->tuning == BRIM_TUNING_MEASURE)
        arguments.progress = listener_of(c);
    TRY(plan_variant(plan, &c->where, &arguments, &chosen));
    c->peak_bytes = chosen->peak_bytes;
    bool is_long = chosen->seconds > PROGRESS_SHORTEST_SECONDS || variant_tiles(chosen) > 1;
    arguments.progress = is_long ? listener_of(c) : NULL;
    timing_span *span;
    TRY(timing_begin(arguments.stream, &span));
    brim_status status = variant_run(chosen, &arguments, &c->committed);
    if (status == BRIM_OK && arguments.progress)
        status = progress_status(&c->listener);
    return TIMING_END(span, status, "contraction of %.3g flops by %s",
                      problem_flops(&plan->contraction.problem),
                      variant_step(chosen)->solution->strategy->name);
}

static brim_status run_placed(brim_plan *plan, plan_call *c) {
    brim_device *device = queueing_device(c);
    CUcontext previous;
    TRY(device_enter(device, &previous));
    return device_leave(device, previous, run_entered(plan, c, device));
}

/* Lowers the limit to what is free. False if no lower one is worth trying. */
static bool lower_limit(const brim_plan *plan, plan_call *c) {
    size_t lower, least = c->gpu_is_optional                     ? ROOM_LEAST_BY_CHOICE
                          : placement_crosses_devices(&c->where) ? ROOM_LEAST_BYTES
                                                                 : 0;
    if (c->peak_bytes == 0 || (plan->strategy && least == 0) ||
        !room_below(c->where.device, c->peak_bytes, &lower) || lower < least)
        return false;
    c->where.limit = lower;
    c->peak_bytes = 0;
    return true;
}

static brim_status run_in_the_room_left(brim_plan *plan, plan_call *c) {
    TRY(placement_set_limit(&c->where, c->limit));
    brim_status status = run_placed(plan, c);
    while (status == BRIM_ERROR_OUT_OF_MEMORY && !c->committed && lower_limit(plan, c))
        status = run_placed(plan, c);
    return status;
}

/* Where no GPU is named or holds an operand, a raw stream may be any GPU's, and may still be using
 * a host operand. A null one cannot be told from none, but only pinned memory makes that matter. */
static brim_status wait_for_raw_stream(const plan_call *c) {
    CUstream handle = c->options.cuda_stream;
    if (!handle && !c->options.stream && c->has_pinned_operand)
        handle = CU_STREAM_LEGACY;
    if (!handle || (device_is_gpu(queueing_device(c)) && !c->gpu_is_optional))
        return BRIM_OK;
    return raw_stream_wait(handle);
}

static brim_status run_call(brim_plan *plan, const brim_data *inputs, brim_data output,
                            plan_call *c) {
    TRY(call_place_operands(plan, inputs, output, c));
    TRY(call_choose_device(plan, c));
    TRY(wait_for_raw_stream(c));
    brim_status status = run_in_the_room_left(plan, c);
    if (c->gpu_is_optional && !c->committed && plan_may_stay_on_cpu(status)) {
        c->where.device = device_set_cpu(plan->devices);
        c->gpu_is_optional = false;
        return run_in_the_room_left(plan, c);
    }
    return status;
}

static brim_status run_on_pointers(brim_plan *plan, const brim_data *inputs, brim_data output,
                                   const brim_run_options *options, size_t limit) {
    plan_call c = {0};
    TRY(call_read_options(plan, options, &c));
    c.limit = limit;
    return run_call(plan, inputs, output, &c);
}

brim_status plan_run_part(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options, bool input_is_output, bool *committed) {
    plan_call c = {.where.input_is_output = input_is_output, .output_is_scratch = !committed};
    TRY(call_read_options(plan, options, &c));
    brim_status status = run_call(plan, inputs, output, &c);
    if (committed)
        *committed |= c.committed;
    return status;
}

static const footprint *footprint_of(const brim_plan *plan, int input_count, int operand) {
    if (operand < input_count)
        return &plan->footprints[operand];
    return &plan->footprints[operand == input_count ? OPERAND_D : OPERAND_C];
}

plan_operands contraction_operands(const brim_plan *plan) {
    return (plan_operands){plan_inputs_read(plan), footprint_of, run_on_pointers};
}

brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the plan is null");
    if (plan->composite)
        return plan->composite->run(plan, inputs, output, options);
    plan_call c = {0};
    TRY(call_read_options(plan, options, &c));
    if (plan->contraction.output_is_empty)
        return BRIM_OK;
    if (run_has_buffers(plan_inputs_read(plan), inputs, output, &c.options))
        return run_on_buffers(plan, contraction_operands(plan), inputs, output, &c.options);
    return run_call(plan, inputs, output, &c);
}
