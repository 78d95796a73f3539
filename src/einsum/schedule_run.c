/* One call of a network's plan: check the pointers, choose a device, and run every slice. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "contract/buffers.h"
#include "contract/room.h"
#include "einsum/schedule.h"
#include "tensor/type.h"

#include <brim/pool.h>
#include <inttypes.h>

static const double FLOPS_BETWEEN_REPORTS = 1e7;

typedef struct network_call {
    const schedule *schedule;
    brim_run_options options;
    const brim_data *inputs;
    brim_data output;
    brim_data addend; /* its pointer is null if it is not read */
    bool reads_inputs;
    brim_device *device;     /* holds the intermediates */
    brim_device *first_home; /* of the operands, or a GPU's if any is on one */
    bool has_several_homes;
    brim_stream *stream;
    void **results; /* of each step, while they are live */
    bool wrote;     /* to the output */
    progress progress;
    double step_share; /* of the whole run, of the step that is running */
    double done, unreported_flops;
} network_call;

static bool is_nonzero(const brim_scalar *value) {
    return value->real != 0 || value->imag != 0;
}

static brim_status read_call(const schedule *self, const brim_data *inputs, brim_data output,
                             const brim_run_options *options, network_call *c) {
    *c = (network_call){.schedule = self, .inputs = inputs, .output = output};
    TRY(options_read(&c->options, sizeof c->options, options, "brim_run_options"));
    c->options.size = sizeof c->options;
    TRY(plan_check_streams(&self->plan, &c->options));
    c->reads_inputs = !c->options.alpha || is_nonzero(c->options.alpha);
    if (c->options.beta && is_nonzero(c->options.beta))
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
        return fail(BRIM_ERROR_OVERLAP,
                    "the output (at %p) overlaps %s (at %p); write the result somewhere else",
                    c->output.pointer, name_of(self, operand).text, pointer);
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
    if (!data.pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer to %s is null", name_of(self, operand).text);
    if ((uintptr_t)data.pointer % type_alignment(whole->type))
        return fail(BRIM_ERROR_ARGUMENT, "%s, at %p, is not aligned to the %d bytes of %s",
                    name_of(self, operand).text, data.pointer, type_alignment(whole->type),
                    brim_type_name(whole->type));
    if (operand < count || data.pointer != c->output.pointer)
        TRY(check_apart(c, operand, data.pointer, whole));
    brim_device *home = device_set_cpu(self->plan.devices);
    if (data.place != BRIM_PLACE_HOST)
        TRY(device_set_locate(self->plan.devices, data.pointer, &home));
    c->has_several_homes |= c->first_home && c->first_home != home;
    if (!c->first_home || !device_is_gpu(c->first_home))
        c->first_home = home;
    return BRIM_OK;
}

static brim_status place_all(network_call *c) {
    int count = c->schedule->input_count;
    TRY(place(c, count, c->output));
    if (c->addend.pointer)
        TRY(place(c, count + 1, c->addend));
    if (c->reads_inputs && !c->inputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
    for (int input = 0; input < count && c->reads_inputs; input++)
        TRY(place(c, input, c->inputs[input]));
    if (!c->device)
        c->device = c->first_home;
    return BRIM_OK;
}

static brim_data sliced(const schedule *self, int operand, brim_data data, int64_t slice) {
    for (int i = 0; i < self->slicing.cut_count && data.pointer; i++) {
        int64_t parts = self->slicing.cuts[i].parts;
        data.pointer = (char *)data.pointer + slice % parts * self->operands[operand].jumps[i];
        slice /= parts;
    }
    return data;
}

static brim_data result_of(const network_call *c, int step_number) {
    return (brim_data){.pointer = c->results[step_number],
                       .place = device_is_gpu(c->device) ? BRIM_PLACE_UNKNOWN : BRIM_PLACE_HOST};
}

static brim_status release(network_call *c, int step_number) {
    void *result = c->results[step_number];
    c->results[step_number] = NULL;
    return brim_free(c->device->pool, result, c->stream);
}

/* Runs the plan that scales and writes a slice's block of the output. */
static brim_status write_block(network_call *c, brim_plan *plan, const brim_data *inputs,
                               int64_t slice) {
    const schedule *self = c->schedule;
    brim_run_options options = c->options;
    c->wrote = true;
    options.addend = sliced(self, self->input_count, c->addend, slice);
    return brim_plan_run(plan, inputs, sliced(self, self->input_count, c->output, slice), &options);
}

static int report_within_step(void *data, double done) {
    network_call *c = data;
    return progress_report(&c->progress, c->done + done * c->step_share) != BRIM_OK;
}

static brim_status run_step(network_call *c, int number, int64_t slice) {
    const schedule *self = c->schedule;
    const schedule_step *current = &self->steps[number];
    int count = self->input_count;
    brim_data operands[2];
    for (int side = 0; side < 2; side++) {
        int operand = current->operands[side];
        operands[side] = operand < count ? sliced(self, operand, c->inputs[operand], slice)
                                         : result_of(c, operand - count);
    }
    if (number == count - 2 && !self->delivery) {
        TRY(write_block(c, current->plan, operands, slice));
    } else {
        /* Only a block's sums are still live from an earlier slice. */
        brim_run_options options = {.size = sizeof options,
                                    .beta = &(brim_scalar){c->results[number] != NULL, 0},
                                    .stream = c->options.stream,
                                    .cuda_stream = c->options.cuda_stream,
                                    .progress = c->options.progress,
                                    .progress_data = c->options.progress_data};
        if (!c->results[number])
            TRY(brim_alloc(c->device->pool, current->bytes, c->stream, &c->results[number]));
        TRY(brim_plan_run(current->plan, operands, result_of(c, number), &options));
    }
    for (int side = 0; side < 2; side++)
        if (current->operands[side] >= count)
            TRY(release(c, current->operands[side] - count));
    return BRIM_OK;
}

/* Reports before each slice but the first, and between steps once they add up to some work. */
static brim_status run_reported_step(network_call *c, int number, int64_t slice) {
    const schedule *self = c->schedule;
    if (c->unreported_flops > FLOPS_BETWEEN_REPORTS || (number == 0 && slice > 0)) {
        c->unreported_flops = 0;
        TRY(progress_report(&c->progress, c->done));
    }
    c->step_share = self->steps[number].flops / self->flops;
    TRY(run_step(c, number, slice));
    c->done += c->step_share;
    c->unreported_flops += self->steps[number].flops;
    c->step_share = 0;
    return BRIM_OK;
}

static brim_status run_block(network_call *c, int64_t first_slice) {
    const schedule *self = c->schedule;
    int last = self->input_count - 2;
    if (!c->reads_inputs)
        return write_block(c, self->delivery ? self->delivery : self->steps[last].plan, NULL,
                           first_slice);
    for (int64_t term = 0; term < self->slicing.terms; term++)
        for (int number = 0; number <= last; number++)
            TRY(run_reported_step(c, number, first_slice + term));
    if (!self->delivery)
        return BRIM_OK;
    TRY(write_block(c, self->delivery, (brim_data[]){result_of(c, last)}, first_slice));
    return release(c, last);
}

/* On a GPU every step is given the one stream. Otherwise the steps get the caller's options, so
 * with no device named each of them may still find that a GPU repays its transfers. */
static brim_status run_blocks(network_call *c, brim_stream *borrowed) {
    const schedule *self = c->schedule;
    c->done = 0;
    c->stream = &c->device->default_stream;
    if (device_is_gpu(c->device)) {
        if (c->options.cuda_stream) {
            TRY(stream_borrow(c->device, c->options.cuda_stream, borrowed));
            c->options.stream = borrowed;
            c->options.cuda_stream = NULL;
        }
        if (c->options.stream)
            c->stream = c->options.stream;
        c->options.stream = c->stream;
    }
    c->results = host_calloc(self->input_count - 1, sizeof *c->results);
    if (!c->results)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = BRIM_OK;
    const slicing *slices = &self->slicing;
    for (int64_t slice = 0; slice < slices->slices && status == BRIM_OK; slice += slices->terms)
        status = run_block(c, slice);
    for (int number = 0; number < self->input_count - 1 && status != BRIM_OK; number++)
        CLEAN_UP(status, release(c, number));
    free(c->results);
    if (status == BRIM_OK && (c->has_several_homes || c->first_home != c->device))
        return brim_stream_synchronize(c->stream);
    return status;
}

static const footprint *footprint_of(const brim_plan *plan, int input_count, int operand) {
    const schedule *self = (const schedule *)plan;
    return &self->operands[operand < input_count ? operand : input_count].footprint;
}

/* Places the operands, and turns to a schedule with more slices if this one's intermediates could
 * never fit the device, or `limit` is under the plan's. */
static brim_status place_and_fit(schedule *whole, size_t limit, network_call *c) {
    TRY(place_all(c));
    size_t capacity;
    TRY(room_capacity(c->device, &capacity));
    if (capacity < limit && whole->slicing.peak_bytes > (double)slicing_share(capacity))
        limit = capacity;
    if (limit == whole->plan.memory_limit)
        return BRIM_OK;
    TRY(schedule_within(whole, limit, &c->schedule));
    return place_all(c);
}

static brim_status run_in_the_room_left(schedule *whole, network_call *c, brim_stream *borrowed) {
    for (;;) {
        brim_status status = run_blocks(c, borrowed);
        if (status == BRIM_ERROR_CANCELLED) /* a step's message tells only of its own share */
            return progress_status(&c->progress);
        size_t lower, peak = (size_t)c->schedule->slicing.peak_bytes;
        if (status != BRIM_ERROR_OUT_OF_MEMORY ||
            (c->wrote && c->addend.pointer == c->output.pointer) ||
            !room_below(c->device, peak, &lower) || lower < ROOM_LEAST_BYTES)
            return status;
        TRY(schedule_within(whole, lower, &c->schedule));
        TRY(place_all(c));
    }
}

static brim_status run_on_pointers(brim_plan *plan, const brim_data *inputs, brim_data output,
                                   const brim_run_options *options, size_t limit) {
    schedule *self = (schedule *)plan;
    network_call c;
    TRY(read_call(self, inputs, output, options, &c));
    TRY(place_and_fit(self, limit, &c));
    progress_start(&c.progress, &c.options);
    if (c.options.progress) {
        c.options.progress = report_within_step;
        c.options.progress_data = &c;
    }
    CUcontext previous;
    brim_stream borrowed;
    TRY(device_enter(c.device, &previous));
    return device_leave(c.device, previous, run_in_the_room_left(self, &c, &borrowed));
}

static plan_operands operands_of(const schedule *self) {
    return (plan_operands){self->input_count, footprint_of, run_on_pointers};
}

brim_status schedule_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                         const brim_run_options *options) {
    const schedule *self = (const schedule *)plan;
    network_call c;
    TRY(read_call(self, inputs, output, options, &c));
    if (run_has_buffers(self->input_count, inputs, output, &c.options))
        return run_on_buffers(plan, operands_of(self), inputs, output, &c.options);
    return run_on_pointers(plan, inputs, output, options, plan->memory_limit);
}

/* Where one of the caller's operands lives. `holder` has them all, unless it is NULL. */
static brim_status find_home(const network_call *c, brim_device *holder, brim_data data,
                             brim_device **home) {
    *home = holder ? holder : device_set_cpu(c->schedule->plan.devices);
    if (holder || data.place == BRIM_PLACE_HOST)
        return BRIM_OK;
    return device_set_locate(c->schedule->plan.devices, data.pointer, home);
}

/* Step number input_count - 1 is the delivery. */
static brim_status preview_step(const network_call *c, brim_device *holder, int number,
                                variant **out) {
    const schedule *self = c->schedule;
    int count = self->input_count;
    bool delivers = number == count - 1;
    brim_device *home[OPERAND_COUNT] = {c->device, delivers ? NULL : c->device, NULL, c->device};
    for (int side = 0; side < 2 && !delivers; side++) {
        int operand = self->steps[number].operands[side];
        if (operand < count && c->reads_inputs)
            TRY(find_home(c, holder, holder ? c->output : c->inputs[operand], &home[side]));
    }
    if (number == count - 2 + (self->delivery != NULL)) {
        TRY(find_home(c, holder, c->output, &home[OPERAND_D]));
        if (c->options.beta && is_nonzero(c->options.beta))
            TRY(find_home(c, holder, c->addend, &home[OPERAND_C]));
    } else if (number == count - 2) {
        home[OPERAND_C] = c->device;
    }
    brim_stream *stream = device_is_gpu(c->device) ? &c->device->default_stream : c->options.stream;
    return plan_preview(delivers ? self->delivery : self->steps[number].plan, stream, home, out);
}

static void describe_step(const schedule *self, int number, const variant *chosen, text *out) {
    const schedule_step *current = &self->steps[number];
    text_append(out, "step %d: %d * %d -> %d, %.4g flops, %" PRId64 " elements, ", number,
                current->operands[0], current->operands[1], self->input_count + number,
                current->flops, problem_elements(&current->plan->contraction.problem, OPERAND_D));
    if (variant_tiles(chosen) > 1)
        text_append(out, "%" PRId64 " tiles on %s, ", variant_tiles(chosen),
                    chosen->placement.device->name);
    planned_describe(variant_step(chosen), out);
    text_append(out, "\n");
}

static brim_status describe_steps(const network_call *c, brim_device *holder, size_t *peak,
                                  text *out) {
    const schedule *self = c->schedule;
    int last = self->input_count - 2;
    for (int number = 0; number <= last + (self->delivery != NULL); number++) {
        variant *chosen;
        TRY(preview_step(c, holder, number, &chosen));
        size_t held = number <= last ? self->steps[number].live : self->steps[last].bytes;
        if (chosen->placement.device == c->device)
            held += chosen->peak_bytes;
        else if (chosen->peak_bytes > held)
            held = chosen->peak_bytes;
        *peak = held > *peak ? held : *peak;
        if (number <= last)
            describe_step(self, number, chosen, out);
        variant_destroy(chosen);
    }
    return BRIM_OK;
}

static void describe_whole(const network_call *c, size_t peak, text *out) {
    const slicing *slices = &c->schedule->slicing;
    text_append(out,
                "device: %s\nstrategy: pairwise\nflops: %.6g\npeak memory: %zu bytes\n"
                "slices: %" PRId64 "\n",
                c->device->name, c->schedule->flops, peak, slices->slices);
    for (int i = 0; i < slices->cut_count; i++)
        text_append(out, "sliced: mode %d of input %d, into %" PRId64 " parts of %" PRId64 "\n",
                    slices->cuts[i].mode, slices->cuts[i].input, slices->cuts[i].parts,
                    slices->cuts[i].width);
}

brim_status schedule_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                             const brim_run_options *options, char **explanation) {
    schedule *self = (schedule *)plan;
    network_call c;
    TRY(read_call(self, inputs, output, options, &c));
    if (!explanation)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the explanation is null");
    brim_device *holder = NULL;
    if (inputs && !run_has_buffers(self->input_count, inputs, output, &c.options)) {
        TRY(place_and_fit(self, plan->memory_limit, &c));
    } else {
        TRY(buffers_preview(plan, operands_of(self), inputs, output, &c.options, &c.device,
                            &holder));
        c.device = c.device ? c.device : holder;
    }
    text steps = {0}, out = {0};
    size_t peak = 0;
    brim_status status = describe_steps(&c, holder, &peak, &steps);
    if (status == BRIM_OK) {
        describe_whole(&c, peak, &out);
        out.failed |= steps.failed;
        text_append(&out, "%s", steps.failed ? "" : steps.characters);
        status = text_finish(&out, explanation);
    }
    free(steps.characters);
    return status;
}
