#include "program/passes/memory/loop_cuts.h"

#include "base/error.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "program/nodes/products.h"
#include "staging/parts.h"
#include "tensor/type.h"

brim_status loop_search_start(program *whole, const pass_context *context, loop_search *out) {
    *out = (loop_search){whole,
                         context,
                         .parents = host_calloc(whole->label_count, sizeof *out->parents),
                         .classes = host_calloc(whole->label_count, sizeof *out->classes),
                         .storages = host_calloc(whole->value_count, sizeof *out->storages),
                         .uses = host_calloc(whole->node_count, sizeof *out->uses)};
    if (!out->parents || !out->classes || !out->storages || !out->uses)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++)
        for (int operand = 0; operand < each->operand_count; operand++)
            if (each->operands[operand] != NONE)
                out->storages[node_storage(whole, each, operand)].everywhere++;
    return BRIM_OK;
}

void loop_search_release(loop_search *self) {
    free(self->parents);
    free(self->classes);
    free(self->storages);
    free(self->uses);
}

static const node *node_at(const loop_search *self, int place) {
    return &self->program->nodes[self->nodes[place]];
}

static bool is_local(const loop_search *self, int storage) {
    return self->program->values[storage].kind == VALUE_TEMPORARY &&
           self->storages[storage].here == self->storages[storage].everywhere;
}

static int root_of(loop_search *self, int label) {
    while (self->parents[label] != label)
        label = self->parents[label] = self->parents[self->parents[label]];
    return label;
}

/* 0 for a label that no local temporary has. */
static uint64_t class_bit(loop_search *self, int label) {
    int number = self->classes[root_of(self, label)];
    return number ? UINT64_C(1) << (number - 1) : 0;
}

static uint64_t classes_of(loop_search *self, int value) {
    uint64_t classes = 0;
    for (int i = 0; i < self->program->values[value].rank; i++)
        classes |= class_bit(self, value_modes(self->program, value)[i].label);
    return classes;
}

/* Calls `visit` for each operand of each of the loop's nodes. */
static void visit_operands(loop_search *self,
                           void (*visit)(loop_search *self, int place, int operand)) {
    for (int place = 0; place < self->node_count; place++)
        for (int operand = 0; operand < node_at(self, place)->operand_count; operand++)
            if (node_at(self, place)->operands[operand] != NONE)
                visit(self, place, operand);
}

static void forget_operand(loop_search *self, int place, int operand) {
    const program *whole = self->program;
    int view = node_at(self, place)->operands[operand], storage = whole->values[view].storage;
    self->storages[storage] =
        (struct storage_use){.everywhere = self->storages[storage].everywhere};
    for (int i = 0; i < 2 * whole->values[view].rank; i++) {
        int label = value_modes(whole, i % 2 ? view : storage)[i / 2].label;
        self->parents[label] = label;
        self->classes[label] = 0;
    }
}

static void count_operand(loop_search *self, int place, int operand) {
    const node *user = node_at(self, place);
    struct storage_use *use = &self->storages[node_storage(self->program, user, operand)];
    use->first = use->here++ ? use->first : place;
    use->last = place;
    use->writes += operand == NODE_RESULT;
    use->reads += user->operands[operand] != user->operands[NODE_RESULT];
}

static void unite_operand(loop_search *self, int place, int operand) {
    const program *whole = self->program;
    int view = node_at(self, place)->operands[operand], storage = whole->values[view].storage;
    for (int i = 0; i < whole->values[view].rank && self->storages[storage].writes; i++)
        self->parents[root_of(self, value_modes(whole, view)[i].label)] =
            root_of(self, value_modes(whole, storage)[i].label);
}

static void number_classes(loop_search *self, int place, int operand) {
    const program *whole = self->program;
    int storage = node_storage(whole, node_at(self, place), operand);
    for (int i = 0; i < whole->values[storage].rank && is_local(self, storage); i++) {
        int root = root_of(self, value_modes(whole, storage)[i].label);
        if (self->classes[root] || self->class_count == MOST_CLASSES)
            continue;
        self->extents[self->class_count] = self->widths[self->class_count] =
            whole->labels[root].extent;
        self->classes[root] = ++self->class_count;
    }
}

/* A node with two labels of one class would need two different parts of it at once. */
static uint64_t classes_of_node(loop_search *self, const node *own) {
    const program *whole = self->program;
    int labels[MOST_CLASSES];
    uint64_t has = 0;
    for (int operand = 0; operand < own->operand_count; operand++) {
        int view = own->operands[operand];
        for (int i = 0; view != NONE && i < whole->values[view].rank; i++) {
            int label = value_modes(whole, view)[i].label;
            uint64_t bit = class_bit(self, label);
            if (!bit)
                continue;
            self->uncuttable |= has & bit && labels[__builtin_ctzll(bit)] != label ? bit : 0;
            labels[__builtin_ctzll(bit)] = label;
            has |= bit;
        }
    }
    return has;
}

