/* Products in one series that share an operand, with its labels in the same roles, become one.
 * Their other operands are added first. A product can share either of its operands, so the groups
 * that gain most choose first. */
#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "program/edit/builder.h"
#include "program/passes/algebra/algebra.h"

#include <math.h>

/* A product, seen from the operand that it might share. Its labels are the places of its result's
 * modes, and then the summed ones in the order that the shared operand has them. */
typedef struct member {
    uint64_t hash;
    int place; /* in the series */
    int side;
} member;

typedef struct factorer {
    program *program;
    pass_context *context;
    const int *series; /* its nodes, from the first */
    bool *is_merged;   /* of each place */
    member *members;
    ranked *groups; /* the first member of each, by falling gain */
    draft first, other, term;
} factorer;

/* Loads a product with its shared operand first. It is false if either operand sums a label alone.
 */
static bool load_member(const factorer *self, member which, draft *out) {
    draft_load(self->program, self->series[which.place], out);
    if (!draft_is_product(out))
        return false;
    reference *inputs = &out->operands[NODE_FIRST_INPUT], shared = inputs[which.side];
    inputs[1] = inputs[!which.side];
    inputs[0] = shared;
    draft_renumber(out);
    draft_number_by_result(out, 0);
    uint64_t summed = draft_summed_labels(out);
    return (reference_labels(&inputs[0]) & reference_labels(&inputs[1]) & summed) == summed;
}

static uint64_t hash_member(const draft *product) {
    const reference *shared = &product->operands[NODE_FIRST_INPUT];
    uint64_t hash =
        hash_word(reference_labels(shared + 1), 2 * shared->storage + shared->conjugate);
    return hash_bytes(hash, shared->labels, shared->rank * sizeof *shared->labels);
}

static bool share_operand(const draft *first, const draft *second) {
    const reference *a = &first->operands[NODE_FIRST_INPUT],
                    *b = &second->operands[NODE_FIRST_INPUT];
    return a->storage == b->storage && a->conjugate == b->conjugate &&
           memcmp(a->labels, b->labels, a->rank * sizeof *a->labels) == 0 &&
           reference_labels(a + 1) == reference_labels(b + 1);
}

static int by_hash(const void *left, const void *right) {
    const member *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return a->place != b->place ? a->place - b->place : a->side - b->side;
}

/* Whether a member of the group that starts at `first` can still join it. It leaves it in `other`.
 */
static bool can_join(factorer *self, const member *first, const member *each) {
    return !self->is_merged[each->place] && (each == first || each[-1].place != each->place) &&
           load_member(self, *each, &self->other) && share_operand(&self->first, &self->other);
}

/* What merging a group would save. Operands that are all constants are added only once. */
static double find_gain(factorer *self, const member *first, const member *end) {
    const program *whole = self->program;
    int count = 0, varying = 0;
    double product_cost = 0;
    (void)load_member(self, *first, &self->first);
    for (const member *each = first; each < end; each++) {
        if (!can_join(self, first, each))
            continue;
        count++;
        varying += whole->values[self->other.operands[NODE_FIRST_INPUT + 1].storage].dependence ==
                       ON_INPUTS ||
                   !self->context->keeps;
        product_cost = node_cost(whole, &whole->nodes[self->series[each->place]]);
    }
    const reference *own = &self->first.operands[NODE_FIRST_INPUT + 1];
    double elements = draft_elements(&self->first, reference_labels(own));
    double launch = launch_cost(self->context);
    /* Of two choices, the one that leaves the smaller sum to keep is better. */
    double adding = varying ? (count + 1) * MOVE_COST * elements + launch : elements;
    return count < 2 ? 0 : (count - 1) * (product_cost + launch) - adding;
}

