#include "program/edit/draft.h"

#include "base/error.h"
#include "program/nodes/contraction.h"
#include "program/nodes/elementwise.h"
#include "tensor/type.h"

#include <math.h>
#include <string.h>

void draft_start(draft *self, brim_type compute, int step) {
    node_start(&self->node, &elementwise_kind, compute, NONE);
    self->node.step = step;
    self->label_count = 0;
    self->operands[NODE_ADDEND] = (reference){.storage = NONE};
}

/* Gives the labels new numbers by their first use, and lists the old ones. It returns their count,
 * or NONE if there are too many. */
static int number_by_first_use(draft *self, int old[PROBLEM_MAX_MODES]) {
    int count = 0, operands = self->node.operand_count;
    for (int i = 0; i < operands; i++) {
        reference *each = &self->operands[(i + NODE_FIRST_INPUT) % operands];
        for (int mode = 0; mode < each->rank; mode++) {
            int at = 0;
            while (at < count && old[at] != each->labels[mode])
                at++;
            if (at == PROBLEM_MAX_MODES)
                return NONE;
            old[at] = each->labels[mode];
            count += at == count;
            each->labels[mode] = at;
        }
    }
    return count;
}

bool draft_number_labels(draft *self, const int64_t *extents) {
    int old[PROBLEM_MAX_MODES];
    int64_t points = 1;
    self->label_count = number_by_first_use(self, old);
    for (int i = 0; i < self->label_count; i++) {
        self->extents[i] = extents[old[i]];
        if (__builtin_mul_overflow(points, self->extents[i], &points))
            return false;
    }
    return self->label_count != NONE;
}

void draft_renumber(draft *self) {
    int64_t extents[PROBLEM_MAX_MODES];
    uint64_t used = 0;
    memcpy(extents, self->extents, self->label_count * sizeof *extents);
    for (int operand = 0; operand < self->node.operand_count; operand++)
        used |= reference_labels(&self->operands[operand]);
    self->node.alpha =
        scalar_times(self->node.alpha, (brim_scalar){draft_elements(self, ~used), 0});
    (void)draft_number_labels(self, extents);
}

void draft_load(const program *whole, int number, draft *out) {
    const node *own = &whole->nodes[number];
    out->node = *own;
    for (int operand = 0; operand < own->operand_count; operand++) {
        reference *each = &out->operands[operand];
        int view = own->operands[operand];
        each->storage = node_storage(whole, own, operand);
        each->conjugate = node_conjugates(own, operand);
        each->rank = view == NONE ? 0 : whole->values[view].rank;
        for (int mode = 0; mode < each->rank; mode++)
            each->labels[mode] = value_modes(whole, view)[mode].label;
    }
    int old[PROBLEM_MAX_MODES];
    out->label_count = number_by_first_use(out, old);
    for (int i = 0; i < out->label_count; i++)
        out->extents[i] = whole->labels[old[i]].extent;
    memcpy(out->operations, whole->operations + own->first_operation,
           own->operation_count * sizeof *out->operations);
}

static bool is_same_reference(const reference *first, const reference *second) {
    return first->storage == second->storage && first->conjugate == second->conjugate &&
           memcmp(first->labels, second->labels, first->rank * sizeof *first->labels) == 0;
}

static brim_status add_view(program *whole, const reference *of, int first_label) {
    TRY(program_add_value(whole, VALUE_VIEW, whole->values[of->storage].type));
    whole->values[whole->value_count - 1].storage = of->storage;
    for (int mode = 0; mode < of->rank; mode++) {
        value_mode own = value_modes(whole, of->storage)[mode];
        own.label = first_label + of->labels[mode];
        TRY(program_add_mode(whole, own));
    }
    return BRIM_OK;
}

