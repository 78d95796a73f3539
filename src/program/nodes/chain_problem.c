/* From inner nodes to a chain. A storage with several writers becomes a tensor for each. */
#include "program/nodes/chain.h"
#include "tensor/type.h"

typedef struct translation {
    const program *whole;
    const node *outer, *inner;
    uint64_t short_cuts;
    brim_type precision;
    chain_problem *p;
    int written[CHAIN_MAX_STEPS]; /* the storage of each step */
    int operand_count;
    int labels[PROBLEM_MAX_MODES]; /* of the step in hand */
} translation;

/* Two views are one tensor if they are the same part of one storage in every slice. */
static bool is_same_tensor(const program *whole, int first, int second) {
    bool is_same = whole->values[first].storage == whole->values[second].storage;
    for (int i = 0; is_same && i < whole->values[first].rank; i++)
        is_same = whole->labels[value_modes(whole, first)[i].label].cut ==
                  whole->labels[value_modes(whole, second)[i].label].cut;
    return is_same;
}

/* Its place among a node's operands, or the node's count of those. */
static int find_input(const program *whole, const node *outer, int value) {
    int at = NODE_FIRST_INPUT;
    while (at < outer->operand_count && !is_same_tensor(whole, outer->operands[at], value))
        at++;
    return at;
}

static bool is_written_by(const program *whole, const node *inner, int count, int storage) {
    for (const node *each = inner; each < inner + count; each++)
        if (node_storage(whole, each, NODE_RESULT) == storage)
            return true;
    return false;
}

/* An addend of an inner value that is not its own result is first copied, by a step of its own. */
static bool copies_addend(const program *whole, const node *own, int result) {
    return own->operands[NODE_ADDEND] != NONE && !node_accumulates(own) &&
           node_storage(whole, own, NODE_RESULT) != result;
}

bool chain_node(const program *whole, const node *inner, int count, node *out) {
    int result = node_storage(whole, &inner[count - 1], NODE_RESULT), steps = count, operands = 0;
    const node *first = inner;
    while (node_storage(whole, first, NODE_RESULT) != result)
        first++;
    int addend = node_storage(whole, first, NODE_ADDEND);
    if (first->conjugate[NODE_RESULT] || first->conjugate[NODE_ADDEND] ||
        (addend != result && is_written_by(whole, inner, count, addend)))
        return false;
    *out = *first;
    out->kind = &chain_kind;
    out->step = inner[count - 1].step;
    out->alpha = (brim_scalar){1, 0};
    out->takes_strategy = out->conjugate[NODE_FIRST_INPUT] = out->conjugate[NODE_FIRST_INPUT + 1] =
        false;
    out->operation_count = 0;
    out->operand_count = NODE_FIRST_INPUT;
    out->inner_count = count;
    for (const node *each = inner; each < inner + count; each++) {
        steps += copies_addend(whole, each, result);
        for (int operand = NODE_FIRST_INPUT - copies_addend(whole, each, result);
             operand < each->operand_count; operand++, operands++) {
            int value = each->operands[operand], at = find_input(whole, out, value);
            if (at < out->operand_count ||
                is_written_by(whole, inner, count, whole->values[value].storage))
                continue;
            if (at == NODE_FIRST_INPUT + CHAIN_MAX_INPUTS)
                return false;
            out->operands[out->operand_count++] = value;
        }
    }
    return steps <= CHAIN_MAX_STEPS && operands <= CHAIN_MAX_OPERANDS;
}

static int64_t width_of(const translation *self, const value_mode *mode) {
    return label_width(self->whole, mode->label, self->short_cuts);
}

/* It has the modes of `shape`, and the strides that `value` has for their labels. */
static void describe_tensor(const translation *self, int shape, int value, chain_tensor *out) {
    const program *whole = self->whole;
    out->type = whole->values[value].type;
    out->rank = 0;
    for (int i = 0; i < whole->values[shape].rank; i++) {
        const value_mode *mode = &value_modes(whole, shape)[i];
        if (width_of(self, mode) == 1)
            continue;
        out->strides[out->rank] = value == shape ? mode->stride : 0;
        for (int other = 0; value != shape && other < whole->values[value].rank; other++)
            if (value_modes(whole, value)[other].label == mode->label)
                out->strides[out->rank] += value_modes(whole, value)[other].stride;
        out->extents[out->rank++] = width_of(self, mode);
    }
}

