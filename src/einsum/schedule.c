/* Plans a network's steps from the last to the first, so that each intermediate is laid out for
 * the step that reads it. */
#include "einsum/schedule.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "einsum/order.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <string.h>

/* A tensor within one slice, without its modes of extent 1. It has under 2^63 elements. */
typedef struct view {
    brim_type type;
    bool conjugate;
    int rank;
    int64_t labels[PROBLEM_MAX_MODES], extents[PROBLEM_MAX_MODES], strides[PROBLEM_MAX_MODES];
} view;

typedef struct builder {
    schedule *made;
    const graph *network;
    const brim_plan_options *options;
    brim_type compute;
    int *order;
    view *views; /* of each node, and then of the output */
    tree tree;
    int64_t strides[LAYOUT_MAX_RANK];
} builder;

static brim_operand operand_of(const view *self) {
    return (brim_operand){
        {self->type, self->rank, self->extents, self->strides}, self->labels, self->conjugate};
}

/* A repeated label becomes one mode, with the sum of the strides. */
static void view_whole(builder *self, int operand, view *out) {
    const brim_operand *given = graph_operand(self->network, operand);
    out->type = given->layout.type;
    out->conjugate = given->conjugate;
    layout_strides(&given->layout, self->strides);
    for (int mode = 0; mode < given->layout.rank; mode++) {
        if (given->layout.extents[mode] == 1)
            continue;
        int label = graph_labels_of(self->network, operand)[mode], at = 0;
        while (at < out->rank && out->labels[at] != label)
            at++;
        out->rank += at == out->rank;
        out->labels[at] = label;
        out->extents[at] = given->layout.extents[mode];
        out->strides[at] += self->strides[mode];
    }
}

/* Views the first slice of one of the caller's tensors, and notes how to reach the others. */
static void view_given(builder *self, int operand, view *out) {
    const slicing *slices = &self->made->slicing;
    schedule_operand *whole = &self->made->operands[operand];
    view_whole(self, operand, out);
    whole->type = out->type;
    footprint_start(&whole->footprint, type_size(out->type));
    int rank = out->rank;
    out->rank = 0;
    for (int mode = 0; mode < rank; mode++) {
        int label = (int)out->labels[mode];
        int64_t width = slicing_width(slices, self->network, label), stride = out->strides[mode];
        if (stride)
            footprint_add_mode(&whole->footprint, out->extents[mode], stride);
        for (int i = 0; i < slices->cut_count; i++)
            if (slices->cuts[i].label == label)
                whole->jumps[i] = width * stride * type_size(out->type);
        out->labels[out->rank] = label;
        out->extents[out->rank] = width;
        out->strides[out->rank] = stride;
        out->rank += width > 1;
    }
}

/* The size of a label's stride, or -1 if the tensor lacks the label. */
static int64_t stride_in(const view *self, int label) {
    for (int mode = 0; mode < self->rank; mode++)
        if (self->labels[mode] == label)
            return abs_i64(self->strides[mode]);
    return -1;
}

static bool has_leg(const tree *nodes, int node, int label) {
    for (int i = 0; i < nodes->nodes[node].shape.rank; i++)
        if (tree_legs(nodes, node)[i].label == label)
            return true;
    return false;
}

typedef struct ranked_label {
    enum { GROUP_SUMMED, GROUP_OWN, GROUP_BATCH } group;
    int label;
    int64_t stride; /* in the tensor that sets the order within the group */
} ranked_label;

static int fastest_first(const void *first, const void *second) {
    const ranked_label *a = first, *b = second;
    if (a->group != b->group)
        return (int)a->group - (int)b->group;
    return a->stride != b->stride ? (a->stride > b->stride) - (a->stride < b->stride)
                                  : b->label - a->label;
}

/* Lays a node out as a batch of matrices for the step that makes `result` of it and `partner`,
 * which is -1 for none. The summed modes follow the partner's order, and the rest the result's.
 * A step that sums nothing gets the result's order throughout. */
static brim_status view_intermediate(builder *self, int node, int partner, const view *result) {
    const tree_shape *shape = &self->tree.nodes[node].shape;
    if (shape->size * type_size(self->compute) > (double)LAYOUT_MAX_SPAN)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "the result of step %d would have %.3g elements; set a memory limit",
                    node - self->tree.input_count, shape->size);
    ranked_label ranked[PROBLEM_MAX_MODES];
    int rank = 0;
    bool sums = false;
    for (int i = 0; i < shape->rank; i++) {
        int label = tree_legs(&self->tree, node)[i].label;
        if (self->tree.extents[label] < 2)
            continue;
        ranked[rank] = (ranked_label){GROUP_OWN, label, stride_in(result, label)};
        if (ranked[rank].stride < 0 && partner >= 0) {
            ranked[rank] =
                (ranked_label){GROUP_SUMMED, label, stride_in(&self->views[partner], label)};
            sums = true;
        }
        rank++;
    }
    for (int i = 0; i < rank && sums; i++)
        if (ranked[i].group == GROUP_OWN && has_leg(&self->tree, partner, ranked[i].label))
            ranked[i].group = GROUP_BATCH;
    qsort(ranked, rank, sizeof *ranked, fastest_first);

    view *out = &self->views[node];
    out->type = self->compute;
    out->rank = rank;
    int64_t elements = 1;
    for (int i = 0; i < rank; i++) {
        out->labels[i] = ranked[i].label;
        out->extents[i] = slicing_width(&self->made->slicing, self->network, ranked[i].label);
        out->strides[i] = elements;
        elements *= out->extents[i];
    }
    self->made->steps[node - self->tree.input_count].bytes = elements * type_size(self->compute);
    return BRIM_OK;
}

