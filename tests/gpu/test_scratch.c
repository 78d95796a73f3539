/* Kernels whose blocks share counters in scratch. Each must keep to a memory limit, and must start
 * afresh at each launch of a graph. */
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"

#include <stdlib.h>
#include <string.h>

typedef struct wanted {
    const char *strategy, *words; /* the second is in the explanation when the scratch is used */
    const char *equation;
    brim_type type;
    const int64_t *extents;
    double beta; /* unless it is 0, the run is in place */
    bool is_bound_by_memory;
} wanted;

static void check_result(trial *self, brim_plan *plan) {
    const char *wrong = trial_verify(self);
    if (wrong)
        trial_fail(self, plan, wrong);
    trial_reset(self);
}

static bool explanation_has(const trial *self, brim_plan *plan, const char *words) {
    const brim_data inputs[] = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)};
    const brim_run_options options = trial_run_options(self);
    char *explanation;
    CHECK_OK(brim_plan_explain(plan, inputs, trial_data(self, TRIAL_D), &options, &explanation));
    bool found = strstr(explanation, words) != NULL;
    free(explanation);
    return found;
}

/* Returns the most bytes that the run took from the pool. */
static size_t run_and_check(trial *self, brim_plan *plan) {
    brim_pool *pool = brim_device_pool(target_device());
    brim_pool_statistics before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_pool_reset_peaks(pool));
    CHECK_OK(brim_pool_query(pool, &before));
    CHECK_OK(trial_run(self, plan));
    CHECK_OK(brim_pool_query(pool, &after));
    CHECK_EQUAL(after.live, before.live);
    check_result(self, plan);
    return after.peak_live - before.live;
}

static void check_in_a_graph(trial *self, brim_plan *plan) {
    brim_graph *graph;
    CHECK_OK(brim_capture_begin(self->stream));
    CHECK_OK(trial_run(self, plan));
    CHECK_OK(brim_capture_end(self->stream, &graph));
    for (int launch = 0; launch < 2; launch++) {
        CHECK_OK(brim_graph_launch(graph, self->stream));
        check_result(self, plan);
    }
    CHECK_OK(brim_graph_destroy(graph));
}

/* With no limit, then with just enough, and then with a byte too few. */
static void check_limits(trial *self, const wanted *want) {
    brim_plan *plan;
    CHECK_OK(trial_plan(self, target_device(), want->strategy, &plan));
    if (!explanation_has(self, plan, want->words))
        trial_fail(self, plan, "the plan is not the one to be tested");
    const size_t needed = run_and_check(self, plan);
    CHECK(needed > 1);
    check_in_a_graph(self, plan);
    brim_plan_destroy(plan);
    for (self->memory_limit = needed; self->memory_limit >= needed - 1; self->memory_limit--) {
        CHECK_OK(trial_plan(self, target_device(), want->strategy, &plan));
        CHECK(self->memory_limit < needed || explanation_has(self, plan, want->words));
        CHECK(run_and_check(self, plan) <= self->memory_limit);
        brim_plan_destroy(plan);
    }
}

/* On a slow card with few SMs and a tiny L2, a small problem has many long jobs and a large D. */
static void check_on_a_small_card(wanted want) {
    device_properties *gpu = &target_device()->properties;
    if (gpu->architecture != 90)
        test_skip("the warp-specialized kernels need sm_90");
    const device_properties real = *gpu;
    gpu->processors = 3;
    gpu->l2_bytes = 4096;
    gpu->clock_hz = 2e8;
    gpu->memory_bytes_per_second = want.is_bound_by_memory ? 3e8 : 3e11;
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    trial self;
    trial_from_equation(want.equation, want.type, want.extents, &self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = true;
    self.beta.real = want.beta;
    self.in_place = want.beta != 0;
    trial_prepare(&self, target_device(), stream);
    check_limits(&self, &want);
    trial_release(&self);
    CHECK_OK(brim_stream_destroy(stream));
    *gpu = real;
}

/* There are too many tiles for the search to try split-K instead. */
static void the_tail_of_gett(void) {
    check_on_a_small_card(
        (wanted){"gett", " tail=", "bik,bkj->bij", BRIM_F64, INT64S(13, 32, 1024, 32), 1.5, false});
}

static void the_dynamic_schedule_of_wgmma(void) {
    check_on_a_small_card((wanted){"wgmma", " dynamic", "bik,bkj->bij", BRIM_BF16,
                                   INT64S(40, 64, 16, 64), 1.5, true});
}

static void the_dynamic_schedule_of_repack(void) {
    check_on_a_small_card((wanted){"repack", " dynamic", "bik,bkj->bij", BRIM_BF16,
                                   INT64S(120, 120, 9, 60), 0, false});
}

TEST_MAIN(TEST_CASE(the_tail_of_gett), TEST_CASE(the_dynamic_schedule_of_wgmma),
          TEST_CASE(the_dynamic_schedule_of_repack))