/* A share of a sum can be read only by a product that is linear in it, which then has a share too.
 */
static void judge_node(loop_search *self, int place) {
    const program *whole = self->program;
    const node *own = node_at(self, place);
    struct node_use *use = &self->uses[place];
    use->arithmetic = node_arithmetic_cost(whole, own);
    use->has = classes_of_node(self, own);
    use->sums = use->has & ~classes_of(self, own->operands[NODE_RESULT]);
    for (int operand = NODE_ADDEND; operand < own->operand_count; operand++) {
        if (own->operands[operand] == NONE || own->operands[operand] == own->operands[NODE_RESULT])
            continue;
        int storage = node_storage(whole, own, operand);
        const struct storage_use *read = &self->storages[storage];
        bool is_linear = own->kind == &contraction_kind && operand != NODE_ADDEND &&
                         is_local(self, storage) && read->here == 2;
        self->uncuttable |= read->partial & (is_linear ? use->has | use->sums : UINT64_MAX);
        use->sums |= read->partial;
    }
    int result = node_storage(whole, own, NODE_RESULT);
    bool adds_plainly =
        own->operands[NODE_ADDEND] == NONE || (node_accumulates(own) && scalar_is_one(own->beta));
    if (!adds_plainly || own->kind == &products_kind ||
        whole->values[result].type != node_compute_type(whole, own))
        self->uncuttable |= use->sums;
    /* Scaling the addend would scale the shares of other nodes, or miss those of later slices. */
    if (!adds_plainly && node_accumulates(own))
        self->uncuttable |= self->storages[result].partial;
    self->storages[result].partial |= use->sums;
}

static double count_parts(const loop_search *self, uint64_t classes) {
    double product = 1;
    for (; classes; classes &= classes - 1) {
        int at = __builtin_ctzll(classes);
        product *= (double)ceil_div(self->extents[at], self->widths[at]);
    }
    return product;
}

static uint64_t all_classes(const loop_search *self) {
    return self->class_count ? UINT64_MAX >> (MOST_CLASSES - self->class_count) : 0;
}

/* The peak of the local temporaries, and their sum. */
static double local_bytes(loop_search *self, double *sum) {
    const program *whole = self->program;
    double live = 0, peak = *sum = 0;
    for (int place = 0; place < self->node_count; place++)
        self->uses[place].dying = 0;
    for (int place = 0; place < self->node_count; place++) {
        int storage = node_storage(whole, node_at(self, place), NODE_RESULT);
        if (is_local(self, storage) && self->storages[storage].first == place) {
            double bytes = type_size(whole->values[storage].type);
            for (int i = 0; i < whole->values[storage].rank; i++) {
                int label = value_modes(whole, storage)[i].label,
                    class = self->classes[root_of(self, label)];
                bytes *= (double)(class ? self->widths[class - 1] : whole->labels[label].extent);
            }
            self->uses[self->storages[storage].last].dying += bytes;
            live += bytes;
            *sum += bytes;
        }
        peak = fmax(peak, live);
        live -= self->uses[place].dying;
    }
    return peak;
}

/* A node that writes a local value runs in every slice, and any other only for its own classes. It
 * repeats whatever lacks one of those. */
static double total_cost(loop_search *self) {
    const program *whole = self->program;
    double cost = self->repeated_cost = 0;
    for (int place = 0; place < self->node_count; place++) {
        const node *own = node_at(self, place);
        const struct node_use *use = &self->uses[place];
        uint64_t runs = is_local(self, node_storage(whole, own, NODE_RESULT))
                            ? all_classes(self)
                            : use->has | use->sums;
        self->repeated_cost += use->arithmetic * (count_parts(self, runs & ~use->has) - 1);
        cost += launch_cost(self->context) * count_parts(self, runs) + use->arithmetic;
        for (int operand = 0; operand < own->operand_count; operand++) {
            int view = own->operands[operand];
            if (view == NONE)
                continue;
            bool travels = is_elsewhere(whole, self->context, whole->values[view].storage);
            cost += (travels ? TRANSFER_COST : MOVE_COST) * value_elements(whole, view) *
                    count_parts(self, runs & ~classes_of(self, view));
        }
    }
    return cost + self->repeated_cost;
}

static bool has_few_enough_slices(const loop_search *self) {
    return count_parts(self, all_classes(self)) <= ldexp(1, PROGRAM_MAX_CUTS);
}

