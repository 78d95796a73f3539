/* Just enough of C++'s tokens to find the declarations that CUDA's qualifiers belong to. */
#ifndef BRIM_SIM_COMPILER_TOKENS_H
#define BRIM_SIM_COMPILER_TOKENS_H

#include <stdbool.h>
#include <stddef.h>

/* A word, a number, a literal or one other character. Its length is 0 at the end of the text. */
typedef struct token {
    const char *space; /* where the white space and directives before it begin */
    const char *text;
    int length;
} token;

/* The text must have been preprocessed. */
token token_first(const char *text);
token token_next(token previous);

bool token_is(token candidate, const char *text);
bool token_is_word(token candidate);
bool token_is_one_of(token candidate, const char *characters);

/* The next token, or for an opening bracket the one after its partner. */
token token_skip(token current);

#endif
