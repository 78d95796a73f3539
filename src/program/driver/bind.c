/* Reading a call's arguments. A tiny plan spends much of its time here, hence the `inline`s. */
#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/workers.h"
#include "buffer/buffer.h"
#include "device/route.h"
#include "program/driver/buffers.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <inttypes.h>

static inline brim_status read_scalar(const brim_scalar *given, const char *name, brim_type compute,
                                      brim_scalar *out) {
    if (!given)
        return BRIM_OK;
    if (given->imag != 0 && !type_is_complex(compute))
        return fail(BRIM_ERROR_ARGUMENT, "%s has the imaginary part %g, but every operand is real",
                    name, given->imag);
    *out = *given;
    return BRIM_OK;
}

/* A range of all the slices is dropped, and one of none is an alpha of 0. */
static brim_status read_slice_range(call *self) {
    brim_slice_range range = *self->options.slices;
    int64_t slices = brim_plan_slice_count(self->plan);
    if (program_has_statements(&self->plan->source))
        return fail(BRIM_ERROR_ARGUMENT, "a program takes no range of slices");
    if (range.first < 0 || range.count < 0 || range.count > slices - range.first)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the range has %" PRId64 " slices from number %" PRId64
                    " on, but the plan has slices 0 to %" PRId64,
                    range.count, range.first, slices - 1);
    if (range.count == 0)
        self->alpha = (brim_scalar){0, 0};
    if (range.count == slices || scalar_is_zero(self->alpha))
        self->options.slices = NULL;
    return BRIM_OK;
}

static inline brim_status read_options(call *self, const brim_run_options *given) {
    const program *source = &self->plan->source;
    const brim_run_options *options = &self->options;
    TRY(options_read(&self->options, sizeof self->options, given, "brim_run_options"));
    if (options->stream && options->cuda_stream)
        return fail(BRIM_ERROR_ARGUMENT, "give either stream or cuda_stream, not both");
    if (options->stream && options->stream->device->set != self->plan->devices)
        return fail(BRIM_ERROR_ARGUMENT, "the stream and the plan belong to different contexts");
    self->alpha = (brim_scalar){1, 0};
    self->beta = (brim_scalar){0, 0};
    if (program_has_statements(source) &&
        (options->alpha || options->beta || options->addend.pointer ||
         options->addend.buffer.record))
        return fail(BRIM_ERROR_ARGUMENT,
                    "a program takes no alpha, beta or addend; write those in its statements");
    TRY(read_scalar(options->alpha, "alpha", source->compute, &self->alpha));
    TRY(read_scalar(options->beta, "beta", source->compute, &self->beta));
    if (options->slices)
        TRY(read_slice_range(self));
    if (!source->reads_inputs)
        self->alpha = (brim_scalar){0, 0};
    self->reads_inputs = !scalar_is_zero(self->alpha);
    self->reads_addend = !scalar_is_zero(self->beta);
    return BRIM_OK;
}

static inline void follow_route(call *self) {
    const brim_plan *plan = self->plan;
    brim_stream *routed = self->options.stream || self->options.cuda_stream ? NULL : route_stream();
    self->is_routed = routed && routed->device->set == plan->devices &&
                      (!plan->device || plan->device == routed->device);
    if (self->is_routed)
        self->options.stream = routed;
}

static inline bool has_buffers(const call *self) {
    bool found = self->options.addend.buffer.record;
    for (int i = 0; i < self->plan->source.output_count; i++)
        found |= self->outputs[i].buffer.record != NULL;
    for (int i = 0; self->inputs && i < self->plan->source.input_count; i++)
        found |= self->inputs[i].buffer.record != NULL;
    return found;
}

