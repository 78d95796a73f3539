/* What the strategies know of the processor. */
#ifndef BRIM_CONTRACT_CPU_MACHINE_H
#define BRIM_CONTRACT_CPU_MACHINE_H

#include "contract/cpu/cost/weights.h"
#include "contract/cpu/kernels/kernels.h"
#include "tensor/type.h"

/* The cost model counts nominal cycles at this rate, whatever the processor's own clock. */
#define CYCLES_A_SECOND 2.8e9

enum { L1_BYTES = 32 << 10 };

typedef struct instruction_set {
    const char *name;
    int vector_bytes;
    const arithmetic_kernels *f32, *f64;
    const move_kernels *moves;
} instruction_set;

typedef struct machine {
    const instruction_set *isa;
    int64_t cache_bytes; /* of a core's L2 cache, which a block must fit */
    const blocking_weights *weights;
    bool is_amd;
} machine;

/* NULL unless this build has its kernels. The processor may lack it even then. */
const instruction_set *instruction_set_named(const char *name);

/* Fails if BRIM_CPU_ISA or BRIM_NUM_THREADS is malformed; *found is usable even then. */
brim_status machine_get(const machine **found);

/* Only a large result bypasses the cache. A smaller one is better left in L3, for its reader. */
static inline bool machine_may_stream(const machine *self, double bytes) {
    return bytes >= 16 * (double)self->cache_bytes;
}

static inline const arithmetic_kernels *machine_kernels(const machine *self, brim_type compute) {
    return type_is_double(compute) ? self->isa->f64 : self->isa->f32;
}

#endif
