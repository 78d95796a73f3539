/* An equation bound to shapes: every mode has a numbered label, and every label one extent. */
#ifndef BRIM_EINSUM_BINDING_H
#define BRIM_EINSUM_BINDING_H

#include <brim/einsum.h>

/* The label of an input's mode that broadcasts. It has extent 1 and is never in the output, so
 * that summing over it drops the mode, and no layout has to change. */
enum { BROADCAST_LABEL = -1 };

typedef struct binding {
    int input_count;
    int64_t **labels; /* of each input's modes, then of the output's */
    int output_rank;
    int label_count;  /* the modes of "..." come first, then the symbols by rising code */
    int64_t *extents; /* of each label */
} binding;

/* Checks the inputs against the equation, and the output too unless it is NULL.
 * On failure there is nothing to release. */
brim_status binding_create(const char *text, int input_count, const brim_layout *inputs,
                           const brim_layout *output, binding *out);
void binding_release(binding *self);

#endif
