#include "runtime/title.h"

#include "program/plan.h"

#include <stdio.h>
#include <string.h>

static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
enum { LETTER_COUNT = sizeof LETTERS - 1 };

/* The label that each of LETTERS stands for. */
typedef struct alphabet {
    bool is_taken[LETTER_COUNT];
    int64_t labels[LETTER_COUNT];
} alphabet;

static void keep_letters(alphabet *self, const brim_operand *operand) {
    for (int mode = 0; mode < operand->layout.rank; mode++) {
        int64_t label = operand->labels[mode];
        const char *found = label >= 'A' && label <= 'z' ? strchr(LETTERS, (int)label) : NULL;
        if (found) {
            self->is_taken[found - LETTERS] = true;
            self->labels[found - LETTERS] = label;
        }
    }
}

static char letter_for(alphabet *self, int64_t label) {
    for (int i = 0; i < LETTER_COUNT; i++)
        if (self->is_taken[i] && self->labels[i] == label)
            return LETTERS[i];
    for (int i = 0; i < LETTER_COUNT; i++) {
        if (!self->is_taken[i]) {
            self->is_taken[i] = true;
            self->labels[i] = label;
            return LETTERS[i];
        }
    }
    return '?';
}

/* The title starts as zeros. `length` also counts what did not fit. */
static void append(brim_plan *plan, size_t *length, char character) {
    if (++*length < sizeof plan->title)
        plan->title[*length - 1] = character;
}

static void mark_if_cut(brim_plan *plan, size_t length) {
    if (length < sizeof plan->title)
        return;
    char *end = plan->title + sizeof plan->title - sizeof "...";
    while ((*end & 0xC0) == 0x80) /* inside a character of UTF-8 */
        end--;
    memcpy(end, "...", sizeof "...");
}

void title_by_equation(brim_plan *plan, const labelled_operands *given) {
    alphabet letters = {0};
    size_t length = 0;
    for (int input = 0; input < given->input_count; input++)
        keep_letters(&letters, &given->inputs[input]);
    for (int number = 0; number <= given->input_count; number++) {
        bool is_output = number == given->input_count;
        const brim_operand *operand = is_output ? given->output : &given->inputs[number];
        for (const char *mark = is_output ? "->" : number ? "," : ""; *mark; mark++)
            append(plan, &length, *mark);
        for (int mode = 0; mode < operand->layout.rank && length < sizeof plan->title; mode++)
            append(plan, &length, letter_for(&letters, operand->labels[mode]));
    }
    mark_if_cut(plan, length);
}

void title_by_output(brim_plan *plan, const char *name) {
    mark_if_cut(plan, (size_t)snprintf(plan->title, sizeof plan->title, "program for %s", name));
}
