/* What only the simulator can stage: a driver that fails, and a second device. */
#include "runtime/context.h"
#include "support/check.h"

#include "base/error.h"

#include <brim.h>
#include <brim/sim.h>

static const char SOURCE[] = "__global__ void clear(float *x) { if (x) *x = 0; }";

typedef struct session {
    brim_context *context;
    brim_device *device;
    brim_stream *stream;
    brim_event *event;
    brim_kernel *kernel;
} session;

static brim_status use(session *s) {
    brim_kernel_options options = {sizeof options, .signature = "float *x"};
    brim_arg null = brim_arg_pointer(BRIM_ARG_F32, NULL);
    TRY(brim_context_create(&s->context));
    TRY(brim_device_get(s->context, "sim", &s->device));
    TRY(brim_stream_create(s->device, &s->stream));
    TRY(brim_event_create(s->device, &s->event));
    TRY(brim_kernel_create(s->device, SOURCE, "clear", &options, &s->kernel));
    TRY(brim_forall(s->kernel, 1, 1, &null, s->stream));
    TRY(brim_event_record(s->event, s->stream));
    return brim_stream_synchronize(s->stream);
}

static brim_status end(session *s) {
    brim_status status = brim_kernel_destroy(s->kernel);
    CLEAN_UP(status, brim_event_destroy(s->event));
    CLEAN_UP(status, brim_stream_destroy(s->stream));
    CLEAN_UP(status, brim_context_destroy(s->context));
    return status;
}

static int64_t live_objects(void) {
    brim_sim_resources live = {.size = sizeof live};
    CHECK_OK(brim_sim_live(&live));
    return live.total;
}

static void a_second_device_is_kept_apart(void) {
    session s = {0};
    brim_device *other;
    brim_stream *wrapped;
    CUcontext previous, current;
    CHECK_OK(use(&s));
    CHECK_OK(brim_device_get(s.context, "sim:1", &other));
    brim_stream *other_stream = brim_stream_default(other);
    CHECK_ERROR(brim_stream_wrap(other, s.stream->handle, &wrapped), BRIM_ERROR_ARGUMENT,
                "another device", "sim:1");
    CHECK_ERROR(brim_event_record(s.event, other_stream), BRIM_ERROR_ARGUMENT, "sim:0", "sim:1");
    CHECK_ERROR(brim_forall(s.kernel, 1, 0, NULL, other_stream), BRIM_ERROR_ARGUMENT, "sim:0",
                "sim:1");
    CHECK_OK(brim_stream_wait(other_stream, s.event));

    CHECK_OK(device_enter(other, &previous));
    CHECK_OK(brim_stream_synchronize(s.stream));
    CHECK_OK(DRIVER(other, cuCtxGetCurrent, &current));
    CHECK(current == other->context);
    CHECK_OK(device_leave(other, previous, BRIM_OK));
    CHECK_OK(end(&s));
    CHECK_EQUAL(live_objects(), 0);
}

static void a_fatal_fault_sticks_to_its_device_alone(void) {
    session s = {0};
    brim_device *other, *cpu;
    CHECK_OK(use(&s));
    CHECK_OK(brim_device_get(s.context, "sim:1", &other));
    CHECK_OK(brim_device_get(s.context, "cpu", &cpu));
    CHECK_OK(brim_sim_fail("cuStreamSynchronize", 1, CUDA_ERROR_ILLEGAL_ADDRESS, false));
    CHECK_ERROR(brim_stream_synchronize(s.stream), BRIM_ERROR_DEVICE_LOST, "sim:0", "700");
    CHECK_ERROR(brim_event_record(s.event, s.stream), BRIM_ERROR_DEVICE_LOST, "700");
    CHECK_EQUAL(brim_last_driver_error(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_OK(brim_device_synchronize(other));

    int from = 7, to = 0;
    CHECK_OK(brim_sim_fail("cuPointerGetAttributes", 1, CUDA_ERROR_ILLEGAL_ADDRESS, true));
    CHECK_OK(brim_copy(&to, &from, sizeof to, brim_stream_default(cpu)));
    CHECK_EQUAL(to, 7);
    brim_sim_stop_failing();
    brim_status status = end(&s);
    CHECK(status == BRIM_OK || status == BRIM_ERROR_DEVICE_LOST);
    CHECK_EQUAL(live_objects(), 0);
}

static void a_failed_start_says_why(void) {
    int count = -1;
    CHECK_OK(brim_sim_fail("cuInit", 1, CUDA_ERROR_NOT_INITIALIZED, false));
    CHECK_ERROR(brim_device_count(NULL, "sim", &count), BRIM_ERROR_FORKED, "spawn");
    CHECK_OK(brim_sim_fail("cuInit", 1, CUDA_ERROR_NO_DEVICE, false));
    CHECK_ERROR(brim_device_count(NULL, "sim", &count), BRIM_ERROR_UNAVAILABLE, "NO_DEVICE");
    CHECK_EQUAL(count, 0);
    CHECK_OK(brim_device_count(NULL, "sim", &count));
    CHECK_EQUAL(count, 2);
}

/* Last, since what the driver would not release stays. */
static void a_driver_that_has_shut_down_gives_a_quiet_exit(void) {
    session s = {0};
    void *memory;
    CHECK_OK(use(&s));
    CHECK_OK(brim_alloc(brim_device_pool(s.device), 100, s.stream, &memory));
    CHECK_OK(brim_sim_fail(NULL, 1, CUDA_ERROR_DEINITIALIZED, true));
    CHECK_OK(end(&s));
    CHECK(brim_sim_stop_failing() > 0);
}

TEST_MAIN(TEST_CASE(a_second_device_is_kept_apart),
          TEST_CASE(a_fatal_fault_sticks_to_its_device_alone), TEST_CASE(a_failed_start_says_why),
          TEST_CASE(a_driver_that_has_shut_down_gives_a_quiet_exit))
