#include "einsum/network.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/blocks.h"
#include "tensor/layout.h"

#include <inttypes.h>
#include <stdio.h>

/* The labels, by name. Each slot of the open hash table is 0, or a label's number plus 1. */
typedef struct label_table {
    int bits;
    int *slots;
    /* For each label, the last operand that had it, and its extent there. */
    struct last_use {
        int operand;
        int64_t extent;
    } * last_uses;
} label_table;

/* An equation's writer knows no A and B. */
static short_name name_of(const labelled_operands *given, int operand) {
    return (given->equation ? operand_name : operand_letter)(given->input_count, operand);
}

static short_name label_name(const labelled_operands *given, int64_t label) {
    short_name name;
    if (given->equation)
        equation_name_label(given->equation, label, name.text, sizeof name.text);
    else
        snprintf(name.text, sizeof name.text, "label %" PRId64, label);
    return name;
}

short_name network_label_name(const network *self, int label) {
    return label_name(&self->given, self->labels[label].name);
}

/* `reason` has LABEL_MARK where the label's name goes. */
static void describe_fault(const labelled_operands *given, brim_status status,
                           brim_error_details details, const char *reason) {
    /* A mode of "..." has no name of the caller's. */
    details.has_label = !given->equation || details.label >= 0;
    error_set_details(status, details, reason, label_name(given, details.label).text);
}

brim_status network_check_input_count(int input_count) {
    if (input_count < 1 || input_count > BRIM_NETWORK_MAX_INPUTS)
        return fail(input_count < 1 ? BRIM_ERROR_ARGUMENT : BRIM_ERROR_TOO_LARGE,
                    "the count of inputs is %d, which is not from 1 to %d", input_count,
                    BRIM_NETWORK_MAX_INPUTS);
    return BRIM_OK;
}

brim_status network_check_mode_count(int modes) {
    if (modes > BRIM_EINSUM_MAX_LENGTH)
        return fail(BRIM_ERROR_TOO_LARGE, "the inputs are over the limit of %d modes in all",
                    BRIM_EINSUM_MAX_LENGTH);
    return BRIM_OK;
}

static brim_status check_operand(const network *self, int operand) {
    const brim_operand *own = network_operand(self, operand);
    /* Formatting a name takes longer than the check, so it waits for a failure. */
    if (!self->given.are_shapes && layout_check_any(&own->layout, "") != BRIM_OK)
        return layout_check_any(&own->layout, operand_letter(self->input_count, operand).text);
    if (own->layout.rank > 0 && !own->labels)
        return fail(BRIM_ERROR_ARGUMENT, "%s has rank %d, but its labels are null",
                    name_of(&self->given, operand).text, own->layout.rank);
    return BRIM_OK;
}

static brim_status check_addend_labels(const brim_operand *c, const brim_operand *d) {
    if (c->layout.rank != d->layout.rank)
        return fail(BRIM_ERROR_SHAPE, "C has rank %d, but D has rank %d", c->layout.rank,
                    d->layout.rank);
    for (int i = 0; i < d->layout.rank; i++)
        if (c->labels[i] != d->labels[i])
            return fail(BRIM_ERROR_SHAPE,
                        "mode %d has label %" PRId64 " in C but %" PRId64
                        " in D; C needs D's labels, in D's order",
                        i, c->labels[i], d->labels[i]);
    return BRIM_OK;
}

static int *slot_of(const network *self, const label_table *table, int64_t name) {
    uint64_t at = (uint64_t)name * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits);
    while (table->slots[at] && self->labels[table->slots[at] - 1].name != name)
        at = (at + 1) & ((UINT64_C(1) << table->bits) - 1);
    return &table->slots[at];
}

static brim_status refuse_extents(const network *self, int64_t label, struct last_use first,
                                  struct last_use second) {
    const labelled_operands *given = &self->given;
    char reason[256];
    if (given->equation && first.operand == second.operand)
        snprintf(reason, sizeof reason,
                 LABEL_MARK " is repeated in input %d with extents %" PRId64 " and %" PRId64,
                 first.operand, first.extent, second.extent);
    else
        snprintf(reason, sizeof reason,
                 LABEL_MARK " has extent %" PRId64 " in %s but %" PRId64 " in %s", first.extent,
                 name_of(given, first.operand).text, second.extent,
                 name_of(given, second.operand).text);
    describe_fault(given, BRIM_ERROR_SHAPE,
                   (brim_error_details){.label = label,
                                        .operands = {first.operand, second.operand},
                                        .extents = {first.extent, second.extent}},
                   reason);
    return BRIM_ERROR_SHAPE;
}

