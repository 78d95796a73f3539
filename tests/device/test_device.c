/* Devices, streams, events and copies, alike on every kind of device. */
#include "runtime/context.h"
#include "support/check.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static brim_device *open_device(brim_context *context) {
    brim_device *device;
    CHECK_OK(brim_device_get(context, test_device_name(), &device));
    return device;
}

static void names_find_one_device(void) {
    brim_device *device = open_device(NULL), *again;
    brim_device_info info = {.size = sizeof info};
    CHECK_OK(brim_device_query(device, &info));
    CHECK(strncmp(info.name, test_device_name(), strlen(test_device_name())) == 0);
    CHECK(info.model[0] && info.memory > 0 && info.processors > 0);
    CHECK_EQUAL(info.architecture >= 75, device_is_gpu(device));
    CHECK_OK(brim_device_get(NULL, info.name, &again));
    CHECK(again == device);

    char *description;
    CHECK_OK(brim_device_describe(device, &description));
    CHECK(strstr(description, device_is_gpu(device) ? "compiler: " : "instructions: "));
    free(description);
}

static void bad_names_are_refused(void) {
    const char *names[] = {"",       "gpu",     "cuda:", "cuda:-1", "sim:1x",
                           "sim: 1", "cudafoo", "cpu:0", "SIM",     "sim:4294967296"};
    brim_device *device = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        CHECK_ERROR(brim_device_get(NULL, names[i], &device), BRIM_ERROR_ARGUMENT, names[i],
                    "cuda:N");
    int count;
    CHECK_ERROR(brim_device_count(NULL, "tpu", &count), BRIM_ERROR_ARGUMENT, "tpu");
    CHECK_OK(brim_device_count(NULL, test_device_name(), &count));
    CHECK(count >= 1);
    if (device_is_gpu(open_device(NULL))) {
        char name[32];
        snprintf(name, sizeof name, "%s:%d", test_device_name(), count);
        CHECK_ERROR(brim_device_get(NULL, name, &device), BRIM_ERROR_UNAVAILABLE, name);
    }
    CHECK(device == NULL);
}

static void the_environment_names_the_default(void) {
    brim_context *context;
    brim_device *device;
    CHECK_OK(brim_context_create(&context));
    setenv("BRIM_DEVICE", "nonsense", 1);
    CHECK_ERROR(brim_device_get(context, NULL, &device), BRIM_ERROR_ARGUMENT, "BRIM_DEVICE",
                "nonsense");
    setenv("BRIM_DEVICE", test_device_name(), 1);
    CHECK_OK(brim_device_get(context, NULL, &device));
    CHECK(device == open_device(context) && device != open_device(NULL));
    unsetenv("BRIM_DEVICE");
    CHECK_OK(brim_context_destroy(context));
}

static void an_event_orders_two_streams(void) {
    enum { WORDS = 1 << 16, BYTES = WORDS * sizeof(uint64_t) };
    brim_device *device = open_device(NULL);
    brim_pool *pool = brim_device_pool(device), *pinned = brim_device_pinned_pool(device);
    brim_stream *up, *down;
    brim_event *start, *uploaded;
    uint64_t *sent, *received, *middle;
    CHECK_OK(brim_stream_create(device, &up));
    CHECK_OK(brim_stream_create(device, &down));
    CHECK_OK(brim_event_create(device, &start));
    CHECK_OK(brim_event_create(device, &uploaded));
    CHECK_OK(brim_alloc(pinned, BYTES, up, (void **)&sent));
    CHECK_OK(brim_alloc(pinned, BYTES, down, (void **)&received));
    CHECK_OK(brim_alloc(pool, BYTES, up, (void **)&middle));
    test_random random = test_random_start(0);
    for (int i = 0; i < WORDS; i++)
        sent[i] = test_random_bits(&random);

    double seconds = -1;
    CHECK_ERROR(brim_stream_wait(down, uploaded), BRIM_ERROR_ARGUMENT, "not been recorded");
    CHECK_OK(brim_event_record(start, up));
    CHECK_ERROR(brim_event_elapsed(start, uploaded, &seconds), BRIM_ERROR_ARGUMENT, "end event");
    CHECK_OK(brim_copy(middle, sent, BYTES, up));
    CHECK_OK(brim_event_record(uploaded, up));
    CHECK_OK(brim_stream_wait(down, uploaded));
    CHECK_OK(brim_copy(received, middle, BYTES, down));
    CHECK_OK(brim_stream_synchronize(down));
    CHECK(memcmp(sent, received, BYTES) == 0);
    CHECK_OK(brim_event_elapsed(start, uploaded, &seconds));
    CHECK(seconds >= 0);

    CHECK_OK(brim_free(pool, middle, down));
    CHECK_OK(brim_free(pinned, received, down));
    CHECK_OK(brim_free(pinned, sent, up));
    CHECK_OK(brim_event_destroy(start));
    CHECK_OK(brim_event_destroy(uploaded));
    CHECK_OK(brim_stream_destroy(up));
    CHECK_OK(brim_stream_destroy(down));
}

