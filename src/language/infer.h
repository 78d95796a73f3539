/* The extents and types in a program, from those of its inputs. */
#ifndef BRIM_LANGUAGE_INFER_H
#define BRIM_LANGUAGE_INFER_H

#include "language/interface.h"

typedef struct inference {
    const interface *interface;
    const brim_layout *const *inputs; /* borrowed; NULL for one that is not given */
    int64_t *extents;                 /* of each statement's labels, from its `labels_before` */
    brim_type *types; /* of each statement's result; 0 if it needs an input that is not given */
} inference;

/* Refuses a malformed layout, one of the wrong rank, and NULL for an input that is needed. */
brim_status check_input_layout(const interface *ports, int number, const brim_layout *layout);

/* Checks the inputs' shapes, and every statement whose inputs are all given. Release it after a
 * failure too. */
brim_status infer(const interface *ports, const brim_layout *const *inputs, inference *out);
void inference_release(inference *self);

/* The type and extents that a port has. `extents` has room for its rank. */
brim_layout inferred_layout(const inference *self, const port *of, int64_t *extents);

/* Refuses a layout with other extents than that. `role` is "input" or "output". */
brim_status inference_check_port(const inference *self, const port *of, const char *role,
                                 const brim_layout *given);

#endif