static brim_status plan_step(builder *self, int node) {
    int count = self->tree.input_count;
    schedule_step *planned_step = &self->made->steps[node - count];
    const int *children = self->tree.nodes[node].children;
    for (int side = 0; side < 2; side++) {
        planned_step->operands[side] = children[side];
        if (children[side] >= count)
            TRY(view_intermediate(self, children[side], children[!side], &self->views[node]));
    }
    brim_operand a = operand_of(&self->views[children[0]]);
    brim_operand b = operand_of(&self->views[children[1]]), d = operand_of(&self->views[node]);
    TRY(plan_create(self->made->plan.devices, (const brim_operand *const[]){&a, &b, NULL, &d},
                    self->options, &planned_step->plan));
    planned_step->flops = problem_flops(&planned_step->plan->contraction.problem);
    self->made->flops += planned_step->flops * (double)self->made->slicing.slices;
    return BRIM_OK;
}

/* Plans the copy of `source`, in the compute type, to the output. */
static brim_status plan_copy(const builder *self, device_set *devices, brim_operand source,
                             const brim_operand *b, const brim_operand *output, brim_plan **plan) {
    brim_plan_options options = *self->options;
    options.strategy = NULL;
    source.layout.type = self->compute;
    return plan_create(devices, (const brim_operand *const[]){&source, b, NULL, output}, &options,
                       plan);
}

static brim_status plan_steps(builder *self) {
    schedule *made = self->made;
    int count = made->input_count, root = 2 * count - 2;
    for (int input = 0; input < count; input++)
        view_given(self, input, &self->views[input]);
    view *output = &self->views[root + 1];
    view_given(self, count, output);
    if (made->slicing.terms > 1) {
        TRY(view_intermediate(self, root, -1, output));
        brim_operand block = operand_of(output);
        TRY(plan_copy(self, made->plan.devices, operand_of(&self->views[root]), NULL, &block,
                      &made->delivery));
    } else {
        self->views[root] = *output;
    }
    for (int node = root; node >= count; node--)
        TRY(plan_step(self, node));
    return BRIM_OK;
}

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

static brim_status slice(builder *self) {
    size_t limit = self->options->memory_limit;
    int size = type_size(self->compute);
    slicing *out = &self->made->slicing;
    if (slicing_share(limit) < limit &&
        slicing_choose(&self->tree, self->order, size, slicing_share(limit), out) == BRIM_OK)
        return BRIM_OK;
    return slicing_choose(&self->tree, self->order, size, limit, out);
}

static brim_status fill(builder *self) {
    schedule *made = self->made;
    size_t count = made->input_count;
    made->operands = host_calloc(count + 1, sizeof *made->operands);
    made->steps = host_calloc(count - 1, sizeof *made->steps);
    self->views = host_calloc(2 * count, sizeof *self->views);
    made->given = copy_operands(self->network);
    if (!made->operands || !made->steps || !self->views || !made->given)
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(slice(self));
    TRY(plan_steps(self));
    share_limit(made);
    made->options = *self->options;
    made->options.strategy = made->steps[0].plan->strategy;
    made->options.order = made->order = self->order;
    self->order = NULL;
    return BRIM_OK;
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

static brim_status build(builder *self, device_set *devices, brim_plan **plan) {
    static const composite_calls calls = {schedule_run, schedule_explain, destroy};
    const graph *network = self->network;
    self->order = host_calloc(network->input_count, sizeof(int[2]));
    if (!self->order)
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(tree_create(network, &self->tree));
    TRY(order_choose(&self->tree, self->options, self->order));

    /* A sum over no terms checks the whole output, and is the plan itself of an empty network. */
    int64_t unused = unused_label(network->output), zero = 0;
    brim_operand empty = {{self->compute, 1, &zero, NULL}, &unused, false};
    brim_plan *scaling;
    TRY(plan_copy(self, devices, *network->output, &empty, network->output, &scaling));
    if (network->has_empty_label) {
        *plan = scaling;
        return BRIM_OK;
    }
    brim_plan_destroy(scaling);

    schedule *made = self->made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->plan.composite = &calls;
    made->plan.devices = devices;
    made->plan.device = self->options->device;
    made->plan.memory_limit = self->options->memory_limit ? self->options->memory_limit : SIZE_MAX;
    made->input_count = network->input_count;
    brim_status status = fill(self);
    if (status == BRIM_OK)
        *plan = &made->plan;
    else
        destroy(&made->plan);
    return status;
}

brim_status schedule_create(device_set *devices, const graph *network,
                            const brim_plan_options *options, brim_plan **plan) {
    builder *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->network = network;
    self->options = options;
    self->compute = options->precision == BRIM_PRECISION_F64 ? BRIM_F64 : BRIM_F32;
    for (int operand = 0; operand <= network->input_count; operand++)
        self->compute =
            problem_compute_type(self->compute, graph_operand(network, operand)->layout.type);
    brim_status status = build(self, devices, plan);
    tree_release(&self->tree);
    free(self->order);
    free(self->views);
    free(self);
    return status;
}

brim_status schedule_within(schedule *self, size_t limit, const schedule **found) {
    for (*found = atomic_load(&self->tighter); *found; *found = (*found)->next)
        if ((*found)->plan.memory_limit == limit)
            return BRIM_OK;
    brim_plan_options options = self->options;
    options.memory_limit = limit;
    graph network;
    brim_plan *plan = NULL;
    TRY(graph_create(self->input_count, self->given, &self->given[self->input_count], &network));
    brim_status status = schedule_create(self->plan.devices, &network, &options, &plan);
    graph_release(&network);
    TRY(status);
    schedule *made = (schedule *)plan;
    made->next = atomic_load(&self->tighter);
    while (!atomic_compare_exchange_weak(&self->tighter, &made->next, made)) {
    }
    *found = made;
    return BRIM_OK;
}
