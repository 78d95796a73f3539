/* Work that a plan does on request, to run faster: see brim_tuning. */
#ifndef BRIM_CONTRACT_TUNING_H
#define BRIM_CONTRACT_TUNING_H

#include "contract/planner.h"

typedef struct tuning_request {
    brim_tuning tuning;
    const problem *problem;
    const char *forced; /* the only strategy to try, or NULL */
    size_t scratch_limit;
    /* Those of the run that is about to start. Measuring may write to its D, unless that is C. */
    const run_arguments *arguments;
} tuning_request;

/* `best` is the planner's own choice, prepared. It stays a prepared solution whatever happens. */
brim_status tune(const tuning_request *request, planned *best);

#endif
