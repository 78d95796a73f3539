#include "einsum/slicing.h"

#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

enum { LARGEST_FACTOR_TRIED = 4096 };

/* What cutting a label would touch. */
typedef struct stake {
    double elements; /* of the intermediates that have it and are live at the peak */
    double cost;     /* of the steps that have it; the others are repeated for each part */
    int last_step;
} stake;

int64_t slicing_width(const slicing *self, const graph *network, int label) {
    for (int i = 0; i < self->cut_count; i++)
        if (self->cuts[i].label == label)
            return self->cuts[i].width;
    return network->labels[label].extent;
}

/* The elements that a node takes from the pool and gives back, within one slice. */
static double held(const tree *nodes, int node) {
    bool is_between = node >= nodes->input_count && node < nodes->node_count - 1;
    return is_between ? nodes->nodes[node].shape.size : 0;
}

/* The most elements that are live at once, and the node that is then being made. */
static double find_peak(const tree *nodes, const slicing *self, int *peak_node) {
    double live = 0, peak = 0;
    *peak_node = nodes->input_count;
    for (int node = nodes->input_count; node < nodes->node_count; node++) {
        live += held(nodes, node);
        if (live > peak) {
            peak = live;
            *peak_node = node;
        }
        for (int side = 0; side < 2; side++)
            live -= held(nodes, nodes->nodes[node].children[side]);
    }
    int blocks = (self->terms > 1) + sum_is_long(self->terms);
    return peak + blocks * nodes->nodes[nodes->node_count - 1].shape.size;
}

static void add_live(const tree *nodes, int node, stake *stakes) {
    for (int i = 0; i < nodes->nodes[node].shape.rank; i++)
        stakes[tree_legs(nodes, node)[i].label].elements += nodes->nodes[node].shape.size;
}

static void find_stakes(const tree *nodes, const slicing *self, int peak_node, stake *stakes) {
    memset(stakes, 0, nodes->graph->label_count * sizeof *stakes);
    if (self->terms > 1)
        add_live(nodes, nodes->node_count - 1, stakes);
    for (int node = nodes->input_count; node < nodes->node_count; node++) {
        for (int side = 0; side < 2; side++) {
            int child = nodes->nodes[node].children[side];
            if (held(nodes, child) > 0 && child <= peak_node && node >= peak_node)
                add_live(nodes, child, stakes);
            for (int i = 0; i < nodes->nodes[child].shape.rank; i++) {
                stake *own = &stakes[tree_legs(nodes, child)[i].label];
                if (own->last_step != node)
                    own->cost += tree_step_cost(nodes->nodes[node].shape);
                own->last_step = node;
            }
        }
    }
}

static int64_t least_factor(int64_t width) {
    for (int64_t factor = 2; factor * factor <= width && factor <= LARGEST_FACTOR_TRIED; factor++)
        if (width % factor == 0)
            return factor;
    return width;
}

/* The label whose next cut adds the least work for the memory that it saves, or -1. */
static int best_label(const tree *nodes, const slicing *self, const stake *stakes, double peak,
                      double room) {
    double total = tree_cost(nodes), best_price = INFINITY;
    int best = -1;
    for (int label = 0; label < nodes->graph->label_count; label++) {
        if (stakes[label].elements == 0 || nodes->extents[label] < 2)
            continue;
        double factor = (double)least_factor(slicing_width(self, nodes->graph, label));
        double saved = fmin(stakes[label].elements * (1 - 1 / factor), peak - room);
        double repeated = fmax(0, 1 - stakes[label].cost / total);
        /* Smaller steps run less well, so no cut is free, and a sum's has a block to keep. */
        double overhead = (graph_keeps(nodes->graph, label) ? 0.01 : 0.02) * log(factor);
        double price = (log1p((factor - 1) * repeated) + overhead) / (saved / peak);
        if (price < best_price) {
            best_price = price;
            best = label;
        }
    }
    return best;
}

