/* The node that adds several products of two inputs each. Its operations are one real number for
 * each product, which is that product's factor. The first inputs all have the same labels of the
 * result, and so do the second, and no two products share a summed label. */
#ifndef BRIM_PROGRAM_NODES_PRODUCTS_H
#define BRIM_PROGRAM_NODES_PRODUCTS_H

#include "program/node_kind.h"

enum { MOST_PRODUCTS = 8 };

extern const node_kind products_kind;

/* One of them as a contraction with no factor. Any but the first adds to the result. */
node product_of(const node *self, int number);

#endif
