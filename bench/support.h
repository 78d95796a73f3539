/* What the benchmarks in C share. Any failure ends the program. */
#ifndef BRIM_BENCH_SUPPORT_H
#define BRIM_BENCH_SUPPORT_H

#include "timing/timeline.h" /* for timeline_now(), in seconds */

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(brim_status status) {
    if (status != BRIM_OK) {
        fprintf(stderr, "%s\n", brim_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Zeroed host memory. */
static inline void *allocate(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block) {
        fprintf(stderr, "out of memory for %zu bytes\n", bytes);
        exit(EXIT_FAILURE);
    }
    return block;
}

static inline int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* It leaves the values sorted. */
static inline double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[count / 2];
}

#endif
