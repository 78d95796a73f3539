/* Random contractions against the reference, by default and with each strategy forced.
 *
 *   BRIM_TEST_SCALE=10        runs ten times the trials
 *   BRIM_TEST_TRIAL=123       runs only the trial that a failure named
 *   BRIM_TEST_STRATEGY=plain  runs only that strategy */
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT = -1, MOST_STRATEGIES = 32, MOST_THREADS = 16, MOST_DRAWS = 20000 };

typedef struct budget {
    trial_limits limits;
    int trials;
    int least_served; /* by each strategy: more trials are drawn for one that declines most */
    int stream_trials;
} budget;

/* Every new kernel costs a compile, which on the simulator is the host's C++ compiler. */
static budget device_budget(void) {
    budget chosen = target_is("cpu")   ? (budget){{3e6, 6e4, 0.3, 0}, 700, 80, 6}
                    : target_is("sim") ? (budget){{2e5, 1e4, 0.15, 0.75}, 120, 20, 3}
                                       : (budget){{4e7, 1e6, 0.2, 0.8}, 500, 40, 6};
    const char *scale = getenv("BRIM_TEST_SCALE");
    if (scale) {
        chosen.trials = (int)(chosen.trials * strtod(scale, NULL));
        chosen.least_served = (int)(chosen.least_served * strtod(scale, NULL));
    }
    return chosen;
}

static bool is_selected(int strategy) {
    const char *only = getenv("BRIM_TEST_STRATEGY");
    return !only || strcmp(only, strategy == DEFAULT ? "default" : target_strategy(strategy)) == 0;
}

static bool is_all_on_gpu(const trial *self) {
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        if (self->operands[which].present && !self->operands[which].on_gpu)
            return false;
    return true;
}

/* Asks without making any data. */
static bool would_serve(const trial *self, int strategy) {
    brim_plan *plan;
    char *explanation = NULL;
    if (trial_plan(self, target_device(), target_strategy(strategy), &plan) != BRIM_OK)
        trial_fail(self, NULL, brim_last_error());
    brim_run_options options = trial_run_options(self);
    brim_status status = brim_plan_explain(plan, NULL, (brim_data){0}, &options, &explanation);
    brim_plan_destroy(plan);
    bool computes = status == BRIM_OK && !strstr(explanation, "strategy: none");
    free(explanation);
    return computes;
}

static void verify(trial *self, brim_plan *plan) {
    const char *problem = trial_verify(self);
    if (problem)
        trial_fail(self, plan, problem);
}

static void run(const trial *self, brim_plan *plan) {
    if (trial_run(self, plan) != BRIM_OK)
        trial_fail(self, plan, brim_last_error());
}

/* Plans, runs and checks. NULL if the strategy declines. */
static brim_plan *first_run(trial *self, brim_device *device, int strategy) {
    brim_plan *plan;
    if (trial_plan(self, device, target_strategy(strategy), &plan) != BRIM_OK)
        trial_fail(self, NULL, brim_last_error());
    trial_reset(self);
    brim_status status = trial_run(self, plan);
    if (status != BRIM_OK && (status != BRIM_ERROR_UNSUPPORTED || strategy == DEFAULT))
        trial_fail(self, plan, brim_last_error());
    if (!served(status, strategy)) {
        brim_plan_destroy(plan);
        return NULL;
    }
    verify(self, plan);
    return plan;
}

static bool check_twice(trial *self, brim_device *device, int strategy) {
    brim_plan *plan = first_run(self, device, strategy);
    if (!plan)
        return false;
    size_t bytes = self->operands[TRIAL_D].bytes;
    char *first = malloc(bytes);
    CHECK(first != NULL);
    memcpy(first, self->result, bytes);
    trial_reset(self);
    run(self, plan);
    verify(self, plan);
    if (memcmp(first, self->result, bytes) != 0)
        trial_fail(self, plan, "a second run gave other bits");
    free(first);
    brim_plan_destroy(plan);
    return true;
}

typedef struct campaign {
    budget budget;
    int strategy_count;
    int last;
    atomic_int next;
    atomic_int served[MOST_STRATEGIES];
} campaign;

