#include "tiled/watch.h"

#include <stdlib.h>
#include <string.h>

job job_of_trial(const trial *self, brim_device *device, const char *strategy) {
    job made = {.inputs = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)},
                .output = trial_data(self, TRIAL_D),
                .options = trial_run_options(self)};
    if (device != self->gpu)
        made.options.stream = NULL;
    CHECK_OK(trial_plan(self, device, strategy, &made.plan));
    return made;
}

brim_status job_run(const job *self, brim_device *device, size_t *held) {
    brim_pool *pool = brim_device_pool(device);
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_pool_reset_peaks(pool));
    CHECK_OK(brim_pool_query(pool, &before));
    brim_status status = brim_plan_run(self->plan, self->inputs, self->output, &self->options);
    CHECK_OK(brim_pool_query(pool, &after));
    CHECK_EQUAL(after.live, before.live);
    *held = after.peak_live - before.live;
    return status;
}

/* The number after `key`, or -1 if there is no such key. */
static long long find_explained(const job *self, const char *key) {
    char *explanation;
    CHECK_OK(
        brim_plan_explain(self->plan, self->inputs, self->output, &self->options, &explanation));
    const char *found = strstr(explanation, key);
    long long value = found ? strtoll(found + strlen(key), NULL, 10) : -1;
    free(explanation);
    return value;
}

size_t job_explained(const job *self, const char *key) {
    long long value = find_explained(self, key);
    return value < 0 ? 0 : (size_t)value;
}

bool job_mentions(const job *self, const char *phrase) {
    return find_explained(self, phrase) >= 0;
}

static double *zeros(size_t bytes) {
    double *values = calloc(1, bytes);
    CHECK(values != NULL);
    return values;
}

static void add_product(int64_t side, const double *a, const double *b, double *d) {
    for (int64_t i = 0; i < side; i++)
        for (int64_t k = 0; k < side; k++)
            for (int64_t j = 0; j < side; j++)
                d[i * side + j] += a[i * side + k] * b[k * side + j];
}

void chain_create(int64_t side, brim_device *device, size_t memory_limit, chain *out) {
    size_t bytes = (size_t)(side * side) * sizeof(double);
    *out = (chain){side, bytes, .output = zeros(bytes), .expected = zeros(bytes)};
    test_random random = test_random_start((uint64_t)side);
    for (int input = 0; input < 3; input++) {
        out->job.inputs[input].pointer = out->inputs[input] = zeros(bytes);
        for (int64_t i = 0; i < side * side; i++)
            out->inputs[input][i] = (double)test_random_between(&random, -3, 3);
    }
    add_product(side, out->inputs[0], out->inputs[1], out->output);
    add_product(side, out->output, out->inputs[2], out->expected);
    out->job.output.pointer = out->output;
    out->job.options.size = sizeof out->job.options;
    brim_layout matrix = {BRIM_F64, 2, EXTENTS(side, side), NULL};
    brim_plan_options options = {
        .size = sizeof options, .device = device, .memory_limit = memory_limit};
    CHECK_OK(brim_plan_einsum("ij,jk,kl", 3, (brim_layout[]){matrix, matrix, matrix}, &matrix,
                              &options, &out->job.plan));
}

void chain_check(chain *self) {
    for (int64_t i = 0; i < self->side * self->side; i++)
        if (self->output[i] != self->expected[i])
            FAIL("element %lld is %g, not %g", (long long)i, self->output[i], self->expected[i]);
    memset(self->output, 0xff, self->bytes);
}

void chain_destroy(chain *self) {
    brim_plan_destroy(self->job.plan);
    for (int input = 0; input < 3; input++)
        free(self->inputs[input]);
    free(self->output);
    free(self->expected);
}
