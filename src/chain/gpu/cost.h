/* The model of a chain's kernel's time. tools/chain_model/fit.c fits its weights. */
#ifndef BRIM_CHAIN_GPU_COST_H
#define BRIM_CHAIN_GPU_COST_H

#include "chain/gpu/design.h"

typedef enum chain_weight {
    CHAIN_WEIGHT_MEMORY,      /* of the time of a copy */
    CHAIN_WEIGHT_RUN,         /* the bytes that the start of a run is worth */
    CHAIN_WEIGHT_EDGE,        /* the same for a sector that two tiles write */
    CHAIN_WEIGHT_PARTIAL,     /* and for one that two stores do */
    CHAIN_WEIGHT_CACHE,       /* cycles for a byte from L2 */
    CHAIN_WEIGHT_INSTRUCTION, /* cycles for each of these in the tally */
    CHAIN_WEIGHT_WAVEFRONT,
    CHAIN_WEIGHT_ARITHMETIC,
    CHAIN_WEIGHT_CONVERSION,
    CHAIN_WEIGHT_STORE, /* for a partial sector */
    CHAIN_WEIGHT_PATH,
    CHAIN_WEIGHT_PATH_WAVEFRONT, /* the share of its wavefronts that a block waits for */
    CHAIN_WEIGHT_PATH_MEMORY,    /* and of its time in memory, if it does not prefetch */
    CHAIN_WEIGHT_LATENCY,        /* cycles until a fetch begins to arrive */
    CHAIN_WEIGHT_ARRIVAL,        /* cycles for each of its bytes */
    CHAIN_WEIGHT_SPILL,          /* the slowdown for a register too many */
    CHAIN_WEIGHT_OVERLAP,        /* the power of the norm that joins a processor's times */
    CHAIN_WEIGHT_MEMORY_OVERLAP,
    CHAIN_WEIGHT_COUNT
} chain_weight;

extern const double CHAIN_WEIGHTS[CHAIN_WEIGHT_COUNT];

/* `score` gets the time without what a long outer extent makes negligible. */
double workload_seconds(const brim_device *device, const workload *load, const double *weights,
                        double *score);

#endif
