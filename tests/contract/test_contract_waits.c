/* Work on the host waits for the stream that it is given. */
#include "contract/target.h"
#include "device/device.h"

#include <stdio.h>
#include <string.h>

enum { LENGTH = 1 << 16, DELAYING_COPIES = 500 };

/* How the run is told of the stream. */
typedef enum naming { BY_STREAM, BY_HANDLE, BY_LEGACY, BY_PER_THREAD, BY_NULL } naming;

/* Sums `input`, or with 3 inputs its cube. */
static double sum_on_cpu(brim_tensor input, int input_count, brim_run_options options) {
    double sum = -1;
    brim_plan_options on_cpu = {.size = sizeof on_cpu};
    CHECK_OK(brim_device_get(NULL, "cpu", &on_cpu.device));
    CHECK_OK(brim_einsum(input_count == 1 ? "i->" : "i,i,i->", input_count,
                         (brim_tensor[]){input, input, input},
                         &(brim_tensor){SCALAR(BRIM_F64), {.pointer = &sum}}, &on_cpu, &options));
    return sum;
}

/* `current` is the GPU whose context the thread has meanwhile, or NULL. */
static void sum_after_download(naming how, brim_device *current, int input_count) {
    brim_device *gpu = target_device();
    brim_stream *stream;
    void *pinned;
    CHECK_OK(brim_stream_create(gpu, &stream));
    CHECK_OK(brim_alloc(brim_device_pinned_pool(gpu), LENGTH * sizeof(double), stream, &pinned));
    brim_tensor ones = target_series(DENSE(BRIM_F64, LENGTH), 1, 0), input = ones;
    brim_tensor zeros = target_series(ones.layout, 0, 0);
    input.data.pointer = memset(pinned, 0, LENGTH * sizeof(double));
    CHECK_OK(brim_stream_synchronize(stream));
    CUstream queue = how <= BY_HANDLE       ? stream->handle
                     : how == BY_PER_THREAD ? CU_STREAM_PER_THREAD
                                            : CU_STREAM_LEGACY;
    CUcontext previous;
    CHECK_OK(device_enter(gpu, &previous));
    for (int left = target_is("cuda") ? DELAYING_COPIES : 0; left >= 0; left--)
        CHECK_OK(DRIVER(gpu, cuMemcpyAsync, (CUdeviceptr)pinned,
                        (CUdeviceptr)(left ? zeros : ones).data.pointer, LENGTH * sizeof(double),
                        queue));
    CHECK_OK(DRIVER(gpu, cuCtxSetCurrent, current ? current->context : NULL));

    brim_run_options options = {.size = sizeof options,
                                .stream = how == BY_STREAM ? stream : NULL,
                                .cuda_stream = how == BY_STREAM || how == BY_NULL ? NULL : queue};
    CHECK_EQUAL(sum_on_cpu(input, input_count, options), LENGTH);
    CUcontext after;
    CHECK_OK(DRIVER(gpu, cuCtxGetCurrent, &after));
    CHECK(after == (current ? current->context : NULL));
    CHECK_OK(DRIVER(gpu, cuCtxSetCurrent, previous));
    CHECK_OK(brim_free(brim_device_pinned_pool(gpu), pinned, stream));
    target_free(ones.data.pointer);
    target_free(zeros.data.pointer);
    CHECK_OK(brim_stream_destroy(stream));
}

static void sum_with_each_naming(brim_device *current, naming last) {
    for (naming how = BY_STREAM; how <= last; how++)
        for (int input_count = 1; input_count <= 3; input_count += 2)
            sum_after_download(how, current, input_count);
}

static void the_cpu_waits_for_a_stream(void) {
    sum_with_each_naming(target_device(), BY_NULL);
}

static void a_thread_with_no_context_waits_too(void) {
    sum_with_each_naming(NULL, BY_NULL);
}

static void a_thread_on_another_gpu_waits_too(void) {
    char name[16];
    brim_device *other;
    snprintf(name, sizeof name, "%s:1", test_device_name());
    if (brim_device_get(NULL, name, &other) == BRIM_OK)
        sum_with_each_naming(other, BY_HANDLE);
    else
        puts("  skipped: there is only one GPU");
}

TEST_MAIN(TEST_CASE(the_cpu_waits_for_a_stream), TEST_CASE(a_thread_with_no_context_waits_too),
          TEST_CASE(a_thread_on_another_gpu_waits_too))
