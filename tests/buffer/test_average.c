/* Average-and-propagate. */
#include "fixture.h"

#include <pthread.h>

enum { THREADS = 16, COUNT = 256, BYTES = COUNT * sizeof(double) };

static rig r;
static const int64_t EXTENT = COUNT;
static brim_tensor tensors[THREADS];

static void *fill(void *data) {
    brim_tensor *tensor = data;
    brim_scope_options options = {sizeof options, r.context, .device = test_device_name()};
    brim_scope *scope;
    CHECK_OK(brim_scope_begin(&options, &scope));
    *tensor = (brim_tensor){.layout = {BRIM_F64, 1, &EXTENT, NULL}};
    CHECK_OK(brim_buffer_create(r.context, BYTES, &tensor->data.buffer));
    int device = 0;
    while (device + 1 < r.device_count && r.devices[device] != brim_scope_device(scope))
        device++;
    CHECK_OK(brim_scope_end(
        scope, rig_launch(&r, device, NULL, tensor, tensor, 0, (double)(tensor - tensors))));
    return NULL;
}

static void sixteen_threads_meet_in_the_middle(void) {
    rig_open(&r);
    pthread_t threads[THREADS];
    for (int i = 0; i < r.device_count; i++)
        rig_kernel(&r, i);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, fill, &tensors[i]), 0);
    uint64_t used = 0;
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
        used |= state_of(tensors[i].data.buffer).current_gpus;
    }
    CHECK_EQUAL(used, (1 << r.device_count) - 1);
    brim_tensor output = {tensors[0].layout, {.buffer = rig_ramp(&r, COUNT, 0)}};
    CHECK_OK(brim_average(r.context, THREADS, tensors, &output));
    for (int i = 0; i < THREADS; i++)
        expect_ramp(tensors[i].data.buffer, 7.5, 0);
    expect_ramp(output.data.buffer, 7.5, 0);
    rig_close(&r);
}

static void tensors_may_differ_in_all_but_extents(void) {
    rig_open(&r);
    float singles[COUNT];
    double *on_gpu, doubles[COUNT];
    brim_stream *stream = brim_stream_default(r.devices[0]);
    for (int i = 0; i < COUNT; i++) {
        singles[COUNT - 1 - i] = (float)i;
        doubles[i] = 3 * i + 4;
    }
    CHECK_OK(brim_alloc(brim_device_pool(r.devices[0]), BYTES, NULL, (void **)&on_gpu));
    CHECK_OK(brim_copy(on_gpu, doubles, BYTES, stream));
    brim_tensor pair[] = {
        {{BRIM_F32, 1, &EXTENT, (int64_t[]){-1}}, {.pointer = &singles[COUNT - 1]}},
        {{BRIM_F64, 1, &EXTENT, NULL}, {.pointer = on_gpu}}};
    brim_tensor output = {{BRIM_F64, 1, (int64_t[]){3}, NULL}, {.buffer = rig_ramp(&r, 3, 0)}};
    CHECK_ERROR(brim_average(r.context, 2, pair, &output), BRIM_ERROR_SHAPE, "output", "extent 3");
    output.layout.extents = &EXTENT;
    CHECK_ERROR(brim_average(r.context, 2, pair, &output), BRIM_ERROR_ARGUMENT, "24 bytes");
    CHECK_ERROR(brim_average(r.context, 0, pair, NULL), BRIM_ERROR_ARGUMENT, "count is 0");
    CHECK(singles[COUNT - 1] == 0);

    CHECK_OK(brim_average(r.context, 2, pair, NULL));
    CHECK_OK(brim_copy(doubles, on_gpu, BYTES, stream));
    CHECK_OK(brim_stream_synchronize(stream));
    for (int i = 0; i < COUNT; i++)
        CHECK(doubles[i] == 2 * i + 2 && singles[COUNT - 1 - i] == doubles[i]);
    rig_close(&r);
}

static void a_held_buffer_is_refused_before_any_is_written(void) {
    rig_open(&r);
    brim_layout vector = {BRIM_F64, 1, &EXTENT, NULL};
    brim_tensor pair[] = {{vector, {.buffer = rig_ramp(&r, COUNT, 0)}},
                          {vector, {.buffer = rig_ramp(&r, COUNT, 10)}}};
    void *held;
    CHECK_OK(brim_buffer_acquire(pair[0].data.buffer, BRIM_READ, NULL, &held));
    CHECK_ERROR(brim_average(r.context, 2, pair, NULL), BRIM_ERROR_ARGUMENT, "still holds");
    CHECK_OK(brim_buffer_release(pair[0].data.buffer, NULL));
    expect_ramp(pair[1].data.buffer, 10, 1);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(sixteen_threads_meet_in_the_middle),
          TEST_CASE(tensors_may_differ_in_all_but_extents),
          TEST_CASE(a_held_buffer_is_refused_before_any_is_written))
