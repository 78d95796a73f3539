#include "language/scanner.h"

#include "base/error.h"
#include "base/utf8.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

static const char *rest_of(const scanner *self) {
    return self->syntax->text + self->at;
}

static bool is_digit(int32_t code) {
    return code >= '0' && code <= '9';
}

/* With the spaces that come along from a PDF or a web page, and the byte-order mark. */
static bool is_blank(int32_t code) {
    return code == ' ' || code == '\t' || code == '\f' || code == '\v' || code == 0xa0 ||
           (code >= 0x2000 && code <= 0x200b) || code == 0x202f || code == 0x3000 || code == 0xfeff;
}

/* Any character past ASCII, but for blanks, punctuation and signs such as a typeset minus. */
static bool is_letter(int32_t code) {
    if (code < 0xc0)
        return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') || code == 0xb5;
    bool is_sign = code == 0xd7 || code == 0xf7 || (code >= 0x2000 && code <= 0x206f) ||
                   (code >= 0x2190 && code <= 0x22ff) || (code >= 0xff00 && code <= 0xff20);
    return !is_sign && !is_blank(code);
}

static bool continues_word(int32_t code) {
    return is_letter(code) || is_digit(code) || code == '_' || code == '\'' || code == 0x2032;
}

/* The bytes of the next character if it passes the test, or else 0. */
static int size_if(const char *rest, bool (*test)(int32_t code)) {
    int32_t code;
    int size = utf8_decode(rest, &code);
    return size && test(code) ? size : 0;
}

static int span_of(const char *rest, bool (*test)(int32_t code)) {
    int length = 0;
    for (int size; (size = size_if(rest + length, test));)
        length += size;
    return length;
}

void scanner_advance(scanner *self) {
    const char *rest = rest_of(self);
    self->line += rest[0] == '\n' || rest[0] == '\r';
    self->at += rest[0] == '\r' && rest[1] == '\n' ? 2 : 1;
}

char scanner_peek(scanner *self) {
    for (;; scanner_advance(self)) {
        self->at += span_of(rest_of(self), is_blank);
        if (*rest_of(self) == '#')
            self->at += (int)strcspn(rest_of(self), "\r\n");
        char next = *rest_of(self);
        if (next != '\r' && next != '\n')
            return next;
        if (self->depth == 0)
            return '\n';
    }
}

brim_status scanner_refuse(scanner *self, const char *expected) {
    const syntax *whole = self->syntax;
    const char *rest = rest_of(self);
    int32_t code;
    int size = utf8_decode(rest, &code);
    if (size == 0)
        return fail_at(whole, BRIM_ERROR_ARGUMENT, self->at,
                       "byte 0x%02x is not UTF-8; save the program in that encoding",
                       (unsigned char)*rest);
    if (code == 0 || code == '\n' || code == '\r')
        return fail_at(whole, BRIM_ERROR_ARGUMENT, self->at, "expected %s, but the %s ends",
                       expected, code ? "line" : "text");
    if (code < ' ' || (code >= 0x7f && code < 0xa0))
        return fail_at(whole, BRIM_ERROR_ARGUMENT, self->at,
                       "expected %s, but found the control character 0x%02x", expected, code);
    if (code > 0x7f)
        return fail_at(whole, BRIM_ERROR_ARGUMENT, self->at,
                       "expected %s, but found '%.*s' (U+%04X)", expected, size, rest, code);
    return fail_at(whole, BRIM_ERROR_ARGUMENT, self->at, "expected %s, but found '%c'", expected,
                   code);
}

bool scanner_is_at_name(const scanner *self) {
    return *rest_of(self) == '_' || size_if(rest_of(self), is_letter);
}

static brim_status read_word(scanner *self, int length, int *number) {
    if (length > BRIM_PROGRAM_MAX_NAME)
        return fail_at(self->syntax, BRIM_ERROR_TOO_LARGE, self->at,
                       "this word is over the limit of %d bytes", BRIM_PROGRAM_MAX_NAME);
    TRY(syntax_add_word(self->syntax, rest_of(self), (size_t)length, number));
    self->at += length;
    return BRIM_OK;
}

brim_status scanner_read_name(scanner *self, int *name) {
    return read_word(self, span_of(rest_of(self), continues_word), name);
}

