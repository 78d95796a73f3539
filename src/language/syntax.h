/* The text of a program, parsed, with each name tied to what it reads.
 *
 * Factors are listed in the order of the text. A *group* is an expression in parentheses, and is
 * followed by the factors inside it. An expression is a run of sibling factors, some of which start
 * a term. */
#ifndef BRIM_LANGUAGE_SYNTAX_H
#define BRIM_LANGUAGE_SYNTAX_H

#include "program/program.h"

#include <brim/program.h>

/* One place where a label is written. */
typedef struct label_use {
    int number; /* within its statement */
    int offset; /* in the text, in bytes */
    int word;
    int same_extent; /* as an earlier use, or itself; after parsing, the first such */
} label_use;

typedef enum factor_kind { FACTOR_NUMBER, FACTOR_TENSOR, FACTOR_GROUP } factor_kind;

/* What a name stands for where it is read: the statement that last assigned it, or an input. */
typedef struct origin {
    bool is_input;
    int number;
} origin;

typedef struct factor {
    factor_kind kind;
    int offset;
    int next; /* the factor after it, and after all that is inside it */
    bool starts_term, divides, is_negated;

    double number;
    bool is_imaginary;
    operation_code function; /* of a group; OPERATION_INPUT for none */

    int name; /* of a tensor: a word */
    origin origin;
    int first_label, rank;
} factor;

typedef struct statement {
    factor target; /* it has an origin only if the statement adds to it */
    int sign;      /* 0 for =, 1 for += and -1 for -= */
    int first_factor, end_factor;
    int first_label, end_label;
    int label_count;   /* of different ones */
    int labels_before; /* the sum of that count over earlier statements */
} statement;

/* A *word* is a name or a label. Equal ones share one. */
typedef struct spelling {
    char *text;
    int last_statement; /* that assigns it, or NONE */
    int input;          /* its number as one, or NONE */
    /* While parsing: the last statement that had it as a label, and between commas; plus 1. */
    int label_in, word_in;
    int label, first_use; /* in that statement */
} spelling;

typedef struct syntax {
    char *text;
    spelling *words;
    label_use *labels;
    factor *factors;
    statement *statements;
    struct listed_statement *lines; /* of each statement */
    factor *inputs;                 /* where each is first read */
    int word_count, label_count, factor_count, statement_count, input_count;
    int *slots, slot_count; /* a hash table of the words' numbers, plus 1 */
} syntax;

/* Copies the text. Release the syntax after a failure too. */
brim_status syntax_parse(const char *source, syntax *out);
void syntax_release(syntax *self);

/* The number of the word with these bytes, or NONE. */
int syntax_find_word(const syntax *self, const char *bytes, size_t length);
/* The same, but it adds one that is new. */
brim_status syntax_add_word(syntax *self, const char *bytes, size_t length, int *number);

/* Ties the names of the last statement to their origins, and checks its ranks and labels. */
brim_status syntax_resolve(syntax *self);
/* Comes after the last statement. */
void syntax_finish(syntax *self);

/* Makes room for one more element after `count`, in an array that doubles. */
brim_status array_make_room(void *array, int count, size_t element_size);

/* Sets the message, followed by the line and a caret under the character at `offset`. */
void syntax_point(const syntax *self, int offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define fail_at(self, status, offset, ...)                                                         \
    (syntax_point((self), (offset), __VA_ARGS__), error_set_status(status), (status))

static inline const char *syntax_word(const syntax *self, int number) {
    return self->words[number].text;
}

static inline const label_use *factor_labels(const syntax *self, const factor *tensor) {
    return self->labels + tensor->first_label;
}

#endif
