/* One greedy attempt at making the temporaries of statements fit. */
#ifndef BRIM_PROGRAM_PASSES_MEMORY_REMEDIES_H
#define BRIM_PROGRAM_PASSES_MEMORY_REMEDIES_H

#include "program/passes/memory/memory.h"

typedef struct cut_tactic {
    double share;         /* the peak to aim for, with the kept values */
    double reserve;       /* what a loop counts as, until the end */
    double most_repeated; /* the most arithmetic that one loop may repeat */
    double most_added;    /* it gives up once its remedies have cost this much */
    bool is_optional;     /* the limit is met already, so only loops that are nearly free will do */
} cut_tactic;

/* The program may still be over the limit afterwards. It then has loops without cuts. */
brim_status apply_remedies(program *whole, pass_context *context, cut_tactic tactic, bool *fits);

#endif
