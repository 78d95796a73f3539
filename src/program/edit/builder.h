/* Appending the simplest nodes: one operation each, into a new temporary. Lowering and the reverse
 * pass make only these, and later passes join them. */
#ifndef BRIM_PROGRAM_EDIT_BUILDER_H
#define BRIM_PROGRAM_EDIT_BUILDER_H

#include "program/edit/draft.h"

typedef struct builder {
    program *program;
    const int64_t *extents; /* of the labels in the references; each is 2 or more */
    brim_type precision;    /* f32 or f64 */
    int step;
} builder;

/* In each of these, `out` may be one of the arguments. */

brim_status build_number(builder *self, brim_scalar number, bool makes_complex, reference *out);

/* Over all the labels of its arguments. `second` is NULL for a function of one. */
brim_status build_operation(builder *self, operation_code code, const reference *first,
                            const reference *second, reference *out);

/* The next two give the labels of `shape`, which has none twice. They sum the others, and broadcast
 * along those that their arguments lack. */
brim_status build_product(builder *self, const reference *first, const reference *second,
                          const reference *shape, reference *out);

/* One more term of a sum. The addend, if there is one, has the labels of `shape`. */
typedef struct scaled_term {
    brim_scalar factor;
    bool is_complex; /* makes the result so, whatever the rest is */
    const reference *tensor, *addend;
} scaled_term;
brim_status build_term(builder *self, scaled_term term, const reference *shape, reference *out);

/* A tensor with the labels of `shape`, some of them repeated, that is zero off that diagonal. */
brim_status build_diagonal(builder *self, const reference *diagonal, const reference *shape,
                           reference *out);

/* Appends the labels of `from` that `to` lacks. It is false if they do not fit. */
bool reference_merge_labels(reference *to, const reference *from);

#endif
