/* A program with seeded f64 inputs, each of which is on the host or on the test's device. */
#ifndef BRIM_TESTS_PROGRAM_WORKLOAD_H
#define BRIM_TESTS_PROGRAM_WORKLOAD_H

#include "support/check.h"

#include <brim.h>

enum { WORKLOAD_MAX_TENSORS = 24, WORKLOAD_MAX_RANK = 6 };

typedef struct workload_request {
    const char *text;
    const char *extents;   /* as in "i=4,a=12"; any other label has 3 */
    const char *outputs;   /* between spaces; NULL for the last name */
    const char *constants; /* likewise, or NULL */
    bool inputs_on_device; /* the varying ones, and the outputs */
    bool constants_on_device;
    bool has_no_data; /* it is only explained */
    size_t memory_limit;
    const char *strategy;
    brim_context *context; /* NULL for one of its own */
    const struct workload *shares_constants_with;
} workload_request;

typedef struct workload_tensor {
    const char *name;
    bool is_constant, is_borrowed;
    int64_t extents[WORKLOAD_MAX_RANK];
    brim_layout layout;
    size_t count;
    double *host, *on_device;
} workload_tensor;

typedef struct workload {
    workload_request request;
    brim_context *context;
    brim_device *device;
    brim_program *names, *program; /* the first has no constants, and gives the reference */
    int input_count, output_count, draws;
    workload_tensor tensors[WORKLOAD_MAX_TENSORS]; /* the inputs and then the outputs */
} workload;

void workload_open(workload *self, workload_request request);
void workload_close(workload *self);

/* Gives the varying inputs new values and, on the device, new addresses. */
void workload_draw(workload *self);
brim_status workload_run(workload *self, const brim_run_options *options);
/* Compares the outputs with those of the program as it is written, on the CPU. */
void workload_check(workload *self);
/* All three, in that order. */
void workload_repeat(workload *self, int times);

/* The caller frees it. */
char *workload_explain(workload *self);
/* The number after these words in the explanation, and how often it has them. */
double workload_explained(workload *self, const char *words);
int workload_count(workload *self, const char *words);

brim_statistics workload_statistics(const workload *self);
brim_pool_statistics workload_pool(const workload *self);

#endif
