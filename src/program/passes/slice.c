/* Cuts labels until the temporaries fit the memory limit. It narrows one label at a time, always
 * the one that adds the least work for the memory that it saves. A late cut can save more than was
 * needed, so it then widens each again as far as fits.
 *
 * It takes every node to be a product of its inputs. Only then may a summed label be cut, with each
 * slice adding its share to the output. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/long_sum.h"
#include "program/passes/passes.h"
#include "staging/parts.h"
#include "tensor/type.h"

#include <math.h>
#include <string.h>

enum { LARGEST_FACTOR_TRIED = 4096 };

/* What starting a node is taken to cost, in multiply-adds. */
static const double NODE_COST = 1e4;

/* What cutting a label would touch. */
typedef struct label_use {
    double bytes;  /* of the temporaries that have it and are live at the peak */
    double cost;   /* of the nodes that have it; the others are repeated for each part */
    int last_node; /* that was seen to have it, plus 1 */
    int holders;   /* among that node's operands */
} label_use;

typedef struct slicer {
    program *program;
    pass_context *context;
    double limit;
    bool allows_short_parts;
    label_use *uses;
    int *node_labels; /* room for the labels of one node */
    double total_cost;
    double peak_bytes;
    int peak_node;
} slicer;

static bool is_summed(const program *whole, int label) {
    int output = program_output(whole);
    for (int i = 0; i < whole->values[output].rank; i++)
        if (value_modes(whole, output)[i].label == label)
            return false;
    return true;
}

/* Makes the program's cuts agree with a label's new width. */
static void set_width(program *whole, int label, int64_t width) {
    program_label *changed = &whole->labels[label];
    cut cuts[PROGRAM_MAX_CUTS + 1];
    int count = whole->loops->cut_count;
    memcpy(cuts, whole->loops->cuts, sizeof whole->loops->cuts);
    if (changed->cut == NONE) {
        int at = is_summed(whole, label) ? 0 : count;
        memmove(cuts + at + 1, cuts + at, (count++ - at) * sizeof *cuts);
        cuts[at].label = label;
    }
    changed->width = width;
    changed->cut = NONE;
    whole->loops->cut_count = 0;
    whole->loops->short_cuts = 0;
    whole->loops->slices = whole->loops->block_slices = 1;
    for (int i = 0; i < count; i++) {
        program_label *each = &whole->labels[cuts[i].label];
        int64_t parts = ceil_div(each->extent, each->width);
        if (parts == 1)
            continue;
        each->cut = whole->loops->cut_count++;
        whole->loops->cuts[each->cut] = (cut){cuts[i].label, parts};
        whole->loops->short_cuts |= (uint64_t)(each->extent % each->width != 0) << each->cut;
        whole->loops->slices *= parts;
        whole->loops->block_slices *= is_summed(whole, cuts[i].label) ? parts : 1;
    }
}

static bool may_have_short_part(const slicer *self, int label) {
    const program_label *own = &self->program->labels[label];
    return self->allows_short_parts &&
           (own->extent % own->width != 0 ||
            __builtin_popcountll(self->program->loops->short_cuts) < MOST_SHORT_CUTS);
}

static bool has_few_enough_slices(const program *whole, int label, int64_t width) {
    const program_label *own = &whole->labels[label];
    int64_t others = whole->loops->slices / ceil_div(own->extent, own->width);
    return ceil_div(own->extent, width) <= (INT64_C(1) << PROGRAM_MAX_CUTS) / others;
}

/* 0 for one of the caller's values. */
static double temporary_bytes(const program *whole, int number) {
    const program_value *own = &whole->values[number];
    return own->kind == VALUE_GIVEN ? 0 : value_bytes(whole, number);
}

/* Of the accumulators and the stand-in, which later passes add. Each holds a block of the output.
 */
static double output_block_bytes(const slicer *self) {
    const program *p = self->program;
    int size = ((p->loops->block_slices > 1) + sum_is_long(p->loops->block_slices)) *
               type_size(p->compute);
    if (self->context->stand_in == STAND_IN_ON_DEVICE)
        size += type_size(p->values[program_output(p)].type);
    return size * value_elements(p, program_output(p));
}

static brim_status find_peak(slicer *self) {
    const program *p = self->program;
    double live = 0, peak = 0;
    self->peak_node = 0;
    for (int number = 0; number < p->node_count; number++) {
        const node *each = &p->nodes[number];
        TRY(pass_poll(self->context));
        live += temporary_bytes(p, each->operands[NODE_RESULT]);
        if (live > peak) {
            peak = live;
            self->peak_node = number;
        }
        for (int input = NODE_FIRST_INPUT; input < each->operand_count; input++)
            if (node_ends_lifetime(p, number, input))
                live -= temporary_bytes(p, each->operands[input]);
    }
    self->peak_bytes = peak + output_block_bytes(self);
    return BRIM_OK;
}

