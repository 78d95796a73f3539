#include "einsum/lower.h"

#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"
#include "einsum/path.h"
#include "program/nodes/contraction.h"
#include "program/plan.h"
#include "tensor/layout.h"

static brim_type compute_type(const network *labelled, brim_precision precision) {
    brim_type type = precision == BRIM_PRECISION_F64 ? BRIM_F64 : BRIM_F32;
    for (int operand = 0; operand <= labelled->input_count + 1; operand++)
        type = problem_compute_type(type, network_operand(labelled, operand)->layout.type);
    return type;
}

static bool stores_nothing(const brim_layout *layout) {
    return layout_blocks(layout) && layout_blocks(layout)->elements == 0;
}

static bool output_is_empty(const network *labelled) {
    const brim_layout *layout = &labelled->given.output->layout;
    for (int mode = 0; mode < layout->rank; mode++)
        if (layout->extents[mode] == 0)
            return true;
    return stores_nothing(layout);
}

/* An operand that is never read or written gets no modes. It may have more than a problem can. */
static brim_status add_given_value(const network *labelled, int operand, bool is_used,
                                   program *out) {
    const brim_layout *layout = &network_operand(labelled, operand)->layout;
    TRY(program_add_value(out, VALUE_GIVEN, layout->type));
    TRY(program_take_blocks_of(out, layout));
    int64_t strides[LAYOUT_MAX_RANK];
    layout_strides(layout, strides);
    for (int mode = 0; mode < layout->rank && is_used; mode++)
        if (layout->extents[mode] > 1)
            TRY(program_add_mode(out, (value_mode){network_labels_of(labelled, operand)[mode], mode,
                                                   strides[mode]}));
    return BRIM_OK;
}

/* `result` is a temporary, or the output if this is the last step. */
static brim_status add_step(const network *labelled, int result, const int operands[2],
                            program *out) {
    node step = contraction_node(out->compute, result, value_of_order_operand(out, operands[0]),
                                 value_of_order_operand(out, operands[1]));
    step.step = out->node_count;
    /* A strategy that is forced on a network may be unable to scale an addend alone. */
    step.takes_strategy = out->reads_inputs || labelled->input_count <= 2;
    for (int side = 0; side < 2; side++)
        if (operands[side] != NONE && operands[side] < labelled->input_count)
            step.conjugate[NODE_FIRST_INPUT + side] =
                labelled->given.inputs[operands[side]].conjugate;
    if (result == program_output(out)) {
        step.is_scaled = true;
        step.operands[NODE_ADDEND] = program_addend(out);
        step.conjugate[NODE_RESULT] = labelled->given.output->conjugate;
        step.conjugate[NODE_ADDEND] = labelled->given.addend && labelled->given.addend->conjugate;
    }
    return program_add_node(out, &step);
}

static brim_status add_steps_of_tree(const tree *steps, program *out) {
    for (int number = steps->input_count; number < steps->vertex_count; number++) {
        bool is_last = number + 1 == steps->vertex_count;
        int result = is_last ? program_output(out) : out->value_count;
        if (!is_last)
            TRY(program_add_value(out, VALUE_TEMPORARY, out->compute));
        for (int i = 0; i < steps->vertices[number].shape.rank && !is_last; i++)
            TRY(program_add_mode(out, (value_mode){tree_legs(steps, number)[i].label, i, 0}));
        TRY(add_step(steps->network, result, steps->vertices[number].children, out));
    }
    return BRIM_OK;
}

static brim_status add_ordered_steps(const network *labelled, const brim_plan_options *options,
                                     progress *listener, program *out) {
    int *order = host_calloc(labelled->input_count - 1, sizeof(int[2]));
    if (!order)
        return BRIM_ERROR_OUT_OF_MEMORY;
    tree steps;
    brim_status status = tree_create(labelled, listener, &steps);
    if (status == BRIM_OK)
        status = order_choose(&steps, options, order);
    if (status == BRIM_OK)
        status = tree_follow(&steps, order);
    if (status == BRIM_OK)
        status = add_steps_of_tree(&steps, out);
    tree_release(&steps);
    free(order);
    return status;
}

brim_status lower_network(const network *labelled, const brim_plan_options *options,
                          progress *listener, program *out) {
    int count = labelled->input_count, output_rank = labelled->given.output->layout.rank;
    TRY(program_start(out, labelled->label_count, 2 * count + 1,
                      labelled->first_mode[count + 1] + output_rank, count > 2 ? count - 1 : 1));
    if ((unsigned)options->precision > BRIM_PRECISION_SPLIT)
        return fail(BRIM_ERROR_ARGUMENT, "the precision is %d, which is not a brim_precision",
                    (int)options->precision);
    if (count > 2)
        TRY(order_check_options(count, options));
    out->input_count = count;
    out->reads_inputs = !labelled->has_empty_label;
    for (int input = 0; input < count; input++)
        out->reads_inputs &= !stores_nothing(&labelled->given.inputs[input].layout);
    out->precision = options->precision;
    out->compute = compute_type(labelled, options->precision);
    for (int label = 0; label < labelled->label_count; label++) {
        int64_t extent = labelled->labels[label].extent;
        out->labels[label] = (program_label){extent, extent, NONE};
    }
    bool is_empty = output_is_empty(labelled);
    for (int operand = 0; operand < program_given_count(out); operand++)
        TRY(add_given_value(labelled, operand, operand < count ? out->reads_inputs : !is_empty,
                            out));
    if (is_empty)
        return BRIM_OK;
    if (out->reads_inputs && count > 2)
        return add_ordered_steps(labelled, options, listener, out);
    int operands[] = {out->reads_inputs ? 0 : NONE, out->reads_inputs && count == 2 ? 1 : NONE};
    return add_step(labelled, program_output(out), operands, out);
}

brim_status plan_network(device_set *devices, const network *labelled,
                         const brim_plan_options *options, brim_plan **plan) {
    progress listener;
    program source;
    progress_start(&listener, options->progress, options->progress_data, NULL);
    brim_status status = path_lower(labelled, options, &listener, &source);
    if (status == BRIM_OK)
        return plan_create(devices, &source, options, &listener, plan);
    program_release(&source);
    return status;
}

brim_status plan_operands(device_set *devices, const labelled_operands *given,
                          const brim_plan_options *options, brim_plan **plan) {
    network labelled;
    TRY(network_create(given, &labelled));
    brim_status status = plan_network(devices, &labelled, options, plan);
    network_release(&labelled);
    return status;
}
