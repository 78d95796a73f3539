/* A divisor or an argument of sqrt or log is guarded: each of its terms should be positive, so that
 * none cancels another. In `1 / (x[i] - y[j])` that makes x positive and y negative. A tensor that
 * the program assigns passes its sign on to the terms that are one tensor each. The API shows no
 * expressions, so this scans the text for them. */
#include "bench/program/signs.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct word {
    const char *start;
    size_t length;
} word;

typedef struct tensor_read {
    word name, target; /* the target is the left side of its statement */
    int sign;          /* that makes its term positive */
    bool is_guarded, is_in_product;
} tensor_read;

typedef struct scanner {
    const char *at;
    word target;
    sign_table *table;
} scanner;

static bool is_in_name(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '\'' ||
           (unsigned char)byte >= 0x80;
}

static word take_name(scanner *self) {
    word name = {self->at, 0};
    while (is_in_name(*self->at))
        self->at++;
    name.length = (size_t)(self->at - name.start);
    self->at += strspn(self->at, " \t\f\v");
    return name;
}

static bool is_word(word name, const char *text) {
    return name.length == strlen(text) && memcmp(name.start, text, name.length) == 0;
}

static int by_name(const void *left, const void *right) {
    word a = ((const tensor_read *)left)->name, b = ((const tensor_read *)right)->name;
    return a.length == b.length ? memcmp(a.start, b.start, a.length) : a.length < b.length ? -1 : 1;
}

static void scan_sum(scanner *self, int sign, bool is_guarded, bool is_nested);

static void scan_factor(scanner *self, int sign, bool is_guarded) {
    if (isdigit((unsigned char)*self->at) || *self->at == '.') {
        char *end;
        (void)strtod(self->at, &end);
        self->at = end > self->at ? end : self->at + 1;
        take_name(self); /* the j of an imaginary one */
        return;
    }
    word name = take_name(self);
    if (*self->at == '(') {
        self->at++;
        bool guards = is_word(name, "sqrt") || is_word(name, "log");
        scan_sum(self, guards ? 1 : sign, is_guarded || guards, true);
    } else if (*self->at == '[') {
        self->at += strcspn(self->at, "]");
        self->table->reads[self->table->count++] =
            (tensor_read){name, self->target, sign, is_guarded, false};
    }
}

static bool ends_sum(char byte, bool is_nested) {
    return byte == '\0' || strchr(is_nested ? ")" : ";\r\n#", byte);
}

/* The term's first factor that reads a tensor takes its sign, and the others are positive. */
static void scan_term(scanner *self, int sign, bool is_guarded, bool is_nested) {
    sign_table *table = self->table;
    int first_read = table->count, reading_factors = 0;
    bool divides = false, wants_factor = true;
    while (!ends_sum(*self->at, is_nested) && (wants_factor || !strchr("+-", *self->at))) {
        char byte = *self->at;
        if (is_in_name(byte) || byte == '(' || byte == '.') {
            int before = table->count;
            scan_factor(self, divides && !is_guarded ? 1 : sign, is_guarded || divides);
            sign = table->count > before ? 1 : sign;
            reading_factors += table->count > before;
            wants_factor = false;
            continue;
        }
        if (byte == '*' || byte == '/') {
            divides = byte == '/';
            wants_factor = true;
        }
        sign = byte == '-' ? -sign : sign;
        self->at += byte == '#' ? strcspn(self->at, "\r\n") : 1;
    }
    for (int i = first_read; reading_factors > 1 && i < table->count; i++)
        table->reads[i].is_in_product = true;
}

static void scan_sum(scanner *self, int sign, bool is_guarded, bool is_nested) {
    while (!ends_sum(*self->at, is_nested))
        scan_term(self, sign, is_guarded, is_nested);
    self->at += *self->at == ')';
}

static void scan_statements(scanner *self) {
    while (*self->at) {
        if (is_in_name(*self->at)) {
            self->target = take_name(self);
            self->at += strcspn(self->at, "=");
            scan_sum(self, self->at[-1] == '-' ? -1 : 1, false, false);
        } else {
            self->at += *self->at == '#' ? strcspn(self->at, "\r\n") : 1;
        }
    }
}

/* After this, every byte past ASCII belongs to a name, a label or a comment. */
static void copy_with_plain_blanks(const char *from, char *to) {
    static const char three_bytes_each[] = u8"\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
                                           u8"\u2008\u2009\u200a\u200b\u202f\u3000\ufeff";
    while (*from) {
        size_t size = strncmp(from, u8"\u00a0", 2) == 0 ? 2 : 0;
        for (const char *blank = three_bytes_each; *blank && !size; blank += 3)
            size = strncmp(from, blank, 3) == 0 ? 3 : 0;
        *to++ = *(size ? " " : from);
        from += size ? size : 1;
    }
}

static int sign_of(const sign_table *self, word name) {
    tensor_read *const *found = tfind(&(tensor_read){.name = name}, &self->by_name, by_name);
    return found ? (*found)->sign : 0;
}

bool signs_find(const char *text, sign_table *out) {
    size_t brackets = 0;
    for (const char *at = text; *at; at++)
        brackets += *at == '[';
    *out = (sign_table){.reads = allocate(brackets, sizeof *out->reads),
                        .text = allocate(strlen(text) + 1, 1)};
    if (!out->reads || !out->text)
        return false;
    copy_with_plain_blanks(text, out->text);
    scan_statements(&(scanner){.at = out->text, .table = out});
    /* Backward, so that a target's sign is known before its terms. The last read of a name wins. */
    for (int i = out->count - 1; i >= 0; i--) {
        tensor_read *read = &out->reads[i];
        if (!read->is_guarded)
            read->sign *= read->is_in_product ? 0 : sign_of(out, read->target);
        if (read->sign != 0 && !tsearch(read, &out->by_name, by_name))
            return complain("out of memory for the signs of a program's tensors");
    }
    return true;
}

int signs_get(const sign_table *self, const char *name) {
    return sign_of(self, (word){name, strlen(name)});
}

static void keep_read(void *read) {
    (void)read;
}

void signs_release(sign_table *self) {
    tdestroy(self->by_name, keep_read);
    free(self->reads);
    free(self->text);
}