/* Fields are set one by one, since clearing the whole struct would be much of a tiny run. */
brim_status call_open(call *self, brim_plan *plan, const brim_data *inputs,
                      const brim_data *outputs, const brim_run_options *options) {
    self->plan = plan;
    self->inputs = plan && plan->source.reads_inputs ? inputs : NULL;
    self->outputs = outputs;
    self->states = NULL;
    self->listener = NULL;
    self->buffers = NULL;
    self->planner = (planner){0};
    self->threads = workers_hold_count();
    self->lowered_limit = SIZE_MAX;
    self->stays_on_cpu = self->keeps_nothing = self->committed = false;
    self->given = self->few_bindings;
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the plan is null");
    TRY(device_set_check_open(plan->devices));
    TRY(read_options(self, options));
    follow_route(self);
    if (self->options.progress) {
        self->listener = &self->own_listener;
        progress_start(self->listener, self->options.progress, self->options.progress_data,
                       &self->committed);
    }
    int count = program_given_count(&plan->source);
    if (count > FEW_BINDINGS && !(self->given = host_calloc(count, sizeof *self->given)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (program_has_statements(&plan->source) &&
        !(self->states = host_calloc(count, sizeof *self->states)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    return plan->usual && has_buffers(self) ? buffers_open(self) : BRIM_OK;
}

void call_close(call *self) {
    workers_release_count();
    if (self->planner.buckets)
        planner_release(&self->planner);
    if (self->given != self->few_bindings)
        free(self->given);
    if (self->buffers)
        free(self->buffers);
    if (self->states)
        free(self->states);
}

static brim_status refuse_data(const call *self, int operand, const brim_data *data) {
    brim_type type = self->plan->source.values[operand].type;
    short_name name = given_letter(&self->plan->source, operand);
    if (!data->pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer to %s is null", name.text);
    if (data->offset)
        return offset_without_buffer(name.text, data->offset);
    if ((uintptr_t)data->pointer % (uintptr_t)type_alignment(type))
        return fail(BRIM_ERROR_ARGUMENT,
                    "the pointer to %s, %p, is not aligned to the %d bytes of %s", name.text,
                    data->pointer, type_alignment(type), brim_type_name(type));
    return fail(BRIM_ERROR_ARGUMENT, "%s has place %d, which is not a brim_place", name.text,
                (int)data->place);
}

static brim_status refuse_overlap(const call *self, int operand) {
    int input_count = self->plan->source.input_count, output = program_output(&self->plan->source);
    return fail(BRIM_ERROR_OVERLAP, "%s (at %p) overlaps %s (at %p); %s",
                operand_letter(input_count, output).text, (void *)self->given[output].pointer,
                operand_letter(input_count, operand).text, (void *)self->given[operand].pointer,
                operand > output ? "it must be the output exactly, or apart from it"
                                 : "write the result somewhere else, unless that input is the "
                                   "output exactly and no label is summed");
}

static inline overlap operands_overlap(const call *self, int first, int second) {
    const program *source = &self->plan->source;
    const plan_operand *known = self->plan->operands;
    const char *pointer = self->given[first].pointer, *other = self->given[second].pointer;
    if (!source->has_blocks)
        return overlap_between(pointer, &known[first].footprint, other, &known[second].footprint);
    return blocks_overlap_between(
        (placed_tensor){pointer, source->values[first].blocks, &known[first].footprint},
        (placed_tensor){other, source->values[second].blocks, &known[second].footprint});
}

/* A sparse node cannot write over its input, so an input that is the output needs a stand-in. */
static inline brim_status check_apart_from_output(call *self, int operand) {
    const plan_operand *known = self->plan->operands;
    int output = program_output(&self->plan->source);
    binding *own = &self->given[operand];
    bool is_exact = own->pointer == self->given[output].pointer && known[operand].may_be_output;
    if (is_exact && (operand > output || !self->plan->source.has_blocks)) {
        *(operand > output ? &self->addend_is_output : &self->input_is_output) = true;
        return BRIM_OK;
    }
    overlap found = is_exact ? OVERLAP_UNDECIDED : operands_overlap(self, operand, output);
    if (found == OVERLAP_UNDECIDED)
        self->operand_may_overlap_output = own->may_overlap_output = true;
    return found == OVERLAP_YES ? refuse_overlap(self, operand) : BRIM_OK;
}

static inline __attribute__((always_inline)) brim_status bind_operand(call *self, int operand,
                                                                      const brim_data *data) {
    const brim_plan *plan = self->plan;
    brim_data held;
    if (data->buffer.record) {
        held = buffers_held_data(self, operand);
        data = &held;
    }
    uintptr_t misalignment = (uintptr_t)type_alignment(plan->source.values[operand].type) - 1;
    if (!data->pointer || data->offset || (uintptr_t)data->pointer & misalignment ||
        (data->place != BRIM_PLACE_UNKNOWN && data->place != BRIM_PLACE_HOST))
        return refuse_data(self, operand, data);
    binding *own = &self->given[operand];
    own->pointer = data->pointer;
    own->may_overlap_output = false;
    if (data->place != BRIM_PLACE_HOST && self->memory == MEMORY_UNKNOWN)
        self->memory = process_has_only_host_memory() ? MEMORY_ALL_HOST : MEMORY_MIXED;
    if (data->place != BRIM_PLACE_HOST && self->memory == MEMORY_MIXED)
        return device_set_examine(plan->devices, data->pointer, &own->home,
                                  &self->has_pinned_operand);
    own->home = device_set_cpu(plan->devices);
    return BRIM_OK;
}

static inline bool is_given(brim_data data) {
    return data.pointer || data.buffer.record;
}

static brim_status bind_addend(call *self) {
    int addend = program_addend(&self->plan->source);
    if (is_given(self->options.addend)) {
        TRY(bind_operand(self, addend, &self->options.addend));
        return check_apart_from_output(self, addend);
    }
    if (!self->plan->operands[addend].may_be_output)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the pointer to C is null, but beta is not 0 and C is not laid out as D");
    self->given[addend] = self->given[program_output(&self->plan->source)];
    self->addend_is_output = true;
    return BRIM_OK;
}

static inline void clear_findings(call *self) {
    self->addend_is_output = self->input_is_output = self->has_pinned_operand = false;
    self->memory = MEMORY_UNKNOWN;
    self->operand_may_overlap_output = false;
}

static inline brim_status check_writable(const call *self, int output, const brim_data *data) {
    if (data->pointer && buffer_loan_at(data->pointer).is_read_only)
        return fail(BRIM_ERROR_ARGUMENT,
                    "%s (at %p) is in a buffer that is held only for reading; acquire it "
                    "with BRIM_READ_WRITE",
                    given_name(&self->plan->source, output).text, data->pointer);
    return BRIM_OK;
}

static bool is_laid_out_alike(const program *source, int first, int second) {
    bool is_alike = source->values[first].type == source->values[second].type &&
                    source->values[first].rank == source->values[second].rank;
    for (int i = 0; i < source->values[first].rank && is_alike; i++) {
        const value_mode *own = &value_modes(source, first)[i],
                         *other = &value_modes(source, second)[i];
        is_alike = own->stride == other->stride &&
                   source->labels[own->label].extent == source->labels[other->label].extent;
    }
    return is_alike;
}

/* An output that may overlap an input is written last, from a temporary. */
static brim_status check_output_apart(call *self, int output, int other) {
    const program *source = &self->plan->source;
    char *pointer = self->given[output].pointer, *other_pointer = self->given[other].pointer;
    overlap found = other_pointer ? operands_overlap(self, other, output) : OVERLAP_NO;
    bool is_input = other < source->input_count;
    if (found == OVERLAP_YES && (!is_input || source->values[other].dependence == ON_CONSTANTS))
        return fail(BRIM_ERROR_OVERLAP, "%s (at %p) overlaps %s (at %p)%s",
                    given_name(source, output).text, (void *)pointer,
                    given_name(source, other).text, (void *)other_pointer,
                    is_input ? ", which is a constant" : "");
    if (!is_input || found == OVERLAP_NO)
        return BRIM_OK;
    given_state *own = &self->states[output];
    bool is_exact =
        !own->overlaps && pointer == other_pointer && is_laid_out_alike(source, output, other);
    own->exact_input = is_exact ? other : NONE;
    own->overlaps = self->states[other].overlaps = true;
    return BRIM_OK;
}

/* An operand that no node uses may have no data. */
static brim_status bind_statements(call *self, bool needs_data) {
    const program *source = &self->plan->source;
    clear_findings(self);
    for (int operand = 0; operand < program_given_count(source); operand++) {
        brim_data data = call_operand(self, operand);
        self->given[operand] = (binding){0};
        self->states[operand].overlaps = self->plan->operands[operand].may_overlap_itself;
        self->states[operand].exact_input = NONE;
        if (!self->plan->operands[operand].is_used || !(needs_data || data.pointer))
            continue;
        TRY(bind_operand(self, operand, &data));
        if (operand < source->input_count)
            continue;
        TRY(check_writable(self, operand, &data));
        for (int other = 0; other < operand; other++)
            TRY(check_output_apart(self, operand, other));
    }
    return BRIM_OK;
}

brim_status call_bind_pointers(call *self) {
    return bind_statements(self, false);
}

brim_status call_bind(call *self) {
    const program *source = &self->plan->source;
    if (program_has_statements(source))
        return bind_statements(self, true);
    clear_findings(self);
    TRY(bind_operand(self, program_output(source), self->outputs));
    TRY(check_writable(self, program_output(source), self->outputs));
    self->given[program_addend(source)] = (binding){0};
    if (self->reads_addend)
        TRY(bind_addend(self));
    if (self->reads_inputs && !self->inputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
    for (int input = 0; input < source->input_count; input++) {
        if (!self->reads_inputs) {
            self->given[input] = (binding){0};
            continue;
        }
        TRY(bind_operand(self, input, &self->inputs[input]));
        TRY(check_apart_from_output(self, input));
    }
    return BRIM_OK;
}

static bool is_same_data(brim_data first, brim_data second) {
    return first.pointer == second.pointer && first.buffer.record == second.buffer.record &&
           first.offset == second.offset;
}

void call_bind_to(call *self, brim_device *holder) {
    const program *source = &self->plan->source;
    int output = program_output(source), addend = program_addend(source);
    clear_findings(self);
    for (int operand = 0; operand <= addend && program_has_statements(source); operand++)
        self->given[operand] =
            (binding){.home = self->plan->operands[operand].is_used ? holder : NULL};
    if (program_has_statements(source))
        return;
    for (int input = 0; input < source->input_count; input++) {
        self->given[input] = (binding){.home = self->reads_inputs ? holder : NULL};
        self->input_is_output |= self->reads_inputs && self->inputs &&
                                 self->plan->operands[input].may_be_output &&
                                 is_same_data(self->inputs[input], *self->outputs);
    }
    self->given[output] = (binding){.home = holder};
    self->given[addend] = (binding){.home = self->reads_addend ? holder : NULL};
    self->addend_is_output =
        self->reads_addend && self->plan->operands[addend].may_be_output &&
        (!is_given(self->options.addend) || is_same_data(self->options.addend, *self->outputs));
}
