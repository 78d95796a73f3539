/* Runs every step of a network, once for each slice. */
#include "base/error.h"
#include "base/memory.h"
#include "contract/room.h"
#include "einsum/network_call.h"

#include <brim/pool.h>
#include <math.h>

static const double FLOPS_BETWEEN_REPORTS = 1e7;
/* However small, a step may have to be planned. */
static const double LEAST_FLOPS_OF_A_STEP = 1.5e5;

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
    options.addend = sliced(self, self->input_count, c->addend, slice);
    return plan_run_part(plan, inputs, sliced(self, self->input_count, c->output, slice), &options,
                         c->input_is_output, &c->committed);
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
        int64_t terms = self->slicing.terms;
        bool adds = c->results[number] && slice % terms % sum_group_terms(terms) > 0;
        brim_run_options options = {.size = sizeof options,
                                    .beta = &(brim_scalar){adds, 0},
                                    .stream = c->options.stream,
                                    .cuda_stream = c->options.cuda_stream,
                                    .progress = c->options.progress,
                                    .progress_data = c->options.progress_data};
        if (!c->results[number])
            TRY(brim_alloc(c->device->pool, current->bytes, c->stream, &c->results[number]));
        TRY(plan_run_part(current->plan, operands, result_of(c, number), &options, false, NULL));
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
    c->unreported_flops += fmax(self->steps[number].flops, LEAST_FLOPS_OF_A_STEP);
    c->step_share = 0;
    return BRIM_OK;
}

/* Where a block's sums end up. */
static brim_data total_of(const network_call *c) {
    int last = c->schedule->input_count - 2;
    brim_data total = result_of(c, last);
    if (c->schedule->add_group)
        total.pointer = (char *)total.pointer + c->schedule->steps[last].bytes / 2;
    return total;
}

static brim_status add_group(const network_call *c, int64_t term) {
    const schedule *self = c->schedule;
    brim_run_options options = {.size = sizeof options,
                                .beta =
                                    &(brim_scalar){term >= sum_group_terms(self->slicing.terms), 0},
                                .stream = c->stream};
    brim_data sums = result_of(c, self->input_count - 2);
    return plan_run_part(self->add_group, &sums, total_of(c), &options, false, NULL);
}

static brim_status run_block(network_call *c, int64_t first_slice) {
    const schedule *self = c->schedule;
    int last = self->input_count - 2;
    if (!c->reads_inputs)
        return write_block(c, self->delivery ? self->delivery : self->steps[last].plan, NULL,
                           first_slice);
    for (int64_t term = 0; term < self->slicing.terms; term++) {
        for (int number = 0; number <= last; number++)
            TRY(run_reported_step(c, number, first_slice + term));
        if (sum_ends_group(term, self->slicing.terms))
            TRY(add_group(c, term));
    }
    if (!self->delivery)
        return BRIM_OK;
    TRY(write_block(c, self->delivery, (brim_data[]){total_of(c)}, first_slice));
    return release(c, last);
}

/* On a GPU every step is given the one stream. Otherwise the steps get the caller's options, so
 * with no device named each of them may still find that a GPU repays its transfers. */
static brim_status run_blocks(network_call *c) {
    const schedule *self = c->schedule;
    c->done = 0;
    c->stream = &c->device->default_stream;
    if (device_is_gpu(c->device)) {
        if (c->options.cuda_stream) {
            TRY(stream_borrow(c->device, c->options.cuda_stream, &c->borrowed));
            c->options.stream = &c->borrowed;
            c->options.cuda_stream = NULL;
        }
        if (c->options.stream)
            c->stream = c->options.stream;
        c->options.stream = c->stream;
    }
    bool waits = c->has_several_homes || c->first_home != c->device;
    if (waits)
        TRY(refuse_capture(c->stream));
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
    return status == BRIM_OK && waits ? brim_stream_synchronize(c->stream) : status;
}

static brim_status run_in_the_room_left(schedule *whole, network_call *c) {
    for (;;) {
        brim_status status = run_blocks(c);
        if (status == BRIM_ERROR_CANCELLED) /* a step's message tells only of its own share */
            TRY(progress_status(&c->progress));
        size_t lower, peak = (size_t)c->schedule->slicing.peak_bytes;
        if (status != BRIM_ERROR_OUT_OF_MEMORY || c->committed ||
            !room_below(c->device, peak, &lower) ||
            lower < (c->gpu_is_optional ? ROOM_LEAST_BY_CHOICE : ROOM_LEAST_BYTES))
            return status;
        TRY(network_call_tighten(whole, lower, c));
    }
}

static brim_status place_and_run(schedule *whole, size_t limit, network_call *c) {
    TRY(network_call_place(whole, limit, c));
    CUcontext previous;
    TRY(device_enter(c->device, &previous));
    return device_leave(c->device, previous, run_in_the_room_left(whole, c));
}

static brim_status run_on_pointers(brim_plan *plan, const brim_data *inputs, brim_data output,
                                   const brim_run_options *options, size_t limit) {
    schedule *self = (schedule *)plan;
    network_call c;
    TRY(network_call_read(self, inputs, output, options, &c));
    progress_start(&c.progress, c.options.progress, c.options.progress_data, &c.committed);
    if (c.options.progress) {
        c.options.progress = report_within_step;
        c.options.progress_data = &c;
    }
    brim_status status = place_and_run(self, limit, &c);
    if (!c.gpu_is_optional || !plan_may_stay_on_cpu(status) || c.committed)
        return status;
    c.schedule = self;
    c.device = device_set_cpu(plan->devices);
    c.options.stream = NULL;
    c.gpu_is_optional = false;
    return place_and_run(self, limit, &c);
}

static const footprint *footprint_of(const brim_plan *plan, int input_count, int operand) {
    const schedule *self = (const schedule *)plan;
    return &self->operands[operand < input_count ? operand : input_count].footprint;
}

plan_operands schedule_operands(const schedule *self) {
    return (plan_operands){self->input_count, footprint_of, run_on_pointers};
}

brim_status schedule_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                         const brim_run_options *options) {
    const schedule *self = (const schedule *)plan;
    network_call c;
    TRY(network_call_read(self, inputs, output, options, &c));
    if (run_has_buffers(self->input_count, inputs, output, &c.options))
        return run_on_buffers(plan, schedule_operands(self), inputs, output, &c.options);
    return run_on_pointers(plan, inputs, output, options, plan->memory_limit);
}
