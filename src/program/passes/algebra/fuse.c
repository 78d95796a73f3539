/* An element-wise node that sums nothing is *inlined*: its readers evaluate its expression in place
 * of loading its result. That is done for all of its readers or none, and only if it costs less
 * than storing the result. Nodes are taken from the last to the first, so a node's readers are
 * complete when it is judged.
 *
 * A product whose index space is no larger than the operand in question, such as a dot product, can
 * be such a reader too, and becomes an element-wise node. */
#include "base/error.h"
#include "base/memory.h"
#include "program/nodes/elementwise.h"
#include "program/passes/algebra/algebra.h"
#include "tensor/type.h"

#include <string.h>

typedef struct fuser {
    program *program;
    pass_context *context;
    /* For each storage, a list of the nodes that read it. Some of them may no longer do so. */
    int *first_reading; /* plus 1 */
    struct reading {
        int node, next;
    } * readings;
    int reading_count, reading_capacity;
    int *stamps, stamp; /* of each node, to visit it once */
    bool *is_dead;
    draft writer, inlined, reader, joined, own;
} fuser;

static brim_status note_reads(fuser *self, int number) {
    const node *own = &self->program->nodes[number];
    if (self->reading_count + NODE_MAX_OPERANDS > self->reading_capacity) {
        int capacity = 2 * self->reading_capacity + NODE_MAX_OPERANDS;
        struct reading *larger = host_realloc(self->readings, capacity, sizeof *larger);
        if (!larger)
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->readings = larger;
        self->reading_capacity = capacity;
    }
    for (int operand = NODE_ADDEND; operand < own->operand_count; operand++) {
        int storage = node_storage(self->program, own, operand);
        if (storage == NONE)
            continue;
        self->readings[self->reading_count++] =
            (struct reading){number, self->first_reading[storage]};
        self->first_reading[storage] = self->reading_count;
    }
    return BRIM_OK;
}

static int count_reads(const draft *reader, int storage) {
    int count = 0;
    for (int operand = NODE_ADDEND; operand < reader->node.operand_count; operand++)
        count += reader->operands[operand].storage == storage;
    return count;
}

static void change_reads(program *whole, const draft *reader, int by) {
    for (int operand = NODE_ADDEND; operand < reader->node.operand_count; operand++)
        if (reader->operands[operand].storage != NONE)
            whole->values[reader->operands[operand].storage].reads += by;
}

static bool can_be_inlined(const program *whole, const draft *writer) {
    return writer->node.kind == &elementwise_kind && !draft_summed_labels(writer) &&
           whole->values[writer->operands[NODE_RESULT].storage].kind == VALUE_TEMPORARY;
}

static bool can_evaluate(const draft *reader, int storage) {
    if (reader->operands[NODE_ADDEND].storage == storage && draft_summed_labels(reader))
        return false;
    for (int input = NODE_FIRST_INPUT; input < NODE_FIRST_INPUT + 2 && draft_is_product(reader);
         input++)
        if (reader->operands[input].storage == storage &&
            __builtin_popcountll(reference_labels(&reader->operands[input])) == reader->label_count)
            return true;
    return reader->node.kind == &elementwise_kind;
}

static int append_input(fuser *self, const draft *from, int operand, int storage);

/* Appends the expression of a draft to `joined`, without its alpha. */
// NOLINTNEXTLINE(misc-no-recursion): a writer does not read its own result, so this goes one deep
static int append_expression(fuser *self, const draft *from, int storage) {
    int places[EXPRESSION_MAX_OPERATIONS], last = NONE;
    if (draft_is_product(from)) {
        int first = append_input(self, from, NODE_FIRST_INPUT, storage);
        return draft_apply(&self->joined, OPERATION_MULTIPLY, first,
                           append_input(self, from, NODE_FIRST_INPUT + 1, storage));
    }
    for (int i = 0; i < from->node.operation_count; i++) {
        const operation *each = &from->operations[i];
        if (each->code == OPERATION_INPUT)
            last = append_input(self, from, NODE_FIRST_INPUT + each->first, storage);
        else if (each->code == OPERATION_NUMBER)
            last = draft_number(&self->joined, each->number, each->is_complex);
        else
            last =
                draft_apply(&self->joined, each->code, places[each->first], places[each->second]);
        places[i] = last;
    }
    return last;
}

static int add_scaled(draft *to, int sum, brim_scalar factor, int term) {
    bool subtracts = factor.real == -1 && factor.imag == 0;
    return draft_apply(to, subtracts ? OPERATION_SUBTRACT : OPERATION_ADD, sum,
                       subtracts ? term : draft_scale(to, factor, term));
}

