#include "program/program.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "tensor/type.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const loop NO_LOOP = {.slices = 1, .block_slices = 1};

double value_elements(const program *self, int number) {
    if (value_blocks(self, number))
        return fmax((double)value_blocks(self, number)->elements, 1);
    double elements = 1;
    for (int i = 0; i < self->values[number].rank; i++)
        elements *= (double)self->labels[value_modes(self, number)[i].label].width;
    return fmin(elements, 1e290);
}

double value_bytes(const program *self, int number) {
    return value_elements(self, number) * type_size(self->values[number].type);
}

const value_mode *value_repeated_mode(const program *self, int number) {
    const value_mode *modes = value_modes(self, number);
    for (int i = 0; i < self->values[number].rank; i++)
        if (value_find_mode(self, number, modes[i].label) != &modes[i])
            return &modes[i];
    return NULL;
}

int64_t label_width(const program *self, int label, uint64_t short_cuts) {
    const program_label *own = &self->labels[label];
    bool is_short = own->cut != NONE && short_cuts >> own->cut & 1;
    return is_short ? own->extent % own->width : own->width;
}

bool node_ends_lifetime(const program *self, int number, int operand) {
    const node *reader = &self->nodes[number];
    int storage = node_storage(self, reader, operand);
    if (storage == NONE || !value_is_temporary(&self->values[storage]) ||
        self->values[storage].last_node != number)
        return false;
    for (int earlier = NODE_ADDEND; earlier < operand; earlier++)
        if (node_storage(self, reader, earlier) == storage)
            return false;
    return true;
}

int program_scaled_node(const program *self) {
    int number = 0;
    while (!self->nodes[number].is_scaled)
        number++;
    return number;
}

size_t program_host_bytes(const program *self) {
    return self->label_capacity * sizeof *self->labels +
           self->value_capacity * sizeof *self->values + self->mode_capacity * sizeof *self->modes +
           ((size_t)self->node_capacity + self->inner_capacity) * sizeof *self->nodes +
           self->operation_capacity * sizeof *self->operations +
           self->loop_capacity * sizeof *self->loops;
}

/* Gives a program a new block of its capacities, with its arrays copied into that. */
static brim_status move_to_new_block(program *self) {
    program_label *labels = host_calloc(1, program_host_bytes(self));
    if (!labels)
        return BRIM_ERROR_OUT_OF_MEMORY;
    program_value *values = (program_value *)(labels + self->label_capacity);
    value_mode *modes = (value_mode *)(values + self->value_capacity);
    node *nodes = (node *)(modes + self->mode_capacity);
    node *inner = nodes + self->node_capacity;
    operation *operations = (operation *)(inner + self->inner_capacity);
    loop *loops = (loop *)(operations + self->operation_capacity);
    if (self->labels) {
        memcpy(labels, self->labels, self->label_count * sizeof *labels);
        memcpy(values, self->values, self->value_count * sizeof *values);
        memcpy(modes, self->modes, self->mode_count * sizeof *modes);
        memcpy(nodes, self->nodes, self->node_count * sizeof *nodes);
        memcpy(inner, self->inner, self->inner_count * sizeof *inner);
        memcpy(operations, self->operations, self->operation_count * sizeof *operations);
        memcpy(loops, self->loops, self->loop_count * sizeof *loops);
    }
    self->labels = labels;
    self->values = values;
    self->modes = modes;
    self->nodes = nodes;
    self->inner = inner;
    self->operations = operations;
    self->loops = loops;
    return BRIM_OK;
}

brim_status program_start(program *self, int label_count, int value_count, int mode_count,
                          int node_count) {
    *self = (program){.output_count = 1,
                      .label_count = label_count,
                      .label_capacity = label_count,
                      .value_capacity = value_count,
                      .mode_capacity = mode_count,
                      .node_capacity = node_count,
                      .stand_in = NONE};
    return move_to_new_block(self);
}

/* A list whose tail copies of a program share. */
struct owned {
    atomic_int references;
    struct owned *next;
    void *object;
    void (*release)(void *);
};

