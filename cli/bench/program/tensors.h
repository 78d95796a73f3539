/* A program's named tensors, dense and on one device, and the check of its results. */
#ifndef BRIM_CLI_BENCH_PROGRAM_TENSORS_H
#define BRIM_CLI_BENCH_PROGRAM_TENSORS_H

#include "bench/program_case.h"
#include "cli.h"

typedef struct tensor_list {
    int count;
    brim_named_tensor *tensors;
    brim_device *home; /* of their elements, if they have any */
} tensor_list;

double tensors_bytes(const tensor_list *self);

/* Makes tensors like the model's, whose names and extents it borrows, with elements that are not
 * set. Release it after a failure too. */
bool tensors_create(const tensor_list *model, brim_device *home, tensor_list *out);

/* Accepts a list that is all zeros. */
bool tensors_release(tensor_list *self);

/* Fills each from its range, with random values that depend only on that and on its name. */
bool tensors_draw(const tensor_list *self, const value_range *ranges);

bool tensors_fill_with_nan(const tensor_list *self);

/* Whether the outputs of the case `name` agree with those `expected`, which are on the host. */
bool tensors_check(const tensor_list *self, const tensor_list *expected, const char *name);

#endif
