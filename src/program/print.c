/* A program as text, for whoever works on a pass. Values are %0, %1, ... and labels i0, i1, ... */
#include "program/node_kind.h"

#include <inttypes.h>

static void print_value(const program *self, int number, text *out) {
    const program_value *own = &self->values[number];
    text_append(out, "  %%%d: %s[", number, brim_type_name(own->type));
    for (int i = 0; i < own->rank; i++) {
        const value_mode *mode = &value_modes(self, number)[i];
        text_append(out, "%si%d=%" PRId64 "*%" PRId64, i ? ", " : "", mode->label,
                    self->labels[mode->label].width, mode->stride);
    }
    if (own->kind == VALUE_GIVEN)
        text_append(out, "], %s\n", operand_name(self->input_count, number).text);
    else
        text_append(out, "], %s of %zu bytes, live in nodes %d to %d\n",
                    own->kind == VALUE_STAND_IN ? "stand-in" : "temporary", own->bytes,
                    own->first_node, own->last_node);
}

static void print_operand(const node *self, int operand, text *out) {
    text_append(out, self->conjugate[operand] ? "conj(%%%d)" : "%%%d", self->operands[operand]);
}

static void print_node(const node *self, int number, text *out) {
    text_append(out, "  node %d: ", number);
    print_operand(self, NODE_RESULT, out);
    text_append(out, " %s %s%s(", node_accumulates(self) ? "+=" : "=",
                self->is_scaled ? "alpha * " : "", self->kind->name);
    for (int input = NODE_FIRST_INPUT; input < self->operand_count; input++) {
        text_append(out, "%s", input > NODE_FIRST_INPUT ? ", " : "");
        print_operand(self, input, out);
    }
    text_append(out, self->is_scaled ? ") + beta * " : ")");
    if (self->is_scaled)
        print_operand(self, NODE_ADDEND, out);
    if (self->period > 1)
        text_append(out, ", every %" PRId64 " slices", self->period);
    if (node_accumulates(self))
        text_append(out, ", from zero every %" PRId64 " slices", self->restart);
    text_append(out, "\n");
}

void program_print(const program *self, text *out) {
    for (int number = 0; number < self->value_count; number++)
        print_value(self, number, out);
    for (int i = 0; i < self->cut_count; i++) {
        int label = self->cuts[i].label;
        text_append(out, "  cut i%d: %" PRId64 " parts of %" PRId64 ", the last of %" PRId64 "\n",
                    label, self->cuts[i].parts, self->labels[label].width,
                    label_width(self, label, self->short_cuts));
    }
    for (int number = 0; number < self->node_count; number++)
        print_node(&self->nodes[number], number, out);
}
