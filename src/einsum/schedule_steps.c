/* Plans a network's steps from the last to the first, so that each intermediate is laid out for
 * the step that reads it. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "einsum/schedule.h"
#include "tensor/layout.h"
#include "tensor/type.h"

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
    tree *tree;
    int64_t strides[LAYOUT_MAX_RANK];
    view views[]; /* of each node, and then of the output */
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

static bool sums_a_label(const graph *network) {
    for (int label = 0; label < network->label_count; label++)
        if (network->labels[label].extent > 1 && !graph_keeps(network, label))
            return true;
    return false;
}

static bool is_like(const view *self, const view *other) {
    int matches = 0;
    for (int mode = 0; mode < self->rank; mode++)
        for (int at = 0; at < other->rank; at++)
            matches += self->labels[mode] == other->labels[at] &&
                       self->strides[mode] == other->strides[at];
    return self->type == other->type && matches == other->rank;
}

/* In an element-wise network, a slice reads only its own block of such an input. */
static void find_inputs_like_output(builder *self) {
    int count = self->made->input_count;
    view output = {0};
    view_whole(self, count, &output);
    for (int input = 0; input < count; input++) {
        view given = {0};
        view_whole(self, input, &given);
        self->made->operands[input].may_be_output = is_like(&given, &output);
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
    const tree_shape *shape = &self->tree->nodes[node].shape;
    if (shape->size * type_size(self->made->compute) > (double)LAYOUT_MAX_SPAN)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "the result of step %d would have %.3g elements; set a memory limit, or find a "
                    "better order",
                    node - self->tree->input_count, shape->size);
    ranked_label ranked[PROBLEM_MAX_MODES];
    int rank = 0;
    bool sums = false;
    for (int i = 0; i < shape->rank; i++) {
        int label = tree_legs(self->tree, node)[i].label;
        if (self->tree->extents[label] < 2)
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
        if (ranked[i].group == GROUP_OWN && has_leg(self->tree, partner, ranked[i].label))
            ranked[i].group = GROUP_BATCH;
    qsort(ranked, rank, sizeof *ranked, fastest_first);

    view *out = &self->views[node];
    out->type = self->made->compute;
    out->rank = rank;
    int64_t elements = 1;
    for (int i = 0; i < rank; i++) {
        out->labels[i] = ranked[i].label;
        out->extents[i] = slicing_width(&self->made->slicing, self->network, ranked[i].label);
        out->strides[i] = elements;
        elements *= out->extents[i];
    }
    self->made->steps[node - self->tree->input_count].bytes =
        elements * type_size(self->made->compute);
    return BRIM_OK;
}

static brim_status plan_step(builder *self, int node) {
    int count = self->tree->input_count;
    schedule_step *planned_step = &self->made->steps[node - count];
    const int *children = self->tree->nodes[node].children;
    for (int side = 0; side < 2; side++) {
        planned_step->operands[side] = children[side];
        if (children[side] >= count)
            TRY(view_intermediate(self, children[side], children[!side], &self->views[node]));
    }
    brim_operand a = operand_of(&self->views[children[0]]);
    brim_operand b = operand_of(&self->views[children[1]]), d = operand_of(&self->views[node]);
    brim_status status =
        plan_create(self->made->plan.devices, (const brim_operand *const[]){&a, &b, NULL, &d},
                    &self->made->options, &planned_step->plan);
    if (status == BRIM_ERROR_TOO_LARGE)
        return fail_within(status, "step %d of the order", node - count);
    TRY(status);
    planned_step->flops = problem_flops(&planned_step->plan->contraction.problem);
    self->made->flops += planned_step->flops * (double)self->made->slicing.slices;
    return BRIM_OK;
}

/* A forced strategy is for the steps, and need not be able to copy. */
static brim_status plan_delivery(schedule *made, const view *sums, const view *output) {
    brim_plan_options options = made->options;
    options.strategy = NULL;
    brim_operand a = operand_of(sums), d = operand_of(output);
    TRY(plan_create(made->plan.devices, (const brim_operand *const[]){&a, NULL, NULL, &d}, &options,
                    &made->delivery));
    if (!sum_is_long(made->slicing.terms))
        return BRIM_OK;
    made->steps[made->input_count - 2].bytes *= 2;
    options.tuning = BRIM_TUNING_NONE;
    return plan_create(made->plan.devices, (const brim_operand *const[]){&a, NULL, NULL, &a},
                       &options, &made->add_group);
}

static brim_status plan_steps(builder *self) {
    schedule *made = self->made;
    int count = made->input_count, root = 2 * count - 2;
    for (int input = 0; input < count; input++)
        view_given(self, input, &self->views[input]);
    if (!sums_a_label(self->network))
        find_inputs_like_output(self);
    view *output = &self->views[root + 1];
    view_given(self, count, output);
    if (made->slicing.terms > 1) {
        TRY(view_intermediate(self, root, -1, output));
        TRY(plan_delivery(made, &self->views[root], output));
    } else {
        self->views[root] = *output;
    }
    for (int node = root; node >= count; node--) {
        TRY(tree_poll(self->tree));
        TRY(plan_step(self, node));
    }
    brim_plan *last = made->steps[count - 2].plan;
    last->tuning_is_optional = made->slicing.slices > 1;
    if (made->delivery)
        made->delivery->tuning_is_optional = true;
    return BRIM_OK;
}

brim_status schedule_plan_steps(schedule *self, tree *nodes) {
    builder *work = host_calloc(1, sizeof *work + 2 * (size_t)self->input_count * sizeof(view));
    if (!work)
        return BRIM_ERROR_OUT_OF_MEMORY;
    work->made = self;
    work->network = nodes->graph;
    work->tree = nodes;
    brim_status status = plan_steps(work);
    free(work);
    return status;
}
