/* Reading parameters' names from C++ text. They serve messages alone: types come from the compiler.
 */
#ifndef BRIM_KERNEL_DECLARATION_H
#define BRIM_KERNEL_DECLARATION_H

#include "kernel/signature.h"

/* A piece of a longer string. */
typedef struct excerpt {
    const char *start;
    int length;
} excerpt;

typedef struct declaration {
    int count;                            /* -1 if the declaration was not found */
    excerpt names[KERNEL_MAX_PARAMETERS]; /* of length 0 where there is none */
} declaration;

/* Reads a parameter list, up to its closing parenthesis or the end of the text. Returns where it
 * stopped. Parameters past the limit are counted but not named. */
const char *declaration_read(const char *list, declaration *out);

/* Reads the definition of the __global__ function `name`, if the source plainly has just one. */
void declaration_find(const char *source, const char *name, declaration *out);

/* Such as "argument 2 (alpha)", for one of `count` arguments. */
typedef struct argument_label {
    char characters[96];
} argument_label;
argument_label declaration_label(const declaration *declared, int index, int count);

#endif
