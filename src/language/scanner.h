/* The characters of a program: blanks, comments, names, numbers and labels. */
#ifndef BRIM_LANGUAGE_SCANNER_H
#define BRIM_LANGUAGE_SCANNER_H

#include "language/syntax.h"

typedef struct scanner {
    syntax *syntax;
    int at, line;
    int last_factor_line; /* where the last factor ended */
    int depth;            /* of parentheses, inside which the end of a line is a blank */
} scanner;

/* Skips blanks and comments, and gives the next byte. It is '\n' for any end of a line. */
char scanner_peek(scanner *self);
/* Passes the ASCII character or the end of a line that scanner_peek() has just given. */
void scanner_advance(scanner *self);

/* Fails with what was expected here, and what is here instead. */
brim_status scanner_refuse(scanner *self, const char *expected);

bool scanner_is_at_name(const scanner *self);
brim_status scanner_read_name(scanner *self, int *name);
/* Fills the factor's `number` and `is_imaginary`. */
brim_status scanner_read_number(scanner *self, factor *out);

/* Reads from '[' to ']', and fills the factor's labels. */
brim_status scanner_read_labels(scanner *self, factor *out);
/* Looks ahead over a statement that starts here, for the words that it has between commas. */
brim_status scanner_find_words(scanner self);

#endif
