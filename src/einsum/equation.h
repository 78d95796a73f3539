/* The syntax of an einsum equation. A label's name is the code point of its symbol. The modes of
 * "..." have negative ones, which end at -1 so that they line up from the right. */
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

typedef struct parsed_equation {
    const char *text; /* borrowed */
    int input_count;
    bool has_output; /* it has "->" */
    term *terms;     /* the inputs, then the output, which is empty without "->" */
    symbol *symbols; /* of all terms, in order */
    int symbol_count;
    int ellipsis_rank; /* the most modes that an input's "..." stands for, once ranks are known */
} parsed_equation;

/* On failure there is nothing to release. */
brim_status equation_parse(const char *text, parsed_equation *out);
void equation_release(parsed_equation *self);

/* Adds the equation to the thread's message, with a caret under the character at `offset`. */
void equation_quote(const parsed_equation *self, int offset);

/* Sets the message, and quotes the equation after it. */
void equation_point(const parsed_equation *self, brim_status status, int offset, const char *format,
                    ...) __attribute__((format(printf, 4, 5)));

/* Where the text has the output's mode number `mode`, which is not one of "...". */
int equation_output_offset(const parsed_equation *self, int mode);

/* Writes what a message calls a label of the equation, such as "label 'k'". */
void equation_name_label(const parsed_equation *self, int64_t label, char *name, size_t capacity);

#endif
