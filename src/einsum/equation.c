/* Splits an equation into terms. The grammar is NumPy's, with every non-ASCII character a label. */
#include "einsum/equation.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { QUOTED_CHARACTERS_EACH_SIDE = 36 };

static int character_size(const parsed_equation *self, int offset) {
    int32_t code;
    return utf8_decode(self->text + offset, &code);
}

void equation_name_label(const parsed_equation *self, int64_t label, char *name, size_t capacity) {
    if (label < 0) {
        snprintf(name, capacity, "mode %d of \"...\"", (int)label + self->ellipsis_rank);
        return;
    }
    const symbol *found = self->symbols;
    while (found->code != label)
        found++;
    snprintf(name, capacity, "label '%.*s'", character_size(self, found->offset),
             self->text + found->offset);
}

int equation_output_offset(const parsed_equation *self, int mode) {
    const term *output = &self->terms[self->input_count];
    bool follows_ellipsis = output->ellipsis != NO_ELLIPSIS && mode >= output->ellipsis;
    return output->symbols[follows_ellipsis ? mode - self->ellipsis_rank : mode].offset;
}

void equation_quote(const parsed_equation *self, int offset) {
    const char *text = self->text;
    int before = 0, quoted_before = 0, begin = offset, end = offset;
    for (int at = offset - 1; at >= 0; at--) {
        if (!utf8_is_continuation(text[at]) && ++before <= QUOTED_CHARACTERS_EACH_SIDE) {
            quoted_before = before;
            begin = at;
        }
    }
    /* The quotation stops short of anything unprintable, so that the message stays text. */
    for (int after = 0; after < QUOTED_CHARACTERS_EACH_SIDE; after++) {
        if ((unsigned char)text[end] < ' ' || text[end] == '\x7f')
            break;
        end += character_size(self, end);
    }
    error_append_place(before + 1, ", at character %d of the equation:\n  %.*s\n  %*s^", before + 1,
                       end - begin, text + begin, quoted_before, "");
}

void equation_point(const parsed_equation *self, brim_status status, int offset, const char *format,
                    ...) {
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_set_details(status, (brim_error_details){.operands = {-1, -1}}, reason, NULL);
    equation_quote(self, offset);
}

static brim_status malformed(const parsed_equation *self, int offset, const char *reason) {
    equation_point(self, BRIM_ERROR_ARGUMENT, offset, "%s", reason);
    return BRIM_ERROR_ARGUMENT;
}

static term *begin_term(parsed_equation *self, int index, int offset) {
    self->terms[index] = (term){.symbols = self->symbols + self->symbol_count,
                                .ellipsis = NO_ELLIPSIS,
                                .begin = offset,
                                .end = offset};
    return &self->terms[index];
}

static brim_status read_symbol(parsed_equation *self, term *current, int *at) {
    int32_t code;
    int size = utf8_decode(self->text + *at, &code);
    bool letter = (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z');
    if (size == 0 || (!letter && code < 0x80)) {
        if (size == 0)
            equation_point(self, BRIM_ERROR_ARGUMENT, *at, "byte 0x%02x is not UTF-8",
                           (unsigned char)self->text[*at]);
        else if (code < ' ' || code == 0x7f)
            equation_point(self, BRIM_ERROR_ARGUMENT, *at,
                           "control character 0x%02x is not a label", code);
        else
            equation_point(self, BRIM_ERROR_ARGUMENT, *at, "'%c' is not a label (use letters)",
                           code);
        return BRIM_ERROR_ARGUMENT;
    }
    self->symbols[self->symbol_count++] = (symbol){code, *at};
    current->symbol_count++;
    *at += size;
    return BRIM_OK;
}

static brim_status read_terms(parsed_equation *self) {
    term *current = begin_term(self, self->input_count++, 0);
    int at = 0;
    while (self->text[at] != '\0') {
        const char *rest = self->text + at;
        switch (*rest) {
        case ' ':
            at++;
            break;
        case ',':
            if (self->has_output)
                return malformed(self, at, "a comma follows \"->\", but there is one output only");
            current = begin_term(self, self->input_count++, ++at);
            break;
        case '-':
        case '>':
            if (strncmp(rest, "->", 2) != 0)
                return malformed(self, at, "'-' and '>' are allowed only as \"->\"");
            if (self->has_output)
                return malformed(self, at, "there is a second \"->\"");
            self->has_output = true;
            at += 2;
            current = begin_term(self, self->input_count, at);
            break;
        case '.':
            if (strncmp(rest, "...", 3) != 0)
                return malformed(self, at, "'.' is allowed only as \"...\"");
            if (current->ellipsis != NO_ELLIPSIS)
                return malformed(self, at, "an operand has a second \"...\"");
            current->ellipsis = current->symbol_count;
            at += 3;
            break;
        default:
            TRY(read_symbol(self, current, &at));
        }
        current->end = at;
    }
    if (!self->has_output)
        begin_term(self, self->input_count, at);
    return BRIM_OK;
}

brim_status equation_parse(const char *text, parsed_equation *out) {
    if (!text)
        return fail(BRIM_ERROR_ARGUMENT, "the equation is null");
    size_t length = strnlen(text, BRIM_EINSUM_MAX_LENGTH + 1);
    if (length > BRIM_EINSUM_MAX_LENGTH)
        return fail(BRIM_ERROR_TOO_LARGE, "the equation is over the limit of %d bytes",
                    BRIM_EINSUM_MAX_LENGTH);
    size_t commas = 0;
    for (size_t i = 0; i < length; i++)
        commas += text[i] == ',';
    *out = (parsed_equation){.text = text,
                             .terms = host_calloc(commas + 2, sizeof(term)),
                             .symbols = host_calloc(length, sizeof(symbol))};
    brim_status status = out->terms && out->symbols ? read_terms(out) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK)
        equation_release(out);
    return status;
}

void equation_release(parsed_equation *self) {
    free(self->terms);
    free(self->symbols);
}