static void bad_copies_are_refused(void) {
    brim_device *device = open_device(NULL), *cpu;
    brim_stream *stream = brim_stream_default(device);
    char bytes[16] = {0};
    CHECK_OK(brim_copy(NULL, NULL, 0, stream));
    CHECK_ERROR(brim_copy(NULL, bytes, 8, stream), BRIM_ERROR_ARGUMENT, "destination", "8 bytes");
    CHECK_ERROR(brim_copy(bytes, bytes + 8, 8, NULL), BRIM_ERROR_ARGUMENT, "stream");
    CHECK_ERROR(brim_copy(bytes, bytes + 7, 8, stream), BRIM_ERROR_OVERLAP, "overlaps");
    CHECK_ERROR(brim_copy(bytes + 7, bytes, 8, stream), BRIM_ERROR_OVERLAP, "overlaps");
    CHECK_ERROR(brim_stream_destroy(stream), BRIM_ERROR_ARGUMENT, "default stream");
    if (!device_is_gpu(device))
        return;
    void *on_gpu;
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    CHECK_OK(brim_alloc(brim_device_pool(device), 8, NULL, &on_gpu));
    CHECK_ERROR(brim_copy(bytes, on_gpu, 8, brim_stream_default(cpu)), BRIM_ERROR_ARGUMENT,
                "source", device->name);
    CHECK_OK(brim_free(brim_device_pool(device), on_gpu, NULL));
}

/* The memory is another context's, so the look-up has to open the device. */
static void pointers_are_located(void) {
    brim_device *owner = open_device(NULL), *found;
    brim_context *context;
    device_set *devices;
    char *own, *pinned;
    CHECK_OK(brim_context_create(&context));
    CHECK_OK(context_devices(context, &devices));
    CHECK_OK(brim_alloc(brim_device_pool(owner), 1000, NULL, (void **)&own));
    CHECK_OK(brim_alloc(brim_device_pinned_pool(owner), 1000, NULL, (void **)&pinned));
    const void *on_host[] = {pinned + 1, &found, context, NULL};
    for (int i = 0; i < 4; i++) {
        CHECK_OK(device_set_locate(devices, on_host[i], &found));
        CHECK(found == device_set_cpu(devices));
    }
    CHECK_OK(device_set_locate(devices, own + 999, &found));
    CHECK(found == open_device(context));
    CHECK_OK(brim_context_destroy(context));
    CHECK_OK(brim_free(brim_device_pool(owner), own, NULL));
    CHECK_OK(brim_free(brim_device_pinned_pool(owner), pinned, NULL));
}

static void a_wrapped_stream_stays_the_callers(void) {
    brim_device *device = open_device(NULL);
    brim_stream *original, *wrapped;
    CHECK_OK(brim_stream_create(device, &original));
    CHECK_OK(brim_stream_wrap(device, brim_stream_handle(original), &wrapped));
    CHECK(wrapped->id == original->id);
    CHECK_EQUAL(original->id != device->default_stream.id, device_is_gpu(device));
    CHECK_OK(brim_stream_destroy(wrapped));
    CHECK_OK(brim_stream_synchronize(original));
    CHECK_OK(brim_stream_destroy(original));
    CHECK_ERROR(brim_stream_wrap(device, CU_STREAM_PER_THREAD, &wrapped),
                device_is_gpu(device) ? BRIM_ERROR_UNSUPPORTED : BRIM_ERROR_ARGUMENT, "stream");
}

static void *open_and_use(void *context) {
    brim_device *device = open_device(context);
    brim_stream *stream;
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(brim_stream_synchronize(stream));
    CHECK_OK(brim_stream_destroy(stream));
    CUcontext current = NULL;
    if (device_is_gpu(device))
        CHECK_OK(DRIVER(device, cuCtxGetCurrent, &current));
    CHECK(current == NULL);
    return device;
}

static void threads_open_one_device_and_keep_no_context(void) {
    enum { THREADS = 4 };
    brim_context *context;
    pthread_t threads[THREADS];
    CHECK_OK(brim_context_create(&context));
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, open_and_use, context), 0);
    for (int i = 0; i < THREADS; i++) {
        void *device;
        pthread_join(threads[i], &device);
        CHECK(device == open_device(context));
    }
    CHECK_OK(brim_context_destroy(context));
}

/* A device is opened during the capture too. The CPU has no captures. */
static void a_capture_survives_wrapping_its_stream(void) {
    brim_device *device = open_device(NULL);
    if (!device_is_gpu(device))
        return;
    brim_context *context;
    brim_stream *stream, *wrapped;
    CUcontext previous;
    CUgraph graph;
    CHECK_OK(brim_context_create(&context));
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(brim_stream_wrap(open_device(context), stream->handle, &wrapped));
    CHECK(wrapped->id == STREAM_ID_UNKNOWN);
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream->handle, &graph));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    CHECK_OK(brim_stream_destroy(wrapped));
    CHECK_OK(brim_stream_destroy(stream));
    CHECK_OK(brim_context_destroy(context));
}

TEST_MAIN(TEST_CASE(names_find_one_device), TEST_CASE(bad_names_are_refused),
          TEST_CASE(the_environment_names_the_default), TEST_CASE(an_event_orders_two_streams),
          TEST_CASE(bad_copies_are_refused), TEST_CASE(pointers_are_located),
          TEST_CASE(a_wrapped_stream_stays_the_callers),
          TEST_CASE(threads_open_one_device_and_keep_no_context),
          TEST_CASE(a_capture_survives_wrapping_its_stream))
