/* The sizes and the spelling of a case. */
#include "bench/case.h"

#include "elements.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool case_list_add(case_list *list, const bench_case *added) {
    if (list->count == CASE_MAX_COUNT)
        return complain("there are more cases than the limit of %d", CASE_MAX_COUNT);
    if (list->count == list->capacity) {
        int capacity = 2 * list->count + 16;
        bench_case *grown = reallocarray(list->cases, capacity, sizeof *grown);
        if (!grown)
            return complain("out of memory for %d cases", capacity);
        list->cases = grown;
        list->capacity = capacity;
    }
    list->cases[list->count++] = *added;
    return true;
}

double case_elements(const bench_case *self, int operand) {
    double count = 1;
    for (const char *label = self->labels[operand]; *label; label++)
        count *= (double)case_extent(self, *label);
    return count;
}

double case_bytes(const bench_case *self) {
    double elements = case_elements(self, CASE_OUTPUT);
    for (int input = 0; input < self->input_count; input++)
        elements += case_elements(self, operand_of_input(input));
    return elements * (double)brim_type_size(self->type);
}

double case_flops(const bench_case *self) {
    double flops = is_complex(self->type) ? 8 : 2;
    for (int label = 0; label < LETTER_CODES; label++)
        if (self->extents[label])
            flops *= (double)self->extents[label];
    return flops;
}

brim_layout case_layout(const bench_case *self, int operand, int64_t extents[CASE_MAX_RANK]) {
    brim_layout layout = {self->type, 0, extents, NULL};
    for (const char *label = self->labels[operand]; *label; label++)
        extents[layout.rank++] = case_extent(self, *label);
    return layout;
}

case_equation case_write_equation(const bench_case *self) {
    case_equation equation;
    char *end = equation.text;
    for (int input = 0; input < self->input_count; input++)
        end = stpcpy(stpcpy(end, input ? "," : ""), case_input(self, input));
    stpcpy(stpcpy(end, "->"), self->labels[CASE_OUTPUT]);
    return equation;
}

static void print_quoted(const char *text, FILE *out) {
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void print_cell(const char *text, FILE *out) {
    /* Bare, such a cell could be read as a comment, as quoted, as a byte-order mark, or as two. */
    if (*text && (strchr("#\"\xef", *text) || strchr(text, '\t')))
        print_quoted(text, out);
    else
        fputs(text, out);
}

static void print_contraction(const bench_case *self, FILE *out) {
    fprintf(out, "\t%s", case_write_equation(self).text);
    char separator = '\t';
    for (int label = 0; label < LETTER_CODES; label++) {
        if (self->extents[label]) {
            fprintf(out, "%c%c=%" PRId64, separator, label, self->extents[label]);
            separator = ',';
        }
    }
}

static void print_program_cells(const char *const *cells, FILE *out) {
    for (int column = 0; column < PROGRAM_COLUMNS; column++) {
        fputc('\t', out);
        print_cell(cells[column], out);
    }
}

void case_print(const bench_case *self, FILE *out) {
    print_cell(self->name, out);
    fprintf(out, "\t%s", brim_type_name(self->type));
    if (self->program)
        print_program_cells((const char *const *)self->program->cells, out);
    else
        print_contraction(self, out);
    fputc('\n', out);
}

void case_list_print(const case_list *list, FILE *out) {
    fputs(list->programs ? "name\tdtype" : "name\tdtype\tequation\textents", out);
    if (list->programs)
        print_program_cells(program_column_names, out);
    fputc('\n', out);
    for (int i = 0; i < list->count; i++)
        case_print(&list->cases[i], out);
}