static cut uncut(const graph *network, int label) {
    int at = 0, input = 0;
    while (network->mode_labels[at] != label)
        at++;
    while (network->first_mode[input + 1] <= at)
        input++;
    return (cut){label, input, at - network->first_mode[input], 1, network->labels[label].extent};
}

static void add_cut(slicing *self, const graph *network, int label, int64_t factor) {
    bool kept = graph_keeps(network, label);
    int at = 0;
    while (at < self->cut_count && self->cuts[at].label != label)
        at++;
    if (at == self->cut_count) {
        for (self->cut_count++; at > 0 && !kept; at--)
            self->cuts[at] = self->cuts[at - 1];
        self->cuts[at] = uncut(network, label);
    }
    self->cuts[at].parts *= factor;
    self->cuts[at].width /= factor;
    self->slices *= factor;
    self->terms *= kept ? 1 : factor;
}

static brim_status follow_cuts(tree *nodes, const int *order, const slicing *self) {
    for (int label = 0; label < nodes->graph->label_count; label++)
        nodes->extents[label] = (double)slicing_width(self, nodes->graph, label);
    return tree_follow(nodes, order);
}

static brim_status cut_to_fit(tree *nodes, const int *order, int element_size, size_t limit,
                              stake *stakes, slicing *self) {
    for (;;) {
        int peak_node;
        TRY(follow_cuts(nodes, order, self));
        double peak = find_peak(nodes, self, &peak_node);
        self->peak_bytes = peak * element_size;
        if (limit == 0 || self->peak_bytes <= (double)limit)
            return BRIM_OK;
        find_stakes(nodes, self, peak_node, stakes);
        int label = best_label(nodes, self, stakes, peak, (double)limit / element_size);
        if (label < 0)
            return fail(BRIM_ERROR_OUT_OF_MEMORY,
                        "the memory limit is %zu bytes, but the intermediates need %.0f even when "
                        "sliced",
                        limit, self->peak_bytes);
        int64_t width = slicing_width(self, nodes->graph, label), factor = least_factor(width);
        if (factor > (INT64_C(1) << SLICING_MAX_CUTS) / self->slices)
            return fail(BRIM_ERROR_TOO_LARGE,
                        "fitting the memory limit of %zu bytes would take over 2^%d slices", limit,
                        SLICING_MAX_CUTS);
        add_cut(self, nodes->graph, label, factor);
    }
}

/* Takes a factor out of a cut's parts, and drops the cut if one part is left. */
static void widen(slicing *self, const graph *network, int at, int64_t factor) {
    cut *widened = &self->cuts[at];
    widened->parts /= factor;
    widened->width *= factor;
    self->slices /= factor;
    self->terms /= graph_keeps(network, widened->label) ? 1 : factor;
    if (widened->parts == 1)
        memmove(widened, widened + 1, (--self->cut_count - at) * sizeof *widened);
}

/* A late cut can save more than was needed, which leaves room to undo an earlier one. */
static brim_status undo_needless_cuts(tree *nodes, const int *order, int element_size, size_t limit,
                                      slicing *self) {
    if (self->cut_count == 0)
        return BRIM_OK;
    for (int at = 0, peak_node; at < self->cut_count;) {
        slicing wider = *self;
        widen(&wider, nodes->graph, at, least_factor(self->cuts[at].parts));
        TRY(follow_cuts(nodes, order, &wider));
        wider.peak_bytes = find_peak(nodes, &wider, &peak_node) * element_size;
        if (wider.peak_bytes <= (double)limit)
            *self = wider;
        else
            at++;
    }
    return follow_cuts(nodes, order, self);
}

brim_status slicing_choose(tree *nodes, const int *order, int element_size, size_t limit,
                           slicing *out) {
    *out = (slicing){.slices = 1, .terms = 1};
    stake *stakes = host_calloc(nodes->graph->label_count, sizeof *stakes);
    if (!stakes)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = cut_to_fit(nodes, order, element_size, limit, stakes, out);
    free(stakes);
    return status == BRIM_OK ? undo_needless_cuts(nodes, order, element_size, limit, out) : status;
}