brim_status program_own(program *self, void *object, void (*release)(void *), size_t bytes) {
    struct owned *first = host_calloc(1, sizeof *first);
    if (!first) {
        release(object);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    *first = (struct owned){1, self->owned, object, release};
    self->owned = first;
    self->owned_bytes += bytes;
    return BRIM_OK;
}

static void share_owned(const program *self) {
    if (self->owned)
        self->owned->references++;
}

static void release_blocks(void *blocks) {
    brim_blocks_destroy(blocks);
}

brim_status program_give_blocks(program *self, int storage, brim_blocks *blocks) {
    TRY(program_own(self, blocks, release_blocks, blocks->host_bytes));
    self->values[storage].blocks = blocks;
    return BRIM_OK;
}

brim_status program_take_blocks_of(program *self, const brim_layout *layout) {
    if (!layout_blocks(layout))
        return BRIM_OK;
    self->has_blocks = true;
    return program_give_blocks(self, self->value_count - 1, blocks_retain(layout_blocks(layout)));
}

brim_status program_give_blocks_like(program *self, int storage, int model) {
    brim_blocks *packed;
    if (!self->values[model].blocks)
        return BRIM_OK;
    TRY(blocks_packed_like(self->values[model].blocks, &packed));
    return program_give_blocks(self, storage, packed);
}

brim_status program_start_like(const program *model, program *self) {
    *self = *model;
    share_owned(self);
    self->labels = NULL;
    self->label_capacity = model->label_count;
    self->value_capacity = model->value_count;
    self->mode_capacity = model->mode_count;
    self->node_capacity = model->node_count;
    self->operation_capacity = model->operation_count;
    self->label_count = self->value_count = self->mode_count = self->node_count = 0;
    self->operation_count = self->loop_count = 0;
    return move_to_new_block(self);
}

brim_status program_copy(const program *from, program *to) {
    *to = *from;
    brim_status status = move_to_new_block(to);
    if (status == BRIM_OK)
        share_owned(to);
    else
        *to = (program){0};
    return status;
}

void program_release(program *self) {
    for (struct owned *each = self->owned, *next; each && --each->references == 0; each = next) {
        next = each->next;
        each->release(each->object);
        free(each);
    }
    self->owned = NULL;
    free(self->labels);
    self->labels = NULL;
}

/* Makes room for one more in the array that has this count and capacity. */
static brim_status make_room(program *self, int count, int *capacity) {
    if (count < *capacity)
        return BRIM_OK;
    if (count > INT_MAX / 4)
        return fail(BRIM_ERROR_TOO_LARGE, "the program has grown to over 2^29 parts");
    void *old = self->labels;
    *capacity = 2 * count + 1;
    brim_status status = move_to_new_block(self);
    if (status == BRIM_OK)
        free(old);
    else
        *capacity = count;
    return status;
}

brim_status program_add_label(program *self, int64_t extent) {
    TRY(make_room(self, self->label_count, &self->label_capacity));
    self->labels[self->label_count++] = (program_label){extent, extent, NONE};
    return BRIM_OK;
}

brim_status program_add_value(program *self, value_kind kind, brim_type type) {
    TRY(make_room(self, self->value_count, &self->value_capacity));
    int number = self->value_count++;
    self->values[number] = (program_value){
        kind,          type, .first_mode = self->mode_count, .storage = number, .original = NONE,
        .writer = NONE};
    return BRIM_OK;
}

brim_status program_add_mode(program *self, value_mode mode) {
    const program_value *last = &self->values[self->value_count - 1];
    /* Only the caller's values repeat a label, and their ranks are small. */
    for (int i = last->first_mode;
         i < self->mode_count && last->kind == VALUE_GIVEN && !last->blocks; i++) {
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
    return program_give_blocks_like(self, self->value_count - 1, model);
}

brim_status program_add_node(program *self, const node *added) {
    TRY(make_room(self, self->node_count, &self->node_capacity));
    self->nodes[self->node_count++] = *added;
    return BRIM_OK;
}

brim_status program_add_inner(program *self, node added) {
    TRY(make_room(self, self->inner_count, &self->inner_capacity));
    self->inner[self->inner_count++] = added;
    return BRIM_OK;
}

brim_status program_add_operation(program *self, const operation *added) {
    TRY(make_room(self, self->operation_count, &self->operation_capacity));
    self->operations[self->operation_count++] = *added;
    return BRIM_OK;
}

brim_status program_add_loop(program *self, int first_node, int node_count) {
    TRY(make_room(self, self->loop_count, &self->loop_capacity));
    loop *added = &self->loops[self->loop_count];
    *added = NO_LOOP;
    added->first_node = first_node;
    added->node_count = node_count;
    for (int number = first_node; number < first_node + node_count; number++)
        self->nodes[number].loop = self->loop_count;
    self->loop_count++;
    return BRIM_OK;
}

void node_start(node *self, const struct node_kind *kind, brim_type compute, int result) {
    *self = (node){.kind = kind,
                   .compute = compute,
                   .step = NONE,
                   .alpha = {1, 0},
                   .beta = {1, 0},
                   .loop = NONE,
                   .period = 1,
                   .runs_aside_after = NONE,
                   .operand_count = NODE_FIRST_INPUT,
                   .operands = {result, NONE, NONE, NONE}};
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

short_name given_name(const program *self, int number) {
    if (!program_has_statements(self) || number == program_addend(self))
        return operand_name(self->input_count, number == program_addend(self) ? INT_MAX : number);
    short_name name;
    bool is_input = number < self->input_count;
    const char *own = is_input ? self->listing->input_names[number]
                               : self->listing->output_names[number - self->input_count];
    snprintf(name.text, sizeof name.text, "%s %.*s", is_input ? "input" : "output",
             utf8_prefix_length(own, (int)(sizeof name.text - sizeof "output ")), own);
    return name;
}

short_name given_letter(const program *self, int number) {
    return program_has_statements(self) ? given_name(self, number)
                                        : operand_letter(self->input_count, number);
}
