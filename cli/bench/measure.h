/* Timing: of a case, and of the floor that it is held against. */
#ifndef BRIM_CLI_BENCH_MEASURE_H
#define BRIM_CLI_BENCH_MEASURE_H

#include "bench/case.h"

enum { MOST_RUNS = 999 };

typedef struct bench_settings {
    brim_device *device;
    brim_device *home;    /* of the operands, or NULL for that device */
    const char *strategy; /* to force, or NULL */
    const char *blas;     /* the path of OpenBLAS, or NULL for the system's */
    brim_precision precision;
    brim_tuning tuning;
    size_t memory_limit;
    bool explain;
    int runs;
} bench_settings;

typedef struct measurement {
    char strategy[32];
    double seconds; /* the median; 0 if the forced strategy declined */
    double flops, bytes;
    double predicted_us;
    double plan_seconds; /* of a program */
    double first_seconds;
} measurement;

static inline brim_device *home_of(const bench_settings *settings) {
    return settings->home ? settings->home : settings->device;
}

brim_plan_options plan_options_of(const bench_settings *settings);

/* Takes the strategy, the flops and the prediction from an explanation, which it prints if asked,
 * and frees. */
void read_explanation(char *explanation, bool print, measurement *out);

/* Into rising order. */
void sort_times(int count, double *seconds);

/* These run a contraction or a program, check its result, and then time it. */
bool measure_case(const bench_case *description, const bench_settings *settings, measurement *out);
bool measure_program(const bench_case *description, const bench_settings *settings,
                     measurement *out);

/* The times of `runs` calls, each between two events on the default stream, in rising order. */
bool measure_calls(brim_device *device, bool (*call)(void *argument), void *argument, int runs,
                   double *seconds);

/* Sets each case's floor from the device's GEMM and copy rates, and prints those as comments.
 * On a CPU without OpenBLAS it says so, and leaves the floors unknown. */
bool measure_floors(const bench_settings *settings, case_list *list);

#endif
