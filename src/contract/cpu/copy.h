/* Copying a box between any two layouts and types: packing, unpacking and permuting. */
#ifndef BRIM_CONTRACT_CPU_COPY_H
#define BRIM_CONTRACT_CPU_COPY_H

#include "contract/cpu/machine.h"

typedef struct copy_request {
    const instruction_set *isa;
    brim_type from_type, to_type;
    bool conjugate;
    box shape; /* by rising stride on SIDE_TO, where all are positive */
} copy_request;

void copy_box(const copy_request *request, const char *from, char *to, traffic *background);

/* What that costs when both sides are in the second-level cache. */
double copy_cycles(const copy_request *request);

#endif