static brim_status refuse_output_label(const network *self, int mode, brim_status status,
                                       const char *reason) {
    const labelled_operands *given = &self->given;
    describe_fault(given, status,
                   (brim_error_details){.label = given->output->labels[mode],
                                        .operands = {self->input_count, NONE}},
                   reason);
    if (given->equation)
        equation_quote(given->equation, equation_output_offset(given->equation, mode));
    return status;
}

/* Until all inputs are numbered, a label's last_holder is the last that had its full extent. */
static brim_status number_input(network *self, int input, const label_table *table) {
    const brim_operand *own = &self->given.inputs[input];
    bool broadcasts = self->given.equation != NULL;
    for (int mode = 0; mode < own->layout.rank; mode++) {
        struct last_use use = {input, own->layout.extents[mode]};
        int *slot = slot_of(self, table, own->labels[mode]);
        if (!*slot) {
            table->last_uses[self->label_count] = use;
            self->labels[self->label_count] = (network_label){
                .name = own->labels[mode], .extent = use.extent, .last_holder = input};
            *slot = ++self->label_count;
        }
        network_label *label = &self->labels[*slot - 1];
        struct last_use *last = &table->last_uses[*slot - 1];
        if (last->operand == input && last->extent != use.extent)
            return refuse_extents(self, label->name, *last, use);
        if (broadcasts && label->extent == 1)
            label->extent = use.extent;
        if (use.extent == label->extent)
            label->last_holder = input;
        else if (!broadcasts || use.extent != 1)
            return refuse_extents(self, label->name,
                                  (struct last_use){label->last_holder, label->extent}, use);
        *last = use;
        self->mode_labels[self->first_mode[input] + mode] = *slot - 1;
    }
    return BRIM_OK;
}

/* Drops the modes that broadcast from their labels, and counts the inputs that hold each. */
static void count_holders(network *self) {
    for (int input = 0; input < self->input_count; input++) {
        int *numbers = self->mode_labels + self->first_mode[input];
        for (int mode = 0; mode < self->given.inputs[input].layout.rank; mode++) {
            network_label *label = &self->labels[numbers[mode]];
            if (self->given.inputs[input].layout.extents[mode] != label->extent) {
                numbers[mode] = NONE;
                continue;
            }
            label->holders += label->holders == 0 || label->last_holder != input;
            label->last_holder = input;
            self->has_empty_label |= label->extent == 0;
        }
    }
}

static brim_status check_result_extents(const network *self, int operand) {
    const brim_layout *layout = &network_operand(self, operand)->layout;
    for (int mode = 0; mode < layout->rank; mode++) {
        const network_label *label = &self->labels[network_labels_of(self, operand)[mode]];
        if (layout->extents[mode] != label->extent)
            return refuse_extents(self, label->name,
                                  (struct last_use){label->last_holder, label->extent},
                                  (struct last_use){operand, layout->extents[mode]});
    }
    return BRIM_OK;
}

static brim_status number_output(network *self, const label_table *table) {
    const labelled_operands *given = &self->given;
    int output = self->input_count, rank = given->output->layout.rank;
    int *numbers = self->mode_labels + self->first_mode[output];
    for (int mode = 0; mode < rank; mode++) {
        numbers[mode] = *slot_of(self, table, given->output->labels[mode]) - 1;
        if (numbers[mode] == NONE)
            return refuse_output_label(self, mode, BRIM_ERROR_SHAPE,
                                       given->equation || output > 2
                                           ? "the output's " LABEL_MARK " is in no input"
                                           : "D's " LABEL_MARK " is in neither A nor B");
        struct last_use *last = &table->last_uses[numbers[mode]];
        if (given->equation && last->operand == output)
            return refuse_output_label(self, mode, BRIM_ERROR_ARGUMENT,
                                       "the output repeats " LABEL_MARK);
        last->operand = output;
    }
    if (!given->are_shapes)
        TRY(check_result_extents(self, output));
    if (given->addend)
        TRY(check_result_extents(self, output + 1));
    for (int mode = 0; mode < rank; mode++) {
        network_label *label = &self->labels[numbers[mode]];
        label->holders += label->last_holder != output;
        label->last_holder = output;
    }
    return BRIM_OK;
}

/* A label that is repeated counts once. An extent of 0 excuses any size, in the output if it is
 * there and in the inputs if it is anywhere. */
