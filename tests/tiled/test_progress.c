/* The progress callback, and cancelling at each call of it. */
#include "base/workers.h"
#include "tiled/watch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Cancelled at each call in turn, the run must leave `output` as it was, or else finish. `before`
 * is what it starts from. Gives the number of runs that stopped. */
static int cancel_in_place(const job *run, void *output, const void *before, size_t bytes,
                           int calls) {
    void *after = malloc(bytes);
    CHECK(after != NULL);
    memcpy(output, before, bytes);
    listener whole = {0};
    CHECK_OK(run_heard(*run, &whole));
    memcpy(after, output, bytes);
    CHECK(whole.calls >= 2 && memcmp(before, after, bytes) != 0);
    int stopped = 0;
    for (int call = 1; call <= whole.calls && call <= calls; call++) {
        listener heard = {.cancel_at = call};
        memcpy(output, before, bytes);
        brim_status status = run_heard(*run, &heard);
        CHECK(status == BRIM_OK || status == BRIM_ERROR_CANCELLED);
        CHECK(memcmp(output, status == BRIM_OK ? after : before, bytes) == 0);
        CHECK(heard.calls <= call);
        stopped += status == BRIM_ERROR_CANCELLED;
    }
    free(after);
    return stopped;
}

static void a_cancel_leaves_an_accumulator_all_old_or_all_new(void) {
    enum { MOST = 400 };
    static double ones[MOST * MOST], fives[MOST * MOST], d[MOST * MOST];
    for (int i = 0; i < MOST * MOST; i++) {
        ones[i] = 1;
        fives[i] = 5;
    }
    const char *const strategies[] = {"plain", NULL};
    for (int which = 0; which < 2; which++) {
        /* The CPU reports by the clock, and so needs long work. */
        int64_t side = !on_cpu()    ? 40
                       : which == 0 ? 150
                                    : MOST,
                repeats = side == MOST ? 16 * workers_count() : 1;
        brim_layout input = {BRIM_F64, 3, EXTENTS(side, side, repeats), EXTENTS(1, side / 2, 1)};
        brim_layout output = {BRIM_F64, 2, EXTENTS(side, side), NULL};
        brim_plan_options options = {.size = sizeof options,
                                     .device = test_device(),
                                     .strategy = strategies[which],
                                     .memory_limit = on_cpu() ? 0 : 12 << 10};
        job run = {.inputs = {{.pointer = ones}, {.pointer = ones}},
                   .output.pointer = d,
                   .options = {.size = sizeof run.options, .beta = &(brim_scalar){1, 0}}};
        CHECK_OK(brim_plan_einsum("ikr,jkr->ij", 2, (brim_layout[]){input, input}, &output,
                                  &options, &run.plan));
        size_t bytes = (size_t)(side * side) * sizeof *d;
        CHECK(cancel_in_place(&run, d, fives, bytes, on_cpu() ? 2 : 12) > 0);
        CHECK(d[0] == (double)(5 + side * repeats));
        brim_plan_destroy(run.plan);
    }
}

static void a_network_in_place_stops_only_before_it_writes(void) {
    chain self;
    chain_create(on_cpu() ? 64 : 24, test_device(), 6 << 10, &self);
    self.job.options.beta = &(brim_scalar){1, 0};
    cancel_in_place(&self.job, self.output, self.inputs[0], self.bytes, 40);
    chain_destroy(&self);

    chain_create(on_cpu() ? 200 : 40, test_device(), on_cpu() ? 0 : 24 << 10, &self);
    self.job.options.beta = &(brim_scalar){1, 0};
    listener heard = {.cancel_at = 1};
    memcpy(self.output, self.inputs[0], self.bytes);
    CHECK_ERROR(run_heard(self.job, &heard), BRIM_ERROR_CANCELLED, "cancelled");
    CHECK(memcmp(self.output, self.inputs[0], self.bytes) == 0);
    chain_destroy(&self);
}

static void the_plain_strategy_stops_on_the_cpu(void) {
    if (!on_cpu()) {
        printf("  skipped: a kernel cannot be interrupted\n");
        return;
    }
    /* One sum that would take hours, and then very many short ones. */
    enum { LENGTH = 1 << 21 };
    static double x[2 * LENGTH], d[LENGTH];
    brim_plan_options options = {
        .size = sizeof options, .device = test_device(), .strategy = "plain"};
    for (int kept = 0; kept <= 1; kept++) {
        brim_layout input = {BRIM_F64, 2, EXTENTS(LENGTH, LENGTH), EXTENTS(1, 1)};
        brim_layout output = {BRIM_F64, kept, EXTENTS(LENGTH), NULL};
        job run = {
            .inputs = {{.pointer = x}}, .output.pointer = d, .options.size = sizeof run.options};
        CHECK_OK(
            brim_plan_einsum(kept ? "ij->i" : "ij->", 1, &input, &output, &options, &run.plan));
        CHECK_ERROR(run_heard(run, &(listener){.cancel_at = 2}), BRIM_ERROR_CANCELLED, "cancelled");
        brim_plan_destroy(run.plan);
    }
}

