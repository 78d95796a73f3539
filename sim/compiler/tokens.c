/* Splits preprocessed C++ into tokens. */
#include "compiler/tokens.h"

#include <ctype.h>
#include <string.h>

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static const char *skip_quoted(const char *at) {
    char quote = *at++;
    while (*at && *at != quote && *at != '\n')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at == quote);
}

/* `at` is the quote of R"delimiter( ... )delimiter". */
static const char *skip_raw_string(const char *at) {
    size_t length = strcspn(++at, "(");
    for (const char *end = at; (end = strchr(end, ')')); end++)
        if (strncmp(end + 1, at, length) == 0 && end[1 + length] == '"')
            return end + length + 2;
    return at + strlen(at);
}

static const char *token_end(const char *start) {
    const char *at = start;
    if (*at == '"' || *at == '\'')
        return skip_quoted(at);
    if (!is_word_character(*at))
        return at + (*at != '\0');
    bool number = isdigit((unsigned char)*at);
    while (is_word_character(*at) || (number && (*at == '\'' || *at == '.')))
        at++;
    return *at == '"' && at[-1] == 'R' && at - start <= 3 ? skip_raw_string(at) : at;
}

token token_first(const char *text) {
    const char *at = text;
    while (isspace((unsigned char)*at) || *at == '#')
        at += *at == '#' ? strcspn(at, "\n") : 1;
    return (token){text, at, (int)(token_end(at) - at)};
}

token token_next(token previous) {
    return token_first(previous.text + previous.length);
}

bool token_is(token candidate, const char *text) {
    return strncmp(candidate.text, text, candidate.length) == 0 && text[candidate.length] == '\0';
}

bool token_is_word(token candidate) {
    return is_word_character(*candidate.text) && !isdigit((unsigned char)*candidate.text);
}

bool token_is_one_of(token candidate, const char *characters) {
    return candidate.length == 1 && strchr(characters, *candidate.text);
}

token token_skip(token current) {
    int depth = 0;
    do {
        depth += token_is_one_of(current, "([{") - token_is_one_of(current, ")]}");
        current = token_next(current);
    } while (depth > 0 && current.length);
    return current;
}
