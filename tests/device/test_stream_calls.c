/* Asking whether work is done, filling memory, and graphs. */
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>
#include <string.h>

enum { BYTES = 4096, GUARD = 0x5A };

static brim_device *device;
static brim_stream *stream;
static unsigned char *memory;

static bool is_on(const char *kind) {
    return strcmp(test_device_name(), kind) == 0;
}

static void set_up(void) {
    CHECK_OK(brim_device_get(NULL, test_device_name(), &device));
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(brim_alloc(brim_device_pool(device), BYTES, stream, (void **)&memory));
}

static void tear_down(void) {
    CHECK_OK(brim_free(brim_device_pool(device), memory, stream));
    CHECK_OK(brim_stream_destroy(stream));
}

static void download(unsigned char *to) {
    CHECK_OK(brim_copy(to, memory, BYTES, stream));
    CHECK_OK(brim_stream_synchronize(stream));
}

static void a_fill_writes_its_values_and_nothing_else(void) {
    set_up();
    test_random random = test_random_start(0);
    for (int round = 0; round < 100; round++) {
        unsigned char value[16], found[BYTES];
        size_t size = test_random_between(&random, 1, sizeof value);
        size_t start = test_random_between(&random, 0, 40);
        size_t count = test_random_between(&random, 0, 250);
        bool is_uniform = test_random_chance(&random, 0.2);
        for (size_t i = 0; i < size; i++)
            value[i] = is_uniform ? (unsigned char)round : (unsigned char)test_random_bits(&random);
        CHECK_OK(brim_fill(memory, BYTES, &(unsigned char){GUARD}, 1, stream));
        CHECK_OK(brim_fill(memory + start, count, value, size, stream));
        download(found);
        for (size_t i = 0; i < BYTES; i++)
            CHECK_EQUAL(found[i], i - start < count * size ? value[(i - start) % size] : GUARD);
    }
    int on_host = 0;
    CHECK_ERROR(brim_fill(memory, 1, memory, 17, stream), BRIM_ERROR_ARGUMENT, "17 bytes");
    CHECK_ERROR(brim_fill(memory, SIZE_MAX, &on_host, 4, stream), BRIM_ERROR_TOO_LARGE,
                "overflows");
    if (!is_on("cpu"))
        CHECK_ERROR(brim_fill(&on_host, 1, &on_host, 4, stream), BRIM_ERROR_ARGUMENT, "on cpu");
    tear_down();
}

static void queries_say_whether_work_is_done(void) {
    set_up();
    brim_event *event;
    bool stream_is_done, event_is_done;
    CHECK_OK(brim_event_create(device, &event));
    CHECK_ERROR(brim_event_query(event, &event_is_done), BRIM_ERROR_ARGUMENT, "recorded");
    CHECK_ERROR(brim_event_synchronize(event), BRIM_ERROR_ARGUMENT, "recorded");
    brim_sim_stall(true);
    CHECK_OK(brim_fill(memory, BYTES, "x", 1, stream));
    CHECK_OK(brim_event_record(event, stream));
    CHECK_OK(brim_stream_query(stream, &stream_is_done));
    CHECK_OK(brim_event_query(event, &event_is_done));
    CHECK(!is_on("sim") || (!stream_is_done && !event_is_done));
    CHECK_OK(brim_event_synchronize(event));
    CHECK_OK(brim_event_query(event, &event_is_done));
    CHECK_OK(brim_stream_query(stream, &stream_is_done));
    CHECK(stream_is_done && event_is_done);
    brim_sim_stall(false);
    CHECK_OK(brim_event_destroy(event));
    tear_down();
}

static void a_graph_runs_at_each_launch_and_not_before(void) {
    set_up();
    brim_graph *graph;
    if (is_on("cpu")) {
        CHECK_ERROR(brim_capture_begin(stream), BRIM_ERROR_UNSUPPORTED, "no graphs");
        tear_down();
        return;
    }
    double *numbers = (double *)memory, found[BYTES / sizeof(double)];
    brim_layout square = {BRIM_F64, 2, (int64_t[]){2, 2}, NULL};
    brim_tensor ones = {square, {.pointer = numbers}}, total = {square, {.pointer = numbers + 4}};
    brim_tensor inputs[] = {ones, ones, ones};
    brim_run_options add = {sizeof add, .beta = &(brim_scalar){1, 0}, .stream = stream};
    CHECK_ERROR(brim_capture_end(stream, &graph), BRIM_ERROR_ARGUMENT, "not being captured");
    CHECK_ERROR(brim_capture_begin(brim_stream_default(device)), BRIM_ERROR_UNSUPPORTED, "default");
    CHECK_OK(brim_fill(numbers, 8, &(double){1}, sizeof *numbers, stream));
    CHECK_OK(brim_capture_begin(stream));
    CHECK_ERROR(brim_capture_begin(stream), BRIM_ERROR_ARGUMENT, "already");
    CHECK_OK(brim_einsum("ij,jk,kl->il", 3, inputs, &total, NULL, &add));
    CHECK_OK(brim_capture_end(stream, &graph));
    for (int launches = 0; launches < 3; launches++) {
        download((unsigned char *)found);
        CHECK(found[4] == 1 + 4 * launches && found[7] == found[4]);
        CHECK_OK(brim_graph_launch(graph, stream));
    }
    CHECK_OK(brim_graph_destroy(graph));
    download((unsigned char *)found);
    CHECK(found[4] == 13);
    tear_down();
}

TEST_MAIN(TEST_CASE(a_fill_writes_its_values_and_nothing_else),
          TEST_CASE(queries_say_whether_work_is_done),
          TEST_CASE(a_graph_runs_at_each_launch_and_not_before))
