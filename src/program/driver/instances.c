#include "program/driver/instances.h"

#include "base/error.h"
#include "base/integer.h"
#include "staging/budget.h"
#include "tensor/type.h"

#include <string.h>

enum { NODES_BETWEEN_POLLS = 16 };

uintptr_t part_offset_bits(const program *whole, int number) {
    uintptr_t bits = 0;
    for (int i = 0; i < whole->values[number].rank; i++) {
        const value_mode *mode = &value_modes(whole, number)[i];
        const program_label *label = &whole->labels[mode->label];
        if (value_mode_cut(whole, number, i) != NONE)
            bits |=
                (uintptr_t)(label->width * mode->stride * type_size(whole->values[number].type));
    }
    return bits;
}

static bool is_tuned(const call *self) {
    return self->plan->tuning != BRIM_TUNING_NONE && device_is_gpu(self->device);
}

node_request call_node_request(call *self, int number, const placement *where) {
    const program *whole = &self->variant->program;
    /* Tuning changes a solution, so a tuned plan's nodes share none. */
    return (node_request){whole, &whole->nodes[number], where,
                          is_tuned(self) ? NULL : &self->planner,
                          whole->nodes[number].takes_strategy ? self->plan->strategy : NULL};
}

static brim_status plan_instance(const node_request *request, node_instance **made) {
    TRY(request->node->kind->plan(request, made));
    placement *own = &(*made)->placement;
    memcpy(own, request->where,
           offsetof(placement, operands) + request->node->operand_count * sizeof *own->operands);
    return BRIM_OK;
}

static brim_status tune_instance(const call *self, const node_request *request,
                                 const node_arguments *arguments, node_instance *made) {
    if (!arguments && self->plan->tuning == BRIM_TUNING_MEASURE)
        return BRIM_OK;
    node_arguments heard = arguments ? *arguments : (node_arguments){0};
    heard.progress = self->listener;
    brim_status status = request->node->kind->tune(made, request, self->plan->tuning, &heard);
    /* Slices, or a limit that Brim lowered by itself, can leave too little memory to measure in. */
    bool is_optional =
        node_loop(request->program, request->node)->slices > 1 || self->lowered_limit != SIZE_MAX;
    return status == BRIM_ERROR_OUT_OF_MEMORY && is_optional ? BRIM_OK : status;
}

brim_status call_add_instance(call *self, int number, const placement *where,
                              const node_arguments *arguments, const node_instance **added) {
    node_request request = call_node_request(self, number, where);
    node_instance *made;
    TRY(plan_instance(&request, &made));
    brim_status status = request.node->kind->prepare(made);
    if (status == BRIM_OK && is_tuned(self) && request.node->step != NONE &&
        request.node->kind->tune)
        status = tune_instance(self, &request, arguments, made);
    if (status == BRIM_OK)
        *added = plan_keep_instance(self->plan, self->variant, number, made);
    else
        request.node->kind->destroy(made);
    return status;
}

static brim_status preview_instance(call *self, int number, uint64_t short_cuts,
                                    instance_visitor visit, void *data) {
    const node *own = &self->variant->program.nodes[number];
    placement where;
    place_node(self, own, short_cuts, own->operands[NODE_ADDEND] != NONE, &where);
    node_instance *instance = find_instance(self->variant->instances[number], own, &where);
    if (instance)
        return visit(self, number, instance, data);
    node_request request = call_node_request(self, number, &where);
    TRY(plan_instance(&request, &instance));
    brim_status status = visit(self, number, instance, data);
    own->kind->destroy(instance);
    return status;
}

brim_status call_preview(call *self, instance_visitor visit, void *data) {
    const program *whole = &self->variant->program;
    for (int number = call_first_node(self); number < whole->node_count; number++) {
        if (number % NODES_BETWEEN_POLLS == NODES_BETWEEN_POLLS - 1)
            TRY(progress_poll(self->listener, 0));
        const node *own = &whole->nodes[number];
        if (!call_runs_node(self, own))
            continue;
        uint64_t cuts = own->cuts & node_loop(whole, own)->short_cuts, subset = 0;
        do
            TRY(preview_instance(self, number, subset, visit, data));
        while ((subset = next_subset(subset, cuts)));
    }
    return BRIM_OK;
}

/* How many times a node runs with just these cuts at their short part. */
static double count_runs(const program *whole, const node *own, uint64_t short_cuts) {
    const loop *around = node_loop(whole, own);
    double runs =
        (double)ceil_div(around->block_slices, own->period) / (double)around->block_slices;
    for (int i = 0; i < around->cut_count; i++)
        if (!((short_cuts | own->idle_cuts) >> i & 1))
            runs *= (double)(around->cuts[i].parts -
                             (int64_t)((own->cuts & around->short_cuts) >> i & 1));
    return runs;
}

double instance_seconds(const program *whole, int number, const node_instance *instance) {
    return instance->seconds *
           count_runs(whole, &whole->nodes[number], instance->placement.short_cuts);
}

brim_status add_instance_cost(call *self, int number, const node_instance *instance, void *data) {
    const program *whole = &self->variant->program;
    const node *own = &whole->nodes[number];
    call_cost *cost = data;
    *(own->is_once ? &cost->once_seconds : &cost->seconds) +=
        instance_seconds(whole, number, instance);
    size_t held = self->reads_inputs ? own->live_bytes : 0;
    held += instance->placement.device == self->device ? instance->peak_bytes : 0;
    if (!self->reads_inputs && self->variant->situation.stand_in == STAND_IN_ON_DEVICE)
        held += whole->values[whole->stand_in].bytes;
    if (held > cost->peak_bytes)
        cost->peak_bytes = held;
    return BRIM_OK;
}

brim_status call_prepare_short_parts(call *self, brim_stream *stream) {
    const program *whole = &self->variant->program;
    call_cost cost = {0};
    for (int number = call_first_node(self); number < whole->node_count; number++) {
        const node *own = &whole->nodes[number];
        uint64_t cuts = own->cuts & network_loop(whole)->short_cuts;
        for (uint64_t subset = 0; (subset = next_subset(subset, cuts));) {
            for (int adds = 0; adds <= node_accumulates(own); adds++) {
                placement where;
                place_node(self, own, subset, adds, &where);
                const node_instance *instance =
                    find_instance(self->variant->instances[number], own, &where);
                if (!instance)
                    TRY(call_add_instance(self, number, &where, NULL, &instance));
                TRY(add_instance_cost(self, number, instance, &cost));
            }
        }
    }
    if (cost.peak_bytes > self->needed_bytes)
        self->needed_bytes = cost.peak_bytes;
    return budget_commit(cost.peak_bytes, stream_on_device(stream, self->device), &(bool){false});
}
