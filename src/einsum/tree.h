/* An order of pairwise steps, as a binary tree that knows its sizes and costs. The inputs are the
 * first vertices, and the last vertex is the output. */
#ifndef BRIM_EINSUM_TREE_H
#define BRIM_EINSUM_TREE_H

#include "einsum/network.h"
#include "program/passes/passes.h"

/* Far past what any run could slice. It bounds the time and memory of a search. */
enum { TREE_MAX_RANK = 900 };

/* A label that a vertex shares with the rest of the network. None has an extent under 2. */
typedef struct leg {
    int label;
    int holders; /* among the inputs under the vertex */
} leg;

typedef struct tree_shape {
    int rank;
    double size;       /* in elements */
    double iterations; /* the multiply-adds of the step that makes it */
} tree_shape;

typedef struct tree_vertex {
    int children[2];
    int first_leg, capacity; /* its legs, by rising label */
    tree_shape shape;
} tree_vertex;

typedef struct tree {
    const network *network;
    int input_count, vertex_count;
    double *extents; /* of each label */
    tree_vertex *vertices;
    leg *legs;
    int leg_count, input_leg_count, leg_capacity;
    leg joined[2 * TREE_MAX_RANK]; /* from the last tree_join() */
    double element_cost;           /* see ELEMENT_COST, which it starts as */
    progress *listener;
    double done; /* the share of the search */
    unsigned polls;
} tree;

/* Makes the inputs' vertices. Release it after a failure too. */
brim_status tree_create(const network *labelled, progress *listener, tree *out);
void tree_release(tree *self);

/* Lets the listener cancel. Work on a tree calls it for about each vertex that it visits. */
static inline brim_status tree_poll(tree *self) {
    return progress_poll_seldom(self->listener, &self->polls, self->done);
}

/* Drops every vertex but the inputs. */
void tree_clear(tree *self);

/* The shape of the product of two vertices. */
tree_shape tree_join(tree *self, int first, int second);

/* Makes `vertex` the product that tree_join() has just measured. */
brim_status tree_set(tree *self, int vertex, int first, int second, tree_shape shape);

/* Adds the product of two vertices as the last vertex. */
brim_status tree_add(tree *self, int first, int second);

/* Clears the tree and adds the steps of a valid order. */
brim_status tree_follow(tree *self, const int *order);

/* Writes the steps of a whole tree, in the sequence that keeps the least memory live. */
brim_status tree_write_order(const tree *self, int *order);

static inline const leg *tree_legs(const tree *self, int vertex) {
    return self->legs + self->vertices[vertex].first_leg;
}

static inline double tree_step_cost(const tree *self, tree_shape shape) {
    return shape.iterations + self->element_cost * shape.size;
}

double tree_cost(const tree *self);

/* What an element costs between two steps of a chain, where it goes no further than a cache. */
static const double FUSED_ELEMENT_COST = 4;

/* The least elements of an intermediate that an order counts on a chain to hold. */
static const double LEAST_ELEMENTS_TO_FUSE = 1 << 19;

/* A step streams if each element of its largest tensor meets few others, which a tile can hold. A
 * chain is likely to hold what one such step gives to another. */
bool step_streams(double iterations, double first, double second, double result);

/* The cost of a whole tree, with that for each intermediate that a chain is likely to hold. */
double tree_fused_cost(const tree *self);

#endif
