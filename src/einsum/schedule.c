/* Makes a schedule: it orders the network, slices it to the limit, and has its steps planned. */
#include "einsum/schedule.h"

#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <string.h>

/* Gives each step what the intermediates leave of the limit. */
static void share_limit(schedule *self) {
    int count = self->input_count, last = count - 2;
    size_t limit = self->plan.memory_limit, sums = self->steps[last].bytes, live = sums;
    for (int number = 0; number <= last; number++) {
        schedule_step *current = &self->steps[number];
        current->live = live += number < last ? current->bytes : 0;
        if (limit != SIZE_MAX)
            current->plan->memory_limit = limit - live;
        for (int side = 0; side < 2; side++)
            if (current->operands[side] >= count)
                live -= self->steps[current->operands[side] - count].bytes;
    }
    if (self->delivery && limit != SIZE_MAX)
        self->delivery->memory_limit = limit - sums;
    if (self->add_group)
        self->add_group->memory_limit = 0;
}

static void destroy(brim_plan *plan) {
    schedule *self = (schedule *)plan;
    for (schedule *each = atomic_load(&self->tighter), *next; each; each = next) {
        next = each->next;
        destroy(&each->plan);
    }
    free(self->given);
    free(self->order);
    for (int i = 0; self->steps && i < self->input_count - 1; i++)
        brim_plan_destroy(self->steps[i].plan);
    brim_plan_destroy(self->delivery);
    brim_plan_destroy(self->add_group);
    free(self->steps);
    free(self->operands);
    free(self);
}

static const int64_t *copy_array(const int64_t *array, int count, int64_t **next) {
    if (!array)
        return NULL;
    *next += count;
    return memcpy(*next - count, array, (size_t)count * sizeof *array);
}

/* The arrays follow the operands in one block. */
static brim_operand *copy_operands(const graph *network) {
    size_t count = (size_t)network->input_count + 1, modes = (size_t)network->first_mode[count];
    brim_operand *copies = host_calloc(1, count * sizeof *copies + modes * sizeof(int64_t[3]));
    if (!copies)
        return NULL;
    int64_t *next = (int64_t *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        brim_operand *copy = &copies[i];
        *copy = *graph_operand(network, (int)i);
        copy->layout.extents = copy_array(copy->layout.extents, copy->layout.rank, &next);
        copy->layout.strides = copy_array(copy->layout.strides, copy->layout.rank, &next);
        copy->labels = copy_array(copy->labels, copy->layout.rank, &next);
    }
    return copies;
}

/* Intermediates take the whole limit only if they cannot be cut to their share of it. */
static brim_status slice(schedule *self, tree *nodes) {
    size_t limit = self->options.memory_limit, share = slicing_share(limit);
    int size = type_size(self->compute);
    if (share < limit && slicing_choose(nodes, self->order, size, share, &self->slicing) == BRIM_OK)
        return BRIM_OK;
    TRY(progress_status(nodes->listener));
    return slicing_choose(nodes, self->order, size, limit, &self->slicing);
}

static brim_status fill(schedule *self, const graph *network, progress *listener, tree *nodes) {
    size_t count = self->input_count;
    TRY(tree_create(network, listener, nodes));
    self->operands = host_calloc(count + 1, sizeof *self->operands);
    self->steps = host_calloc(count - 1, sizeof *self->steps);
    self->order = host_calloc(count - 1, sizeof(int[2]));
    self->given = copy_operands(network);
    if (!self->operands || !self->steps || !self->order || !self->given)
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(order_choose(nodes, &self->options, self->order));
    TRY(slice(self, nodes));
    TRY(schedule_plan_steps(self, nodes));
    share_limit(self);
    /* The options outlive what the caller's point to. */
    self->options.strategy = self->steps[0].plan->strategy;
    self->options.order = self->order;
    self->options.progress = NULL;
    return BRIM_OK;
}

static brim_type compute_type(const graph *network, brim_precision precision) {
    brim_type type = precision == BRIM_PRECISION_F64 ? BRIM_F64 : BRIM_F32;
    for (int operand = 0; operand <= network->input_count; operand++)
        type = problem_compute_type(type, graph_operand(network, operand)->layout.type);
    return type;
}

static int64_t unused_label(const brim_operand *operand) {
    bool used[LAYOUT_MAX_RANK + 1];
    int rank = operand->layout.rank, label = 0;
    memset(used, 0, (size_t)rank + 1);
    for (int mode = 0; mode < rank; mode++)
        if (operand->labels[mode] >= 0 && operand->labels[mode] < rank)
            used[operand->labels[mode]] = true;
    while (used[label])
        label++;
    return label;
}

/* Plans a sum over no terms, which only scales the addend. */
static brim_status plan_empty_sum(device_set *devices, const brim_operand *output,
                                  brim_type compute, brim_plan_options options, brim_plan **plan) {
    int64_t label = unused_label(output), zero = 0;
    brim_operand empty = {{compute, 1, &zero, NULL}, &label, false};
    options.strategy = NULL;
    return plan_create(devices, (const brim_operand *const[]){output, &empty, NULL, output},
                       &options, plan);
}

brim_status schedule_create(device_set *devices, const graph *network,
                            const brim_plan_options *options, progress *listener,
                            brim_plan **plan) {
    static const composite_calls calls = {schedule_run, schedule_explain, destroy};
    brim_type compute = compute_type(network, options->precision);
    TRY(order_check_options(network->input_count, options));
    if (network->has_empty_label)
        return plan_empty_sum(devices, network->output, compute, *options, plan);
    /* This checks the whole output, of which the steps may see only a block. */
    brim_plan *check;
    TRY(plan_empty_sum(devices, network->output, compute, *options, &check));
    brim_plan_destroy(check);

    schedule *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->plan.composite = &calls;
    self->plan.devices = devices;
    self->plan.device = options->device;
    self->plan.memory_limit = options->memory_limit ? options->memory_limit : SIZE_MAX;
    self->input_count = network->input_count;
    self->compute = compute;
    self->options = *options;
    tree nodes;
    brim_status status = fill(self, network, listener, &nodes);
    tree_release(&nodes);
    if (status == BRIM_OK)
        *plan = &self->plan;
    else
        destroy(&self->plan);
    return status;
}

brim_status schedule_within(schedule *self, size_t limit, progress *listener,
                            const schedule **found) {
    for (*found = atomic_load(&self->tighter); *found; *found = (*found)->next)
        if ((*found)->plan.memory_limit == limit)
            return BRIM_OK;
    brim_plan_options options = self->options;
    options.memory_limit = limit;
    graph network;
    brim_plan *plan = NULL;
    TRY(graph_create(self->input_count, self->given, &self->given[self->input_count], &network));
    brim_status status = schedule_create(self->plan.devices, &network, &options, listener, &plan);
    graph_release(&network);
    TRY(status);
    schedule *made = (schedule *)plan;
    made->next = atomic_load(&self->tighter);
    while (!atomic_compare_exchange_weak(&self->tighter, &made->next, made)) {
    }
    *found = made;
    return BRIM_OK;
}
