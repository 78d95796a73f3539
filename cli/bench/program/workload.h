/* A program's case made concrete: its text, its tensors' layouts, and the inputs' ranges. */
#ifndef BRIM_CLI_BENCH_PROGRAM_WORKLOAD_H
#define BRIM_CLI_BENCH_PROGRAM_WORKLOAD_H

#include "bench/case.h"
#include "bench/program/tensors.h"

typedef enum tensor_role { ROLE_CONSTANT, ROLE_VARYING, ROLE_OUTPUT, ROLE_COUNT } tensor_role;

typedef struct workload {
    const bench_case *description;
    char *text;
    const char **output_names;
    brim_program *parsed;             /* with no constants; it holds the tensors' names */
    tensor_list models[ROLE_COUNT];   /* with no elements */
    value_range *ranges[ROLE_OUTPUT]; /* one for each of those inputs */
    int64_t (*extents)[BRIM_PROGRAM_MAX_RANK];
    brim_layout *output_layouts;
} workload;

/* Release it after a failure too. */
bool workload_create(const bench_case *description, workload *out);
void workload_release(workload *self);

brim_status workload_make_program(const workload *self, const brim_plan_options *plan,
                                  const tensor_list *constants, brim_program **program);

#endif