static brim_status check_element_count(const network *self, int operand, const label_table *table) {
    const brim_layout *layout = &network_operand(self, operand)->layout;
    int64_t elements = 1;
    int counted = NONE - 1 - operand; /* marks a label's last use, and is no operand's number */
    bool overflows = false, is_excused = self->has_empty_label && operand < self->input_count;
    for (int mode = 0; mode < layout->rank; mode++) {
        int label = network_labels_of(self, operand)[mode];
        if (label == NONE || table->last_uses[label].operand == counted)
            continue;
        table->last_uses[label].operand = counted;
        is_excused |= layout->extents[mode] == 0;
        overflows |= __builtin_mul_overflow(elements, layout->extents[mode], &elements);
    }
    if (overflows && !is_excused)
        return fail(BRIM_ERROR_TOO_LARGE, "the product of the extents of %s overflows 2^63",
                    operand_letter(self->input_count, operand).text);
    return BRIM_OK;
}

static brim_status refuse_sections(const network *self, int label, int operand, sections own) {
    const network_label *known = &self->labels[label];
    section_difference found = sections_describe_difference(*known->sections, own);
    char reason[320];
    snprintf(reason, sizeof reason, LABEL_MARK " has %s in %s but %s in %s", found.first,
             name_of(&self->given, known->section_holder).text, found.second,
             name_of(&self->given, operand).text);
    describe_fault(&self->given, BRIM_ERROR_SHAPE,
                   (brim_error_details){.label = known->name,
                                        .operands = {known->section_holder, operand},
                                        .extents = {known->extent, known->extent}},
                   reason);
    return BRIM_ERROR_SHAPE;
}

static brim_status check_sections(network *self, int operand) {
    const brim_blocks *blocks = layout_blocks(&network_operand(self, operand)->layout);
    for (int mode = 0; blocks && mode < blocks->described.rank; mode++) {
        int number = network_labels_of(self, operand)[mode];
        network_label *label = number == NONE ? NULL : &self->labels[number];
        if (label && !label->sections) {
            label->sections = &blocks->modes[mode];
            label->section_holder = operand;
        } else if (label && !sections_are_equal(*label->sections, blocks->modes[mode])) {
            return refuse_sections(self, number, operand, blocks->modes[mode]);
        }
    }
    return BRIM_OK;
}

brim_status network_check_sections(network *self, int operand_count) {
    for (int operand = 0; operand < operand_count; operand++)
        TRY(check_sections(self, operand));
    return BRIM_OK;
}

static brim_status number_labels(network *self, const label_table *table) {
    for (int input = 0; input < self->input_count; input++)
        TRY(number_input(self, input, table));
    count_holders(self);
    TRY(number_output(self, table));
    for (int operand = 0; operand <= self->input_count && !self->given.are_shapes; operand++)
        TRY(check_element_count(self, operand, table));
    return self->given.are_shapes ? BRIM_OK : network_check_sections(self, self->input_count + 2);
}

static brim_status count_modes(const network *self, int *count) {
    *count = 0;
    for (int operand = 0; operand <= self->input_count; operand++) {
        TRY(check_operand(self, operand));
        *count += network_operand(self, operand)->layout.rank;
        if (operand < self->input_count)
            TRY(network_check_mode_count(*count));
    }
    if (!self->given.addend)
        return BRIM_OK;
    TRY(check_operand(self, self->input_count + 1));
    return check_addend_labels(self->given.addend, self->given.output);
}

brim_status network_create(const labelled_operands *given, network *out) {
    int count = given->input_count, modes;
    if (!given->inputs || !given->output)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    given->output ? "array of inputs" : "output");
    TRY(network_check_input_count(count));
    *out = (network){.given = *given, .input_count = count};
    TRY(count_modes(out, &modes));
    label_table table = {.bits = 1};
    while (1 << table.bits < 2 * modes)
        table.bits++;
    /* One block holds the labels, their last uses, and then the three arrays of ints. */
    size_t ints = ((size_t)1 << table.bits) + (size_t)modes + (size_t)count + 2;
    out->labels = host_calloc(1, modes * (sizeof *out->labels + sizeof *table.last_uses) +
                                     ints * sizeof(int));
    if (!out->labels)
        return BRIM_ERROR_OUT_OF_MEMORY;
    table.last_uses = (struct last_use *)(out->labels + modes);
    out->mode_labels = (int *)(table.last_uses + modes);
    out->first_mode = out->mode_labels + modes;
    table.slots = out->first_mode + count + 2;
    for (int operand = 0; operand <= count; operand++)
        out->first_mode[operand + 1] =
            out->first_mode[operand] + network_operand(out, operand)->layout.rank;
    brim_status status = number_labels(out, &table);
    if (status != BRIM_OK)
        network_release(out);
    return status;
}

void network_release(network *self) {
    free(self->labels);
}