/* Halves the class that adds least cost for the memory that it saves. */
static bool narrow(loop_search *self, double sum) {
    double cost = total_cost(self), best_price = INFINITY, narrower;
    int best = NONE;
    for (int at = 0; at < self->class_count; at++) {
        int64_t width = self->widths[at];
        if (self->uncuttable >> at & 1 || width == 1)
            continue;
        self->widths[at] = ceil_div(width, 2);
        (void)local_bytes(self, &narrower);
        /* Of equal choices the widest class is cut, since thin slices run less well. */
        double price = (total_cost(self) - cost + cost / 64 / (double)width) / (sum - narrower);
        if (narrower < sum && price < best_price && has_few_enough_slices(self)) {
            best_price = price;
            best = at;
        }
        self->widths[at] = width;
    }
    if (best != NONE)
        self->widths[best] = ceil_div(self->widths[best], 2);
    return best != NONE;
}

/* The last halving may have saved more than was needed. Few cuts may have a short part. */
static void settle_widths(loop_search *self, double bytes) {
    double sum;
    int short_cuts = 0;
    for (int at = 0; at < self->class_count; at++) {
        int64_t extent = self->extents[at], widest = self->widths[at];
        for (int64_t too_wide = extent + 1; too_wide - widest > 1;) {
            self->widths[at] = widest + (too_wide - widest) / 2;
            *(local_bytes(self, &sum) <= bytes ? &widest : &too_wide) = self->widths[at];
        }
        self->widths[at] = width_within(extent, widest);
        if (extent % self->widths[at] && ++short_cuts > MOST_SHORT_CUTS)
            self->widths[at] = max_i64(1, equal_part(extent, ceil_div(extent, widest), extent, 1));
    }
}

loop_outcome loop_search_fit(loop_search *self, const int *nodes, int count, double bytes) {
    self->nodes = nodes;
    self->node_count = count;
    self->class_count = 0;
    self->uncuttable = 0;
    visit_operands(self, forget_operand);
    visit_operands(self, count_operand);
    visit_operands(self, unite_operand);
    visit_operands(self, number_classes);
    for (int place = 0; place < count; place++)
        judge_node(self, place);
    double uncut = total_cost(self), sum;
    while (local_bytes(self, &sum) > bytes && narrow(self, sum))
        continue;
    settle_widths(self, fmax(bytes, local_bytes(self, &sum)));
    double added_cost = total_cost(self) - uncut;
    return (loop_outcome){local_bytes(self, &sum), uncut, added_cost, self->repeated_cost};
}

static void relabel(loop_search *self, int value, const int *cut_labels) {
    for (int i = 0; i < self->program->values[value].rank; i++) {
        int *label = &value_modes(self->program, value)[i].label;
        int class =
            self->program->labels[*label].cut == NONE ? self->classes[root_of(self, *label)] : 0;
        if (class && cut_labels[class - 1] != NONE)
            *label = cut_labels[class - 1];
    }
}

static uint64_t cuts_of(const loop_search *self, uint64_t classes, const int *cut_labels) {
    uint64_t cuts = 0;
    for (int at = 0; at < self->class_count; at++)
        if (classes >> at & 1 && cut_labels[at] != NONE)
            cuts |= UINT64_C(1) << self->program->labels[cut_labels[at]].cut;
    return cuts;
}

static void apply_to_node(loop_search *self, int place, const int *cut_labels) {
    program *whole = self->program;
    node *own = &whole->nodes[self->nodes[place]];
    const struct node_use *use = &self->uses[place];
    for (int operand = 0; operand < own->operand_count; operand++)
        if (own->operands[operand] != NONE)
            relabel(self, own->operands[operand], cut_labels);
    int result = node_storage(whole, own, NODE_RESULT);
    if (is_local(self, result)) {
        relabel(self, result, cut_labels);
        return;
    }
    own->idle_cuts = cuts_of(self, ~(use->has | use->sums), cut_labels);
    if (own->operands[NODE_ADDEND] == NONE &&
        (own->summed_cuts = cuts_of(self, use->sums, cut_labels)))
        own->operands[NODE_ADDEND] = own->operands[NODE_RESULT];
}

double loop_search_terms(const loop_search *self, int place) {
    return count_parts(self, self->uses[place].sums);
}

brim_status loop_search_apply(loop_search *self, int number, bool *fits) {
    program *whole = self->program;
    int cut_labels[MOST_CLASSES] = {0};
    if (!(*fits = has_few_enough_slices(self)))
        return BRIM_OK;
    for (int at = 0; at < self->class_count; at++) {
        int64_t extent = self->extents[at], width = self->widths[at];
        cut_labels[at] = width < extent ? whole->label_count : NONE;
        if (width == extent)
            continue;
        TRY(program_add_label(whole, extent));
        loop *own = &whole->loops[number];
        whole->labels[cut_labels[at]] = (program_label){extent, width, own->cut_count};
        own->short_cuts |= (uint64_t)(extent % width != 0) << own->cut_count;
        own->cuts[own->cut_count++] = (cut){cut_labels[at], ceil_div(extent, width)};
        own->slices *= ceil_div(extent, width);
    }
    for (int place = 0; place < self->node_count; place++)
        apply_to_node(self, place, cut_labels);
    return BRIM_OK;
}
