/* An order of pairwise steps, as a binary tree that knows its sizes and costs. The inputs are the
 * first nodes, and the last node is the output. */
#ifndef BRIM_EINSUM_TREE_H
#define BRIM_EINSUM_TREE_H

#include "base/progress.h"
#include "einsum/graph.h"

/* Far past what any run could slice. It bounds the time and memory of a search. */
enum { TREE_MAX_RANK = 900 };

/* Reading the clock at every poll would slow a search down. */
enum { TREE_POLLS_BETWEEN_REPORTS = 1024 };

/* What writing an element and reading it back is taken to cost, in multiply-adds. */
static const double TREE_ELEMENT_COST = 16;

/* A label that a node shares with the rest of the network. None has an extent under 2. */
typedef struct leg {
    int label;
    int holders; /* among the inputs under the node */
} leg;

typedef struct tree_shape {
    int rank;
    double size;       /* in elements */
    double iterations; /* the multiply-adds of the step that makes it */
} tree_shape;

typedef struct tree_node {
    int children[2];
    int first_leg, capacity; /* its legs, by rising label */
    tree_shape shape;
} tree_node;

typedef struct tree {
    const graph *graph;
    int input_count, node_count;
    double *extents; /* of each label; slicing lowers them */
    tree_node *nodes;
    leg *legs;
    int leg_count, input_leg_count, leg_capacity;
    leg joined[2 * TREE_MAX_RANK]; /* from the last tree_join() */
    progress *listener;
    double done; /* the share of the search */
    unsigned polls;
} tree;

/* Makes the inputs' nodes. Release it after a failure too. */
brim_status tree_create(const graph *network, progress *listener, tree *out);
void tree_release(tree *self);

/* Lets the listener cancel. Whatever works on a tree calls it for about each node that it visits.
 */
static inline brim_status tree_poll(tree *self) {
    return ++self->polls % TREE_POLLS_BETWEEN_REPORTS ? BRIM_OK
                                                      : progress_poll(self->listener, self->done);
}

/* Drops every node but the inputs. */
void tree_clear(tree *self);

/* The shape of the product of two nodes. */
tree_shape tree_join(tree *self, int first, int second);

/* Makes `node` the product that tree_join() has just measured. */
brim_status tree_set(tree *self, int node, int first, int second, tree_shape shape);

/* Adds the product of two nodes as the last node. */
brim_status tree_add(tree *self, int first, int second);

/* Clears the tree and adds the steps of a valid order. */
brim_status tree_follow(tree *self, const int *order);

/* Writes the steps of a whole tree, in the sequence that keeps the least memory live. */
brim_status tree_write_order(const tree *self, int *order);

static inline const leg *tree_legs(const tree *self, int node) {
    return self->legs + self->nodes[node].first_leg;
}

static inline double tree_step_cost(tree_shape shape) {
    return shape.iterations + TREE_ELEMENT_COST * shape.size;
}

double tree_cost(const tree *self);

#endif