/* Appends a load of one operand or, if that is in `storage`, all that its writer computes. */
// NOLINTNEXTLINE(misc-no-recursion): see append_expression()
static int append_input(fuser *self, const draft *from, int operand, int storage) {
    const reference *read = &from->operands[operand];
    draft *joined = &self->joined, *writer = &self->inlined;
    if (read->storage != storage)
        return draft_input(joined, self->program, read);
    draft_load(self->program, self->program->values[storage].writer, writer);
    draft_adopt_labels(writer, read, from->label_count, from->extents);
    int value = append_expression(self, writer, NONE);
    if (draft_has_addend(writer))
        value = add_scaled(joined, append_input(self, writer, NODE_ADDEND, NONE),
                           writer->node.alpha, value);
    else
        value = draft_scale(joined, writer->node.alpha, value);
    bool is_complex = type_is_complex(self->program->values[storage].type);
    value = draft_apply(joined, is_complex ? OPERATION_COMPLEX : OPERATION_REAL, value, NONE);
    return read->conjugate ? draft_apply(joined, OPERATION_CONJ, value, NONE) : value;
}

/* The terms before join the reader's expression, which then has no addend. */
static int append_sum(fuser *self, const draft *reader, int storage) {
    draft *joined = &self->joined;
    joined->operands[NODE_ADDEND] = (reference){.storage = NONE};
    joined->node.alpha = (brim_scalar){1, 0};
    int before = append_input(self, reader, NODE_ADDEND, storage);
    return add_scaled(joined, before, reader->node.alpha, append_expression(self, reader, storage));
}

/* Makes `joined` the reader with the writer of `storage` inlined. It is false if that is too large.
 */
static bool join(fuser *self, const draft *reader, int storage) {
    draft *joined = &self->joined;
    brim_type precision = type_is_double(self->program->values[storage].type) ? BRIM_F64 : BRIM_F32;
    draft_start(joined, problem_compute_type(reader->node.compute, precision), reader->node.step);
    joined->node.alpha = reader->node.alpha;
    joined->label_count = reader->label_count;
    memcpy(joined->extents, reader->extents, reader->label_count * sizeof *reader->extents);
    joined->operands[NODE_RESULT] = reader->operands[NODE_RESULT];
    joined->operands[NODE_ADDEND] = reader->operands[NODE_ADDEND];
    int value = reader->operands[NODE_ADDEND].storage == storage
                    ? append_sum(self, reader, storage)
                    : append_expression(self, reader, storage);
    if (value != NONE)
        draft_renumber(joined);
    return value != NONE;
}

/* What a node spends at each point, and on reading storages that `beside` does not read. */
static double point_cost(const draft *writer) {
    return expression_cost(writer->operations, writer->node.operation_count) +
           2 * draft_has_addend(writer);
}

static double elements_read(const draft *writer, const draft *beside) {
    double elements = 0;
    for (int operand = NODE_ADDEND; operand < writer->node.operand_count; operand++) {
        const reference *each = &writer->operands[operand];
        int earlier = NODE_ADDEND;
        while (writer->operands[earlier].storage != each->storage)
            earlier++;
        if (each->storage != NONE && earlier == operand &&
            !(beside && count_reads(beside, each->storage)))
            elements += draft_elements(writer, reference_labels(each));
    }
    return elements;
}

/* A function of constants is better computed once and kept, if it saves more than it adds to read.
 */
static bool is_worth_keeping(const draft *writer) {
    double points = draft_elements(writer, UINT64_MAX), loaded = 0;
    for (int operand = NODE_ADDEND; operand < writer->node.operand_count; operand++)
        if (writer->operands[operand].storage != NONE)
            loaded += draft_elements(writer, reference_labels(&writer->operands[operand]));
    return loaded >= 2 * points || (loaded >= points && point_cost(writer) > 8);
}

static bool crosses_from_constants(const fuser *self, const draft *reader, int storage) {
    const program_value *values = self->program->values;
    return self->context->keeps && !self->context->has_kept &&
           values[storage].dependence == ON_CONSTANTS &&
           values[reader->operands[NODE_RESULT].storage].dependence == ON_INPUTS;
}

static double storing_cost(const fuser *self, const draft *writer) {
    return draft_elements(writer, UINT64_MAX) * (point_cost(writer) + MOVE_COST) +
           MOVE_COST * elements_read(writer, NULL) + launch_cost(self->context);
}

