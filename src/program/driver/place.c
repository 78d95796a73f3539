/* Which device computes a call, under which limit, and so with which variant. */
#include "base/error.h"
#include "base/integer.h"
#include "program/driver/buffers.h"
#include "program/driver/instances.h"
#include "staging/budget.h"
#include "staging/tiling.h"
#include "tensor/type.h"

/* Starting CUDA takes about this long, so shorter work on host data never looks for a GPU. */
static const double WORTH_A_GPU_SECONDS = 0.4;
/* Less work than this never takes that long, so its time is not even predicted. */
static const double WORTH_PREDICTING_FLOPS = 1e8;

brim_status call_named_device(const call *self, brim_device **device) {
    const brim_plan *plan = self->plan;
    const brim_stream *stream = self->options.stream;
    *device = plan->device || !stream ? plan->device : stream->device;
    if (!*device)
        return device_set_preferred(plan->devices, device);
    if (stream && stream->device != *device && device_is_gpu(*device))
        return fail(BRIM_ERROR_ARGUMENT, "the plan is for %s, but the stream is on %s",
                    (*device)->name, stream->device->name);
    return BRIM_OK;
}

brim_device *call_gpu_with_an_operand(const call *self) {
    int count = program_given_count(&self->plan->source),
        operand = program_output(&self->plan->source);
    for (int seen = 0; seen < count; seen++, operand = operand + 1 < count ? operand + 1 : 0)
        if (self->given[operand].home && device_is_gpu(self->given[operand].home))
            return self->given[operand].home;
    return NULL;
}

static brim_status find_staged_operands(call *self) {
    const program *source = &self->plan->source;
    self->is_staged = false;
    for (int operand = 0; operand < program_given_count(source); operand++) {
        const brim_device *home = self->given[operand].home, *device = self->device;
        if (!home || home == device)
            continue;
        self->is_staged = true;
        if (device_is_gpu(device) && device_is_gpu(home) && home->driver != device->driver)
            return fail(BRIM_ERROR_ARGUMENT, "%s is on %s, which %s cannot reach",
                        given_letter(source, operand).text, home->name, device->name);
    }
    return BRIM_OK;
}

/* Tiles, and temporaries that could never fit, are planned for the device's whole capacity and not
 * for what is free. So the result's bits do not depend on the moment, and others may give way. */
static brim_status choose_limit(call *self) {
    size_t allowed = call_allowed_limit(self), temporaries = self->plan->usual->program.peak_bytes;
    self->limit = self->lowered_limit < allowed ? self->lowered_limit : allowed;
    if (!self->is_staged && temporaries == 0)
        return BRIM_OK;
    size_t capacity;
    TRY(budget_capacity(self->device, &capacity));
    if (capacity < self->limit && (self->is_staged || temporaries > temporaries_share(capacity)))
        self->limit = capacity;
    return BRIM_OK;
}

/* The last node writes after every earlier one has read its inputs. So the output needs a stand-in
 * only if it may overlap itself or something that the last node reads, or is written in sections.
 */
static bool needs_stand_in(const call *self) {
    const program *whole = &self->variant->program;
    const node *last = &whole->nodes[whole->node_count - 1];
    bool is_needed =
        self->plan->operands[program_output(whole)].may_overlap_itself || whole->section_slices > 0;
    for (int i = NODE_ADDEND; i < last->operand_count; i++)
        is_needed |= last->operands[i] < program_given_count(whole) &&
                     self->given[last->operands[i]].may_overlap_output;
    return is_needed;
}

static brim_status guard_against_overlap(call *self) {
    const program *source = &self->plan->source;
    const binding *output = &self->given[program_output(source)];
    if (needs_stand_in(self) && output->home == self->device)
        TRY(plan_variant(self->plan, (situation){self->limit, .stand_in = STAND_IN_ON_DEVICE}, NULL,
                         self->listener, &self->variant));
    else if (needs_stand_in(self))
        TRY(plan_variant(
            self->plan, (situation){self->variant->situation.limit, .stand_in = STAND_IN_ELSEWHERE},
            NULL, self->listener, &self->variant));
    /* A second block would read its inputs after the first has been written. */
    const loop *cuts = network_loop(&self->variant->program);
    bool is_written_in_parts = cuts->slices > cuts->block_slices;
    for (int operand = 0; operand < program_given_count(source) && is_written_in_parts; operand++)
        if (self->given[operand].may_overlap_output)
            return fail(BRIM_ERROR_OVERLAP,
                        "the output (at %p) is written in slices, and may overlap %s (at %p)",
                        (void *)output->pointer, operand_name(source->input_count, operand).text,
                        (void *)self->given[operand].pointer);
    return BRIM_OK;
}

