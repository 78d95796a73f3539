/* Reads the tab-separated tables of cases and of peers' times. Columns are found by their names. */
#include "bench/case.h"
#include "bench/rows.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const double MAX_CASE_BYTES = 0x1p50, MAX_CASE_FLOPS = 0x1p62;

static void read_name(lines *reader, const char *cell, bench_case *out) {
    if (*cell == '\0' || strlen(cell) > CASE_MAX_NAME)
        lines_fail(reader, "the name has %zu bytes, not 1 to %d", strlen(cell), CASE_MAX_NAME);
    else if (strchr(cell, '\t'))
        lines_fail(reader, "the name \"%s\" has a tab in it", cell);
    else
        snprintf(out->name, sizeof out->name, "%s", cell);
}

static void read_type(lines *reader, const char *cell, bench_case *out) {
    for (out->type = BRIM_F16; out->type <= BRIM_C128; out->type++)
        if (strcasecmp(cell, brim_type_name(out->type)) == 0)
            return;
    lines_fail(reader, "the dtype \"%s\" is not f16, bf16, f32, f64, c64 or c128", cell);
}

static void read_equation(lines *reader, const char *cell, bench_case *out) {
    int operand = 0, rank = 0;
    out->input_count = 1;
    for (const char *at = cell; *at; at++) {
        if (*at == ',' && operand != CASE_OUTPUT && out->input_count < CASE_MAX_INPUTS) {
            operand = operand_of_input(out->input_count++);
            rank = 0;
        } else if (at[0] == '-' && at[1] == '>' && operand != CASE_OUTPUT) {
            operand = CASE_OUTPUT;
            rank = 0;
            at++;
        } else if (isalpha((unsigned char)*at) && rank < CASE_MAX_RANK) {
            out->labels[operand][rank++] = *at;
        } else if (*at != ' ') {
            lines_fail(reader,
                       "character %td of \"%s\" is out of place: a table's equation has 1 to %d "
                       "inputs, \"->\" and an output, each of at most %d ASCII letters",
                       at - cell + 1, cell, CASE_MAX_INPUTS, CASE_MAX_RANK);
            return;
        }
    }
    if (operand != CASE_OUTPUT)
        lines_fail(reader, "the equation \"%s\" has no \"->\"", cell);
}

static bool uses_label(const bench_case *self, char label) {
    for (int input = 0; input < self->input_count; input++)
        if (strchr(case_input(self, input), label))
            return true;
    return false;
}

static void read_extents(lines *reader, char *cell, bench_case *out) {
    for (char *item; !reader->failed && (item = strtok_r(cell, ",", &cell));) {
        item = trim(item);
        char label = *item;
        char *equals = label ? trim(item + 1) : item;
        int64_t extent;
        if (*equals != '=' || !parse_integer(equals + 1, 1, INT64_MAX, &extent))
            lines_fail(reader, "\"%s\" is not a letter and an extent from 1 up, as in a=8", item);
        else if (!uses_label(out, label))
            lines_fail(reader, "'%c' has an extent, but is in no input", label);
        else if (case_extent(out, label))
            lines_fail(reader, "'%c' has two extents", label);
        else
            out->extents[(unsigned char)label] = extent;
    }
}

static void check_case(lines *reader, const bench_case *self) {
    for (int operand = 0; operand < CASE_SLOTS; operand++) {
        for (const char *label = self->labels[operand]; *label && !reader->failed; label++) {
            if (!uses_label(self, *label))
                lines_fail(reader, "the output's label '%c' is in no input", *label);
            else if (!case_extent(self, *label))
                lines_fail(reader, "'%c' has no extent", *label);
            else if (operand == CASE_OUTPUT && strchr(label + 1, *label))
                lines_fail(reader, "the output repeats the label '%c'", *label);
        }
    }
    if (reader->failed)
        return;
    /* A network's flops take a search, which is left until it runs. */
    if (case_is_network(self) && case_bytes(self) > MAX_CASE_BYTES)
        lines_fail(reader, "the case has %.3g bytes; the limit is %.3g", case_bytes(self),
                   MAX_CASE_BYTES);
    else if (!case_is_network(self) &&
             (case_bytes(self) > MAX_CASE_BYTES || case_flops(self) > MAX_CASE_FLOPS))
        lines_fail(reader, "the case has %.3g bytes and %.3g flops; the limits are %.3g and %.3g",
                   case_bytes(self), case_flops(self), MAX_CASE_BYTES, MAX_CASE_FLOPS);
}

static void read_contraction(lines *reader, const char *equation, char *extents, bench_case *out) {
    read_equation(reader, equation, out);
    read_extents(reader, extents, out);
    check_case(reader, out);
}

static void read_program(lines *reader, const row *cells, const int *columns, case_list *list,
                         bench_case *out) {
    program_case *added = calloc(1, sizeof *added);
    if (!added) {
        lines_fail(reader, "out of memory");
        return;
    }
    out->program = added;
    added->next = list->programs;
    list->programs = added;
    program_case_read(reader, cells, columns, added);
}

