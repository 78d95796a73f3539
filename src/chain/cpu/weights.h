/* The constants of the cost model of chains, in cycles on the scale of the contractions' model. A
 * prediction's arithmetic, and its waiting for memory, are each linear in them for given choices. A
 * *split* access straddles two cache lines. weights.c has their fitted values. */
#ifndef BRIM_CHAIN_CPU_WEIGHTS_H
#define BRIM_CHAIN_CPU_WEIGHTS_H

#include "contract/cpu/machine.h"

/* clang-format off */
#define CPU_CHAIN_WEIGHTS(X) \
    /* Any product. */ \
    X(call)               /* of a kernel */ \
    X(item)               /* starting one, for each size of register tile */ \
    X(plain_tile)         /* a register tile whose sum is one run, and that only stores */ \
    X(tile)               /* any other */ \
    X(run)                /* of terms, in such a tile */ \
    X(store)              /* of a vector */ \
    X(split_store)        /* beyond that */ \
    X(masked_store)       /* beyond that */ \
    X(split_load) \
    X(finish)             /* adding C to a vector, or joining its complex parts */ \
    /* An outer product. */ \
    X(strip)              /* starting one, in a block */ \
    X(term)               /* the loop's own work */ \
    X(multiply_add) \
    X(load)               /* of a vector of A or an element of B */ \
    X(latency)            /* of a term of a long sum, for each sum too few to hide it */ \
    X(line)               /* that a term of a long sum brings from L2 */ \
    X(held_column)        /* a column, when A is held in registers */ \
    X(held_multiply_add) \
    /* The other forms. */ \
    X(paired_term)        /* of one row */ \
    X(paired_row) \
    X(fold)               /* adding up the lanes of a dot product */ \
    /* Packing. */ \
    X(copy)               /* factor on copy_cycles() */ \
    X(packed_byte) \
    X(transposed_element) \
    /* Tiles. */ \
    X(tile_start) \
    X(share_vector)       /* adding a summed tile to the sum */ \
    X(l2_byte)            /* that a step moves, times the share of the tile that is beyond L1 */ \
    X(crowded_byte)       /* the same, times the share of L2 that the tile fills */ \
    X(spilled_byte)       /* the same, times the share that is beyond L2 */ \
    X(unprefetched_byte)  /* of streams whose tiles are too large to prefetch */ \
    /* Waiting for streams. */ \
    X(near_byte)          /* from L2 */ \
    X(l3_byte) \
    X(memory_byte) \
    X(written_byte)       /* of the result, beyond fetching it */ \
    X(stream_run)         /* starting one */ \
    X(unhidden)           /* share of the shorter of arithmetic and waiting that adds to the longer */
/* clang-format on */

#define CPU_CHAIN_WEIGHT_FIELD(name) double name;
typedef struct cpu_chain_weights {
    CPU_CHAIN_WEIGHTS(CPU_CHAIN_WEIGHT_FIELD)
} cpu_chain_weights;

enum { CPU_CHAIN_WEIGHT_COUNT = sizeof(cpu_chain_weights) / sizeof(double) };

typedef union cpu_chain_weight_array {
    cpu_chain_weights named;
    double values[CPU_CHAIN_WEIGHT_COUNT];
} cpu_chain_weight_array;

/* For vectors of up to 32 bytes, and for those of 64 on each maker's processors. Only tests change
 * them. */
extern cpu_chain_weights avx2_chain_weights, avx512_chain_weights, avx512_amd_chain_weights;

static inline cpu_chain_weights *chain_weights_of(const machine *cpu) {
    if (cpu->isa->vector_bytes < 64)
        return &avx2_chain_weights;
    return cpu->is_amd ? &avx512_amd_chain_weights : &avx512_chain_weights;
}

#endif
