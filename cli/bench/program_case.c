#include "bench/program_case.h"

#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const program_column_names[PROGRAM_COLUMNS] = {"file", "extents", "outputs", "varying",
                                                           "ranges"};

static bool parse_range(const char *text, value_range *out) {
    char *colon, *end;
    out->low = strtod(text, &colon);
    if (colon == text || *(colon += strspn(colon, " ")) != ':')
        return false;
    out->high = strtod(colon + 1, &end);
    return end != colon + 1 && *end == '\0' && out->low <= out->high &&
           isfinite(out->high - out->low);
}

static void read_item(lines *reader, program_column column, char *text, list_item *out) {
    char *equals = strchr(text, '=');
    bool has_value = equals && equals != text;
    if (column == COLUMN_EXTENTS &&
        !(has_value && parse_integer(equals + 1, 1, INT64_MAX, &out->extent)))
        lines_fail(reader, "\"%s\" is not a label and an extent from 1 up, as in a=8", text);
    else if (column == COLUMN_RANGES && !(has_value && parse_range(equals + 1, &out->range)))
        lines_fail(reader, "\"%s\" is not an input and a rising range, as in x=-1.5:-0.5", text);
    else if (column == COLUMN_EXTENTS || column == COLUMN_RANGES)
        *equals = '\0';
    out->name = trim(text);
}

static void read_list(lines *reader, program_column column, program_case *self) {
    item_list *list = &self->lists[column];
    *list = (item_list){.items = calloc(strlen(self->cells[column]) / 2 + 1, sizeof *list->items),
                        .names = strdup(self->cells[column])};
    if (!list->names || !list->items) {
        lines_fail(reader, "out of memory");
        return;
    }
    for (char *rest = list->names, *text; !reader->failed && (text = strtok_r(rest, ",", &rest));) {
        list_item item = {0};
        read_item(reader, column, trim(text), &item);
        if (!reader->failed && program_case_find(self, column, item.name))
            lines_fail(reader, "the column %s has \"%s\" twice", program_column_names[column],
                       item.name);
        list->items[list->count++] = item;
    }
}

static char *path_beside(const char *table, const char *file) {
    const char *slash = strrchr(table, '/');
    int folder_length = slash && *file != '/' ? (int)(slash + 1 - table) : 0;
    char *path;
    return asprintf(&path, "%.*s%s", folder_length, table, file) < 0 ? NULL : path;
}

void program_case_read(lines *reader, const row *cells, const int columns[PROGRAM_COLUMNS],
                       program_case *out) {
    const char *file = row_cell(cells, columns[COLUMN_FILE]);
    if (*file == '\0')
        lines_fail(reader, "the row names no file");
    out->path = path_beside(reader->path, file);
    for (program_column column = 0; column < PROGRAM_COLUMNS && !reader->failed; column++) {
        out->cells[column] = strdup(row_cell(cells, columns[column]));
        if (!out->path || !out->cells[column])
            lines_fail(reader, "out of memory");
        else if (column != COLUMN_FILE)
            read_list(reader, column, out);
    }
}

const list_item *program_case_find(const program_case *self, program_column column,
                                   const char *name) {
    const item_list *list = &self->lists[column];
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return &list->items[i];
    return NULL;
}

void program_case_destroy(program_case *self) {
    for (program_case *next; self; self = next) {
        next = self->next;
        for (int column = 0; column < PROGRAM_COLUMNS; column++) {
            free(self->cells[column]);
            free(self->lists[column].items);
            free(self->lists[column].names);
        }
        free(self->path);
        free(self);
    }
}
