/* What a failing driver and a lost device do to buffers and scopes. */
#include "fixture.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(double) };
enum { INVALID_VALUE = 1, ILLEGAL_ADDRESS = 700 };

static brim_scope *begin_with_output(rig *r, brim_buffer *output, brim_buffer *temporary) {
    brim_scope *scope;
    brim_scope_options options = {sizeof options, r->context, .device = "sim:0", .exclusive = true};
    CHECK_OK(brim_scope_begin(&options, &scope));
    *output = rig_ramp(r, COUNT, 0);
    CHECK_OK(brim_scope_output(scope, *output));
    CHECK_OK(brim_scope_buffer(scope, BYTES, temporary));
    CHECK_OK(rig_apply(r, 0, brim_scope_stream(scope), *output, *output, 2, 0));
    return scope;
}

static void clean_up_errors_say_what_they_are(void) {
    rig r;
    rig_open(&r);
    brim_buffer output, temporary;
    brim_scope *scope = begin_with_output(&r, &output, &temporary);
    CHECK_OK(brim_sim_fail("cuMemcpyAsync", 1, INVALID_VALUE, false));
    CHECK_ERROR(brim_scope_end(scope, BRIM_OK), BRIM_ERROR_DRIVER, "work succeeded",
                "cuMemcpyAsync");
    CHECK_EQUAL(brim_last_driver_error(), INVALID_VALUE);
    CHECK_ERROR(brim_buffer_demote(temporary), BRIM_ERROR_ARGUMENT, "is gone");
    expect_ramp(output, 0, 2);

    scope = begin_with_output(&r, &output, &temporary);
    CHECK_OK(brim_sim_fail("cuMemcpyAsync", 1, INVALID_VALUE, false));
    CHECK_ERROR(brim_scope_end(scope, brim_buffer_release(output, NULL)), BRIM_ERROR_ARGUMENT,
                "not held", "while cleaning up", "cuMemcpyAsync");
    rig_close(&r);
}

static void a_lost_output_is_never_stale(void) {
    rig r;
    rig_open(&r);
    brim_buffer output, temporary, input = rig_ramp(&r, COUNT, 5);
    void *pointer;
    brim_scope *scope = begin_with_output(&r, &output, &temporary);
    CHECK_OK(rig_apply(&r, 0, brim_scope_stream(scope), temporary, input, 1, 0));
    brim_buffer held = rig_ramp(&r, COUNT, 0);
    CHECK_OK(brim_scope_output(scope, held));
    CHECK_OK(brim_buffer_acquire(held, BRIM_READ_WRITE, brim_scope_stream(scope), &pointer));
    CHECK_OK(brim_sim_fail("cuStreamSynchronize", 1, ILLEGAL_ADDRESS, false));
    CHECK_ERROR(brim_scope_end(scope, BRIM_OK), BRIM_ERROR_DEVICE_LOST, "cuStreamSynchronize");
    CHECK(!strstr(brim_last_error(), "succeeded"));
    CHECK_ERROR(brim_buffer_demote(temporary), BRIM_ERROR_ARGUMENT, "is gone");
    CHECK_ERROR(brim_buffer_acquire(output, BRIM_READ, NULL, &pointer), BRIM_ERROR_DEVICE_LOST,
                "lost with sim:0");
    CHECK_ERROR(brim_buffer_prefetch(output, r.devices[1]), BRIM_ERROR_DEVICE_LOST, "lost with");
    CHECK_ERROR(brim_buffer_prefetch(held, r.cpu), BRIM_ERROR_DEVICE_LOST, "lost with");
    expect_ramp(input, 5, 1);
    CHECK_OK(rig_apply(&r, 1, NULL, output, input, 1, 1));
    expect_ramp(output, 6, 1);

    brim_thread_set_device(r.devices[0]);
    CHECK_OK(brim_scope_begin(
        &(brim_scope_options){sizeof(brim_scope_options), r.context, .device = "sim"}, &scope));
    CHECK(brim_scope_device(scope) == r.devices[1]);
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    rig_close(&r);
}

static void a_forked_child_leaves_the_spill_file_alone(void) {
    rig r = {0};
    CHECK_OK(brim_context_create(&r.context));
    CHECK_OK(brim_context_set_host_limit(r.context, BYTES, "."));
    brim_buffer spilled = rig_ramp(&r, COUNT, 1), resident = rig_ramp(&r, COUNT, 2);
    CHECK(!state_of(spilled).current_on_host);
    pid_t child = fork();
    if (child == 0) {
        CHECK_ERROR(brim_buffer_acquire(spilled, BRIM_READ, NULL, &(void *){NULL}),
                    BRIM_ERROR_FORKED, "new context");
        expect_ramp(resident, 2, 1);
        CHECK_OK(brim_context_destroy(r.context));
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    expect_ramp(spilled, 1, 1);
    CHECK_OK(brim_context_destroy(r.context));
}

static pthread_barrier_t meeting;

static brim_status linger(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)data, (void)bytes, (void)stream, (void)freed;
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return BRIM_OK;
}

/* An acquisition in a new context, which asks the reclaimer on each of its two attempts. */
static void run_out(brim_reclaimer reclaim) {
    brim_context *context;
    brim_device *cpu;
    brim_buffer buffer;
    CHECK_OK(brim_context_create(&context));
    CHECK_OK(brim_device_get(context, "cpu", &cpu));
    CHECK_OK(brim_pool_set_limit(brim_device_pool(cpu), 4ul * MIB));
    CHECK_OK(brim_alloc(brim_device_pool(cpu), 3ul * MIB, NULL, &(void *){NULL}));
    if (reclaim)
        CHECK_OK(brim_pool_add_reclaimer(brim_device_pool(cpu), reclaim, NULL, 0));
    CHECK_OK(brim_buffer_create(context, 2ul * MIB, &buffer));
    CHECK_ERROR(brim_buffer_acquire(buffer, BRIM_READ, NULL, &(void *){NULL}),
                BRIM_ERROR_OUT_OF_MEMORY, "limit");
    CHECK_OK(brim_context_destroy(context));
}

static void *run_out_slowly(void *unused) {
    run_out(linger);
    return unused;
}

static void a_forked_child_does_not_wait_for_its_parents_calls(void) {
    enum { HANG_SECONDS = 60 };
    alarm(2 * HANG_SECONDS);
    pthread_t other;
    pthread_barrier_init(&meeting, NULL, 2);
    CHECK_EQUAL(pthread_create(&other, NULL, run_out_slowly, NULL), 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        pthread_barrier_wait(&meeting);
        pid_t child = fork();
        if (child == 0) {
            alarm(HANG_SECONDS);
            run_out(NULL);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        pthread_barrier_wait(&meeting);
    }
    CHECK_EQUAL(pthread_join(other, NULL), 0);
    pthread_barrier_destroy(&meeting);
    alarm(0);
}

TEST_MAIN(TEST_CASE(a_forked_child_does_not_wait_for_its_parents_calls),
          TEST_CASE(a_forked_child_leaves_the_spill_file_alone),
          TEST_CASE(clean_up_errors_say_what_they_are), TEST_CASE(a_lost_output_is_never_stale))
