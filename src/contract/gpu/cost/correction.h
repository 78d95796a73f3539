/* A learned correction to a cost model. The model's formulas miss effects that decide among its
 * best few choices, so a small neural network reads the model's own terms, as *features*, and gives
 * a bounded factor on the model's *excess*: its time above the least that the card could take.
 * docs/gpu-code.md says how the networks are fitted. */
#ifndef BRIM_CONTRACT_GPU_COST_CORRECTION_H
#define BRIM_CONTRACT_GPU_COST_CORRECTION_H

#include "contract/gpu/cost/sectors.h"
#include "contract/problem.h"
#include "device/device.h"

#include <string.h>

enum { MOST_FEATURES = 88, FIRST_WIDTH = 32, SECOND_WIDTH = 16 };

/* Each model has a network of its own, and lists its features in a fixed order. */
typedef struct features {
    double floor_seconds; /* from correction_floor() */
    int count;
    float values[MOST_FEATURES];
} features;

/* Returns the list for a model to fill, or NULL if its prediction will not be corrected. */
static inline features *start_features(features *self, double floor_seconds) {
    self->floor_seconds = floor_seconds;
    self->count = 0;
    return floor_seconds > 0 ? self : NULL;
}

/* For a flag, a share or a small count. */
static inline void add_feature(features *self, double value) {
    self->values[self->count++] = (float)value;
}

/* For a positive number of any size. A float's bits rise with its logarithm. */
static inline void add_logarithm(features *self, double value) {
    float narrow = (float)value;
    int32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    self->values[self->count++] = (float)(bits - (127 << 23)) * 0x1p-23f;
}

static inline void add_run(features *self, memory_run run) {
    add_logarithm(self, run.bytes);
    add_logarithm(self, run.alignment);
}

/* A model's terms as shares of its total, all in cycles, and that total beside the time to copy
 * operands of so many bytes. */
void add_terms(features *self, const double *terms, int count, double total,
               const brim_device *device, const double bytes[OPERAND_COUNT]);

/* Features are first clamped to the range that was fitted. A network of zeros changes nothing. */
typedef struct correction {
    float least[MOST_FEATURES], most[MOST_FEATURES];
    float first[MOST_FEATURES][FIRST_WIDTH], first_bias[FIRST_WIDTH];
    float second[FIRST_WIDTH][SECOND_WIDTH], second_bias[SECOND_WIDTH];
    float last[SECOND_WIDTH], last_bias;
} correction;

/* The factor is between this and its inverse. */
#define LEAST_CORRECTION 0.2

/* The least seconds that a problem could take, or 0 if its predictions are not corrected. That
 * needs a card like the one that was timed, and a problem that is as large as those were. */
double correction_floor(const brim_device *device, const problem *p);

/* The part of a model's seconds that is its excess. It is never nothing, since data in L2 can beat
 * the floor. */
static inline double excess_over(double floor_seconds, double seconds) {
    return larger(seconds - floor_seconds, 0.05 * seconds);
}

/* A floor of 0 leaves the seconds as they are. */
double corrected(const correction *network, const features *given, double seconds);

#endif
