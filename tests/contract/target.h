/* The device under test, and small tensors on it. */
#ifndef BRIM_TESTS_TARGET_H
#define BRIM_TESTS_TARGET_H

#include "support/check.h"

#include <brim.h>

brim_device *target_device(void);

/* `name` is "cpu", "sim" or "cuda". */
bool target_is(const char *name);

/* The name of strategy number `index`, or NULL for index -1, which is the default choice. */
const char *target_strategy(int index);
int target_strategy_count(void);

/* Options for a plan on the device, with strategy number `index`. */
brim_plan_options target_options(int index);

/* True after success, and false if a forced strategy declined. Any other failure ends the test. */
bool served(brim_status status, int strategy_index);

/* Copies between any two of the host and the device, and waits. */
void target_copy(void *to, const void *from, size_t bytes);

/* Device memory, holding a copy of `contents` unless that is NULL. */
void *target_alloc(const void *contents, size_t bytes);
void target_free(void *pointer);

#define INT64S(...) ((const int64_t[]){__VA_ARGS__})
#define DOUBLES(...) ((const double[]){__VA_ARGS__})

/* A dense layout that lives as long as the enclosing block. */
#define DENSE(type, ...)                                                                           \
    ((brim_layout){type, sizeof INT64S(__VA_ARGS__) / sizeof(int64_t), INT64S(__VA_ARGS__), NULL})
#define SCALAR(type) ((brim_layout){type, 0, NULL, NULL})

/* A dense tensor on the device that holds first, first + rise, first + 2 * rise, and so on. */
brim_tensor target_series(brim_layout layout, double first, double rise);

/* A dense tensor on the device must hold exactly these real values. */
#define CHECK_HOLDS(tensor, values) check_holds(__FILE__, __LINE__, (tensor), (values))
void check_holds(const char *file, int line, brim_tensor tensor, const double *values);

#endif
