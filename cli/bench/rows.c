#include "bench/rows.h"

#include <string.h>
#include <strings.h>

static char empty_cell[1];

/* The quote that closes the one at `start`, with only doubled ones between. NULL if none does. */
static char *closing_quote(char *start) {
    char *quote = strchr(start + 1, '"');
    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    return quote;
}

static void undouble_quotes(char *text) {
    char *to = text;
    for (const char *from = text; *from; from += *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
}

/* Cuts the first cell from *line, which becomes NULL after the last, as with strsep(). */
static char *cut_cell(lines *reader, char **line) {
    char *start = *line + strspn(*line, " ");
    /* A quote alone in its cell is a ditto mark, which neither opens nor closes. */
    bool opens = start[0] == '"' && start[1] != '\t' && start[1] != '\0';
    char *close = opens ? closing_quote(start) : NULL;
    char *after = close ? close + 1 + strspn(close + 1, " ") : NULL;
    if (after && close[-1] != '\t' && (*after == '\t' || *after == '\0')) {
        *line = *after ? after + 1 : NULL;
        *close = '\0';
        undouble_quotes(start + 1);
        return trim(start + 1);
    }
    if (opens && !close)
        reader->open_quote = reader->number;
    /* Quotes may also stand around others that are not doubled. */
    char *cell = trim(strsep(line, "\t"));
    size_t length = strlen(cell);
    if (length < 2 || cell[0] != '"' || cell[length - 1] != '"')
        return cell;
    cell[length - 1] = '\0';
    return trim(cell + 1);
}

/* Leaves out the empty cells at the end. */
static void split(lines *reader, char *line, row *out) {
    out->count = 0;
    for (int column = 0; line && !reader->failed; column++) {
        char *cell = column < reader->leading_tabs ? empty_cell : cut_cell(reader, &line);
        if (*cell && out->count == 0)
            reader->may_be_comment = *cell == '#';
        if (column < ROW_MAX_COLUMNS) {
            out->cells[column] = cell;
            out->count = *cell ? column + 1 : out->count;
        } else if (*cell) {
            lines_fail(reader, "the row is over the limit of %d columns", ROW_MAX_COLUMNS);
        }
    }
}

bool row_next(lines *reader, row *out) {
    for (char *line; (line = lines_next(reader));) {
        split(reader, line, out);
        if (out->count > 0 && !reader->failed)
            return true;
    }
    return false;
}

char *row_cell(const row *self, int column) {
    return column >= 0 && column < self->count ? self->cells[column] : empty_cell;
}

int row_column(const row *header, const char *name) {
    for (int column = 0; column < header->count; column++)
        if (strcasecmp(header->cells[column], name) == 0)
            return column;
    return -1;
}

static void find_columns(lines *reader, const char *const *names, const row *header, int *columns) {
    for (int i = 0; names[i] && !reader->failed; i++) {
        columns[i] = row_column(header, names[i]);
        if (columns[i] < 0)
            lines_fail(reader,
                       "the header has no column \"%s\" (tabs separate columns, and a line above "
                       "the header must start with #)",
                       names[i]);
    }
}

bool row_read_header(lines *reader, const char *const *names, row *header, int *columns) {
    while (row_next(reader, header)) {
        find_columns(reader, names, header, columns);
        if (!reader->failed)
            return true;
    }
    if (!reader->failed)
        lines_fail(reader, "the file ends before its header");
    return false;
}
