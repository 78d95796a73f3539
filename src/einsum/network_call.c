#include "einsum/network_call.h"

#include "base/error.h"
#include "base/options.h"
#include "contract/room.h"

/* Predicting a time means planning every step, which less work than this cannot repay. */
static const double FLOPS_WORTH_PREDICTING = 4e9;

enum { STEPS_BETWEEN_POLLS = 16 };

brim_status network_call_read(const schedule *self, const brim_data *inputs, brim_data output,
                              const brim_run_options *options, network_call *c) {
    *c = (network_call){.schedule = self, .inputs = inputs, .output = output};
    TRY(options_read(&c->options, sizeof c->options, options, "brim_run_options"));
    c->options.size = sizeof c->options;
    TRY(plan_check_run_options(&self->plan, self->compute, &c->options));
    c->reads_inputs = run_reads_inputs(&c->options);
    if (run_reads_addend(&c->options))
        c->addend = c->options.addend.pointer ? c->options.addend : output;
    return plan_named_device(&self->plan, c->options.stream, &c->device);
}

/* The addend comes after the output. */
static short_name name_of(const schedule *self, int operand) {
    return operand > self->input_count ? (short_name){"the addend"}
                                       : graph_operand_name(self->input_count, operand);
}

static brim_status check_apart(const network_call *c, int operand, const void *pointer,
                               const schedule_operand *whole) {
    const schedule *self = c->schedule;
    overlap found = overlap_between(pointer, &whole->footprint, c->output.pointer,
                                    &self->operands[self->input_count].footprint);
    if (found == OVERLAP_YES)
        return fail(BRIM_ERROR_OVERLAP, "the output (at %p) overlaps %s (at %p); %s",
                    c->output.pointer, name_of(self, operand).text, pointer,
                    operand < self->input_count
                        ? INPUT_OVERLAP_RULE
                        : "it must be the output exactly, or apart from it");
    /* One block is written after everything is read, but a second is not. */
    if (found == OVERLAP_UNDECIDED && self->slicing.slices > self->slicing.terms)
        return fail(BRIM_ERROR_OVERLAP,
                    "the output (at %p) is written in slices, and may overlap %s (at %p)",
                    c->output.pointer, name_of(self, operand).text, pointer);
    return BRIM_OK;
}

static brim_status place(network_call *c, int operand, brim_data data) {
    const schedule *self = c->schedule;
    int count = self->input_count;
    const schedule_operand *whole = &self->operands[operand < count ? operand : count];
    /* Formatting a name takes longer than the check, so it waits for a failure. */
    if (data_check_pointer(&data, whole->type, "") != BRIM_OK)
        return data_check_pointer(&data, whole->type, name_of(self, operand).text);
    if (data.pointer != c->output.pointer || (operand < count && !whole->may_be_output))
        TRY(check_apart(c, operand, data.pointer, whole));
    else if (operand < count)
        c->input_is_output = true;
    brim_device *home;
    TRY(plan_find_home(&self->plan, &data, &home));
    c->has_several_homes |= c->first_home && c->first_home != home;
    if (!c->first_home || !device_is_gpu(c->first_home))
        c->first_home = home;
    return BRIM_OK;
}