static void check_trial(campaign *self, int number, brim_stream *stream) {
    trial drawn;
    trial_draw(number, &self->budget.limits, &drawn);
    bool extra = number >= self->budget.trials && !getenv("BRIM_TEST_TRIAL"), prepared = false;
    for (int strategy = extra ? 0 : DEFAULT; strategy < self->strategy_count; strategy++) {
        if (!is_selected(strategy) ||
            (extra && (self->served[strategy] >= self->budget.least_served ||
                       !would_serve(&drawn, strategy))))
            continue;
        if (!prepared)
            trial_prepare(&drawn, target_device(), stream);
        prepared = true;
        if (check_twice(&drawn, target_device(), strategy) && strategy != DEFAULT &&
            drawn.expected_count > 0)
            self->served[strategy]++;
    }
    if (!prepared)
        return;
    /* The CPU computes on a GPU's operands too, and with no device named Brim chooses one. */
    if (!extra && is_selected(DEFAULT) && number % 4 == 0) {
        brim_device *cpu;
        CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
        check_twice(&drawn, number % 8 == 0 ? cpu : NULL, DEFAULT);
    }
    trial_release(&drawn);
}

static void *check_trials(void *argument) {
    campaign *self = argument;
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    for (int number; (number = self->next++) <= self->last;)
        check_trial(self, number, stream);
    CHECK_OK(brim_stream_destroy(stream));
    return NULL;
}

static void run_threads(int count, void *(*body)(void *), void *argument) {
    pthread_t threads[MOST_THREADS];
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, body, argument), 0);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
}

static void every_strategy_agrees_with_the_reference(void) {
    campaign self = {.budget = device_budget(), .strategy_count = target_strategy_count()};
    CHECK(self.strategy_count <= MOST_STRATEGIES);
    const char *only = getenv("BRIM_TEST_TRIAL");
    self.next = only ? (int)strtol(only, NULL, 10) : 0;
    self.last = only ? self.next : self.budget.trials + MOST_DRAWS + 100 * self.budget.least_served;
    /* On a GPU the time goes into references and compiles, which threads share out. */
    long cores = target_is("cpu") ? 1 : sysconf(_SC_NPROCESSORS_ONLN);
    run_threads(cores < MOST_THREADS ? (int)cores : MOST_THREADS, check_trials, &self);
    for (int strategy = 0; strategy < self.strategy_count; strategy++) {
        printf("  %s served %d\n", target_strategy(strategy), self.served[strategy]);
        if (!only && is_selected(strategy) && self.served[strategy] < self.budget.least_served)
            FAIL("%s served under %d trials", target_strategy(strategy), self.budget.least_served);
    }
}

/* Calls `check`, which destroys the plan, on some trials for each strategy. Each is all on the
 * device, and its plan has run once. */
static void for_resident_trials(void (*check)(trial *, brim_plan *)) {
    budget chosen = device_budget();
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    for (int strategy = 0; strategy < target_strategy_count(); strategy++) {
        int wanted = is_selected(strategy) ? chosen.stream_trials : 0;
        for (int number = 0; wanted > 0; number++) {
            CHECK(number < MOST_DRAWS);
            trial drawn;
            trial_draw(number, &chosen.limits, &drawn);
            if ((!target_is("cpu") && !is_all_on_gpu(&drawn)) || !would_serve(&drawn, strategy))
                continue;
            trial_prepare(&drawn, target_device(), stream);
            brim_plan *plan = first_run(&drawn, target_device(), strategy);
            if (plan) {
                trial_reset(&drawn);
                check(&drawn, plan);
                wanted--;
            }
            trial_release(&drawn);
        }
    }
    CHECK_OK(brim_stream_destroy(stream));
}

typedef struct shared_plan {
    const trial *original;
    brim_plan *plan;
    atomic_int threads;
} shared_plan;

static void *run_shared_plan(void *argument) {
    shared_plan *shared = argument;
    trial own;
    budget chosen = device_budget();
    trial_draw(shared->original->number, &chosen.limits, &own);
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    /* Other data, so that a shared temporary would show. */
    own.number += (uint64_t)++shared->threads << 32;
    trial_prepare(&own, target_device(), stream);
    for (int i = 0; i < 4; i++) {
        trial_reset(&own);
        run(&own, shared->plan);
        verify(&own, shared->plan);
    }
    trial_release(&own);
    CHECK_OK(brim_stream_destroy(stream));
    return NULL;
}

