/* Work on the host waits for the stream that it is given. */
#include "contract/target.h"
#include "device/device.h"

#include <string.h>

enum { LENGTH = 1 << 16 };

static void sum_after_download(bool raw) {
    brim_device *gpu = target_device(), *cpu;
    brim_stream *stream;
    void *pinned;
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    CHECK_OK(brim_stream_create(gpu, &stream));
    CHECK_OK(brim_alloc(brim_device_pinned_pool(gpu), LENGTH * sizeof(double), stream, &pinned));
    brim_tensor ones = target_series(DENSE(BRIM_F64, LENGTH), 1, 0), input = ones;
    input.data.pointer = memset(pinned, 0, LENGTH * sizeof(double));
    CHECK_OK(brim_copy(pinned, ones.data.pointer, LENGTH * sizeof(double), stream));

    double sum = -1;
    CUcontext previous;
    CHECK_OK(device_enter(gpu, &previous));
    CHECK_OK(
        brim_einsum("i->", 1, &input, &(brim_tensor){SCALAR(BRIM_F64), {.pointer = &sum}},
                    &(brim_plan_options){.size = sizeof(brim_plan_options), .device = cpu},
                    &(brim_run_options){.size = sizeof(brim_run_options),
                                        .stream = raw ? NULL : stream,
                                        .cuda_stream = raw ? brim_stream_handle(stream) : NULL}));
    CHECK_EQUAL(sum, LENGTH);
    CHECK_OK(device_leave(gpu, previous, BRIM_OK));
    CHECK_OK(brim_free(brim_device_pinned_pool(gpu), pinned, stream));
    target_free(ones.data.pointer);
    CHECK_OK(brim_stream_destroy(stream));
}

static void the_cpu_waits_for_a_stream(void) {
    sum_after_download(false);
}

static void the_cpu_waits_for_a_raw_stream(void) {
    sum_after_download(true);
}

TEST_MAIN(TEST_CASE(the_cpu_waits_for_a_stream), TEST_CASE(the_cpu_waits_for_a_raw_stream))
