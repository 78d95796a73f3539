/* Running a plan, and seeing what it takes and what it says of itself. */
#ifndef BRIM_TESTS_WATCH_H
#define BRIM_TESTS_WATCH_H

#include "contract/trial.h"

#define EXTENTS(...) ((const int64_t[]){__VA_ARGS__})

/* The arguments of a run. */
typedef struct job {
    brim_plan *plan;
    brim_data inputs[3], output;
    brim_run_options options;
} job;

/* Plans a prepared trial. The run has no stream unless the trial's is on the device. */
job job_of_trial(const trial *self, brim_device *device, const char *strategy);

/* Runs it, and gives the most bytes that it held of a device's pool. It must hold none afterwards,
 * whatever its status. */
brim_status job_run(const job *self, brim_device *device, size_t *held);

/* The number that follows `key` in its explanation, or 0 if there is no such key. */
size_t job_explained(const job *self, const char *key);
bool job_mentions(const job *self, const char *phrase);

/* A B C for square f64 matrices of small integers on the host, with the result that it must give.
 */
typedef struct chain {
    int64_t side;
    size_t bytes; /* of one matrix */
    double *inputs[3], *output, *expected;
    job job;
} chain;

void chain_create(int64_t side, brim_device *device, size_t memory_limit, chain *out);
/* Checks the output, and then spoils it. */
void chain_check(chain *self);
void chain_destroy(chain *self);

#endif
