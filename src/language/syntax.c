/* The words of a program, what each name reads, and messages that point into the text. */
#include "language/syntax.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

enum { QUOTED_CHARACTERS_EACH_SIDE = 60 };

brim_status array_make_room(void *array, int count, size_t element_size) {
    if (count & (count - 1))
        return BRIM_OK;
    void *old;
    memcpy((void *)&old, array, sizeof old);
    void *larger = host_realloc(old, count ? 2 * (size_t)count : 1, element_size);
    if (!larger)
        return BRIM_ERROR_OUT_OF_MEMORY;
    memcpy(array, (void *)&larger, sizeof larger);
    return BRIM_OK;
}

static int *slot_of(const syntax *self, const char *bytes, size_t length) {
    for (uint64_t at = hash_bytes(0, bytes, length);; at++) {
        int *slot = &self->slots[at & (uint64_t)(self->slot_count - 1)];
        const char *known = *slot ? self->words[*slot - 1].text : NULL;
        if (!known || (strncmp(known, bytes, length) == 0 && known[length] == '\0'))
            return slot;
    }
}

int syntax_find_word(const syntax *self, const char *bytes, size_t length) {
    return self->slots ? *slot_of(self, bytes, length) - 1 : NONE;
}

static brim_status grow_table(syntax *self) {
    int count = self->slot_count ? 4 * self->slot_count : 64;
    int *slots = host_calloc(count, sizeof *slots);
    if (!slots)
        return BRIM_ERROR_OUT_OF_MEMORY;
    free(self->slots);
    self->slots = slots;
    self->slot_count = count;
    for (int number = 0; number < self->word_count; number++)
        *slot_of(self, self->words[number].text, strlen(self->words[number].text)) = number + 1;
    return BRIM_OK;
}

brim_status syntax_add_word(syntax *self, const char *bytes, size_t length, int *number) {
    if ((*number = syntax_find_word(self, bytes, length)) != NONE)
        return BRIM_OK;
    if (2 * self->word_count >= self->slot_count)
        TRY(grow_table(self));
    TRY(array_make_room((void *)&self->words, self->word_count, sizeof *self->words));
    char *copy = host_calloc(length + 1, 1);
    if (!copy)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *number = self->word_count++;
    *slot_of(self, bytes, length) = *number + 1;
    self->words[*number] = (spelling){memcpy(copy, bytes, length), NONE, .input = NONE};
    return BRIM_OK;
}

void syntax_release(syntax *self) {
    for (int number = 0; number < self->word_count; number++)
        free(self->words[number].text);
    free(self->text);
    free(self->words);
    free(self->labels);
    free(self->factors);
    free(self->statements);
    free(self->lines);
    free(self->inputs);
    free(self->slots);
}

/* Writes one character of a quotation, and gives its bytes in the text. Anything unprintable is a
 * space, so that the message stays text and the caret lines up. */
static int quote_character(const char *source, char **out) {
    int32_t code;
    int size = utf8_decode(source, &code);
    bool is_printable = size > 0 && code >= ' ' && (code < 0x7f || code > 0xa0) && code != 0xfeff;
    *out = is_printable ? mempcpy(*out, source, (size_t)size) : mempcpy(*out, " ", 1);
    return size ? size : 1;
}

