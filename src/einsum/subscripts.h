/* An equation spelt out for operands of known ranks: a label for each of their modes. */
#ifndef BRIM_EINSUM_SUBSCRIPTS_H
#define BRIM_EINSUM_SUBSCRIPTS_H

#include "einsum/network.h"

typedef struct subscripts {
    parsed_equation equation;
    brim_operand *operands; /* the inputs, then the output; labels are as in equation.h */
    network network;
} subscripts;

/* With no `output`, only ranks and extents are read, and `flags` are those of
 * brim_einsum_labels(). It must stay where it is. On failure there is nothing to release. */
brim_status subscripts_read(const char *written, int input_count, const brim_layout *inputs,
                            const brim_layout *output, unsigned flags, subscripts *out);
void subscripts_release(subscripts *self);

#endif
