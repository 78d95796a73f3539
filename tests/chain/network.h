/* Networks of a few operands on the device under test, with their reference. */
#ifndef BRIM_TESTS_CHAIN_NETWORK_H
#define BRIM_TESTS_CHAIN_NETWORK_H

#include "chain/arrays.h"

enum { MOST_INPUTS = 6, OUTPUT = MOST_INPUTS };

typedef struct network {
    int input_count;
    int64_t extents[LETTERS];
    char labels[MOST_INPUTS + 1][ARRAY_MAX_RANK + 1];
    bool conjugate[MOST_INPUTS + 1];
    array arrays[MOST_INPUTS + 1];
    brim_data inputs[MOST_INPUTS];
    brim_plan_options options;
    brim_plan *plan;
    char *explanation;
} network;

/* A dense network of three inputs, with no plan yet. `extents` are those of a, b, c and d. */
void network_start(network *self, brim_type type, const char *const labels[4],
                   const int64_t extents[4]);
void network_plan(network *self);
brim_status network_run(network *self, const brim_run_options *options);
void network_close(network *self);

/* Works out what the output should hold. The addend is laid out as the output, and may be it. */
void expect(network *self, double complex alpha, double complex beta, const array *addend);
void check_output(const network *self, double tolerance);

/* Draws, fuses, runs and checks the trials with these numbers. */
typedef struct fusion_counts {
    int fused, tiled;
} fusion_counts;
fusion_counts check_random_networks(uint64_t first, int count);

#endif
