/* Reading a parameter list from C++ text, for names and hints. Types come from the compiler. */
#ifndef BRIM_KERNEL_SOURCE_DECLARATION_H
#define BRIM_KERNEL_SOURCE_DECLARATION_H

#include "kernel/source/signature.h"

/* A piece of a longer string. */
typedef struct excerpt {
    const char *start;
    int length;
} excerpt;

typedef struct declared_parameter {
    excerpt name;   /* of length 0 if there is none */
    bool to_const;  /* it is written as a pointer to const, or a view of it */
    bool long_long; /* it is written with long long */
} declared_parameter;

typedef struct declaration {
    int count; /* -1 if the declaration was not found */
    declared_parameter parameters[KERNEL_MAX_PARAMETERS];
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
