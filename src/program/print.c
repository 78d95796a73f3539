/* A program as text, for whoever works on a pass. Values are %0, %1, ... and labels i0, i1, ...
 * A view is printed where it is used, as its storage and its labels. */
#include "program/nodes/elementwise.h"

#include <inttypes.h>

static void print_value(const program *self, int number, text *out) {
    static const char *const kinds[] = {[VALUE_TEMPORARY] = "temporary",
                                        [VALUE_STAND_IN] = "stand-in",
                                        [VALUE_SPILLED] = "spilled temporary",
                                        [VALUE_KEPT] = "kept value"};
    const program_value *own = &self->values[number];
    text_append(out, "  %%%d: %s[", number, brim_type_name(own->type));
    for (int i = 0; i < own->rank; i++) {
        const value_mode *mode = &value_modes(self, number)[i];
        text_append(out, "%si%d=%" PRId64 "*%" PRId64, i ? ", " : "", mode->label,
                    self->labels[mode->label].width, mode->stride);
    }
    if (own->blocks)
        text_append(out, "; %" PRId64 " blocks", own->blocks->described.block_count);
    if (own->kind == VALUE_INNER)
        text_append(out, "], inner\n");
    else if (own->kind == VALUE_GIVEN)
        text_append(out, "], %s\n", given_name(self, number).text);
    else
        text_append(out, "], %s of %zu bytes, live in nodes %d to %d\n", kinds[own->kind],
                    own->bytes, own->first_node, own->last_node);
}

static void print_operand(const program *self, const node *user, int operand, text *out) {
    int number = user->operands[operand], storage = self->values[number].storage;
    bool conjugate = node_conjugates(user, operand);
    text_append(out, "%s%%%d", conjugate ? "conj(" : "", storage);
    for (int i = 0; number != storage && i < self->values[number].rank; i++)
        text_append(out, "%ci%d%s", i ? ' ' : '[', value_modes(self, number)[i].label,
                    i + 1 == self->values[number].rank ? "]" : "");
    text_append(out, "%s", conjugate ? ")" : "");
}

static void print_number(brim_scalar number, text *out) {
    text_append(out, number.imag != 0 ? "(%g%+gj)" : "%g", number.real, number.imag);
}

static void print_factor(brim_scalar factor, text *out) {
    if (scalar_is_one(factor))
        return;
    print_number(factor, out);
    text_append(out, " * ");
}

/* Operation N is #N. */
static void print_expression(const program *self, const node *own, text *out) {
    static const char *const names[] = {
        [OPERATION_ADD] = "+",     [OPERATION_SUBTRACT] = "-",     [OPERATION_MULTIPLY] = "*",
        [OPERATION_DIVIDE] = "/",  [OPERATION_NEGATE] = "-",       [OPERATION_CONJ] = "conj",
        [OPERATION_REAL] = "real", [OPERATION_IMAG] = "imag",      [OPERATION_ABS] = "abs",
        [OPERATION_SQRT] = "sqrt", [OPERATION_EXP] = "exp",        [OPERATION_LOG] = "log",
        [OPERATION_SIGN] = "sign", [OPERATION_COMPLEX] = "complex"};
    for (int i = 0; i < own->operation_count; i++) {
        const operation *each = &self->operations[own->first_operation + i];
        text_append(out, "%s", i ? ", " : "");
        if (each->code == OPERATION_INPUT)
            print_operand(self, own, NODE_FIRST_INPUT + each->first, out);
        else if (each->code == OPERATION_NUMBER)
            print_number(each->number, out);
        else if (operation_arity(each->code) == 2)
            text_append(out, "#%d %s #%d", each->first, names[each->code], each->second);
        else
            text_append(out, "%s #%d", names[each->code], each->first);
    }
}

static void print_node(const program *self, const node *own, text *out) {
    print_operand(self, own, NODE_RESULT, out);
    text_append(out, " %s %s", node_accumulates(own) ? "+=" : "=",
                own->is_scaled ? "alpha * " : "");
    print_factor(own->alpha, out);
    text_append(out, "%s(", own->kind->name);
    print_expression(self, own, out);
    for (int input = NODE_FIRST_INPUT; input < own->operand_count && own->kind != &elementwise_kind;
         input++) {
        text_append(out, "%s", input > NODE_FIRST_INPUT || own->operation_count ? ", " : "");
        print_operand(self, own, input, out);
    }
    text_append(out, ")");
    if (own->operands[NODE_ADDEND] != NONE && !node_accumulates(own)) {
        text_append(out, own->is_scaled ? " + beta * " : " + ");
        print_factor(own->beta, out);
        print_operand(self, own, NODE_ADDEND, out);
    }
    if (own->period > 1)
        text_append(out, ", every %" PRId64 " slices", own->period);
    if (own->restart > 0)
        text_append(out, ", from zero every %" PRId64 " slices", own->restart);
    text_append(out, "%s%s\n", own->is_once ? ", once" : "",
                own->runs_aside_after != NONE ? ", aside" : "");
}

static void print_loop(const program *self, const loop *own, text *out) {
    if (own->node_count < self->node_count)
        text_append(out, "  loop of nodes %d to %d:\n", own->first_node,
                    own->first_node + own->node_count - 1);
    for (int i = 0; i < own->cut_count; i++) {
        int label = own->cuts[i].label;
        text_append(out, "  cut i%d: %" PRId64 " parts of %" PRId64 ", the last of %" PRId64 "\n",
                    label, own->cuts[i].parts, self->labels[label].width,
                    label_width(self, label, own->short_cuts));
    }
}

void program_print(const program *self, text *out) {
    for (int number = 0; number < self->value_count; number++)
        if (self->values[number].kind != VALUE_VIEW &&
            (number != program_addend(self) || !program_has_statements(self)))
            print_value(self, number, out);
    for (int i = 0; i < self->loop_count; i++)
        print_loop(self, &self->loops[i], out);
    for (const node *each = self->nodes; each < self->nodes + self->node_count; each++) {
        text_append(out, "  node %d: ", (int)(each - self->nodes));
        print_node(self, each, out);
        for (int i = 0; i < each->inner_count; i++) {
            text_append(out, "    ");
            print_node(self, &self->inner[each->first_inner + i], out);
        }
    }
}
