/* A *candidate* is a tree over a graph's leaves, with a width for each label. A *walker* is one
 * thread's copy of a candidate, with the legs and weights of every vertex, which moves change in
 * place. Nothing here allocates or fails. */
#ifndef BRIM_EINSUM_SEARCH_WALKER_H
#define BRIM_EINSUM_SEARCH_WALKER_H

#include "einsum/search/graph.h"
#include "einsum/search/search.h"

/* As a weight. Cutting stops here, so that costs stay finite. */
enum { MOST_SLICES = 500 * WEIGHT_OF_2 };

/* The leaves are the first vertices, and the root is the last. The others are in any order. */
typedef struct candidate {
    int (*children)[2]; /* of each vertex that is no leaf */
    int64_t *widths;    /* of each bit */
    int32_t cap;        /* the weight that it keeps its intermediates to */
    bool has_cuts;
    double cost; /* from walker_judge() */
} candidate;

typedef struct vertex {
    int children[2];
    int32_t size, work; /* the weights of its elements and multiply-adds, in one slice */
} vertex;

typedef struct word_weights {
    uint64_t even, odd; /* the bits that have this weight, and those that have another but 0 */
    int32_t weight;
} word_weights;

typedef struct walker {
    const graph *graph;
    const search_goal *goal;
    int leaf_count, root, words;
    vertex *vertices;
    uint64_t *legs;

    int64_t *widths;
    int32_t *weights; /* of each width */
    word_weights *by_word;
    bool has_odd_weights;
    int64_t slices; /* as a weight */

    /* A size over the cap is charged as if its excess were 1 + `pressure` / 16 times as large. */
    int32_t cap, pressure;

    uint64_t random;
    double work; /* what it has spent so far, in nanoseconds of a typical core */
    int *listed; /* the vertices that are no leaves, each before its children */
    void *spare; /* scratch memory for any one function */
} walker;

size_t walker_bytes(const graph *of);
/* `memory` has walker_bytes(). */
void walker_start(walker *self, const graph *of, const search_goal *goal, void *memory);
void walker_load(walker *self, const candidate *from);
void walker_save(const walker *self, candidate *to);

/* Sets a bit's width, and brings every weight up to date. */
void walker_set_width(walker *self, int bit, int64_t width);

/* The predicted cost of all slices, with fusion and with what no cut touches done once. `fits` says
 * whether the intermediates are within the goal's room; if not, the cost includes a guess at that.
 */
double walker_judge(walker *self, bool *fits);

static inline uint64_t *walker_legs(const walker *self, int number) {
    return self->legs + (size_t)number * self->words;
}

static inline __attribute__((always_inline)) int32_t
walker_weigh_word(const walker *self, int word, uint64_t bits, bool has_odd_weights) {
    const word_weights *own = &self->by_word[word];
    int32_t weight = own->weight * __builtin_popcountll(bits & own->even);
    for (bits &= own->odd; has_odd_weights && bits; bits &= bits - 1)
        weight += self->weights[64 * word + __builtin_ctzll(bits)];
    return weight;
}

/* What an intermediate costs, with the charge for passing the cap. Moves take each to be fused:
 * where it is not, its step has so much arithmetic that the traffic matters little. */
static inline double walker_size_cost(const walker *self, int32_t size) {
    int64_t excess = size > self->cap ? size - self->cap : 0;
    return self->goal->fused_cost * graph_power(self->graph, size + excess * self->pressure / 16);
}

/* anneal.c */

/* Offers each vertex a rotation, `sweeps` times. One that multiplies the cost of its two steps by
 * 2^temperature is taken about one time in e. */
void walker_anneal(walker *self, double temperature, int sweeps);
double walker_sweep_work(const walker *self);

/* cuts.c */

/* Narrows the best label, if any gains: halving the overflow is worth 2^price times the cost. With
 * an infinite price it takes the one that gains most for its cost. */
bool walker_narrow(walker *self, double price, double temperature);
/* Undoes the last narrowing of a random cut, if there is any. */
bool walker_widen(walker *self);

/* reorder.c */

/* Gives small parts of the tree their best order. */
void walker_reorder(walker *self, double most_work);

/* These make a random tree. They use only the walker's spare memory and random numbers. */
void start_by_bisection(walker *self, double most_work, candidate *out);
void start_by_sweep(walker *self, double most_work, candidate *out);

#endif