/* A retry with very little memory only takes the scratch away, and leaves the temporaries whole. */
static bool usual_variant_fits(const call *self) {
    bool drops_scratch = self->limit == self->lowered_limit && self->limit < BUDGET_LEAST_BYTES;
    size_t share = drops_scratch ? self->limit : temporaries_share(self->limit);
    return self->limit == self->plan->memory_limit ||
           self->plan->usual->program.peak_bytes <= share;
}

/* Trying for memory that was refused would evict what the lower limit keeps, in every run. So that
 * limit stands until the memory is free. */
static brim_status recall_lowered_limit(call *self) {
    brim_plan *plan = self->plan;
    size_t refused = plan->refused_bytes, available;
    if (refused == 0 || self->lowered_limit != SIZE_MAX || !device_is_gpu(self->device))
        return BRIM_OK;
    TRY(budget_free(self->device, &available));
    if (available + plan_held_bytes(plan, self->device) >= refused)
        plan->refused_bytes = 0;
    else
        self->lowered_limit = plan->lowered_limit;
    return BRIM_OK;
}

/* The passes weigh the CPU's chains by its threads. */
static int variant_threads(const call *self) {
    return device_is_gpu(self->device) ? 0 : self->threads;
}

static brim_status place_statements(call *self) {
    brim_plan *plan = self->plan;
    size_t capacity;
    TRY(recall_lowered_limit(self));
    TRY(budget_capacity(self->device, &capacity));
    self->limit = min_size(min_size(self->lowered_limit, call_allowed_limit(self)), capacity);
    for (int operand = 0; operand < program_given_count(&plan->source); operand++)
        self->states[operand].is_elsewhere =
            self->given[operand].home && self->given[operand].home != self->device;
    situation wanted = {
        self->limit,  STAND_IN_NONE,
        self->device, plan->has_constants && !plan->is_as_written && !self->keeps_nothing,
        self->states, variant_threads(self)};
    TRY(plan_variant(plan, wanted, self->inputs, self->listener, &self->variant));
    if (device_is_gpu(self->device))
        self->is_staged = self->variant->program.streams;
    return BRIM_OK;
}

static inline brim_status place_on(call *self, brim_device *device) {
    brim_plan *plan = self->plan;
    self->device = device;
    self->variant = plan->usual;
    TRY(find_staged_operands(self));
    if (program_has_statements(&plan->source))
        return place_statements(self);
    TRY(choose_limit(self));
    if (!usual_variant_fits(self))
        TRY(plan_variant(plan, (situation){.limit = self->limit}, NULL, self->listener,
                         &self->variant));
    bool may_overlap = self->operand_may_overlap_output ||
                       plan->operands[program_output(&plan->source)].may_overlap_itself;
    if (may_overlap)
        return guard_against_overlap(self);
    /* A chain reads its inputs while it writes, and has them all on its device. */
    if (!plan->has_device_variants || self->is_staged || self->input_is_output ||
        !self->reads_inputs)
        return BRIM_OK;
    situation wanted = {self->variant->situation.limit, .device = device,
                        .threads = variant_threads(self)};
    return plan_variant(plan, wanted, NULL, self->listener, &self->variant);
}

static brim_status predict_on(call *self, brim_device *device, double *seconds) {
    call_cost cost = {0};
    TRY(place_on(self, device));
    TRY(call_preview(self, add_instance_cost, &cost));
    *seconds = cost.seconds;
    return BRIM_OK;
}

/* Infinite if the GPU cannot do the work. */
static brim_status predict_on_gpu(call *self, brim_device *gpu, double *seconds) {
    const cuda_compiler *compiler;
    *seconds = INFINITY;
    brim_status status = device_compiler(gpu, &compiler);
    if (status == BRIM_OK)
        status = predict_on(self, gpu, seconds);
    return status == BRIM_ERROR_UNAVAILABLE || gpu_may_give_way(status) ? BRIM_OK : status;
}

