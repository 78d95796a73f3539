/* The node that computes several *inner* nodes tile by tile. All but the writers of its result
 * write inner values. Its result and addend are those of the first such writer, and its inputs are
 * what the inner nodes read from outside, each once. */
#ifndef BRIM_PROGRAM_NODES_CHAIN_H
#define BRIM_PROGRAM_NODES_CHAIN_H

#include "chain/chain.h"
#include "program/node_kind.h"

extern const node_kind chain_kind;

/* Makes the node for these, the last of which writes its result. It has no place for them yet. It
 * is false if they are too many for a chain. */
bool chain_node(const program *whole, const node *inner, int count, node *out);

/* It is false if the chain has too many classes. */
bool chain_node_problem(const program *whole, const node *self, const node *inner,
                        const placement *where, chain_problem *out);

#endif
