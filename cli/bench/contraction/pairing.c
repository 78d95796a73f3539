/* Tries every split of every group, smaller groups first. */
#include "bench/contraction/pairing.h"

#include "elements.h"

#include <math.h>
#include <stdlib.h>

label_set label_set_of(const char *labels) {
    label_set set = 0;
    for (; *labels; labels++)
        set |= (label_set)1 << (*labels - FIRST_LETTER);
    return set;
}

double label_set_size(const bench_case *description, label_set labels) {
    double size = 1;
    for (; labels; labels &= labels - 1)
        size *= (double)description->extents[FIRST_LETTER + __builtin_ctzll(labels)];
    return size;
}

static label_set labels_of_inputs(const bench_case *description, unsigned inputs) {
    label_set labels = 0;
    for (int input = 0; input < description->input_count; input++)
        if (inputs >> input & 1)
            labels |= label_set_of(case_input(description, input));
    return labels;
}

static void split_cheapest(const bench_case *description, input_group *groups, unsigned inputs) {
    input_group *best = &groups[inputs];
    double size = label_set_size(description, best->labels);
    unsigned rest = inputs & (inputs - 1); /* the first input stays on the right */
    best->multiply_adds = INFINITY;
    best->left = rest;
    for (unsigned left = rest; left; left = (left - 1) & rest) {
        const input_group *a = &groups[left], *b = &groups[inputs ^ left];
        double cost = a->multiply_adds + b->multiply_adds;
        if (cost + size >= best->multiply_adds)
            continue;
        cost += size * label_set_size(description, (a->labels | b->labels) & ~best->labels);
        if (cost < best->multiply_adds) {
            best->multiply_adds = cost;
            best->left = left;
        }
    }
}

input_group *pair_inputs(const bench_case *description, label_set fixed) {
    unsigned all = all_inputs(description);
    label_set output = label_set_of(description->labels[CASE_OUTPUT]);
    input_group *groups = allocate((size_t)all + 1, sizeof *groups);
    for (unsigned inputs = 1; groups && inputs <= all; inputs++) {
        groups[inputs].labels = labels_of_inputs(description, inputs) & ~fixed;
        if (inputs & (inputs - 1)) {
            groups[inputs].labels &= output | labels_of_inputs(description, all ^ inputs);
            split_cheapest(description, groups, inputs);
        }
    }
    return groups;
}

bool cheapest_flops(const bench_case *description, double *flops) {
    if (!case_is_network(description)) {
        *flops = case_flops(description);
        return true;
    }
    input_group *groups = pair_inputs(description, 0);
    if (!groups)
        return false;
    *flops =
        groups[all_inputs(description)].multiply_adds * (is_complex(description->type) ? 8 : 2);
    free(groups);
    return true;
}
