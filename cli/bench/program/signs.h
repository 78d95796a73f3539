/* The signs that keep a program's divisors, and its arguments of sqrt and log, away from zero. */
#ifndef BRIM_CLI_BENCH_PROGRAM_SIGNS_H
#define BRIM_CLI_BENCH_PROGRAM_SIGNS_H

#include "cli.h"

typedef struct sign_table {
    char *text;
    struct tensor_read *reads;
    int count;
    void *by_name; /* a tree of the reads that set their tensor's sign */
} sign_table;

/* Brim must have accepted the text. Release it after a failure too. */
bool signs_find(const char *text, sign_table *out);

/* 1 or -1 for a tensor that needs that sign, and 0 for any other. */
int signs_get(const sign_table *self, const char *name);

void signs_release(sign_table *self);

#endif