static void a_sum_of_one_input_stops_on_the_cpu(void) {
    if (!on_cpu()) {
        printf("  skipped: a kernel cannot be interrupted\n");
        return;
    }
    enum { LENGTH = 1 << 23 }; /* which would take hours */
    static float x[2 * LENGTH], d[2];
    brim_layout inputs[] = {{BRIM_F32, 2, EXTENTS(LENGTH, LENGTH), EXTENTS(1, 1)},
                            {BRIM_F32, 1, EXTENTS(2), NULL}};
    brim_plan_options options = {
        .size = sizeof options, .device = test_device(), .strategy = "presum"};
    job run = {.inputs = {{.pointer = x}, {.pointer = x}},
               .output.pointer = d,
               .options.size = sizeof run.options};
    CHECK_OK(brim_plan_einsum("kl,i->i", 2, inputs, &inputs[1], &options, &run.plan));
    CHECK_ERROR(run_heard(run, &(listener){.cancel_at = 2}), BRIM_ERROR_CANCELLED, "cancelled");
    brim_plan_destroy(run.plan);
}

/* A ring of matrices, with the trace as its output. */
enum { RING = 4096 };

static const brim_operand *ring_inputs(void) {
    static const int64_t extents[] = {2, 2};
    static int64_t labels[RING + 1];
    static brim_operand inputs[RING];
    for (int i = 0; i < RING; i++) {
        labels[i] = i;
        inputs[i] = (brim_operand){{BRIM_F64, 2, extents, NULL}, &labels[i], false};
    }
    return inputs;
}

static void a_search_for_an_order_stops(void) {
    static int order[2 * RING], heard_order[2 * RING];
    const brim_operand trace = {.layout.type = BRIM_F64}, *inputs = ring_inputs();
    listener heard = {.thread = pthread_self(), .cancel_at = 2};
    /* Uncancelled, this takes minutes. */
    brim_plan_options options = {.size = sizeof options,
                                 .search_effort = 10000,
                                 .progress = listen_to,
                                 .progress_data = &heard};
    CHECK_ERROR(brim_network_order(RING, inputs, &trace, &options, order), BRIM_ERROR_CANCELLED,
                "cancelled");
    CHECK(heard.calls == 2 && heard.done > 0);
    brim_plan *plan = NULL;
    heard = (listener){.thread = pthread_self(), .cancel_at = 1};
    options.memory_limit = 1 << 20;
    CHECK_ERROR(brim_plan_network(RING, inputs, &trace, &options, &plan), BRIM_ERROR_CANCELLED,
                "cancelled");
    CHECK(heard.calls == 1 && !plan);

    heard = (listener){.thread = pthread_self()};
    options.search_effort = 0;
    CHECK_OK(brim_network_order(RING, inputs, &trace, &options, heard_order));
    CHECK_OK(brim_network_order(RING, inputs, &trace, NULL, order));
    CHECK(heard.calls > 0 && memcmp(order, heard_order, sizeof order) == 0);

    /* With an order there is no search, but slicing and planning the steps take time too. */
    heard = (listener){.thread = pthread_self(), .cancel_at = 1};
    options.order = order;
    CHECK_ERROR(brim_plan_network(RING, inputs, &trace, &options, &plan), BRIM_ERROR_CANCELLED,
                "cancelled");
}

static void many_small_steps_heed_the_run_and_not_the_plan(void) {
    static brim_data data[RING];
    double identity[] = {1, 0, 0, 1}, sum = 0;
    for (int i = 0; i < RING; i++)
        data[i].pointer = identity;
    listener planning = {.thread = pthread_self()}, running = planning;
    brim_plan_options options = {
        .size = sizeof options, .progress = listen_to, .progress_data = &planning};
    CHECK_OK(brim_device_get(NULL, "cpu", &options.device));
    brim_plan *plan;
    CHECK_OK(brim_plan_network(RING, ring_inputs(), &(brim_operand){.layout.type = BRIM_F64},
                               &options, &plan));
    planning.calls = 0;
    running.cancel_at = 1;
    brim_run_options heard = {
        .size = sizeof heard, .progress = listen_to, .progress_data = &running};
    CHECK_ERROR(brim_plan_run(plan, data, (brim_data){.pointer = &sum}, &heard),
                BRIM_ERROR_CANCELLED, "cancelled");
    CHECK_OK(brim_plan_run(plan, data, (brim_data){.pointer = &sum}, NULL));
    CHECK(sum == 2 && planning.calls == 0);
    brim_plan_destroy(plan);
}

TEST_MAIN(TEST_CASE(a_tiled_run_stops_at_any_tile), TEST_CASE(a_network_stops_at_any_slice_or_tile),
          TEST_CASE(a_short_run_is_not_reported),
          TEST_CASE(a_long_cpu_run_reports_and_keeps_its_bits),
          TEST_CASE(a_cancel_leaves_an_accumulator_all_old_or_all_new),
          TEST_CASE(a_network_in_place_stops_only_before_it_writes),
          TEST_CASE(the_plain_strategy_stops_on_the_cpu),
          TEST_CASE(a_sum_of_one_input_stops_on_the_cpu), TEST_CASE(a_search_for_an_order_stops),
          TEST_CASE(many_small_steps_heed_the_run_and_not_the_plan))
