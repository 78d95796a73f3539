/* Leases, ownership and nesting. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(double), THREADS = 8 };

static rig r;

static brim_scope *begin(brim_scope_options options) {
    brim_scope *scope;
    options.size = sizeof options;
    options.context = r.context;
    CHECK_OK(brim_scope_begin(&options, &scope));
    return scope;
}

static const char *first_gpu(void) {
    return rig_is_simulated() ? "sim:0" : "cuda:0";
}

static void outputs_outlive_their_scope_and_context(void) {
    rig_open(&r);
    brim_statistics counts = {.size = sizeof counts};
    brim_scope *outer = begin((brim_scope_options){.device = first_gpu()});
    brim_scope *inner = begin((brim_scope_options){.parent = outer, .statistics = &counts});
    brim_buffer x = rig_ramp(&r, COUNT, 0), temporary, passed_up, result;
    void *pointer;
    CHECK(brim_scope_device(inner) == r.devices[0]);
    CHECK_OK(brim_scope_buffer(inner, BYTES, &temporary));
    CHECK_OK(brim_scope_buffer(inner, BYTES, &passed_up));
    CHECK_OK(brim_scope_output(inner, passed_up));
    CHECK_OK(rig_apply(&r, 0, brim_scope_stream(inner), temporary, x, 2, 0));
    CHECK_OK(rig_apply(&r, 0, brim_scope_stream(inner), passed_up, temporary, 1, 1));
    CHECK_OK(brim_buffer_acquire(temporary, BRIM_WRITE, brim_scope_stream(inner), &pointer));
    CHECK_ERROR(brim_scope_end(outer, BRIM_OK), BRIM_ERROR_ARGUMENT, "nested");
    CHECK_OK(brim_scope_end(inner, BRIM_OK));
    CHECK(counts.uploaded == BYTES && counts.downloaded == BYTES);
    CHECK_ERROR(brim_buffer_demote(temporary), BRIM_ERROR_ARGUMENT, "scope ended");

    CHECK_OK(brim_scope_buffer(outer, BYTES, &result));
    CHECK_OK(brim_scope_output(outer, result));
    CHECK_OK(rig_apply(&r, 0, brim_scope_stream(outer), result, passed_up, 3, 0));
    CHECK_OK(brim_scope_end(outer, BRIM_OK));
    CHECK_ERROR(brim_buffer_demote(passed_up), BRIM_ERROR_ARGUMENT, "scope ended");
    CHECK(state_of(result).current_on_host);

    brim_context *other;
    CHECK_OK(brim_context_create(&other));
    CHECK_OK(brim_buffer_move(result, other));
    CHECK_ERROR(brim_buffer_prefetch(result, r.devices[0]), BRIM_ERROR_ARGUMENT, "another context");
    rig_close(&r);
    expect_ramp(result, 3, 6);
    CHECK_OK(brim_context_destroy(other));
}

static void failed_work_keeps_its_error(void) {
    rig_open(&r);
    brim_scope *scope = begin((brim_scope_options){.device = first_gpu(), .exclusive = true});
    brim_buffer temporary, result = rig_ramp(&r, COUNT, 0);
    CHECK_OK(brim_scope_buffer(scope, BYTES / 2, &temporary));
    CHECK_OK(brim_scope_output(scope, result));
    CHECK_OK(rig_apply(&r, 0, brim_scope_stream(scope), result, result, 2, 0));
    brim_status work = brim_buffer_copy(temporary, result, false);
    CHECK_ERROR(brim_scope_end(scope, work), BRIM_ERROR_SHAPE, "cannot be copied");
    CHECK(state_of(result).current_on_host);
    CHECK_ERROR(brim_buffer_demote(temporary), BRIM_ERROR_ARGUMENT, "is gone");
    CHECK_OK(brim_scope_end(begin((brim_scope_options){.device = first_gpu()}), BRIM_OK));
    rig_close(&r);
}

static void a_thread_does_not_wait_for_its_own_lease(void) {
    rig_open(&r);
    brim_thread_set_device(r.devices[0]);
    brim_scope *held = begin((brim_scope_options){.device = first_gpu(), .exclusive = true});
    brim_scope *refused;
    brim_scope_options same = {sizeof same, r.context, .device = first_gpu()};
    CHECK_ERROR(brim_scope_begin(&same, &refused), BRIM_ERROR_ARGUMENT, first_gpu(), "this thread");
    CHECK_OK(brim_scope_end(begin((brim_scope_options){.parent = held}), BRIM_OK));
    for (int i = 0; i < r.device_count && r.device_count > 1; i++) {
        brim_scope *scope = begin((brim_scope_options){.device = test_device_name()});
        CHECK(brim_scope_device(scope) != r.devices[0]);
        CHECK_OK(brim_scope_end(scope, BRIM_OK));
    }
    CHECK_OK(brim_scope_end(held, BRIM_OK));
    brim_thread_set_device(NULL);
    rig_close(&r);
}

static atomic_int inside;

static void *take_turns(void *data) {
    bool exclusive = *(bool *)data;
    for (int i = 0; i < 50; i++) {
        brim_scope *scope =
            begin((brim_scope_options){.device = first_gpu(), .exclusive = exclusive});
        int weight = exclusive ? THREADS : 1, before = atomic_fetch_add(&inside, weight);
        CHECK(before + weight <= THREADS);
        sched_yield();
        inside -= weight;
        CHECK_OK(brim_scope_end(scope, BRIM_OK));
    }
    return NULL;
}

static void an_exclusive_lease_is_alone(void) {
    rig_open(&r);
    pthread_t threads[THREADS];
    bool exclusive[2] = {false, true};
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, take_turns, &exclusive[i % 2]), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    rig_close(&r);
}

static pthread_barrier_t meeting;

static void *keep_the_cpu(void *unused) {
    brim_scope *scope = begin((brim_scope_options){.device = "cpu", .exclusive = true});
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    return unused;
}

static void a_forked_child_does_not_wait_for_a_thread_that_it_lacks(void) {
    enum { HANG_SECONDS = 60 };
    rig_open(&r);
    pthread_t keeper;
    pthread_barrier_init(&meeting, NULL, 2);
    CHECK_EQUAL(pthread_create(&keeper, NULL, keep_the_cpu, NULL), 0);
    pthread_barrier_wait(&meeting);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        CHECK_OK(brim_scope_end(begin((brim_scope_options){.device = "cpu"}), BRIM_OK));
        _exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    pthread_barrier_wait(&meeting);
    CHECK_EQUAL(pthread_join(keeper, NULL), 0);
    pthread_barrier_destroy(&meeting);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(outputs_outlive_their_scope_and_context),
          TEST_CASE(failed_work_keeps_its_error),
          TEST_CASE(a_thread_does_not_wait_for_its_own_lease),
          TEST_CASE(an_exclusive_lease_is_alone),
          TEST_CASE(a_forked_child_does_not_wait_for_a_thread_that_it_lacks))