static void add_live_bytes(slicer *self, int number, double bytes) {
    for (int i = 0; i < self->program->values[number].rank; i++)
        self->uses[value_modes(self->program, number)[i].label].bytes += bytes;
}

/* Lists the labels that two of a node's operands share, and counts them. A label that one input has
 * alone is summed first, and adds little to the node's work. */
static int shared_labels(slicer *self, int node_number, int *labels) {
    const program *p = self->program;
    const node *own = &p->nodes[node_number];
    int count = 0;
    for (int operand = 0; operand < own->operand_count; operand++) {
        int number = own->operands[operand];
        for (int i = 0; operand != NODE_ADDEND && i < p->values[number].rank; i++) {
            int label = value_modes(p, number)[i].label;
            label_use *use = &self->uses[label];
            use->holders = use->last_node == node_number + 1 ? use->holders + 1 : 1;
            use->last_node = node_number + 1;
            if (use->holders == 2)
                labels[count++] = label;
        }
    }
    return count;
}

static void find_uses(slicer *self) {
    const program *p = self->program;
    int *labels = self->node_labels;
    memset(self->uses, 0, p->label_count * sizeof *self->uses);
    add_live_bytes(self, program_output(p), output_block_bytes(self));
    for (int number = program_given_count(p); number < p->value_count; number++)
        if (p->values[number].first_node <= self->peak_node &&
            self->peak_node <= p->values[number].last_node)
            add_live_bytes(self, number, temporary_bytes(p, number));
    self->total_cost = 0;
    for (int number = 0; number < p->node_count; number++) {
        int count = shared_labels(self, number, labels);
        double iterations = 1;
        for (int i = 0; i < count; i++)
            iterations *= (double)p->labels[labels[i]].width;
        double cost = fmin(iterations, 1e290) +
                      ELEMENT_COST * value_elements(p, p->nodes[number].operands[NODE_RESULT]);
        for (int i = 0; i < count; i++)
            self->uses[labels[i]].cost += cost;
        self->total_cost += cost;
    }
}

static int64_t least_factor(int64_t number) {
    for (int64_t factor = 2; factor * factor <= number && factor <= LARGEST_FACTOR_TRIED; factor++)
        if (number % factor == 0)
            return factor;
    return number;
}

typedef struct narrowing {
    int label;
    int64_t width;
    double price; /* the work that it adds, over the share of the peak that it saves */
} narrowing;

static void consider(const slicer *self, int label, int64_t width, narrowing *best) {
    const program_label *own = &self->program->labels[label];
    const label_use *use = &self->uses[label];
    double factor =
        (double)ceil_div(own->extent, width) / (double)ceil_div(own->extent, own->width);
    double saved =
        fmin(use->bytes * (1 - (double)width / (double)own->width), self->peak_bytes - self->limit);
    double repeated = fmax(0, 1 - use->cost / self->total_cost);
    /* Every cut has a cost: smaller products are less efficient, and cutting a summed label also
     * needs an accumulator. */
    double overhead = (is_summed(self->program, label) ? 0.02 : 0.01) * log(factor);
    double price = (log1p((factor - 1) * repeated) + overhead) / (saved / self->peak_bytes);
    if (price < best->price)
        *best = (narrowing){label, width, price};
}

/* Its label is NONE if no cut would save anything. */
static narrowing best_narrowing(const slicer *self) {
    const program *p = self->program;
    narrowing best = {NONE, 0, INFINITY};
    for (int label = 0; label < p->label_count; label++) {
        const program_label *own = &p->labels[label];
        if (self->uses[label].bytes == 0 || own->width < 2)
            continue;
        if (own->extent % own->width == 0)
            consider(self, label, own->width / least_factor(own->width), &best);
        if (may_have_short_part(self, label))
            consider(self, label, width_within(own->extent, ceil_div(own->width, 2)), &best);
    }
    return best;
}

static brim_status narrow_to_fit(slicer *self) {
    TRY(find_peak(self));
    while (self->peak_bytes > self->limit) {
        find_uses(self);
        narrowing next = best_narrowing(self);
        if (next.label == NONE)
            return fail(BRIM_ERROR_OUT_OF_MEMORY,
                        "the memory limit is %zu bytes, but the intermediates need %.0f even when "
                        "sliced",
                        self->context->limit, self->peak_bytes);
        if (!has_few_enough_slices(self->program, next.label, next.width))
            return fail(BRIM_ERROR_TOO_LARGE,
                        "fitting the memory limit of %zu bytes would take over 2^%d slices",
                        self->context->limit, PROGRAM_MAX_CUTS);
        set_width(self->program, next.label, next.width);
        TRY(find_peak(self));
    }
    return BRIM_OK;
}

