/* The grammar of programs, by recursive descent:
 *
 *     statement  = tensor ("=" | "+=" | "-=") expression
 *     expression = term {("+" | "-") term}
 *     term       = factor {("*" | "/") factor}
 *     factor     = {"+" | "-"} (number | tensor | [function] "(" expression ")")
 *     tensor     = name "[" labels "]"
 *
 * The text is a stored format: whatever parses now must keep its meaning. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "language/scanner.h"

enum { LISTED_BYTES = 72 };

static const struct {
    const char *name;
    operation_code code;
} FUNCTIONS[] = {{"conj", OPERATION_CONJ}, {"real", OPERATION_REAL}, {"imag", OPERATION_IMAG},
                 {"abs", OPERATION_ABS},   {"sqrt", OPERATION_SQRT}, {"exp", OPERATION_EXP},
                 {"log", OPERATION_LOG}};

static brim_status read_expression(scanner *self);

static brim_status read_tensor(scanner *self, factor *out) {
    out->kind = FACTOR_TENSOR;
    if (scanner_peek(self) == '[')
        return scanner_read_labels(self, out);
    int32_t code;
    if (!utf8_decode(self->syntax->text + self->at, &code))
        return scanner_refuse(self, "'['");
    const char *name = syntax_word(self->syntax, out->name);
    return fail_at(self->syntax, BRIM_ERROR_ARGUMENT, out->offset,
                   "%s has no labels; write them in brackets, or %s[] for a scalar", name, name);
}

static brim_status find_function(const scanner *self, factor *out) {
    const char *name = syntax_word(self->syntax, out->name);
    for (int i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        if (strcmp(name, FUNCTIONS[i].name) == 0) {
            out->function = FUNCTIONS[i].code;
            return BRIM_OK;
        }
    }
    return fail_at(
        self->syntax, BRIM_ERROR_ARGUMENT, out->offset,
        "%s is not a function: those are conj, real, imag, abs, sqrt, exp and log, and a "
        "tensor's labels go in brackets",
        name);
}

// NOLINTNEXTLINE(misc-no-recursion): to BRIM_PROGRAM_MAX_DEPTH
static brim_status read_group(scanner *self) {
    int opening = self->at;
    if (++self->depth > BRIM_PROGRAM_MAX_DEPTH)
        return fail_at(self->syntax, BRIM_ERROR_TOO_LARGE, opening,
                       "parentheses are nested over the limit of %d deep", BRIM_PROGRAM_MAX_DEPTH);
    scanner_advance(self);
    TRY(read_expression(self));
    char next = scanner_peek(self);
    bool starts_statement = scanner_is_at_name(self) && self->line > self->last_factor_line;
    if (!next || next == ';' || starts_statement)
        return fail_at(self->syntax, BRIM_ERROR_ARGUMENT, opening,
                       "this parenthesis is not closed");
    if (next != ')')
        return scanner_refuse(self, "an operator or ')'");
    self->depth--;
    scanner_advance(self);
    return BRIM_OK;
}

/* All of a factor but what is inside its parentheses. */
static brim_status read_head(scanner *self, factor *out) {
    char next;
    for (; (next = scanner_peek(self)) == '+' || next == '-'; scanner_advance(self))
        out->is_negated ^= next == '-';
    out->offset = self->at;
    out->kind = FACTOR_GROUP;
    if (next == '(')
        return BRIM_OK;
    if ((next >= '0' && next <= '9') || next == '.') {
        out->kind = FACTOR_NUMBER;
        return scanner_read_number(self, out);
    }
    if (next == '\n')
        return scanner_refuse(self, "another factor (a line ends its statement; go on with +=)");
    if (!scanner_is_at_name(self))
        return scanner_refuse(self, "a number, a tensor or '('");
    TRY(scanner_read_name(self, &out->name));
    return scanner_peek(self) == '(' ? find_function(self, out) : read_tensor(self, out);
}

