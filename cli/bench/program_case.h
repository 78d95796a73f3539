/* The part of a case that only a program has: its file, and the lists in its row of the table. */
#ifndef BRIM_CLI_BENCH_PROGRAM_CASE_H
#define BRIM_CLI_BENCH_PROGRAM_CASE_H

#include "bench/rows.h"

#include <stdint.h>

/* Those from COLUMN_OUTPUTS on may be left out. */
typedef enum program_column {
    COLUMN_FILE,
    COLUMN_EXTENTS,
    COLUMN_OUTPUTS,
    COLUMN_VARYING,
    COLUMN_RANGES,
    PROGRAM_COLUMNS
} program_column;

extern const char *const program_column_names[PROGRAM_COLUMNS];

typedef struct value_range {
    double low, high;
} value_range;

typedef struct list_item {
    const char *name;
    int64_t extent;    /* in COLUMN_EXTENTS */
    value_range range; /* in COLUMN_RANGES */
} list_item;

typedef struct item_list {
    list_item *items;
    int count;
    char *names; /* holds the items' */
} item_list;

typedef struct program_case {
    char *path;                       /* of the file, from the working folder */
    char *cells[PROGRAM_COLUMNS];     /* as the table has them */
    item_list lists[PROGRAM_COLUMNS]; /* what they list, but for COLUMN_FILE */
    struct program_case *next;        /* of the same table */
} program_case;

/* Fills a case that is all zeros, or makes the reader fail. Destroy it after a failure too. */
void program_case_read(lines *reader, const row *cells, const int columns[PROGRAM_COLUMNS],
                       program_case *out);

/* NULL if the column does not list the name. */
const list_item *program_case_find(const program_case *self, program_column column,
                                   const char *name);

/* Frees it and those that follow. */
void program_case_destroy(program_case *self);

#endif