static brim_status place_all(network_call *c) {
    int count = c->schedule->input_count;
    if (c->holder) {
        c->first_home = c->holder;
        return BRIM_OK;
    }
    TRY(place(c, count, c->output));
    if (c->addend.pointer)
        TRY(place(c, count + 1, c->addend));
    if (c->reads_inputs && !c->inputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
    for (int input = 0; input < count && c->reads_inputs; input++)
        TRY(place(c, input, c->inputs[input]));
    return BRIM_OK;
}

/* Where one of the caller's operands lives. With a holder, `data` may be NULL. */
static brim_status find_home(const network_call *c, const brim_data *data, int index,
                             brim_device **home) {
    *home = c->holder;
    return c->holder ? BRIM_OK : plan_find_home(&c->schedule->plan, &data[index], home);
}

brim_status network_call_preview(const network_call *c, int number, variant **out) {
    const schedule *self = c->schedule;
    int count = self->input_count;
    bool delivers = number == count - 1;
    brim_plan *plan = delivers ? self->delivery : self->steps[number].plan;
    placement where = {.home[OPERAND_D] = c->device, .limit = plan->memory_limit};
    for (int side = 0; side < (delivers ? 1 : 2) && c->reads_inputs; side++) {
        where.home[side] = c->device;
        if (!delivers && self->steps[number].operands[side] < count)
            TRY(find_home(c, c->inputs, self->steps[number].operands[side], &where.home[side]));
    }
    if (number == schedule_plan_count(self) - 1) {
        TRY(find_home(c, &c->output, 0, &where.home[OPERAND_D]));
        if (run_reads_addend(&c->options))
            TRY(find_home(c, &c->addend, 0, &where.home[OPERAND_C]));
        where.addend_is_output = run_adds_in_place(&c->options, c->output);
        where.input_is_output = c->input_is_output;
    } else if (number == count - 2) {
        where.home[OPERAND_C] = c->device;
        where.addend_is_output = true;
    }
    brim_stream *stream = device_is_gpu(c->device) ? &c->device->default_stream : c->options.stream;
    return plan_preview(plan, stream, &where, out);
}

static brim_status predict(const network_call *c, progress *listener, double *seconds) {
    const schedule *self = c->schedule;
    int steps = self->input_count - 1;
    *seconds = 0;
    for (int number = 0; number < schedule_plan_count(self); number++) {
        variant *chosen;
        if (number % STEPS_BETWEEN_POLLS == STEPS_BETWEEN_POLLS - 1)
            TRY(progress_poll(listener, 0));
        TRY(network_call_preview(c, number, &chosen));
        int64_t runs = self->slicing.slices / (number < steps ? 1 : self->slicing.terms);
        *seconds += chosen->seconds * (double)runs;
        variant_destroy(chosen);
    }
    return BRIM_OK;
}

/* Steps that are each too short for a GPU may repay one together, with their results kept there. */
static brim_status compare_devices(network_call trial, progress *listener, brim_device **chosen) {
    double cpu_seconds, gpu_seconds;
    *chosen = trial.device;
    TRY(predict(&trial, listener, &cpu_seconds));
    TRY(plan_gpu_for_host_data(&trial.schedule->plan, cpu_seconds, &trial.device));
    if (!trial.device)
        return BRIM_OK;
    brim_status status = predict(&trial, listener, &gpu_seconds);
    if (status == BRIM_OK && gpu_seconds < cpu_seconds)
        *chosen = trial.device;
    return plan_may_stay_on_cpu(status) ? BRIM_OK : status;
}

static brim_status choose_device(schedule *whole, network_call *c) {
    c->device = c->first_home;
    /* A raw stream may be any GPU's, which each step can deal with but the whole cannot. */
    if (device_is_gpu(c->device) || whole->flops < FLOPS_WORTH_PREDICTING || !c->reads_inputs ||
        whole->options.strategy || c->options.cuda_stream)
        return BRIM_OK;
    brim_device *chosen = atomic_load(&whole->plan.device_for_host_data);
    if (!chosen) {
        TRY(compare_devices(*c, &c->progress, &chosen));
        atomic_store(&whole->plan.device_for_host_data, chosen);
    }
    c->device = chosen;
    c->gpu_is_optional = device_is_gpu(chosen);
    return BRIM_OK;
}

brim_status network_call_tighten(schedule *whole, size_t limit, network_call *c) {
    TRY(schedule_within(whole, limit, &c->progress, &c->schedule));
    /* More slices may forbid an overlap that was harmless. */
    return place_all(c);
}

brim_status network_call_place(schedule *whole, size_t limit, network_call *c) {
    TRY(place_all(c));
    if (!c->device)
        TRY(choose_device(whole, c));
    size_t capacity;
    TRY(room_capacity(c->device, &capacity));
    if (capacity < limit && whole->slicing.peak_bytes > (double)slicing_share(capacity))
        limit = capacity;
    return limit == whole->plan.memory_limit ? BRIM_OK : network_call_tighten(whole, limit, c);
}