// NOLINTNEXTLINE(misc-no-recursion): to BRIM_PROGRAM_MAX_DEPTH
static brim_status read_factor(scanner *self, factor own) {
    syntax *whole = self->syntax;
    TRY(read_head(self, &own));
    if (whole->factor_count == BRIM_PROGRAM_MAX_FACTORS)
        return fail_at(whole, BRIM_ERROR_TOO_LARGE, own.offset,
                       "the program is over the limit of %d factors", BRIM_PROGRAM_MAX_FACTORS);
    TRY(array_make_room((void *)&whole->factors, whole->factor_count, sizeof own));
    int number = whole->factor_count++;
    if (own.kind == FACTOR_GROUP)
        TRY(read_group(self));
    own.next = whole->factor_count;
    whole->factors[number] = own;
    self->last_factor_line = self->line;
    return BRIM_OK;
}

/* A sign between two terms is left for the second one's first factor. */
// NOLINTNEXTLINE(misc-no-recursion): to BRIM_PROGRAM_MAX_DEPTH
static brim_status read_expression(scanner *self) {
    for (char next = '+'; next && strchr("+-*/", next); next = scanner_peek(self)) {
        bool starts_term = next == '+' || next == '-';
        if (!starts_term)
            scanner_advance(self);
        TRY(read_factor(self, (factor){.starts_term = starts_term, .divides = next == '/'}));
    }
    return BRIM_OK;
}

static brim_status read_assignment(scanner *self, int *sign) {
    char next = scanner_peek(self);
    *sign = (next == '+') - (next == '-');
    if (self->syntax->text[self->at + (*sign != 0)] != '=')
        return scanner_refuse(self, "'=', '+=' or '-='");
    self->at += 1 + (*sign != 0);
    return BRIM_OK;
}

static struct listed_statement list_statement(const scanner *self) {
    const char *start = self->syntax->text + self->at;
    int length = 0;
    while (length < LISTED_BYTES && start[length] && !strchr("#;\r\n", start[length]))
        length++;
    length = utf8_prefix_length(start, length);
    while (length > 0 && (start[length - 1] == ' ' || start[length - 1] == '\t'))
        length--;
    return (struct listed_statement){self->line, length, start};
}

static brim_status read_statement(scanner *self) {
    syntax *whole = self->syntax;
    int number = whole->statement_count;
    if (!scanner_is_at_name(self))
        return scanner_refuse(self, strchr("+-*/", whole->text[self->at])
                                        ? "a name (a line ends its statement; go on with +=)"
                                        : "a name to start a statement");
    TRY(array_make_room((void *)&whole->statements, number, sizeof *whole->statements));
    TRY(array_make_room((void *)&whole->lines, number, sizeof *whole->lines));
    statement *own = &whole->statements[whole->statement_count++];
    *own = (statement){{.offset = self->at},
                       .first_factor = whole->factor_count,
                       .first_label = whole->label_count,
                       .labels_before = number ? own[-1].labels_before + own[-1].label_count : 0};
    whole->lines[number] = list_statement(self);
    TRY(scanner_find_words(*self));
    TRY(scanner_read_name(self, &own->target.name));
    TRY(read_tensor(self, &own->target));
    TRY(read_assignment(self, &own->sign));
    TRY(read_expression(self));
    char next = scanner_peek(self);
    if (next && next != '\n' && next != ';')
        return scanner_refuse(self, "an operator or the end of the statement");
    own->end_factor = whole->factor_count;
    own->end_label = whole->label_count;
    return syntax_resolve(whole);
}

brim_status syntax_parse(const char *source, syntax *out) {
    *out = (syntax){0};
    if (!source)
        return fail(BRIM_ERROR_ARGUMENT, "the program's text is null");
    if (strnlen(source, BRIM_PROGRAM_MAX_LENGTH + 1) > BRIM_PROGRAM_MAX_LENGTH)
        return fail(BRIM_ERROR_TOO_LARGE, "the program is over the limit of %d bytes",
                    BRIM_PROGRAM_MAX_LENGTH);
    if (!(out->text = host_strdup(source)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    scanner self = {out, .line = 1};
    for (char next; (next = scanner_peek(&self));) {
        if (next == '\n' || next == ';')
            scanner_advance(&self);
        else
            TRY(read_statement(&self));
    }
    syntax_finish(out);
    return out->statement_count ? BRIM_OK
                                : fail(BRIM_ERROR_ARGUMENT, "the program has no statement");
}