static bool read_table(const char *path, bool takes_programs, case_list *list) {
    enum { NAME, DTYPE, EXTENTS, EQUATION, COLUMN_COUNT };
    const char *const names[] = {"name", "dtype", "extents", takes_programs ? NULL : "equation",
                                 NULL};
    lines reader;
    row cells;
    int columns[COLUMN_COUNT], program_columns[PROGRAM_COLUMNS];
    if (!lines_open(&reader, path))
        return false;
    bool ok = row_read_header(&reader, names, &cells, columns);
    if (ok) {
        columns[EQUATION] = row_column(&cells, "equation");
        for (int i = 0; i < PROGRAM_COLUMNS; i++)
            program_columns[i] = row_column(&cells, program_column_names[i]);
        ok = columns[EQUATION] >= 0 || program_columns[COLUMN_FILE] >= 0 ||
             complain("%s, line %ld: the header has no column \"equation\", for contractions, or "
                      "\"file\", for programs",
                      path, reader.number);
    }
    while (ok && row_next(&reader, &cells)) {
        bench_case next = {0};
        read_name(&reader, row_cell(&cells, columns[NAME]), &next);
        if (!reader.failed)
            read_type(&reader, row_cell(&cells, columns[DTYPE]), &next);
        if (!reader.failed && columns[EQUATION] < 0)
            read_program(&reader, &cells, program_columns, list, &next);
        else if (!reader.failed)
            read_contraction(&reader, row_cell(&cells, columns[EQUATION]),
                             row_cell(&cells, columns[EXTENTS]), &next);
        ok = reader.failed || case_list_add(list, &next);
    }
    return lines_close(&reader) && ok;
}

bool read_case_table(const char *path, case_list *list) {
    return read_table(path, false, list);
}

bool read_any_table(const char *path, case_list *list) {
    return read_table(path, true, list);
}

/* A peer that could not run a case has an empty cell, "-" or "nan", which gives 0. */
static double read_time(lines *reader, const char *cell) {
    if (reader->failed || *cell == '\0' || strcmp(cell, "-") == 0 || strcasecmp(cell, "nan") == 0)
        return 0;
    char *end;
    double time = strtod(cell, &end);
    if (*end != '\0' || !isfinite(time) || time <= 0)
        lines_fail(reader, "\"%s\" is not a time in microseconds, such as 12.5", cell);
    return time;
}

static bool names_a_time(const char *column) {
    size_t length = strlen(column);
    return length > 3 && strcasecmp(column + length - 3, "_us") == 0;
}

typedef struct peer_row {
    char name[CASE_MAX_NAME + 1];
    double floor_us, best_us;
    bool is_listed;
} peer_row;

static int by_name(const void *left, const void *right) {
    return strcmp(((const peer_row *)left)->name, ((const peer_row *)right)->name);
}

static peer_row *find_peer(peer_row *peers, int count, const char *name) {
    peer_row key = {0};
    if (snprintf(key.name, sizeof key.name, "%s", name) > CASE_MAX_NAME)
        return NULL;
    return bsearch(&key, peers, (size_t)count, sizeof key, by_name);
}

/* Fills those of the sorted `peers` that the file names. */
static bool read_peers(const char *path, bool needs_floor, peer_row *peers, int count) {
    enum { NAME, FLOOR, COLUMN_COUNT };
    const char *const names[] = {"name", needs_floor ? "floor_us" : NULL, NULL};
    lines reader;
    row cells;
    int columns[COLUMN_COUNT];
    bool is_peer[ROW_MAX_COLUMNS] = {false};
    if (!lines_open(&reader, path))
        return false;
    bool has_header = row_read_header(&reader, names, &cells, columns);
    columns[FLOOR] = has_header ? row_column(&cells, "floor_us") : -1;
    for (int i = 0; has_header && i < cells.count; i++)
        is_peer[i] = i != columns[FLOOR] && names_a_time(cells.cells[i]);
    while (has_header && row_next(&reader, &cells)) {
        double floor_us = read_time(&reader, row_cell(&cells, columns[FLOOR])), best_us = 0;
        for (int i = 0; i < cells.count; i++) {
            double time = is_peer[i] ? read_time(&reader, cells.cells[i]) : 0;
            if (time > 0 && (best_us == 0 || time < best_us))
                best_us = time;
        }
        peer_row *named = find_peer(peers, count, row_cell(&cells, columns[NAME]));
        if (named && !reader.failed) {
            named->floor_us = floor_us;
            named->best_us = best_us;
            named->is_listed = true;
        }
    }
    return lines_close(&reader);
}

bool read_peer_table(const char *path, case_list *list) {
    peer_row *peers = allocate(list->count, sizeof *peers);
    if (!peers)
        return false;
    for (int i = 0; i < list->count; i++)
        memcpy(peers[i].name, list->cases[i].name, sizeof peers[i].name);
    qsort(peers, (size_t)list->count, sizeof *peers, by_name);
    bool ok = read_peers(path, !list->programs, peers, list->count);
    for (int i = 0; ok && i < list->count; i++) {
        bench_case *each = &list->cases[i];
        const peer_row *found = find_peer(peers, list->count, each->name);
        each->floor_us = found->floor_us;
        each->best_peer_us = found->best_us;
        ok = (each->program ? found->is_listed : each->floor_us != 0) ||
             complain("%s has no %s for the case %s", path, each->program ? "row" : "floor",
                      each->name);
    }
    free(peers);
    return ok;
}
