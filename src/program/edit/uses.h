/* Which nodes of a program of statements need which, and orders that keep to that.
 *
 * A storage is written by one node, or by several in the order of their numbers. It is read only
 * once all of them have run. */
#ifndef BRIM_PROGRAM_EDIT_USES_H
#define BRIM_PROGRAM_EDIT_USES_H

#include "program/program.h"

/* Fills each storage's `writer` and `reads`. Its `dependence` is right if the nodes are in order.
 */
void program_find_uses(program *whole);

/* The nodes that must run before each: those of node N are nodes[first[N]] up to nodes[first[N+1]].
 * One may be listed twice. */
typedef struct prerequisites {
    int *first, *nodes;
} prerequisites;

/* The storages' writers must be up to date. Release it after a failure too. */
brim_status prerequisites_find(const program *whole, prerequisites *out);
void prerequisites_release(prerequisites *self);

/* Drops the nodes that no output needs, and puts the rest in an order in which they can run. Nodes
 * with the same `loop` end up together. Without `urgency`, nodes move as little as they can.
 * With it, each runs just before it is needed, and of a node's prerequisites the lowest goes first.
 */
brim_status program_sort_nodes(program *whole, const double *urgency);

/* For sorting numbers by a key, the lowest first. Equal keys go by number. */
typedef struct ranked {
    double key;
    int number;
} ranked;
void sort_ranked(ranked *list, int count);

#endif
