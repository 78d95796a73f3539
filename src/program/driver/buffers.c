#include "program/driver/buffers.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "staging/budget.h"

/* As call_operand(), but all zeros for an operand that the call does not touch. */
static brim_data used_operand(const call *self, int operand) {
    const program *source = &self->plan->source;
    bool is_used = operand < source->input_count
                       ? self->reads_inputs && self->inputs
                       : operand < program_addend(source) || self->reads_addend;
    return is_used && self->plan->operands[operand].is_used ? call_operand(self, operand)
                                                            : (brim_data){0};
}

static brim_status list_uses(const call *self, held_buffers *held) {
    const program *source = &self->plan->source;
    brim_data addend = self->options.addend;
    bool adds_to_output = self->reads_addend && !addend.pointer && !addend.buffer.record;
    for (int operand = 0; operand < program_given_count(source); operand++) {
        brim_data data = used_operand(self, operand);
        if (!data.buffer.record)
            continue;
        brim_access access = !value_is_output(source, operand) ? BRIM_READ
                             : adds_to_output                  ? BRIM_READ_WRITE
                                                               : BRIM_WRITE;
        held->use_of[operand] = held->use_count;
        brim_status status = buffer_use_for(data, &self->plan->operands[operand].footprint, access,
                                            &held->uses[held->use_count++]);
        if (status != BRIM_OK)
            return fail_within(status, "%s", given_name(source, operand).text);
    }
    return BRIM_OK;
}

/* The GPU on which an operand lives, the output's first. If there is none, a GPU that has evicted
 * one takes the work back, unless the CPU would finish first. */
static brim_status find_gpu(call *self, brim_device **gpu) {
    const program *source = &self->plan->source;
    int count = program_given_count(source);
    brim_device *former = NULL;
    for (int i = 0; i < count; i++) {
        brim_data data = used_operand(self, (program_output(source) + i) % count);
        brim_device *evicted_from = NULL;
        *gpu = NULL;
        if (data.buffer.record)
            TRY(buffer_whereabouts(data.buffer, gpu, &evicted_from));
        else if (data.pointer && data.place != BRIM_PLACE_HOST)
            TRY(device_set_locate(self->plan->devices, data.pointer, gpu));
        if (*gpu && device_is_gpu(*gpu) && (*gpu)->set == self->plan->devices)
            return BRIM_OK;
        if (!former && evicted_from && evicted_from->set == self->plan->devices)
            former = evicted_from;
    }
    bool is_quicker = false;
    if (former && !self->options.cuda_stream)
        TRY(call_is_quicker_on(self, former, &is_quicker));
    *gpu = is_quicker ? former : NULL;
    return BRIM_OK;
}

/* Bringing buffers to the GPU counts against a memory limit, and may take up to half of it. */
static brim_status choose_holder(call *self, held_buffers *held) {
    brim_device *device;
    held->on_host = true; /* find_gpu() predicts times for that */
    TRY(call_named_device(self, &device));
    if (!device)
        TRY(find_gpu(self, &device));
    if (!device || !device_is_gpu(device))
        return BRIM_OK;
    held->gpu = device;
    size_t capacity, total, missing, limit = self->plan->memory_limit;
    TRY(buffers_measure(held->uses, held->use_count, device, &total, &missing));
    TRY(budget_capacity(device, &capacity));
    held->on_host = missing > 0 && (missing > limit / 2 || total > capacity);
    for (int i = 0; i < held->use_count && missing > 0 && limit != SIZE_MAX; i++) {
        size_t absent;
        TRY(buffers_measure(&held->uses[i], 1, device, &total, &absent));
        held->is_brought[i] = absent > 0 && !held->on_host;
    }
    held->limit_on_gpu = missing > 0 && limit != SIZE_MAX ? limit / 2 : limit;
    return BRIM_OK;
}

brim_status buffers_open(call *self) {
    size_t count = program_given_count(&self->plan->source);
    held_buffers *held =
        host_calloc(1, sizeof *held + count * (sizeof *held->uses + sizeof(int) + sizeof(bool)));
    if (!(self->buffers = held))
        return BRIM_ERROR_OUT_OF_MEMORY;
    held->use_of = (int *)(held->uses + count);
    held->is_brought = (bool *)(held->use_of + count);
    TRY(list_uses(self, held));
    return choose_holder(self, held);
}

/* The GPU's context is current. From here on the call has a stream there, which names the GPU. */
static brim_status choose_stream(call *self, brim_stream **holding) {
    held_buffers *held = self->buffers;
    brim_run_options *options = &self->options;
    if (options->cuda_stream) {
        TRY(stream_borrow(held->gpu, options->cuda_stream, &held->borrowed));
        options->stream = &held->borrowed;
        options->cuda_stream = NULL;
    } else if (!options->stream) {
        options->stream = &held->gpu->default_stream;
    }
    bool captured = false;
    if (held->on_host)
        TRY(stream_is_captured(options->stream, &captured));
    else
        *holding = options->stream;
    return captured ? fail(BRIM_ERROR_UNSUPPORTED, "buffers cannot be captured in a graph")
                    : BRIM_OK;
}

/* Streaming from the host may take the whole limit, so what an earlier attempt brought must go. */
static brim_status evict_what_was_brought(held_buffers *held) {
    for (int i = 0; i < held->use_count && held->on_host; i++) {
        if (held->is_brought[i])
            TRY(buffer_evict(held->uses[i].buffer, held->gpu));
        held->is_brought[i] = false;
    }
    return BRIM_OK;
}

brim_status buffers_hold(call *self, brim_status (*attempt)(void *self)) {
    held_buffers *held = self->buffers;
    brim_device *cpu = device_set_cpu(self->plan->devices), *device = held->gpu ? held->gpu : cpu;
    brim_stream *holding = &cpu->default_stream;
    CUcontext previous;
    held->was_crowded = false;
    TRY(evict_what_was_brought(held));
    TRY(device_enter(device, &previous));
    brim_status status = held->gpu ? choose_stream(self, &holding) : BRIM_OK;
    if (status == BRIM_OK)
        status = buffers_operate_once(held->uses, held->use_count, holding, held->alone, attempt,
                                      self, &held->was_crowded);
    return device_leave(device, previous, status);
}

brim_data buffers_held_data(const call *self, int operand) {
    const held_buffers *held = self->buffers;
    char *start = held->uses[held->use_of[operand]].pointer;
    return (brim_data){.pointer = start + call_operand(self, operand).offset,
                       .place = held->on_host ? BRIM_PLACE_HOST : BRIM_PLACE_UNKNOWN};
}
