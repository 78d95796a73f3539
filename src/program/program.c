#include "program/program.h"

#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

double value_elements(const program *self, int number) {
    double elements = 1;
    for (int i = 0; i < self->values[number].rank; i++)
        elements *= (double)self->labels[value_modes(self, number)[i].label].width;
    return fmin(elements, 1e290);
}

int64_t label_width(const program *self, int label, uint64_t short_cuts) {
    const program_label *own = &self->labels[label];
    bool is_short = own->cut != NONE && short_cuts >> own->cut & 1;
    return is_short ? own->extent % own->width : own->width;
}

bool node_ends_lifetime(const program *self, int number, int input) {
    const int *operands = self->nodes[number].operands;
    for (int earlier = NODE_FIRST_INPUT; earlier < input; earlier++)
        if (operands[earlier] == operands[input])
            return false;
    const program_value *read = &self->values[operands[input]];
    return read->kind != VALUE_GIVEN && read->last_node == number;
}

int program_scaled_node(const program *self) {
    int number = self->node_count - 1;
    while (!self->nodes[number].is_scaled)
        number--;
    return number;
}

size_t program_host_bytes(const program *self) {
    return self->label_count * sizeof *self->labels + self->value_capacity * sizeof *self->values +
           self->mode_capacity * sizeof *self->modes + self->node_capacity * sizeof *self->nodes;
}

/* Gives a program a new block of its capacities, with its four arrays copied into that. */
static brim_status move_to_new_block(program *self) {
    program_label *labels = host_calloc(1, program_host_bytes(self));
    if (!labels)
        return BRIM_ERROR_OUT_OF_MEMORY;
    program_value *values = (program_value *)(labels + self->label_count);
    value_mode *modes = (value_mode *)(values + self->value_capacity);
    node *nodes = (node *)(modes + self->mode_capacity);
    if (self->labels) {
        memcpy(labels, self->labels, self->label_count * sizeof *labels);
        memcpy(values, self->values, self->value_count * sizeof *values);
        memcpy(modes, self->modes, self->mode_count * sizeof *modes);
        memcpy(nodes, self->nodes, self->node_count * sizeof *nodes);
    }
    self->labels = labels;
    self->values = values;
    self->modes = modes;
    self->nodes = nodes;
    return BRIM_OK;
}

brim_status program_start(program *self, int label_count, int value_count, int mode_count,
                          int node_count) {
    *self = (program){.label_count = label_count,
                      .value_capacity = value_count,
                      .mode_capacity = mode_count,
                      .node_capacity = node_count,
                      .slices = 1,
                      .block_slices = 1,
                      .stand_in = NONE};
    return move_to_new_block(self);
}

brim_status program_copy(const program *from, program *to) {
    *to = *from;
    brim_status status = move_to_new_block(to);
    if (status != BRIM_OK)
        to->labels = NULL;
    return status;
}

void program_release(program *self) {
    free(self->labels);
    self->labels = NULL;
}

/* Makes room for one more in the array that has this count and capacity. */
static brim_status make_room(program *self, int count, int *capacity) {
    if (count < *capacity)
        return BRIM_OK;
    void *old = self->labels;
    *capacity = 2 * count + 1;
    brim_status status = move_to_new_block(self);
    if (status == BRIM_OK)
        free(old);
    else
        *capacity = count;
    return status;
}

brim_status program_add_value(program *self, value_kind kind, brim_type type) {
    TRY(make_room(self, self->value_count, &self->value_capacity));
    self->values[self->value_count++] = (program_value){kind, type, .first_mode = self->mode_count};
    return BRIM_OK;
}

brim_status program_add_mode(program *self, value_mode mode) {
    const program_value *last = &self->values[self->value_count - 1];
    /* Only the caller's values repeat a label, and their ranks are small. */
    for (int i = last->first_mode; i < self->mode_count && last->kind == VALUE_GIVEN; i++) {
        if (self->modes[i].label == mode.label) {
            self->modes[i].stride += mode.stride;
            return BRIM_OK;
        }
    }
    TRY(make_room(self, self->mode_count, &self->mode_capacity));
    self->modes[self->mode_count++] = mode;
    self->values[self->value_count - 1].rank++;
    return BRIM_OK;
}

brim_status program_add_value_like(program *self, value_kind kind, brim_type type, int model) {
    TRY(program_add_value(self, kind, type));
    for (int i = 0; i < self->values[model].rank; i++) {
        value_mode mode = value_modes(self, model)[i];
        TRY(program_add_mode(self, (value_mode){mode.label, mode.position, 0}));
    }
    return BRIM_OK;
}

brim_status program_add_node(program *self, const node *added) {
    TRY(make_room(self, self->node_count, &self->node_capacity));
    self->nodes[self->node_count++] = *added;
    return BRIM_OK;
}

short_name operand_name(int input_count, int operand) {
    short_name name = {"the output"};
    if (operand < input_count)
        snprintf(name.text, sizeof name.text, "input %d", operand);
    return operand > input_count ? (short_name){"the addend"} : name;
}

short_name operand_letter(int input_count, int operand) {
    if (input_count > 2)
        return operand_name(input_count, operand);
    return (short_name){{"ABDC"[operand < input_count ? operand : 2 + operand - input_count]}};
}