/* It leaves the label at that width. */
static brim_status try_width(slicer *self, int label, int64_t width, bool *fits) {
    set_width(self->program, label, width);
    TRY(find_peak(self));
    *fits = self->peak_bytes <= self->limit;
    return BRIM_OK;
}

static brim_status widen(slicer *self, int label) {
    program *p = self->program;
    int64_t extent = p->labels[label].extent, before = p->labels[label].width;
    bool may_be_short = may_have_short_part(self, label), fits;
    /* The whole extent needs no accumulator, and so may fit where a part of it does not. */
    TRY(try_width(self, label, extent, &fits));
    if (fits)
        return BRIM_OK;
    int64_t widest = before;
    for (int64_t too_wide = extent + 1; too_wide - widest > 1;) {
        int64_t middle = widest + (too_wide - widest) / 2;
        TRY(try_width(self, label, middle, &fits));
        *(fits ? &widest : &too_wide) = middle;
    }
    int64_t width = may_be_short ? width_within(extent, widest) : before;
    while (!may_be_short && width < extent && least_factor(extent / width) <= widest / width)
        width *= least_factor(extent / width);
    /* More parts than before may make a sum long, and so need a second accumulator. */
    fits = has_few_enough_slices(p, label, width);
    if (fits)
        TRY(try_width(self, label, width, &fits));
    if (!fits)
        set_width(p, label, before);
    return BRIM_OK;
}

static void remove_cuts(program *whole) {
    while (whole->loops->cut_count > 0)
        set_width(whole, whole->loops->cuts[0].label,
                  whole->labels[whole->loops->cuts[0].label].extent);
}

/* One choice of cuts, and what running all of its slices should cost. */
typedef struct slicing {
    int count;
    struct {
        int label;
        int64_t width;
    } cuts[PROGRAM_MAX_CUTS];
    double cost;
} slicing;

/* Every slice reads its nodes' inputs again, which is what makes thin slices slow. */
static slicing present_slicing(slicer *self) {
    const program *p = self->program;
    slicing found = {.count = p->loops->cut_count};
    for (int i = 0; i < p->loops->cut_count; i++) {
        found.cuts[i].label = p->loops->cuts[i].label;
        found.cuts[i].width = p->labels[p->loops->cuts[i].label].width;
    }
    find_uses(self);
    found.cost = self->total_cost + NODE_COST * p->node_count;
    for (const node *each = p->nodes; each < p->nodes + p->node_count; each++)
        for (int input = NODE_FIRST_INPUT; input < each->operand_count; input++)
            found.cost += ELEMENT_COST * value_elements(p, each->operands[input]);
    found.cost *= (double)p->loops->slices;
    return found;
}

static brim_status search(slicer *self, bool allows_short_parts, slicing *found) {
    self->allows_short_parts = allows_short_parts;
    remove_cuts(self->program);
    TRY(narrow_to_fit(self));
    *found = present_slicing(self);
    for (int i = 0; i < found->count; i++)
        TRY(widen(self, found->cuts[i].label));
    *found = present_slicing(self);
    return BRIM_OK;
}

/* A greedy search can go astray with more choices, so it runs both with and without short parts. */
static brim_status slice_to(slicer *self, size_t limit) {
    slicing equal, any;
    self->limit = (double)limit;
    brim_status with_equal = search(self, false, &equal);
    if (with_equal == BRIM_ERROR_CANCELLED || (with_equal == BRIM_OK && equal.count == 0))
        return with_equal;
    brim_status status = search(self, true, &any);
    if (status == BRIM_ERROR_CANCELLED || with_equal != BRIM_OK ||
        (status == BRIM_OK && any.cost < equal.cost))
        return status;
    remove_cuts(self->program);
    for (int i = 0; i < equal.count; i++)
        set_width(self->program, equal.cuts[i].label, equal.cuts[i].width);
    return BRIM_OK;
}

brim_status pass_slice(program *whole, pass_context *context) {
    if (context->limit == SIZE_MAX || whole->value_count == program_given_count(whole))
        return BRIM_OK;
    TRY(program_add_loop(whole, 0, whole->node_count));
    slicer work = {whole, context, .uses = host_calloc(whole->label_count, sizeof *work.uses),
                   .node_labels = host_calloc(whole->label_count, sizeof *work.node_labels)};
    /* The temporaries take the whole limit only if they cannot be cut to their share of it. */
    size_t share = temporaries_share(context->limit);
    bool has_memory = work.uses && work.node_labels;
    brim_status status = has_memory ? slice_to(&work, share) : BRIM_ERROR_OUT_OF_MEMORY;
    if (has_memory && status != BRIM_OK && status != BRIM_ERROR_CANCELLED && share < context->limit)
        status = slice_to(&work, context->limit);
    free(work.uses);
    free(work.node_labels);
    return status;
}
