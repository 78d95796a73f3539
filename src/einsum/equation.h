/* The syntax of an einsum equation, before any shapes are known. */
#ifndef BRIM_EINSUM_EQUATION_H
#define BRIM_EINSUM_EQUATION_H

#include <brim/einsum.h>
#include <stdbool.h>

enum { NO_ELLIPSIS = -1 };

/* An ASCII letter, or any code point past ASCII. */
typedef struct symbol {
    int32_t code;
    int offset; /* in the equation's text, in bytes */
} symbol;

/* The subscripts of one operand. */
typedef struct term {
    const symbol *symbols;
    int symbol_count;
    int ellipsis;   /* how many symbols come before it, or NO_ELLIPSIS */
    int begin, end; /* in the equation's text, in bytes */
} term;

typedef struct equation {
    const char *text; /* borrowed */
    int input_count;
    bool has_output; /* it has "->" */
    term *terms;     /* the inputs, then the output, which is empty without "->" */
    symbol *symbols; /* of all terms, in order */
    int symbol_count;
} equation;

/* On failure there is nothing to release. */
brim_status equation_parse(const char *text, equation *out);
void equation_release(equation *self);

/* Sets the message, followed by the equation with a caret under the character at `offset`. */
void equation_point(const equation *self, int offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* How many bytes the character at `offset` has, for printing it with "%.*s". */
int equation_character_size(const equation *self, int offset);

#endif
