/* A term that only copies another sum, or a product, is replaced by the terms of that. The terms of
 * each series are then put in the order that later passes need: see `term_class`. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/algebra/algebra.h"

#include <limits.h>
#include <string.h>

typedef enum term_class {
    TERM_CONSTANT,    /* their sum is computed once */
    TERM_ADDEND,      /* a lone copy, which the first product reads as its addend */
    TERM_SUMMING,     /* each adds through its epilogue; those that can start sooner go first */
    TERM_ELEMENTWISE, /* they become one pass, which may join a reader's */
} term_class;

/* A tensor that is still to be added to the series. */
typedef struct pending_term {
    reference tensor;
    brim_scalar factor;
    int step;
    bool is_link; /* it is an addend, and so is the rest of a series that is being taken apart */
} pending_term;

typedef struct flattener {
    program *program;
    struct node_facts {
        int depth;     /* the most nodes on a path to it */
        bool has_sums; /* in it, or in what it could be flattened with */
        bool is_taken; /* into another node's series */
    } * facts;
    pending_term *pending;
    int pending_count;
    ranked *terms; /* the nodes added for this series; they come last first, so are negated */
    int term_count;

    /* The series' result, with its labels from 0. */
    reference result;
    int64_t extents[PROBLEM_MAX_MODES];
    draft term;
} flattener;

static void find_facts(flattener *self) {
    const program *whole = self->program;
    draft *each = &self->term;
    for (int number = 0; number < whole->node_count; number++) {
        struct node_facts *own = &self->facts[number];
        reference source;
        draft_load(whole, number, each);
        own->has_sums = draft_summed_labels(each) != 0;
        for (int operand = NODE_ADDEND; operand < each->node.operand_count; operand++) {
            int storage = each->operands[operand].storage;
            if (storage == NONE || whole->values[storage].writer == NONE)
                continue;
            const struct node_facts *read = &self->facts[whole->values[storage].writer];
            if (operand != NODE_ADDEND && read->depth >= own->depth)
                own->depth = read->depth + 1;
            if (operand == NODE_ADDEND && read->depth > own->depth)
                own->depth = read->depth;
            if (is_read_once(whole, storage) &&
                (operand == NODE_ADDEND || draft_is_copy(each, &source)))
                own->has_sums |= read->has_sums;
        }
    }
}

/* A nested sum with no product in it stays as it was written, parentheses and all. */
static bool can_expand(const flattener *self, const pending_term *next) {
    const program *whole = self->program;
    const program_value *read = &whole->values[next->tensor.storage];
    if (!is_read_once(whole, next->tensor.storage) || next->tensor.conjugate ||
        read->type != whole->values[self->result.storage].type ||
        next->tensor.rank != self->result.rank ||
        reference_labels(&next->tensor) != reference_labels(&self->result))
        return false;
    const node *writer = &whole->nodes[read->writer];
    bool writes_diagonal =
        writer->operation_count == 0 && writer->operand_count == NODE_FIRST_INPUT + 1;
    bool is_lone_term = writer->operands[NODE_ADDEND] == NONE && scalar_is_one(writer->alpha) &&
                        writer->operation_count == 0;
    return !writes_diagonal && (is_modest(next->factor) || is_lone_term) &&
           (next->is_link || self->facts[read->writer].has_sums);
}

/* Adds self->term as a node, which is linked into the series later. */
static brim_status add_term(flattener *self) {
    program *whole = self->program;
    draft *term = &self->term;
    dependence varies = ON_NUMBERS;
    int depth = 0;
    for (int input = NODE_FIRST_INPUT; input < term->node.operand_count; input++) {
        const program_value *read = &whole->values[term->operands[input].storage];
        varies = read->dependence > varies ? read->dependence : varies;
        if (read->writer != NONE && self->facts[read->writer].depth >= depth)
            depth = self->facts[read->writer].depth + 1;
    }
    term_class class = !draft_summed_labels(term) ? TERM_ELEMENTWISE
                       : varies == ON_INPUTS      ? TERM_SUMMING
                                                  : TERM_CONSTANT;
    double key = class + (class == TERM_SUMMING ? 1 - 1.0 / (1 + depth) : 0);
    self->terms[self->term_count++] = (ranked){key, -whole->node_count};
    term->operands[NODE_RESULT] = self->result;
    term->operands[NODE_ADDEND] = (reference){.storage = NONE};
    return draft_store(whole, NONE, term);
}

/* self->term is a node, in the series' labels, to be added with this factor. */
static brim_status take_apart(flattener *self, brim_scalar factor) {
    draft *term = &self->term;
    reference source;
    if (draft_has_addend(term))
        self->pending[self->pending_count++] =
            (pending_term){term->operands[NODE_ADDEND], factor, term->node.step, true};
    term->node.alpha = scalar_times(term->node.alpha, factor);
    if (!draft_is_copy(term, &source) || draft_summed_labels(term))
        return add_term(self);
    self->pending[self->pending_count++] =
        (pending_term){source, term->node.alpha, term->node.step, false};
    return BRIM_OK;
}