/* Of the varying inputs and the outputs, without repeats by a stride of 0. */
static double bytes_to_move(const program *source) {
    double total = 0;
    for (int number = 0; number < program_addend(source); number++) {
        bool is_constant =
            number < source->input_count && source->values[number].dependence == ON_CONSTANTS;
        double bytes = is_constant ? 0 : type_size(source->values[number].type);
        const brim_blocks *blocks = source->values[number].blocks;
        bytes *= blocks ? (double)blocks->elements : 1;
        for (int i = 0; i < source->values[number].rank && !blocks; i++) {
            const value_mode *mode = &value_modes(source, number)[i];
            bytes *= mode->stride ? (double)source->labels[mode->label].extent : 1;
        }
        total += bytes;
    }
    return total;
}

/* Chooses the first GPU if that should finish before the CPU, transfers included. */
static brim_status compare_devices(call *self, brim_device **chosen) {
    double cpu_seconds, gpu_seconds;
    TRY(predict_on(self, *chosen, &cpu_seconds));
    if (cpu_seconds < WORTH_A_GPU_SECONDS ||
        cpu_seconds < bytes_to_move(&self->plan->source) / tiling_link_rate())
        return BRIM_OK;
    brim_device *gpu;
    brim_status status = device_set_get(self->plan->devices, "auto", &gpu);
    if (status != BRIM_OK || !device_is_gpu(gpu))
        return gpu_may_give_way(status) ? BRIM_OK : status;
    TRY(predict_on_gpu(self, gpu, &gpu_seconds));
    if (gpu_seconds < cpu_seconds)
        *chosen = gpu;
    return BRIM_OK;
}

/* Which device is quicker depends on the CPU's threads. */
static void forget_stale_comparisons(const call *self) {
    brim_plan *plan = self->plan;
    if (plan->compared_threads == self->threads)
        return;
    plan->device_for_host_data = plan->quicker_gpu = plan->slower_gpu = NULL;
    plan->compared_threads = self->threads;
}

brim_status call_is_quicker_on(call *self, brim_device *gpu, bool *is_quicker) {
    brim_plan *plan = self->plan;
    forget_stale_comparisons(self);
    *is_quicker = plan->quicker_gpu == gpu;
    if (*is_quicker || plan->slower_gpu == gpu || plan->strategy || !self->reads_inputs ||
        gpu->fatal_error || device_is_inherited(gpu))
        return BRIM_OK;
    double cpu_seconds, gpu_seconds;
    brim_device *cpu = device_set_cpu(plan->devices);
    call_bind_to(self, cpu);
    TRY(predict_on(self, cpu, &cpu_seconds));
    TRY(predict_on_gpu(self, gpu, &gpu_seconds));
    *is_quicker = gpu_seconds < cpu_seconds;
    *(*is_quicker ? &plan->quicker_gpu : &plan->slower_gpu) = gpu;
    return BRIM_OK;
}

static brim_status choose_for_host_data(call *self, brim_device **chosen) {
    brim_plan *plan = self->plan;
    *chosen = device_set_cpu(plan->devices);
    if (plan->usual->program.flops < WORTH_PREDICTING_FLOPS || plan->strategy ||
        !self->reads_inputs || self->stays_on_cpu)
        return BRIM_OK;
    forget_stale_comparisons(self);
    brim_device *known = plan->device_for_host_data;
    if (known) {
        *chosen = known;
    } else {
        TRY(compare_devices(self, chosen));
        plan->device_for_host_data = *chosen;
    }
    self->gpu_is_optional = device_is_gpu(*chosen);
    return BRIM_OK;
}

/* A range counts the slices of the plan's own cuts, and so cannot run with finer ones. */
static brim_status check_cuts_stand(const call *self) {
    const program *usual = &self->plan->usual->program, *placed = &self->variant->program;
    for (int label = 0; label < usual->label_count; label++)
        if (placed->labels[label].width != usual->labels[label].width)
            return fail(BRIM_ERROR_OUT_OF_MEMORY,
                        "a range of slices needs the plan's own cuts, whose intermediates take %zu "
                        "bytes, but %s allows only %zu; make the plan with a lower memory limit",
                        usual->peak_bytes, self->device->name, temporaries_share(self->limit));
    return BRIM_OK;
}

brim_status call_place(call *self, brim_device *device) {
    self->gpu_is_optional = false;
    if (!device)
        TRY(call_named_device(self, &device));
    if (!device)
        device = call_gpu_with_an_operand(self);
    if (!device)
        TRY(choose_for_host_data(self, &device));
    TRY(place_on(self, device));
    return self->options.slices ? check_cuts_stand(self) : BRIM_OK;
}
