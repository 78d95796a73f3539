/* Gives CUDA's qualifiers their meaning:
 *   __shared__ T a[n];      a is a reference to storage with a gap behind it, or to dynamic storage
 *   __device__ T a;         the variable stays in the image, even if nothing uses it
 *   __launch_bounds__(n)    the kernel's body gets an array of n bytes
 * In code that uses `volatile`, each loop also gets a point where its thread can be preempted. */
#include "compiler/rewrite.h"

#include "compiler/tokens.h"

#include <string.h>

/* Leaves out `#pragma unroll`, which here only slows the compiler down. */
static void write_space(token next, FILE *out) {
    for (const char *at = next.space; at < next.text;) {
        size_t length = *at == '#' ? strcspn(at, "\n") : 1;
        if (strncmp(at, "#pragma unroll", strlen("#pragma unroll")) != 0)
            fwrite(at, 1, length, out);
        at += length;
    }
}

static void write_token(token written, FILE *out) {
    write_space(written, out);
    fwrite(written.text, 1, (size_t)written.length, out);
}

static bool takes_parentheses(token word) {
    return token_is(word, "__attribute__") || token_is(word, "alignas") ||
           token_is(word, "decltype") || token_is(word, "__launch_bounds__");
}

/* Steps over one part of a declaration: a token, or a whole bracket, template argument list or
 * attribute. */
static token next_part(token current) {
    if (takes_parentheses(current))
        return token_skip(token_next(current));
    int depth = 0;
    do {
        depth += token_is(current, "<") - token_is(current, ">");
        current = token_skip(current);
    } while (depth > 0 && current.length && !token_is_one_of(current, ";}"));
    return current;
}

static bool declares_variable(token current) {
    for (; current.length && !token_is_one_of(current, "=;{"); current = next_part(current))
        if (token_is(current, "(") || token_is(current, "operator"))
            return false;
    return true;
}

/* Whether the words that begin at `current` include `qualifier`. */
static bool has_qualifier(token current, const char *qualifier) {
    for (; token_is_word(current); current = next_part(current))
        if (token_is(current, qualifier))
            return true;
    return false;
}

/* The name that the declarator starting here declares. Moves *current to the comma or semicolon. */
static token declared_name(token *current) {
    token name = *current;
    for (; current->length && !token_is_one_of(*current, ",;}"); *current = next_part(*current))
        if (token_is_word(*current) && !takes_parentheses(*current))
            name = *current;
    return name;
}

static bool is_storage_word(token word) {
    return token_is(word, "static") || token_is(word, "extern") || token_is(word, "__shared__") ||
           token_is(word, "__device__");
}

static void write_shared_reference(token name, bool dynamic, FILE *out) {
    int length = name.length;
    const char *text = name.text;
    if (!dynamic)
        fprintf(out,
                " alignas(__alignof__(brim_sim_declared_%.*s)) __attribute__((used)) static char "
                "%s%.*s[sizeof brim_sim_declared_%.*s + BRIM_SIM_SHARED_GAP];",
                length, text, SHARED_VARIABLE_PREFIX, length, text, length, text);
    fprintf(out, " static auto &%.*s = *(decltype(brim_sim_declared_%.*s) *)%s%.*s;", length, text,
            length, text, dynamic ? "brim_sim_dynamic_shared" : SHARED_VARIABLE_PREFIX,
            dynamic ? 0 : length, text);
}

/* The declaration stays, under other names, to give the types. Returns the token after it. */
static token write_shared(token start, FILE *out) {
    bool dynamic = has_qualifier(start, "extern");
    token current = start, end = start, type = start;
    /* alignas counts only in front of all else. */
    while (is_storage_word(type) || token_is(type, "alignas"))
        type = next_part(type);
    do {
        end = current;
        token name = declared_name(&end);
        for (; current.text <= end.text && current.length; current = token_next(current)) {
            write_space(current, out);
            if (current.text == type.text)
                fputs(dynamic ? "extern " : "static ", out);
            if (current.text == name.text)
                fputs("brim_sim_declared_", out);
            if (!is_storage_word(current))
                fwrite(current.text, 1, (size_t)current.length, out);
        }
    } while (token_is(end, ","));
    for (end = start; end.text < current.text; end = token_next(end))
        write_shared_reference(declared_name(&end), dynamic, out);
    return current;
}

/* `arguments` is the parenthesis after __launch_bounds__. */
static void write_launch_bound(token arguments, FILE *out) {
    fputs(" static volatile char " LAUNCH_BOUND_NAME "[brim_sim::first_of", out);
    token end = token_skip(arguments);
    for (; arguments.text < end.text; arguments = token_next(arguments))
        fprintf(out, "%s%.*s", arguments.space < arguments.text ? " " : "", arguments.length,
                arguments.text);
    fputs("]; " LAUNCH_BOUND_NAME "[0] = 0;", out);
}

/* Where the user's code starts, if it may spin on a volatile. The compiler drops the checks of an
 * address that it has checked before, and so the loop would never let another thread run. */
static const char *find_spinning_code(const char *source) {
    const char *start = strstr(source, USER_CODE_MARKER);
    for (token word = token_first(start ? start : ""); word.length; word = token_next(word))
        if (token_is(word, "volatile"))
            return start;
    return NULL;
}

/* Writes `for (...)` or `while (...)` with a turn in each round. Returns the token after it. */
static token write_loop_head(token keyword, FILE *out) {
    token open = token_next(keyword), body = token_skip(open);
    bool may_end_do = token_is(keyword, "while") && token_is(body, ";");
    for (token part = keyword; part.text < body.text; part = token_next(part)) {
        if (token_is(part, "__device__"))
            write_space(part, out);
        else
            write_token(part, out);
        fputs(may_end_do && part.text == open.text ? "brim_sim::take_turn(), " : "", out);
    }
    fputs(may_end_do ? "" : " if (brim_sim::take_turn()) {} else ", out);
    return body;
}

void rewrite_cuda(const char *source, FILE *out) {
    token current = token_first(source), bound = {0};
    const char *body = NULL, *spinning = find_spinning_code(source);
    while (current.length) {
        bool qualifier = is_storage_word(current) || token_is(current, "volatile") ||
                         token_is(current, "__constant__") || token_is(current, "alignas");
        if (qualifier && has_qualifier(current, "__shared__")) {
            current = write_shared(current, out);
            continue;
        }
        token next = token_next(current);
        if (token_is(current, "__device__") || token_is(current, "__constant__")) {
            write_space(current, out);
            fputs(declares_variable(next) ? "__attribute__((used, retain))" : "", out);
        } else if (spinning && current.text > spinning &&
                   (token_is(current, "for") || token_is(current, "while"))) {
            next = write_loop_head(current, out);
        } else if (token_is(current, "__global__")) {
            write_space(current, out);
        } else if (token_is(current, "__noinline__")) {
            write_space(current, out);
            fputs(token_is(next, ")") ? "noinline" : "", out);
        } else if (token_is(current, "__launch_bounds__")) {
            bound = next;
            for (next = token_skip(bound); current.text < next.text; current = token_next(current))
                write_space(current, out);
            while (current.length && !token_is_one_of(current, "{;"))
                current = token_skip(current);
            body = token_is(current, "{") ? current.text : NULL;
        } else {
            write_token(current, out);
            if (current.text == body)
                write_launch_bound(bound, out);
        }
        current = next;
    }
    write_space(current, out);
}
