/* What the long search sees of a network: a hypergraph whose sets of labels are bit sets.
 *
 * A *leaf* is an input, or the product of a few that any good order would multiply first. A
 * *weight* is the base-2 logarithm of an extent or a size, in fixed point, so that it adds up
 * exactly. */
#ifndef BRIM_EINSUM_SEARCH_GRAPH_H
#define BRIM_EINSUM_SEARCH_GRAPH_H

#include "base/random.h"
#include "einsum/tree.h"

enum { WEIGHT_BITS = 12, WEIGHT_OF_2 = 1 << WEIGHT_BITS, POWER_TABLE_BITS = 9, TOLERANCES = 256 };

typedef struct graph {
    int leaf_count, words; /* a set of labels has this many words */
    int pin_count;         /* the sum of the leaves' ranks */
    bool has_hyperedges;   /* some label is in three leaves, or in two and the output */

    /* The first steps of every order, which make the leaves. */
    int first_step_count;
    int *first_steps;
    int *operand_of_leaf; /* in the numbering of an order */
    int *leaf_of_input;   /* NONE but for the largest input of each leaf */

    /* For each bit. Labels of one extent are neighbours, so most words have just one. */
    int *labels;      /* the network's, or NONE for an unused bit */
    int64_t *extents; /* 1 for an unused bit */
    int *first_holder, *holders;

    uint64_t *legs; /* of each leaf, and then of the output */
    uint64_t powers[1 << POWER_TABLE_BITS];
    double losses[TOLERANCES]; /* as weights, the quantiles of what a temperature of 1 accepts */
} graph;

/* Multiplies what is cheap beside `cost`, and numbers the rest. It uses the tree as scratch.
 * leaf_count is 0 if the bit sets would be too large. Release it after a failure too. */
brim_status graph_create(tree *forest, double cost, graph *out);
void graph_release(graph *self);

/* simplify.c */

/* Adds to a cleared tree the steps, of at most `most_iterations` each, whose result is no larger
 * than an operand. `heirs` gets, for each vertex, the one that it went into, or itself. */
brim_status simplify(tree *forest, double most_iterations, int *heirs);

static inline const uint64_t *graph_legs(const graph *self, int leaf) {
    return self->legs + (size_t)leaf * self->words;
}

int32_t weight_of(double size);

/* The size of a weight, to within 0.2%. It stops at 2^900. */
static inline double graph_power(const graph *self, int64_t weight) {
    enum { MOST = 900 * WEIGHT_OF_2 };
    uint64_t capped = (uint64_t)(weight < MOST ? weight : MOST);
    union {
        uint64_t bits;
        double number;
    } power = {self->powers[capped % WEIGHT_OF_2 >> (WEIGHT_BITS - POWER_TABLE_BITS)] +
               (capped >> WEIGHT_BITS << 52)};
    return power.number;
}

/* Runs the statement after it with `bit` as each member of a set, whose word number `at_` is
 * `word`.
 */
#define FOR_EACH_BIT(bit, words, word)                                                             \
    for (int at_ = 0, bit; at_ < (words); at_++)                                                   \
        for (uint64_t rest_ = (word); rest_ && ((bit) = 64 * at_ + __builtin_ctzll(rest_), true);  \
             rest_ &= rest_ - 1)

#endif