static void start_copy(flattener *self, const reference *tensor, int step) {
    draft *term = &self->term;
    draft_start(term, self->program->values[self->result.storage].type, step);
    term->label_count = self->result.rank;
    memcpy(term->extents, self->extents, self->result.rank * sizeof *self->extents);
    term->operands[NODE_RESULT] = self->result;
    (void)draft_input(term, self->program, tensor);
}

static brim_status collect_terms(flattener *self) {
    program *whole = self->program;
    draft *term = &self->term;
    TRY(take_apart(self, (brim_scalar){1, 0}));
    while (self->pending_count > 0) {
        pending_term next = self->pending[--self->pending_count];
        if (can_expand(self, &next)) {
            int writer = whole->values[next.tensor.storage].writer;
            self->facts[writer].is_taken = true;
            draft_load(whole, writer, term);
            draft_adopt_labels(term, &next.tensor, self->result.rank, self->extents);
            TRY(take_apart(self, next.factor));
            continue;
        }
        start_copy(self, &next.tensor, next.step);
        term->node.alpha = next.factor;
        TRY(add_term(self));
    }
    return BRIM_OK;
}

/* With a lone copy first, the series needs no element-wise pass at all. */
static void order_terms(flattener *self) {
    sort_ranked(self->terms, self->term_count);
    ranked *last = &self->terms[self->term_count - 1];
    reference source;
    if (self->term_count == 1 || last->key != TERM_ELEMENTWISE ||
        last[-1].key == TERM_ELEMENTWISE || self->terms[0].key == TERM_CONSTANT)
        return;
    draft_load(self->program, -last->number, &self->term);
    if (!draft_is_copy(&self->term, &source))
        return;
    const program_value *read = &self->program->values[source.storage];
    if (is_read_once(self->program, source.storage) &&
        self->program->nodes[read->writer].operation_count > 0)
        return;
    last->key = TERM_ADDEND;
    sort_ranked(self->terms, self->term_count);
}

/* Makes self->term the next of a series. *sum is the result so far, or NONE. */
static brim_status link_term(flattener *self, int place, bool is_last, int *sum) {
    program *whole = self->program;
    draft *term = &self->term;
    reference *result = &term->operands[NODE_RESULT];
    if (*sum != NONE) {
        term->operands[NODE_ADDEND] = *result;
        term->operands[NODE_ADDEND].storage = *sum;
    }
    if (!is_last)
        TRY(add_temporary(whole, whole->values[result->storage].type, term->extents, result));
    *sum = result->storage;
    return draft_store(whole, place, term);
}

/* The element-wise terms that were written before the last product. */
static int count_early_terms(const flattener *self, int first) {
    int last_product = INT_MIN, count = 0;
    for (int i = 0; i < first; i++)
        last_product = self->terms[i].number > last_product ? self->terms[i].number : last_product;
    while (first + count < self->term_count && self->terms[first + count].number < last_product)
        count++;
    return count;
}

/* The last term takes the place of the series' old last node. Element-wise terms that moved behind
 * products are a series of their own, so that they still meet each other before those. */
static brim_status link_terms(flattener *self, int root) {
    program *whole = self->program;
    int count = self->term_count, first = 0, sum = NONE, inner_sum = NONE;
    while (first < count && self->terms[first].key != TERM_ELEMENTWISE)
        first++;
    int early = count_early_terms(self, first), end = early > 1 ? first + early : first;
    for (int i = 0; i < count; i++) {
        int number = -self->terms[i].number;
        bool is_nested = i >= first && i < end, is_last = i + 1 == count;
        draft_load(whole, number, &self->term);
        if (is_last && !is_nested)
            node_abandon(whole, number);
        TRY(link_term(self, is_last && !is_nested ? root : number, is_last && !is_nested,
                      is_nested ? &inner_sum : &sum));
        if (!is_nested || i + 1 < end)
            continue;
        reference nested = self->result;
        nested.storage = inner_sum;
        start_copy(self, &nested, self->term.node.step);
        TRY(link_term(self, is_last ? root : NONE, is_last, &sum));
    }
    return BRIM_OK;
}

static brim_status flatten_series(flattener *self, int root) {
    draft *term = &self->term;
    reference source;
    draft_load(self->program, root, term);
    if (!draft_has_addend(term) && !draft_is_copy(term, &source))
        return BRIM_OK;
    draft_number_by_result(term, 0);
    self->result = term->operands[NODE_RESULT];
    memcpy(self->extents, term->extents, self->result.rank * sizeof *self->extents);
    self->term_count = 0;
    TRY(collect_terms(self));
    order_terms(self);
    return link_terms(self, root);
}

brim_status pass_flatten(program *whole, pass_context *context) {
    int count = whole->node_count;
    flattener self = {whole, .facts = host_calloc(count, sizeof *self.facts),
                      .pending = host_calloc(count + 1, sizeof *self.pending),
                      .terms = host_calloc(2 * (size_t)count, sizeof *self.terms)};
    brim_status status =
        self.facts && self.pending && self.terms ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        find_facts(&self);
    for (int number = count - 1; number >= 0 && status == BRIM_OK; number--)
        if (!self.facts[number].is_taken && (status = pass_poll(context)) == BRIM_OK)
            status = flatten_series(&self, number);
    free(self.facts);
    free(self.pending);
    free(self.terms);
    return status;
}
