#include "einsum/graph.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/layout.h"

#include <inttypes.h>
#include <stdio.h>

short_name graph_operand_name(int input_count, int operand) {
    short_name name = {"the output"};
    if (operand < input_count)
        snprintf(name.text, sizeof name.text, "input %d", operand);
    return name;
}

brim_status graph_check_input_count(int input_count) {
    if (input_count < 1 || input_count > BRIM_NETWORK_MAX_INPUTS)
        return fail(input_count < 1 ? BRIM_ERROR_ARGUMENT : BRIM_ERROR_TOO_LARGE,
                    "the count of inputs is %d, which is not from 1 to %d", input_count,
                    BRIM_NETWORK_MAX_INPUTS);
    return BRIM_OK;
}

brim_status graph_check_mode_count(int modes) {
    if (modes > BRIM_EINSUM_MAX_LENGTH)
        return fail(BRIM_ERROR_TOO_LARGE, "the inputs are over the limit of %d modes in all",
                    BRIM_EINSUM_MAX_LENGTH);
    return BRIM_OK;
}

static brim_status check_operand(const graph *self, int operand) {
    const brim_operand *given = graph_operand(self, operand);
    /* Formatting a name takes longer than the check, so it waits for a failure. */
    if (layout_check(&given->layout, "") != BRIM_OK)
        return layout_check(&given->layout, graph_operand_name(self->input_count, operand).text);
    if (given->layout.rank > 0 && !given->labels)
        return fail(BRIM_ERROR_ARGUMENT, "%s has rank %d, but its labels are null",
                    graph_operand_name(self->input_count, operand).text, given->layout.rank);
    int64_t elements = 1;
    bool overflows = false;
    for (int mode = 0; mode < given->layout.rank; mode++) {
        if (given->layout.extents[mode] == 0)
            return BRIM_OK;
        overflows |= __builtin_mul_overflow(elements, given->layout.extents[mode], &elements);
    }
    if (overflows)
        return fail(BRIM_ERROR_TOO_LARGE, "the product of the extents of %s overflows 2^63",
                    graph_operand_name(self->input_count, operand).text);
    return BRIM_OK;
}

/* An open hash table of 2^bits slots, each 0 or a label's number plus 1. */
static int *slot_of(const graph *self, int *table, int bits, int64_t name) {
    uint64_t at = (uint64_t)name * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
    while (table[at] && self->labels[table[at] - 1].name != name)
        at = (at + 1) & ((UINT64_C(1) << bits) - 1);
    return &table[at];
}

static brim_status number_modes(graph *self, int operand, int *table, int bits) {
    const brim_operand *given = graph_operand(self, operand);
    for (int mode = 0; mode < given->layout.rank; mode++) {
        int64_t name = given->labels[mode], extent = given->layout.extents[mode];
        int *slot = slot_of(self, table, bits, name);
        if (!*slot && operand == self->input_count)
            return fail(BRIM_ERROR_SHAPE, "the output's label %" PRId64 " is in no input", name);
        if (!*slot) {
            self->labels[self->label_count++] = (graph_label){name, extent, 1, operand};
            *slot = self->label_count;
        }
        graph_label *label = &self->labels[*slot - 1];
        if (label->extent != extent)
            return fail(BRIM_ERROR_SHAPE,
                        "label %" PRId64 " has extent %" PRId64 " in %s but %" PRId64 " in %s",
                        name, label->extent,
                        graph_operand_name(self->input_count, label->last_holder).text, extent,
                        graph_operand_name(self->input_count, operand).text);
        label->holders += label->last_holder != operand;
        label->last_holder = operand;
        self->has_empty_label |= extent == 0;
        self->mode_labels[self->first_mode[operand] + mode] = *slot - 1;
    }
    return BRIM_OK;
}

static brim_status fill(graph *self) {
    self->first_mode = host_calloc(self->input_count + 2, sizeof *self->first_mode);
    if (!self->first_mode)
        return BRIM_ERROR_OUT_OF_MEMORY;
    int modes = 0, bits = 1;
    for (int operand = 0; operand <= self->input_count; operand++) {
        TRY(check_operand(self, operand));
        modes += graph_operand(self, operand)->layout.rank;
        self->first_mode[operand + 1] = modes;
        if (operand < self->input_count)
            TRY(graph_check_mode_count(modes));
    }
    while (1 << bits < 2 * modes)
        bits++;
    self->labels = host_calloc(modes, sizeof *self->labels);
    self->mode_labels = host_calloc(modes, sizeof *self->mode_labels);
    int *table = host_calloc((size_t)1 << bits, sizeof *table);
    brim_status status =
        self->labels && self->mode_labels && table ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
    for (int operand = 0; operand <= self->input_count && status == BRIM_OK; operand++)
        status = number_modes(self, operand, table, bits);
    free(table);
    return status;
}

brim_status graph_create(int input_count, const brim_operand *inputs, const brim_operand *output,
                         graph *out) {
    if (!inputs || !output)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null", output ? "array of inputs" : "output");
    TRY(graph_check_input_count(input_count));
    *out = (graph){.input_count = input_count, .inputs = inputs, .output = output};
    brim_status status = fill(out);
    if (status != BRIM_OK)
        graph_release(out);
    return status;
}

void graph_release(graph *self) {
    free(self->labels);
    free(self->first_mode);
    free(self->mode_labels);
}
