/* The node that evaluates an expression at each point, and sums over the labels that its result
 * lacks. Its expression is a range of the program's operations. */
#ifndef BRIM_PROGRAM_NODES_ELEMENTWISE_H
#define BRIM_PROGRAM_NODES_ELEMENTWISE_H

#include "program/node_kind.h"

extern const node_kind elementwise_kind;

#endif
