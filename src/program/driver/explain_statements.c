/* The explanation of statements: the totals, each statement's time, and then the nodes in order. */
#include "base/error.h"
#include "base/memory.h"
#include "program/driver/buffers.h"
#include "program/driver/instances.h"

#include <inttypes.h>

typedef struct findings {
    call_cost cost;
    /* Of each statement, and then of the copies that passes have added. */
    struct statement_time {
        double every_run, once;
    } * times;
    text nodes;
} findings;

static void describe_loop(const program *whole, const loop *own, text *out) {
    text_append(out, "loop: the next %d nodes, in %" PRId64 " slices", own->node_count,
                own->slices);
    for (int i = 0; i < own->cut_count; i++) {
        const program_label *label = &whole->labels[own->cuts[i].label];
        text_append(out, "%s %" PRId64 " in parts of %" PRId64, i ? " and" : "; it cuts",
                    label->extent, label->width);
    }
    text_append(out, "\n");
}

/* A node that a pass has added copies one of the caller's values, or to one. */
static void describe_origin(const program *whole, const node *own, text *out) {
    int given = node_storage(whole, own, NODE_RESULT);
    for (int i = 0; i + 1 < own->inner_count; i++) {
        const node *inner = &whole->inner[own->first_inner + i];
        if (inner->step != NONE && inner->step != inner[1].step)
            text_append(out, "line %d, ", whole->listing->statements[inner->step].line);
    }
    if (own->step != NONE)
        text_append(out, "line %d", whole->listing->statements[own->step].line);
    else
        text_append(out, "copy of %s",
                    given_name(whole, value_is_output(whole, given)
                                          ? given
                                          : node_storage(whole, own, NODE_FIRST_INPUT))
                        .text);
}

static brim_status describe_instance(call *self, int number, const node_instance *instance,
                                     void *data) {
    findings *out = data;
    const program *whole = &self->variant->program;
    const node *own = &whole->nodes[number];
    struct statement_time *time =
        &out->times[own->step == NONE ? whole->listing->statement_count : own->step];
    *(own->is_once ? &time->once : &time->every_run) += instance_seconds(whole, number, instance);
    TRY(add_instance_cost(self, number, instance, &out->cost));
    if (instance->placement.short_cuts)
        return BRIM_OK;
    if (own->loop != NONE && whole->loops[own->loop].first_node == number)
        describe_loop(whole, &whole->loops[own->loop], &out->nodes);
    text_append(&out->nodes, "node %d: ", number);
    describe_origin(whole, own, &out->nodes);
    text_append(&out->nodes, "%s%s, %.4g us, %.4g flops, ", own->is_once ? ", once" : "",
                own->runs_aside_after != NONE ? ", beside earlier nodes" : "",
                instance->seconds * 1e6, own->flops);
    if (instance->tiles > 1)
        text_append(&out->nodes, "%" PRId64 " tiles, ", instance->tiles);
    own->kind->describe(instance, &out->nodes);
    text_append(&out->nodes, "\n");
    return out->nodes.failed ? BRIM_ERROR_OUT_OF_MEMORY : BRIM_OK;
}

static void describe_time(struct statement_time time, text *out) {
    if (time.every_run > 0)
        text_append(out, "%10.1f us", time.every_run * 1e6);
    else
        text_append(out, "%13s", time.once > 0 ? "once" : "-");
}

static void describe_whole(const call *self, const findings *parts, text *out) {
    const program *whole = &self->variant->program;
    const program_listing *listing = whole->listing;
    size_t spilled = 0;
    for (const program_value *each = whole->values; each < whole->values + whole->value_count;
         each++)
        spilled += each->kind == VALUE_SPILLED && each->first_node != NONE ? each->bytes : 0;
    text_append(
        out, "device: %s\nstrategy: %s\npredicted: %.4g us\nflops: %.6g\npeak memory: %zu bytes\n",
        self->device->name, whole->is_replayed ? "graph" : "program", parts->cost.seconds * 1e6,
        whole->flops, parts->cost.peak_bytes);
    if (whole->kept_bytes)
        text_append(out, "kept: %zu bytes, made once in %.4g us\n", whole->kept_bytes,
                    parts->cost.once_seconds * 1e6);
    if (spilled)
        text_append(out, "spilled: %zu bytes of temporaries, to the host\n", spilled);
    text_append(out, "statements (\"-\" has joined another, or is not needed):\n");
    for (int number = 0; number < listing->statement_count; number++) {
        const struct listed_statement *own = &listing->statements[number];
        describe_time(parts->times[number], out);
        text_append(out, "  line %d: %.*s\n", own->line, own->length, own->text);
    }
    if (parts->times[listing->statement_count].every_run > 0) {
        describe_time(parts->times[listing->statement_count], out);
        text_append(out, "  copies of inputs and outputs\n");
    }
    text_append(out, "%s", parts->nodes.characters);
}

/* Where the first varying input is, or NULL if it has no data. */
static brim_device *first_input_home(const call *self) {
    const program *source = &self->plan->source;
    for (int input = 0; input < source->input_count; input++)
        if (self->plan->operands[input].is_used && source->values[input].dependence == ON_INPUTS)
            return self->given[input].home;
    return NULL;
}

static brim_status bind_and_place(call *self) {
    const program *source = &self->plan->source;
    brim_device *cpu = device_set_cpu(self->plan->devices), *device = NULL;
    bool lacks_data = false;
    TRY(call_bind_pointers(self));
    if (self->buffers)
        device = self->buffers->gpu;
    for (int operand = 0; operand < program_addend(source); operand++) {
        binding *own = &self->given[operand];
        if (!self->plan->operands[operand].is_used || own->home)
            continue;
        if (self->buffers && call_operand(self, operand).buffer.record)
            own->home = self->buffers->on_host ? cpu : device;
        else if (operand >= source->input_count)
            own->home = first_input_home(self);
        lacks_data |= !own->home && operand < source->input_count;
    }
    if (!device)
        TRY(call_named_device(self, &device));
    if (!device)
        device = call_gpu_with_an_operand(self);
    if (!device && lacks_data)
        TRY(device_set_get(self->plan->devices, "auto", &device));
    for (int operand = 0; operand < program_addend(source); operand++)
        if (self->plan->operands[operand].is_used && !self->given[operand].home)
            self->given[operand].home = device ? device : cpu;
    return call_place(self, device);
}

brim_status call_explain_statements(call *self, text *out) {
    TRY(bind_and_place(self));
    findings parts = {
        .times = host_calloc(self->plan->source.listing->statement_count + 1, sizeof *parts.times)};
    brim_status status =
        parts.times ? call_preview(self, describe_instance, &parts) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        describe_whole(self, &parts, out);
    free(parts.times);
    free(parts.nodes.characters);
    return status;
}