/* Numbers a value's labels within the step, after those that it has met. */
static void number_labels(translation *self, chain_step *step, int value, unsigned char *numbers) {
    for (int i = 0; i < self->whole->values[value].rank; i++) {
        const value_mode *mode = &value_modes(self->whole, value)[i];
        int at = 0;
        if (width_of(self, mode) == 1)
            continue;
        while (at < step->label_count && self->labels[at] != mode->label)
            at++;
        self->labels[at] = mode->label;
        step->extents[at] = width_of(self, mode);
        step->label_count += at == step->label_count;
        *numbers++ = (unsigned char)at;
    }
}

/* The tensor that the last step to write a storage has made, or NONE. */
static int find_inner(const translation *self, int storage) {
    int step = self->p->step_count - 1;
    while (step >= 0 && self->written[step] != storage)
        step--;
    return step < 0 ? NONE : chain_tensor_of(self->p, step);
}

/* A step that reads the operands of `own` from `first` up to `end`. */
static chain_step *add_step(translation *self, const node *own, int first, int end) {
    const program *whole = self->whole;
    chain_problem *p = self->p;
    chain_step *step = &p->steps[p->step_count];
    chain_tensor *made = &p->tensors[chain_tensor_of(p, p->step_count)];
    unsigned char unused[PROBLEM_MAX_MODES];
    int result = own->operands[NODE_RESULT];
    describe_tensor(self, result, result, made);
    made->type = problem_compute_type(self->precision, own->compute);
    *step = (chain_step){.addend = find_inner(self, whole->values[result].storage),
                         .first_operand = self->operand_count,
                         .operand_count = end - first};
    number_labels(self, step, result, unused);
    for (int operand = first; operand < end; operand++) {
        chain_operand *read = &p->operands[self->operand_count++];
        int value = own->operands[operand];
        read->tensor = find_inner(self, whole->values[value].storage);
        if (read->tensor == NONE)
            read->tensor = find_input(whole, self->outer, value);
        read->conjugate =
            node_conjugates(own, operand) && type_is_complex(p->tensors[read->tensor].type);
        number_labels(self, step, value, read->labels);
    }
    self->written[p->step_count++] = whole->values[result].storage;
    return step;
}

bool chain_node_problem(const program *whole, const node *outer, const node *inner,
                        const placement *where, chain_problem *p) {
    _Static_assert((int)CHAIN_FIRST_INPUT == NODE_FIRST_INPUT,
                   "an operand's place is its tensor's");
    translation self = {whole, outer, inner, where->short_cuts, BRIM_F32, .p = p};
    int result = outer->operands[NODE_RESULT];
    p->input_count = outer->operand_count - NODE_FIRST_INPUT;
    p->step_count = 0;
    p->rounding = whole->rounding;
    p->addend = !where->operands[NODE_ADDEND].home ? ADDEND_UNUSED
                : where->addend_is_result          ? ADDEND_IN_PLACE
                                                   : ADDEND_APART;
    for (int operand = 0; operand < outer->operand_count; operand++) {
        int value = where->operands[operand].home ? outer->operands[operand] : result;
        describe_tensor(&self, operand == NODE_ADDEND ? result : value, value,
                        &p->tensors[operand]);
        p->tensors[operand].alignment = where->operands[operand].alignment;
    }
    for (const node *each = inner; each < inner + outer->inner_count; each++)
        self.precision = type_is_double(node_compute_type(whole, each)) ? BRIM_F64 : self.precision;
    for (const node *each = inner; each < inner + outer->inner_count; each++) {
        if (copies_addend(whole, each, whole->values[result].storage))
            add_step(&self, each, NODE_ADDEND, NODE_FIRST_INPUT)->factor = each->beta;
        chain_step *step = add_step(&self, each, NODE_FIRST_INPUT, each->operand_count);
        step->factor = each->alpha;
        step->operation_count = each->operation_count;
        step->operations = whole->operations + each->first_operation;
    }
    return chain_find_classes(p);
}