static void check_threads(trial *self, brim_plan *plan) {
    /* A fresh plan, so that the threads also race to finish it. */
    char *explanation, strategy[32];
    brim_data inputs[] = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)};
    brim_run_options options = trial_run_options(self);
    CHECK_OK(brim_plan_explain(plan, inputs, trial_data(self, TRIAL_D), &options, &explanation));
    const char *line = strstr(explanation, "strategy: ");
    CHECK(line && sscanf(line, "strategy: %31s", strategy) == 1);
    free(explanation);
    brim_plan_destroy(plan);
    shared_plan shared = {.original = self};
    CHECK_OK(trial_plan(self, target_device(), strategy, &shared.plan));
    run_threads(6, run_shared_plan, &shared);
    brim_plan_destroy(shared.plan);
}

static void threads_share_one_plan(void) {
    for_resident_trials(check_threads);
}

typedef struct gate {
    sem_t opened;
    bool timed_out;
} gate;

/* Holds a stream until the call after it has returned. The timeout only ends a failing test. */
static void wait_at_gate(void *argument) {
    gate *self = argument;
    struct timespec deadline = {time(NULL) + 20, 0};
    self->timed_out = sem_timedwait(&self->opened, &deadline) != 0;
}

static void check_only_queues(trial *self, brim_plan *plan) {
    brim_device *device = target_device();
    gate held = {.timed_out = false};
    CHECK_EQUAL(sem_init(&held.opened, 0, 0), 0);
    CUcontext previous;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(DRIVER(device, cuLaunchHostFunc, self->stream->handle, wait_at_gate, &held));
    run(self, plan);
    sem_post(&held.opened);
    verify(self, plan);
    if (held.timed_out)
        trial_fail(self, plan, "the call waited for its stream");
    sem_destroy(&held.opened);
    CHECK_OK(device_leave(device, previous, BRIM_OK));

    /* Queued work outlives its plan. */
    trial_reset(self);
    run(self, plan);
    brim_plan_destroy(plan);
    verify(self, NULL);
}

static void a_device_call_only_queues(void) {
    if (target_is("cpu")) {
        printf("  skipped: the CPU has no queue\n");
        return;
    }
    for_resident_trials(check_only_queues);
}

/* Hands out and overwrites whatever the pool thinks is free, as other work would. */
static void scribble_on_free_memory(const trial *self) {
    enum { SIZES = 14 };
    brim_device *device = target_device();
    void *blocks[SIZES];
    for (int i = 0; i < SIZES; i++) {
        size_t bytes = (size_t)256 << i;
        CHECK_OK(brim_alloc(device->pool, bytes, self->stream, &blocks[i]));
        CHECK_OK(DRIVER(device, cuMemsetD8Async, (CUdeviceptr)blocks[i], 0xff, bytes,
                        self->stream->handle));
    }
    for (int i = 0; i < SIZES; i++)
        CHECK_OK(brim_free(device->pool, blocks[i], self->stream));
}

static void check_capture(trial *self, brim_plan *plan) {
    brim_device *device = target_device();
    CUstream stream = self->stream->handle;
    CUcontext previous;
    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    run(self, plan);
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream, &graph));
    CHECK_OK(DRIVER(device, cuGraphInstantiate, &executable, graph, 0));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    for (int replay = 0; replay < 3; replay++) {
        trial_reset(self);
        CHECK_OK(DRIVER(device, cuGraphLaunch, executable, stream));
        verify(self, plan);
        brim_plan_destroy(plan);
        plan = NULL;
        scribble_on_free_memory(self);
    }
    CHECK_OK(DRIVER(device, cuGraphExecDestroy, executable));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
}

static void a_captured_call_replays_without_its_plan(void) {
    if (target_is("cpu")) {
        printf("  skipped: the CPU has no graphs\n");
        return;
    }
    for_resident_trials(check_capture);
}

TEST_MAIN(TEST_CASE(every_strategy_agrees_with_the_reference), TEST_CASE(threads_share_one_plan),
          TEST_CASE(a_device_call_only_queues), TEST_CASE(a_captured_call_replays_without_its_plan))
