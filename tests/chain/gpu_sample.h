/* Chains for the GPU's tests, with their data on the host, and their check. */
#ifndef BRIM_TESTS_CHAIN_GPU_SAMPLE_H
#define BRIM_TESTS_CHAIN_GPU_SAMPLE_H

#include "chain/chain.h"
#include "notation.h"
#include "support/check.h"

typedef struct gpu_sample {
    written_chain chain;
    char steps[1024], extents[256];
    brim_scalar alpha, beta;
    struct gpu_sample_array {
        char *contents;        /* random, in the gaps between its elements too */
        int64_t count, origin; /* in elements; the latter is where index 0 is */
    } arrays[CHAIN_FIRST_INPUT + CHAIN_MAX_INPUTS];
} gpu_sample;

/* A chain in the notation of notation.h, with alpha 1. */
gpu_sample *gpu_sample_of(const char *steps, const char *extents, brim_type type);

/* Any steps, types, strides and factors, with at most about `most_points` in a step. */
gpu_sample *gpu_sample_draw(test_random *random, int64_t most_points);

/* Makes the arrays again, after a change to the problem. */
void gpu_sample_fill(gpu_sample *self, test_random *random);

/* Runs a solution on the device under test, and compares the result's whole array with the
 * definition. */
void gpu_sample_check(const gpu_sample *self, chain_solution *offer);

void gpu_sample_free(gpu_sample *self);

#endif
