/* A brim_program: a parsed text with its outputs, options and constants, and a plan for each set of
 * layouts that it has met. */
#ifndef BRIM_RUNTIME_PROGRAMS_PROGRAM_H
#define BRIM_RUNTIME_PROGRAMS_PROGRAM_H

#include "language/interface.h"
#include "program/plan.h"

/* What never changes. A reverse pass keeps that of its forward program alive. */
typedef struct definition {
    atomic_int references;
    struct definition *forward;
    interface interface;

    /* The rest is the root's, which is the one with no `forward`. */
    const struct definition *root;
    syntax syntax;
    device_set *devices;
    brim_plan_options options;
    brim_tensor *constants; /* of each of the text's inputs; one that varies has type 0 */
} definition;

struct brim_program {
    definition *definition;
    struct cached_plan *plans; /* the last one used is first */
};

/* NULL if the input varies. */
static inline const brim_tensor *definition_constant(const definition *self, int input) {
    const definition *root = self->root;
    bool is_constant = input < root->syntax.input_count && root->constants[input].layout.type;
    return is_constant ? &root->constants[input] : NULL;
}

/* plans.c */

/* Gives the plan for these layouts, of the inputs and then the outputs, which have been checked. It
 * lasts until the entry is put back. An input that is not given is NULL. */
brim_status program_plan_get(brim_program *self, const brim_layout *const *layouts,
                             const brim_run_options *options, struct cached_plan **entry,
                             brim_plan **plan);
void program_plan_put(struct cached_plan *entry);
brim_status program_plans_destroy(brim_program *self);

#endif
