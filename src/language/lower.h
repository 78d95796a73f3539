/* From statements to a program of the simplest nodes, which the passes then join. */
#ifndef BRIM_LANGUAGE_LOWER_H
#define BRIM_LANGUAGE_LOWER_H

#include "base/progress.h"
#include "language/infer.h"

typedef struct lowering_request {
    const inference *inference;
    const bool *is_constant;           /* of each input */
    const brim_layout *const *outputs; /* checked */
    const brim_plan_options *options;  /* read */
    progress *listener;                /* may be NULL */
} lowering_request;

/* Release the program after a failure too. */
brim_status lower_statements(const lowering_request *request, program *out);

#endif
