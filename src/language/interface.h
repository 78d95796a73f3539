/* The inputs and outputs of a program, or of a reverse pass over one. */
#ifndef BRIM_LANGUAGE_INTERFACE_H
#define BRIM_LANGUAGE_INTERFACE_H

#include "language/syntax.h"

/* An input or an output. */
typedef struct port {
    char *name;
    /* What it has the extents and type of: one of the text's inputs, or a statement's result. */
    origin model;
    const char **labels;
    int *extent_classes; /* in the block of the labels */
    int rank;
    /* In a reverse pass: the output or input before it that this is the gradient of. */
    int gradient_of;
    bool is_needed; /* of an input */
} port;

/* The text's own interface has no `forward`. Each other is the reverse of that one, and starts with
 * copies of its inputs. */
typedef struct interface {
    const struct interface *forward;
    const syntax *syntax;
    int order; /* how many reversals made it */
    port *inputs, *outputs;
    int input_count, output_count;
    const char **names; /* of the inputs and then the outputs */
    program_listing listing;
} interface;

/* With no names, the output is the last one assigned. Release these after a failure too. */
brim_status interface_of_text(const syntax *whole, size_t output_count, const char *const *outputs,
                              interface *out);
brim_status interface_reverse(const interface *forward, int input_count, const char *const *inputs,
                              int output_count, const char *const *outputs, interface *out);
void interface_release(interface *self);

/* The number of the input or output of that name, or NONE. `guess` is tried first. */
int interface_find_input(const interface *self, const char *name, int guess);
int interface_find_output(const interface *self, const char *name, int guess);

/* Fail for a name that is null or unknown, and list the ones that there are. */
brim_status interface_refuse_input(const interface *self, const char *name);
brim_status interface_refuse_output(const interface *self, const char *name);

#endif