brim_status draft_store(program *whole, int number, const draft *self) {
    node made = self->node;
    int first_label = whole->label_count;
    for (int label = 0; label < self->label_count; label++)
        TRY(program_add_label(whole, self->extents[label]));
    for (int operand = 0; operand < made.operand_count; operand++) {
        const reference *each = &self->operands[operand];
        made.operands[operand] = each->storage == NONE ? NONE : whole->value_count;
        if (operand < (int)sizeof made.conjugate)
            made.conjugate[operand] = each->conjugate;
        if (operand == NODE_ADDEND && is_same_reference(each, &self->operands[NODE_RESULT]))
            made.operands[operand] = made.operands[NODE_RESULT];
        else if (each->storage != NONE)
            TRY(add_view(whole, each, first_label));
    }
    made.first_operation = whole->operation_count;
    for (int i = 0; i < made.operation_count; i++)
        TRY(program_add_operation(whole, &self->operations[i]));
    if (number == NONE)
        return program_add_node(whole, &made);
    whole->nodes[number] = made;
    return BRIM_OK;
}

void draft_adopt_labels(draft *self, const reference *reader, int reader_labels,
                        const int64_t *extents) {
    const reference *result = &self->operands[NODE_RESULT];
    int adopted[PROBLEM_MAX_MODES], count = reader_labels;
    int64_t old_extents[PROBLEM_MAX_MODES];
    memcpy(old_extents, self->extents, self->label_count * sizeof *extents);
    memcpy(self->extents, extents, reader_labels * sizeof *extents);
    uint64_t kept = reference_labels(result);
    for (int mode = 0; mode < result->rank; mode++)
        adopted[result->labels[mode]] = reader->labels[mode];
    for (int label = 0; label < self->label_count; label++) {
        if (!(kept >> label & 1)) {
            self->extents[count] = old_extents[label];
            adopted[label] = count++;
        }
    }
    self->label_count = count;
    for (reference *each = self->operands; each < self->operands + self->node.operand_count; each++)
        for (int mode = 0; mode < each->rank; mode++)
            each->labels[mode] = adopted[each->labels[mode]];
}

void draft_number_by_result(draft *self, int gap) {
    reference places = self->operands[NODE_RESULT];
    int64_t extents[PROBLEM_MAX_MODES] = {0};
    for (int mode = 0; mode < places.rank; mode++) {
        extents[mode] = self->extents[places.labels[mode]];
        places.labels[mode] = mode;
    }
    draft_adopt_labels(self, &places, places.rank + gap, extents);
}

static bool is_same_number(double x, double y) {
    return x == y && signbit(x) == signbit(y);
}

static int append(draft *self, operation added) {
    for (int i = 0; i < self->node.operation_count; i++) {
        const operation *each = &self->operations[i];
        if (each->code == added.code && each->first == added.first &&
            each->second == added.second && each->is_complex == added.is_complex &&
            is_same_number(each->number.real, added.number.real) &&
            is_same_number(each->number.imag, added.number.imag))
            return i;
    }
    if (self->node.operation_count == EXPRESSION_MAX_OPERATIONS)
        return NONE;
    self->operations[self->node.operation_count] = added;
    return self->node.operation_count++;
}

int draft_apply(draft *self, operation_code code, int first, int second) {
    bool is_binary = operation_arity(code) == 2;
    if (first == NONE || (is_binary && second == NONE))
        return NONE;
    bool is_complex =
        self->operations[first].is_complex || (is_binary && self->operations[second].is_complex);
    if (is_complex ? code == OPERATION_COMPLEX : code == OPERATION_CONJ || code == OPERATION_REAL)
        return first;
    if (code == OPERATION_REAL || code == OPERATION_IMAG || code == OPERATION_ABS)
        is_complex = false;
    return append(self, (operation){code, first, is_binary ? second : 0,
                                    .is_complex = is_complex || code == OPERATION_COMPLEX});
}

int draft_number(draft *self, brim_scalar number, bool is_complex) {
    return append(self, (operation){OPERATION_NUMBER, .is_complex = is_complex, .number = number});
}

int draft_input(draft *self, const program *whole, const reference *input) {
    reference plain = *input;
    plain.conjugate = false;
    int at = NODE_FIRST_INPUT;
    while (at < self->node.operand_count && !is_same_reference(&self->operands[at], &plain))
        at++;
    if (at == NODE_MAX_OPERANDS)
        return NONE;
    self->operands[at] = plain;
    self->node.operand_count += at == self->node.operand_count;
    bool is_complex = type_is_complex(whole->values[input->storage].type);
    int loaded =
        append(self, (operation){OPERATION_INPUT, at - NODE_FIRST_INPUT, .is_complex = is_complex});
    return input->conjugate ? draft_apply(self, OPERATION_CONJ, loaded, NONE) : loaded;
}