void syntax_point(const syntax *self, int offset, const char *format, ...) {
    const char *source = self->text;
    char reason[4 * BRIM_PROGRAM_MAX_NAME + 512], quoted[8 * QUOTED_CHARACTERS_EACH_SIDE + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    int line = 1, start = strncmp(source, "\xef\xbb\xbf", 3) == 0 && offset >= 3 ? 3 : 0,
        column = 0;
    for (int at = start; at < offset; at++) {
        if (source[at] == '\n' || (source[at] == '\r' && source[at + 1] != '\n')) {
            line++;
            start = at + 1;
        }
    }
    char *end = quoted;
    for (int at = start; at < offset; column++, end = quoted)
        at += quote_character(source + at, &end);
    int skipped = column > QUOTED_CHARACTERS_EACH_SIDE ? column - QUOTED_CHARACTERS_EACH_SIDE : 0;
    for (int at = start, seen = 0; source[at] && source[at] != '\n' && source[at] != '\r' &&
                                   seen < column + QUOTED_CHARACTERS_EACH_SIDE;) {
        at += quote_character(source + at, &end);
        end = ++seen <= skipped ? quoted : end;
    }
    *end = '\0';
    error_set("line %d, character %d: %s\n  %s\n  %*s^", line, column + 1, reason, quoted,
              column - skipped, "");
}

static brim_status refuse_rank(const syntax *self, const factor *tensor, const factor *earlier,
                               int line) {
    const char *name = syntax_word(self, tensor->name);
    bool may_be_word = earlier->rank == 1 && tensor->rank > 1;
    return fail_at(self, BRIM_ERROR_SHAPE, tensor->offset,
                   "%s has %d label%s here, but %d on line %d%s", name, tensor->rank,
                   tensor->rank == 1 ? "" : "s", earlier->rank, line,
                   may_be_word ? "; a lone label of several letters needs a comma after it" : "");
}

static int line_at(const syntax *self, int offset) {
    int number = self->statement_count - 1;
    while (self->statements[number].target.offset > offset)
        number--;
    return self->lines[number].line;
}

static int first_of_extent(syntax *self, int use) {
    label_use *labels = self->labels;
    while (labels[use].same_extent != use)
        use = labels[use].same_extent = labels[labels[use].same_extent].same_extent;
    return use;
}

static void tie_extents(syntax *self, const factor *tensor, const factor *earlier) {
    for (int mode = 0; mode < tensor->rank; mode++) {
        int own = first_of_extent(self, tensor->first_label + mode);
        int other = first_of_extent(self, earlier->first_label + mode);
        self->labels[own > other ? own : other].same_extent = own > other ? other : own;
    }
}

void syntax_finish(syntax *self) {
    for (int use = 0; use < self->label_count; use++)
        self->labels[use].same_extent = first_of_extent(self, use);
}

static brim_status resolve_tensor(syntax *self, factor *tensor) {
    spelling *name = &self->words[tensor->name];
    if (name->last_statement == NONE && name->input == NONE) {
        TRY(array_make_room((void *)&self->inputs, self->input_count, sizeof *self->inputs));
        name->input = self->input_count++;
        self->inputs[name->input] = *tensor;
    }
    bool is_input = name->last_statement == NONE;
    tensor->origin = (origin){is_input, is_input ? name->input : name->last_statement};
    const factor *earlier =
        is_input ? &self->inputs[name->input] : &self->statements[name->last_statement].target;
    if (earlier->rank != tensor->rank)
        return refuse_rank(self, tensor, earlier, line_at(self, earlier->offset));
    tie_extents(self, tensor, earlier);
    return BRIM_OK;
}

brim_status syntax_resolve(syntax *self) {
    statement *own = &self->statements[self->statement_count - 1];
    if (own->sign)
        TRY(resolve_tensor(self, &own->target));
    for (int number = own->first_factor; number < own->end_factor; number++)
        if (self->factors[number].kind == FACTOR_TENSOR)
            TRY(resolve_tensor(self, &self->factors[number]));
    int right_side = own->first_label + own->target.rank;
    for (int mode = 0; mode < own->target.rank && !own->sign; mode++) {
        const label_use *label = &factor_labels(self, &own->target)[mode];
        int at = right_side;
        while (at < own->end_label && self->labels[at].number != label->number)
            at++;
        if (at == own->end_label)
            return fail_at(self, BRIM_ERROR_SHAPE, label->offset,
                           "label '%s' of %s is in no term, so its extent is not known",
                           syntax_word(self, label->word), syntax_word(self, own->target.name));
    }
    self->words[own->target.name].last_statement = self->statement_count - 1;
    return BRIM_OK;
}
