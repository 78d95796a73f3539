/* The cheapest order of a few inputs, from the cheapest order of every subset of them. */
#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"

#include <math.h>

/* One for each set of inputs, at the index that has their bits. */
typedef struct subset {
    double confined; /* the product of the extents of the labels that no other input has, */
    double summed;   /* and of those among them that the output lacks too */
    double per_summed;
    double cost;
    unsigned part; /* one side of its last step */
} subset;

static void find_products(const tree *nodes, unsigned *holders, subset *sets, unsigned count) {
    for (unsigned set = 0; set < count; set++)
        sets[set].confined = sets[set].summed = 1;
    for (int input = 0; input < nodes->input_count; input++)
        for (int i = 0; i < nodes->nodes[input].shape.rank; i++)
            holders[tree_legs(nodes, input)[i].label] |= 1U << input;
    for (int label = 0; label < nodes->graph->label_count; label++) {
        if (!holders[label])
            continue;
        sets[holders[label]].confined *= nodes->extents[label];
        if (!graph_keeps(nodes->graph, label))
            sets[holders[label]].summed *= nodes->extents[label];
    }
    for (unsigned bit = 1; bit < count; bit <<= 1) {
        for (unsigned set = bit; set < count; set = (set + 1) | bit) {
            sets[set].confined *= sets[set ^ bit].confined;
            sets[set].summed *= sets[set ^ bit].summed;
        }
    }
}

static void find_costs(subset *sets, unsigned all) {
    for (unsigned set = 1; set <= all; set++) {
        sets[set].per_summed = 1 / sets[set].summed;
        unsigned rest = set & (set - 1);
        if (!rest)
            continue;
        double touched = sets[all].confined / sets[all ^ set].confined, best = INFINITY;
        for (unsigned part = rest; part; part = (part - 1) & rest) {
            const subset *a = &sets[part], *b = &sets[set ^ part];
            double cost = a->cost + b->cost + touched * a->per_summed * b->per_summed;
            if (cost < best) {
                best = cost;
                sets[set].part = part;
            }
        }
        sets[set].cost = best + TREE_ELEMENT_COST * touched * sets[set].per_summed;
    }
}

static brim_status add_steps(tree *nodes, const subset *sets, unsigned set, int *node) {
    *node = __builtin_ctz(set);
    if (!sets[set].part)
        return BRIM_OK;
    int first, second;
    TRY(add_steps(nodes, sets, set ^ sets[set].part, &first));
    TRY(add_steps(nodes, sets, sets[set].part, &second));
    *node = nodes->node_count;
    return tree_add(nodes, first, second);
}

/* No product overflows, since each input has under 2^63 elements. */
brim_status order_optimally(tree *nodes) {
    unsigned count = 1U << nodes->input_count;
    subset *sets = host_calloc(count, sizeof *sets);
    unsigned *holders = host_calloc(nodes->graph->label_count, sizeof *holders);
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (sets && holders) {
        int root;
        find_products(nodes, holders, sets, count);
        find_costs(sets, count - 1);
        status = add_steps(nodes, sets, count - 1, &root);
    }
    free(sets);
    free(holders);
    return status;
}