int draft_scale(draft *self, brim_scalar factor, int scaled) {
    if (scalar_is_one(factor))
        return scaled;
    return draft_apply(self, OPERATION_MULTIPLY, draft_number(self, factor, factor.imag != 0),
                       scaled);
}

uint64_t reference_labels(const reference *self) {
    uint64_t labels = 0;
    for (int mode = 0; mode < self->rank; mode++)
        labels |= UINT64_C(1) << self->labels[mode];
    return labels;
}

uint64_t draft_summed_labels(const draft *self) {
    uint64_t all = (UINT64_C(1) << self->label_count) - 1;
    return all & ~reference_labels(&self->operands[NODE_RESULT]);
}

double draft_elements(const draft *self, uint64_t labels) {
    double elements = 1;
    for (int label = 0; label < self->label_count; label++)
        elements *= labels >> label & 1 ? (double)self->extents[label] : 1;
    return elements;
}

bool draft_is_product(const draft *self) {
    return node_is_product(&self->node);
}

bool draft_is_copy(const draft *self, reference *input) {
    int count = self->node.operation_count;
    if (self->node.kind != &elementwise_kind || self->operations[0].code != OPERATION_INPUT ||
        count > 2 || (count == 2 && self->operations[1].code != OPERATION_CONJ))
        return false;
    *input = self->operands[NODE_FIRST_INPUT];
    input->conjugate = count == 2;
    return true;
}

int draft_write_key(const draft *self, uint64_t *key) {
    uint64_t *next = key;
    *next++ = (uint64_t)self->node.operation_count << 32 | self->node.compute;
    *next++ = (uint64_t)self->node.operand_count << 32 | self->operands[NODE_RESULT].rank;
    *next++ = reference_labels(&self->operands[NODE_RESULT]);
    memcpy(next, &self->node.alpha, sizeof(brim_scalar));
    next += 2;
    for (int label = 0; label < self->label_count; label++)
        *next++ = (uint64_t)self->extents[label];
    for (int operand = NODE_ADDEND; operand < self->node.operand_count; operand++) {
        const reference *each = &self->operands[operand];
        *next++ = (uint64_t)(each->storage + 1) << 1 | each->conjugate;
        for (int mode = 0; mode < each->rank; mode++)
            *next++ = (uint64_t)each->labels[mode];
    }
    for (const operation *each = self->operations;
         each < self->operations + self->node.operation_count; each++) {
        *next++ = (uint64_t)each->code << 40 | (uint64_t)each->first << 20 | each->second << 1 |
                  each->is_complex;
        memcpy(next, &each->number, sizeof(brim_scalar));
        next += 2;
    }
    return (int)(next - key);
}

brim_status add_temporary(program *whole, brim_type type, const int64_t *extents, reference *at) {
    at->storage = whole->value_count;
    at->conjugate = false;
    TRY(program_add_value(whole, VALUE_TEMPORARY, type));
    for (int mode = 0; mode < at->rank; mode++) {
        TRY(program_add_label(whole, extents[at->labels[mode]]));
        TRY(program_add_mode(whole, (value_mode){whole->label_count - 1, mode, 0}));
    }
    return BRIM_OK;
}

brim_status add_copy(program *whole, int to, int from, node_phase phase) {
    draft copy;
    draft_start(&copy, problem_compute_type(BRIM_F32, whole->values[from].type), NONE);
    copy.node.kind = &contraction_kind;
    copy.node.phase = phase;
    copy.label_count = whole->values[from].rank;
    reference read = {.storage = from, .rank = copy.label_count};
    for (int mode = 0; mode < read.rank; mode++) {
        read.labels[mode] = mode;
        copy.extents[mode] = whole->labels[value_modes(whole, from)[mode].label].extent;
    }
    copy.operands[copy.node.operand_count++] = copy.operands[NODE_RESULT] = read;
    copy.operands[NODE_RESULT].storage = to;
    return draft_store(whole, NONE, &copy);
}
