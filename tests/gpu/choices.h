/* Checks a kernel with choices that the search might never make. */
#ifndef BRIM_TESTS_GPU_CHOICES_H
#define BRIM_TESTS_GPU_CHOICES_H

#include "contract/strategy.h"
#include "contract/trial.h"

typedef struct choice_source choice_source;
struct choice_source {
    /* Optional: whether the kernel takes the problem. It is asked before any data is made. */
    bool (*suits)(const problem *p, const void *kernel);
    /* Offers a solution for one random choice, or none if that does not fit. */
    void (*offer)(test_random *random, const problem *p, const void *kernel, solution **offer);
    const void *kernel;
    trial_limits limits;
    int trials; /* multiplied by BRIM_TEST_SCALE */
    /* Optional, in place of trial_draw(). */
    void (*draw)(uint64_t number, const choice_source *self, trial *out);
};

static inline int between(test_random *random, int64_t low, int64_t high) {
    return (int)test_random_between(random, low, high);
}

/* Like trial_from_equation(), with the extents indexed by each label's character. */
void trial_from_labels(const char *equation, brim_type type, const int64_t *extent_of, trial *out);

/* Runs a few choices on each of the trials that `number` seeds. */
void check_choices(int number, const choice_source *source);

/* Calls check(0) to check(count - 1) on all cores, since each compiles a kernel. */
void check_in_parallel(int count, void (*check)(int number));

#endif
