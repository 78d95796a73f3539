/* The progress callback, and cancelling at each call of it. */
#include "tiled/watch.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef struct listener {
    pthread_t thread;
    int calls, cancel_at; /* counted from 1 */
    double done;
    job *nested; /* run at each call */
} listener;

static int listen_to(void *data, double done) {
    listener *self = data;
    CHECK(pthread_equal(pthread_self(), self->thread));
    CHECK(done >= self->done && done <= 1);
    self->done = done;
    if (self->nested)
        CHECK_OK(
            brim_plan_run(self->nested->plan, self->nested->inputs, self->nested->output, NULL));
    return ++self->calls == self->cancel_at;
}

static brim_device *test_device(void) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, test_device_name(), &device));
    return device;
}

static bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

static brim_status run_heard(job run, listener *heard) {
    heard->thread = pthread_self();
    run.options.progress = listen_to;
    run.options.progress_data = heard;
    size_t held;
    return job_run(&run, test_device(), &held);
}

static void cancel_at_every_call(const job *run) {
    listener whole = {0};
    CHECK_OK(run_heard(*run, &whole));
    CHECK(whole.calls >= 4 && whole.done >= 0.5);
    for (int call = 1; call <= whole.calls; call++) {
        listener heard = {.cancel_at = call};
        CHECK_ERROR(run_heard(*run, &heard), BRIM_ERROR_CANCELLED, "cancelled at");
        CHECK_EQUAL(heard.calls, call);
    }
}

static void a_tiled_run_stops_at_any_tile(void) {
    if (on_cpu()) {
        printf("  skipped: the CPU does not tile host operands\n");
        return;
    }
    for (int pinned = 0; pinned <= 1; pinned++) {
        trial self;
        trial_from_equation("ik,kj->ij", BRIM_F64, EXTENTS(40, 30, 50), &self);
        self.memory_limit = 16 << 10;
        for (int which = 0; which < TRIAL_OPERANDS; which++)
            self.operands[which].pinned = pinned;
        trial_prepare(&self, test_device(), brim_stream_default(test_device()));
        job run = job_of_trial(&self, self.gpu, "plain");
        cancel_at_every_call(&run);
        /* No copy is left in a queue to land on this. */
        const trial_operand *d = &self.operands[TRIAL_D];
        CHECK_ERROR(run_heard(run, &(listener){.cancel_at = 4}), BRIM_ERROR_CANCELLED, "cancelled");
        trial_reset(&self);
        CHECK_OK(brim_stream_synchronize(self.stream));
        CHECK(memcmp(d->block, d->image, d->bytes) == 0);
        CHECK_OK(run_heard(run, &(listener){0}));
        CHECK(trial_verify(&self) == NULL);
        brim_plan_destroy(run.plan);
        trial_release(&self);
    }
}

static void a_network_stops_at_any_slice_or_tile(void) {
    chain self;
    chain_create(on_cpu() ? 64 : 24, test_device(), 6 << 10, &self);
    cancel_at_every_call(&self.job);
    CHECK_OK(run_heard(self.job, &(listener){0}));
    chain_check(&self);
    chain_destroy(&self);
}

static void a_short_run_is_not_reported(void) {
    chain self;
    listener heard = {.cancel_at = 1};
    chain_create(4, test_device(), 0, &self);
    CHECK_OK(run_heard(self.job, &heard));
    CHECK_EQUAL(heard.calls, 0);
    chain_check(&self);
    chain_destroy(&self);
}

/* D[i][j] is the sum over k and l of x[i + k + 2l] * x[j + 3k + l], which is long on little memory.
 */
static job correlate(const double *x, double *d, int64_t side, int64_t repeats) {
    brim_operand a = {{BRIM_F64, 3, EXTENTS(side, 1024, repeats), EXTENTS(1, 1, 2)},
                      EXTENTS('i', 'k', 'l'),
                      false};
    brim_operand b = {{BRIM_F64, 3, EXTENTS(side, 1024, repeats), EXTENTS(1, 3, 1)},
                      EXTENTS('j', 'k', 'l'),
                      false};
    brim_operand result = {{BRIM_F64, 2, EXTENTS(side, side), NULL}, EXTENTS('i', 'j'), false};
    job made = {.inputs = {{.pointer = (void *)x}, {.pointer = (void *)x}},
                .output.pointer = d,
                .options.size = sizeof made.options};
    brim_plan_options options = {.size = sizeof options, .device = test_device()};
    CHECK_OK(brim_plan_contraction(&a, &b, NULL, &result, &options, &made.plan));
    return made;
}

static void a_long_cpu_run_reports_and_keeps_its_bits(void) {
    if (!on_cpu()) {
        printf("  skipped: a kernel cannot be interrupted\n");
        return;
    }
    enum { SIDE = 512, ENDLESS = 1 << 19, LENGTH = 4 * ENDLESS };
    static double x[LENGTH], quiet[SIDE * SIDE], watched[SIDE * SIDE];
    test_random random = test_random_start(0);
    for (int i = 0; i < LENGTH; i++)
        x[i] = test_random_real(&random);
    chain inner;
    chain_create(150, test_device(), 0, &inner);
    job run = correlate(x, quiet, SIDE, 32);
    CHECK_OK(brim_plan_run(run.plan, run.inputs, run.output, NULL));
    run.output.pointer = watched;
    listener heard = {.nested = &inner.job};
    CHECK_OK(run_heard(run, &heard));
    CHECK(heard.calls > 0 && memcmp((char *)quiet, (char *)watched, sizeof quiet) == 0);
    chain_check(&inner);
    chain_destroy(&inner);
    brim_plan_destroy(run.plan);

    /* This would take an hour, so only a cancel that reaches every thread lets the test end. */
    run = correlate(x, watched, SIDE, ENDLESS);
    heard = (listener){.cancel_at = 3};
    CHECK_ERROR(run_heard(run, &heard), BRIM_ERROR_CANCELLED, "cancelled");
    CHECK(heard.calls == 3 && heard.done > 0);
    brim_plan_destroy(run.plan);
}

TEST_MAIN(TEST_CASE(a_tiled_run_stops_at_any_tile), TEST_CASE(a_network_stops_at_any_slice_or_tile),
          TEST_CASE(a_short_run_is_not_reported),
          TEST_CASE(a_long_cpu_run_reports_and_keeps_its_bits))
