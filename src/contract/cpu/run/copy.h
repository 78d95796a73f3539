/* Copying a box between any two layouts and types: packing, unpacking and permuting. */
#ifndef BRIM_CONTRACT_CPU_RUN_COPY_H
#define BRIM_CONTRACT_CPU_RUN_COPY_H

#include "contract/cpu/machine.h"

enum { ONE_PHASE = -1 };

typedef struct copy_request {
    const instruction_set *isa;
    conversion types;
    /* Allows a conversion in two steps, through a dense array that has the type of the other side
     * and the order of this one. It is SIDE_FROM, SIDE_TO or ONE_STEP. */
    int converted_side;
    loop_nest shape; /* by rising stride on SIDE_TO, where all are positive */
} copy_request;

/* `spare` is room for that array. */
void copy_block(const copy_request *request, const char *from, char *to, char *conversion_buffer,
                background_io *background);

/* What that costs when both sides are in the first-level cache. */
double copy_cycles(const copy_request *request, const blocking_weights *weights);

#endif