/* strtod() alone would take "0x1p3" and "inf", and would follow the program's locale. */
brim_status scanner_read_number(scanner *self, factor *out) {
    const char *start = rest_of(self), *end = start + span_of(start, is_digit);
    if (*end == '.')
        end += 1 + span_of(end + 1, is_digit);
    if (end == start + 1 && *start == '.')
        return scanner_refuse(self, "a number, a tensor or '('");
    if (*end == 'e' || *end == 'E') {
        const char *digits = end + 1 + (end[1] == '+' || end[1] == '-');
        end = is_digit(*digits) ? digits + span_of(digits, is_digit) : end;
    }
    out->is_imaginary = *end == 'j' || *end == 'J';
    self->at += (int)(end - start) + out->is_imaginary;
    if (size_if(rest_of(self), continues_word) || *rest_of(self) == '.')
        return scanner_refuse(self, "an operator after the number");
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return fail(BRIM_ERROR_OUT_OF_MEMORY, "the host has no memory left to read a number");
    out->number = strtod_l(start, NULL, plain);
    freelocale(plain);
    if (isinf(out->number))
        return fail_at(self->syntax, BRIM_ERROR_ARGUMENT, out->offset,
                       "this number is too large for f64");
    return BRIM_OK;
}

/* The bytes from here to the bracket that ends the labels, or to where that is missing. */
static size_t labels_length(const scanner *self) {
    return strcspn(rest_of(self), "[]#;\r\n");
}

brim_status scanner_find_words(scanner self) {
    for (char next; (next = scanner_peek(&self)) && next != '\n' && next != ';';) {
        self.depth += (next == '(') - (next == ')' && self.depth > 0);
        self.at++;
        int end = next == '[' ? self.at + (int)labels_length(&self) : 0;
        if (!end || !memchr(rest_of(&self), ',', (size_t)(end - self.at)))
            continue;
        for (int count = 0; self.at < end && count <= BRIM_PROGRAM_MAX_RANK;) {
            int length = span_of(rest_of(&self), continues_word), number;
            if (length == 0 || length > BRIM_PROGRAM_MAX_NAME) {
                self.at += length + !length;
                continue;
            }
            TRY(read_word(&self, length, &number));
            self.syntax->words[number].word_in = self.syntax->statement_count;
            count++;
        }
    }
    return BRIM_OK;
}

/* Labels are words if they have a comma between them. So is a lone one that could not be letters,
 * or that the statement has between commas elsewhere. */
static bool has_words(const scanner *self) {
    const char *rest = rest_of(self);
    if (memchr(rest, ',', labels_length(self)))
        return true;
    rest += span_of(rest, is_blank);
    int length = span_of(rest, continues_word);
    int known = syntax_find_word(self->syntax, rest, (size_t)length);
    return length > span_of(rest, is_letter) ||
           (known != NONE && self->syntax->words[known].word_in == self->syntax->statement_count);
}

static brim_status read_label(scanner *self, int length, factor *tensor) {
    syntax *whole = self->syntax;
    statement *own = &whole->statements[whole->statement_count - 1];
    label_use use = {.offset = self->at};
    if (++tensor->rank > BRIM_PROGRAM_MAX_RANK)
        return fail_at(whole, BRIM_ERROR_TOO_LARGE, self->at, "%s is over the limit of %d labels",
                       syntax_word(whole, tensor->name), BRIM_PROGRAM_MAX_RANK);
    TRY(read_word(self, length, &use.word));
    spelling *spelt = &whole->words[use.word];
    if (spelt->label_in != whole->statement_count) {
        spelt->label_in = whole->statement_count;
        spelt->label = own->label_count++;
        spelt->first_use = whole->label_count;
    }
    use.same_extent = spelt->first_use;
    use.number = spelt->label;
    TRY(array_make_room((void *)&whole->labels, whole->label_count, sizeof use));
    whole->labels[whole->label_count++] = use;
    return BRIM_OK;
}

brim_status scanner_read_labels(scanner *self, factor *out) {
    scanner_advance(self);
    bool are_words = has_words(self);
    out->first_label = self->syntax->label_count;
    for (;;) {
        self->at += span_of(rest_of(self), is_blank);
        if (*rest_of(self) == ']')
            break;
        int length =
            are_words ? span_of(rest_of(self), continues_word) : size_if(rest_of(self), is_letter);
        if (is_digit(*rest_of(self)))
            return scanner_refuse(self, "a label, which starts with a letter");
        if (length == 0)
            return scanner_refuse(self, "a label or ']'");
        TRY(read_label(self, length, out));
        self->at += span_of(rest_of(self), is_blank);
        if (are_words && *rest_of(self) == ',')
            self->at++;
        else if (are_words && *rest_of(self) != ']')
            return scanner_refuse(self, "',' or ']'");
    }
    scanner_advance(self);
    return BRIM_OK;
}