/* Adds the other operand of self->other to `sum`, which has no storage at first. */
static brim_status add_to_sum(factorer *self, double scale, reference *sum) {
    program *whole = self->program;
    const draft *product = &self->other;
    draft *term = &self->term;
    draft_start(term, product->node.compute, product->node.step);
    term->node.alpha = scalar_times(product->node.alpha, (brim_scalar){1 / scale, 0});
    (void)draft_input(term, whole, &product->operands[NODE_FIRST_INPUT + 1]);
    if (sum->storage != NONE)
        term->operands[NODE_ADDEND] = *sum;
    TRY(add_temporary(whole, product->node.compute, product->extents, sum));
    term->operands[NODE_RESULT] = *sum;
    (void)draft_number_labels(term, product->extents);
    return draft_store(whole, NONE, term);
}

/* Taking out a power of two is exact, and lets pass_reuse() see that 2a - b is -(b - 2a). */
static double common_scale(brim_scalar alpha) {
    int exponent;
    return alpha.imag == 0 && fabs(frexp(alpha.real, &exponent)) == 0.5 && abs(exponent) < 8
               ? alpha.real
               : 1;
}

static brim_status merge_group(factorer *self, const member *first, const member *end) {
    reference sum = {.storage = NONE};
    const member *leader = NULL;
    double scale = 1;
    (void)load_member(self, *first, &self->first);
    for (const member *each = first; each < end; each++) {
        if (!can_join(self, first, each))
            continue;
        if (!leader) {
            (void)reference_merge_labels(&sum, &self->other.operands[NODE_FIRST_INPUT + 1]);
            scale = common_scale(self->other.node.alpha);
        }
        TRY(add_to_sum(self, scale, &sum));
        self->is_merged[each->place] = true;
        if (leader)
            self->program->nodes[self->series[leader->place]].kind = NULL;
        leader = each;
    }
    if (!leader)
        return BRIM_OK;
    (void)load_member(self, *leader, &self->first);
    self->first.operands[NODE_FIRST_INPUT + 1] = sum;
    self->first.node.alpha = (brim_scalar){scale, 0};
    return draft_store(self->program, self->series[leader->place], &self->first);
}

static const member *group_end(const member *first, const member *end) {
    const member *each = first;
    while (each < end && each->hash == first->hash)
        each++;
    return each;
}

static brim_status factor_series(void *data, const int *series, int length) {
    factorer *self = data;
    member *end = self->members;
    self->series = series;
    for (int place = 0; place < length; place++) {
        self->is_merged[place] = false;
        for (int side = 0; side < 2; side++)
            if (load_member(self, (member){0, place, side}, &self->first))
                *end++ = (member){hash_member(&self->first), place, side};
    }
    qsort(self->members, (size_t)(end - self->members), sizeof *end, by_hash);
    int count = 0;
    for (const member *first = self->members, *next; first < end; first = next) {
        next = group_end(first, end);
        double gain = next - first > 1 ? find_gain(self, first, next) : 0;
        if (gain > 0)
            self->groups[count++] = (ranked){-gain, (int)(first - self->members)};
    }
    sort_ranked(self->groups, count);
    for (int i = 0; i < count; i++) {
        const member *first = &self->members[self->groups[i].number], *next = group_end(first, end);
        while (first < next && self->is_merged[first->place])
            first++;
        if (first < next && find_gain(self, first, next) > 0)
            TRY(merge_group(self, first, next));
    }
    return BRIM_OK;
}

brim_status pass_factor(program *whole, pass_context *context) {
    size_t count = whole->node_count;
    factorer self = {whole, context, .is_merged = host_calloc(count, sizeof *self.is_merged),
                     .members = host_calloc(2 * count, sizeof *self.members),
                     .groups = host_calloc(count, sizeof *self.groups)};
    brim_status status = self.is_merged && self.members && self.groups
                             ? rewrite_series(whole, context, factor_series, &self)
                             : BRIM_ERROR_OUT_OF_MEMORY;
    free(self.is_merged);
    free(self.members);
    free(self.groups);
    return status;
}
