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

int program_scaled_node(const program *self) {
    int number = self->node_count - 1;
    while (!self->nodes[number].is_scaled)
        number--;
    return number;
}

static brim_status allocate_arrays(program *self) {
    self->labels = host_calloc(self->label_count, sizeof *self->labels);
    self->values = host_calloc(self->value_capacity, sizeof *self->values);
    self->modes = host_calloc(self->mode_capacity, sizeof *self->modes);
    self->nodes = host_calloc(self->node_capacity, sizeof *self->nodes);
    bool has_all = self->labels && self->values && self->modes && self->nodes;
    return has_all ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}

brim_status program_start(program *self, int label_count, int value_count, int mode_count,
                          int node_count) {
    *self = (program){.label_count = label_count,
                      .value_capacity = value_count,
                      .mode_capacity = mode_count,
                      .node_capacity = node_count,
                      .slices = 1,
                      .block_slices = 1};
    return allocate_arrays(self);
}

brim_status program_copy(const program *from, program *to) {
    *to = *from;
    TRY(allocate_arrays(to));
    memcpy(to->labels, from->labels, from->label_count * sizeof *to->labels);
    memcpy(to->values, from->values, from->value_count * sizeof *to->values);
    memcpy(to->modes, from->modes, from->mode_count * sizeof *to->modes);
    memcpy(to->nodes, from->nodes, from->node_count * sizeof *to->nodes);
    return BRIM_OK;
}

void program_release(program *self) {
    free(self->labels);
    free(self->values);
    free(self->modes);
    free(self->nodes);
    *self = (program){0};
}

size_t program_host_bytes(const program *self) {
    return self->label_count * sizeof *self->labels + self->value_capacity * sizeof *self->values +
           self->mode_capacity * sizeof *self->modes + self->node_capacity * sizeof *self->nodes;
}

/* The array, with room for one more element, or NULL. */
static void *with_room(void *array, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return array;
    void *larger = host_realloc(array, 2 * (size_t)count + 1, size);
    if (larger)
        *capacity = 2 * count + 1;
    return larger;
}

brim_status program_add_value(program *self, value_kind kind, brim_type type) {
    program_value *values =
        with_room(self->values, self->value_count, &self->value_capacity, sizeof *values);
    if (!values)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->values = values;
    values[self->value_count++] = (program_value){kind, type, .first_mode = self->mode_count};
    return BRIM_OK;
}

brim_status program_add_mode(program *self, value_mode mode) {
    program_value *last = &self->values[self->value_count - 1];
    /* Only the caller's values repeat a label, and their ranks are small. */
    for (int i = last->first_mode; i < self->mode_count && last->kind == VALUE_GIVEN; i++) {
        if (self->modes[i].label == mode.label) {
            self->modes[i].stride += mode.stride;
            return BRIM_OK;
        }
    }
    value_mode *modes =
        with_room(self->modes, self->mode_count, &self->mode_capacity, sizeof *modes);
    if (!modes)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->modes = modes;
    modes[self->mode_count++] = mode;
    last->rank++;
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
    node *nodes = with_room(self->nodes, self->node_count, &self->node_capacity, sizeof *nodes);
    if (!nodes)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->nodes = nodes;
    nodes[self->node_count++] = *added;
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
