#include "kernel/source/declaration.h"

#include "base/integer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static const char *skip_blanks_and_comments(const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at))
            at++;
        else if (at[0] == '/' && at[1] == '/')
            at += strcspn(at, "\n");
        else if (at[0] == '/' && at[1] == '*')
            at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : at + strlen(at);
        else
            return at;
    }
}

/* Takes a word, a string or one other character. At the end the length is 0. */
static excerpt next_token(const char **cursor) {
    const char *start = skip_blanks_and_comments(*cursor), *end = start + (*start != '\0');
    if (is_word_character(*start)) {
        while (is_word_character(*end))
            end++;
    } else if (*start == '"') {
        while (*end && *end != '"' && *end != '\n')
            end += 1 + (end[0] == '\\' && end[1]);
        end += *end == '"';
    }
    *cursor = end;
    return (excerpt){start, (int)(end - start)};
}

static bool same(excerpt a, excerpt b) {
    return a.length == b.length && memcmp(a.start, b.start, (size_t)a.length) == 0;
}

static bool is_one_of(excerpt token, const char *words) {
    for (excerpt word; (word = next_token(&words)).length;)
        if (same(token, word))
            return true;
    return false;
}

/* Reads one parameter and returns the comma, parenthesis or end of text that follows it. Its name
 * is the last word that comes after a type and is no part of one. */
static excerpt read_parameter(const char **cursor, declared_parameter *out) {
    bool after_type = false, after_scope = false, after_const = false, in_default = false;
    *out = (declared_parameter){.name = {"", 0}};
    for (int depth = 0, longs = 0;;) {
        excerpt token = next_token(cursor);
        if (!token.length || (depth == 0 && is_one_of(token, ", )")))
            return token;
        depth += is_one_of(token, "( [ < {") - (depth > 0 && is_one_of(token, ") ] > }"));
        in_default |= depth == 0 && *token.start == '=';
        if (depth == 0 && !in_default && is_word_character(*token.start) &&
            !is_one_of(token, "const volatile struct enum typename __restrict __restrict__ "
                              "__grid_constant__")) {
            if (after_type && !after_scope && !is_one_of(token, "char short int long double"))
                out->name = token;
            after_type = true;
        }
        after_scope = *token.start == ':';
        after_const |= is_one_of(token, "const");
        out->to_const |=
            after_const && (depth > 0 ? is_one_of(token, "const [") : *token.start == '*');
        longs += is_one_of(token, "long");
        out->long_long = longs == 2;
    }
}

const char *declaration_read(const char *list, declaration *out) {
    out->count = 0;
    const char *ahead = list;
    excerpt end = next_token(&ahead);
    if (is_one_of(end, "void"))
        end = next_token(&ahead);
    if (!end.length || *end.start == ')')
        return end.start;
    do {
        declared_parameter parameter;
        end = read_parameter(&list, &parameter);
        if (out->count < KERNEL_MAX_PARAMETERS)
            out->parameters[out->count] = parameter;
        out->count++;
    } while (*end.start == ',');
    return end.start;
}

/* "scale", for "mine::scale<float>". */
static excerpt unqualified(const char *name) {
    excerpt last = {"", 0};
    for (excerpt token; (token = next_token(&name)).length && *token.start != '<';)
        last = token;
    return last;
}

void declaration_find(const char *source, const char *name, declaration *out) {
    excerpt wanted = unqualified(name);
    const char *definition = NULL;
    int definitions = 0;
    bool in_kernel_head = false;
    for (excerpt token; (token = next_token(&source)).length;) {
        if (is_one_of(token, "__global__ ; {"))
            in_kernel_head = *token.start == '_';
        const char *list = source;
        if (!in_kernel_head || !same(token, wanted) || *next_token(&list).start != '(')
            continue;
        source = declaration_read(list, out);
        if (*source == ')' && *skip_blanks_and_comments(source + 1) == '{') {
            definition = list;
            definitions++;
        }
    }
    out->count = -1;
    if (definitions == 1)
        declaration_read(definition, out);
}

argument_label declaration_label(const declaration *declared, int index, int count) {
    argument_label label;
    excerpt name = declared->count == count ? declared->parameters[index].name : (excerpt){"", 0};
    snprintf(label.characters, sizeof label.characters, "argument %d%s%.*s%s", index + 1,
             name.length ? " (" : "", (int)min_i64(name.length, 64), name.start,
             name.length ? ")" : "");
    return label;
}