/* What one reader would spend more by evaluating the writer than by loading its result. */
static double inlining_cost(const draft *writer, const draft *reader) {
    int reads = count_reads(reader, writer->operands[NODE_RESULT].storage);
    return reads * draft_elements(reader, UINT64_MAX) * (point_cost(writer) - 1) +
           MOVE_COST * (elements_read(writer, reader) - draft_elements(writer, UINT64_MAX));
}

static void retire(fuser *self, const draft *writer) {
    self->is_dead[self->program->values[writer->operands[NODE_RESULT].storage].writer] = true;
    change_reads(self->program, writer, -1);
}

/* Inlines what only this node reads, without storing it in between. */
static brim_status absorb_writers(fuser *self, int number) {
    program *whole = self->program;
    draft *own = &self->own, *writer = &self->writer;
    bool has_changed = false;
    draft_load(whole, number, own);
    for (int operand = NODE_ADDEND; operand < own->node.operand_count; operand++) {
        int storage = own->operands[operand].storage;
        if (storage == NONE || whole->values[storage].writer == NONE ||
            whole->values[storage].reads != count_reads(own, storage) ||
            !can_evaluate(own, storage) || crosses_from_constants(self, own, storage))
            continue;
        draft_load(whole, whole->values[storage].writer, writer);
        if (!can_be_inlined(whole, writer) ||
            inlining_cost(writer, own) > storing_cost(self, writer) || !join(self, own, storage))
            continue;
        retire(self, writer);
        change_reads(whole, own, -1);
        *own = self->joined;
        change_reads(whole, own, 1);
        has_changed = true;
        operand = NODE_RESULT;
    }
    if (has_changed)
        TRY(draft_store(whole, number, own));
    return has_changed ? note_reads(self, number) : BRIM_OK;
}

/* Loads the next node that reads `storage`, from the list's entry *at, and gives its number. */
static int next_reader(fuser *self, int storage, int *at) {
    while (*at) {
        struct reading each = self->readings[*at - 1];
        *at = each.next;
        if (self->is_dead[each.node] || self->stamps[each.node] == self->stamp)
            continue;
        self->stamps[each.node] = self->stamp;
        draft_load(self->program, each.node, &self->reader);
        if (count_reads(&self->reader, storage))
            return each.node;
    }
    return NONE;
}

static bool pays_to_inline(fuser *self, const draft *writer) {
    int storage = writer->operands[NODE_RESULT].storage, at = self->first_reading[storage];
    double saved = storing_cost(self, writer);
    for (self->stamp++; next_reader(self, storage, &at) != NONE;) {
        const draft *reader = &self->reader;
        if (!can_evaluate(reader, storage) || !join(self, reader, storage) ||
            (crosses_from_constants(self, reader, storage) && is_worth_keeping(writer)))
            return false;
        saved -= inlining_cost(writer, reader);
    }
    return saved >= 0;
}

static brim_status visit(fuser *self, int number) {
    program *whole = self->program;
    TRY(absorb_writers(self, number));
    const draft *own = &self->own;
    if (!can_be_inlined(whole, own) || !pays_to_inline(self, own))
        return BRIM_OK;
    int storage = own->operands[NODE_RESULT].storage, at = self->first_reading[storage];
    self->stamp++;
    for (int reader; (reader = next_reader(self, storage, &at)) != NONE;) {
        (void)join(self, &self->reader, storage);
        change_reads(whole, &self->reader, -1);
        change_reads(whole, &self->joined, 1);
        TRY(draft_store(whole, reader, &self->joined));
        TRY(note_reads(self, reader));
    }
    retire(self, own);
    return BRIM_OK;
}

static brim_status fuse_all(fuser *self) {
    for (int number = 0; number < self->program->node_count; number++)
        TRY(note_reads(self, number));
    for (int number = self->program->node_count - 1; number >= 0; number--) {
        TRY(pass_poll(self->context));
        if (!self->is_dead[number])
            TRY(visit(self, number));
    }
    return BRIM_OK;
}

brim_status pass_fuse(program *whole, pass_context *context) {
    fuser *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->program = whole;
    self->context = context;
    self->first_reading = host_calloc(whole->value_count, sizeof *self->first_reading);
    self->stamps = host_calloc(whole->node_count, sizeof *self->stamps);
    self->is_dead = host_calloc(whole->node_count, sizeof *self->is_dead);
    brim_status status = self->first_reading && self->stamps && self->is_dead
                             ? fuse_all(self)
                             : BRIM_ERROR_OUT_OF_MEMORY;
    free(self->first_reading);
    free(self->readings);
    free(self->stamps);
    free(self->is_dead);
    free(self);
    return status;
}
