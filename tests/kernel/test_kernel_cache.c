/* What is compiled, what is reused and what stays loaded, on a device. */
#include "fixture.h"

#include "kernel/builtin.h"
#include "kernel/cache.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char ADD[] = "template <class T> __global__ void add(T *x) { atomicAdd(x, 1); }";
static const brim_launch_config ONE_THREAD = {.grid = {1, {1}}, .block = {1, {1}}};

static void run_add(brim_device *device) {
    brim_kernel *kernel;
    int value = 1, *x = fixture_upload(&value, sizeof value);
    CHECK_OK(brim_kernel_create(device, ADD, "add", NULL, &kernel));
    CHECK_OK(brim_launch(kernel, &ONE_THREAD, ARGS(BRIM_POINTER(x)), NULL));
    CHECK_OK(brim_kernel_destroy(kernel));
    fixture_download(&value, x, sizeof value);
    CHECK_EQUAL(value, 2);
}

/* The second process runs this same case, and knows itself by a variable. */
static void a_second_process_compiles_nothing(void) {
    bool second = getenv("BRIM_TEST_SECOND_PROCESS") != NULL;
    if (!second)
        fixture_empty_cache();
    for (int i = 0; i < 2; i++) {
        run_add(fixture_device());
        kernel_counts statistics = kernel_cache_counts(fixture_device());
        CHECK_EQUAL(statistics.compiled, !second);
        CHECK_EQUAL(statistics.from_disk, second);
    }
    if (second)
        return;
    char *arguments[] = {"second", (char *)test_device_name(), (char *)__func__, NULL};
    pid_t child;
    int status;
    setenv("BRIM_TEST_SECOND_PROCESS", "1", 1);
    CHECK_EQUAL(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ), 0);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    fixture_remove_cache();
}

static void builtin_kernels_are_told_apart_and_checked(void) {
    static const char source[] = "struct job { int *out; };\n"
                                 "template <int N> __global__ void put(job j) { *j.out += N; }\n";
    brim_device *device = fixture_device();
    brim_stream *stream = brim_stream_default(device);
    kernel_function *one, *ten, *again;
    char entry[] = "put<1 >";
    fixture_empty_cache();
    CHECK_OK(builtin_kernel_get(device, source, entry, &one));
    *strchr(entry, ' ') = '0';
    CHECK_OK(builtin_kernel_get(device, source, entry, &ten));
    CHECK_OK(builtin_kernel_get(device, source, "put<1 >", &again));
    CHECK(again == one);

    int value = 0, *out = fixture_upload(&value, sizeof value);
    CUcontext previous;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(builtin_kernel_launch(one, 1, 1, 0, &out, sizeof out, stream));
    CHECK_OK(builtin_kernel_launch(ten, 1, 1, 0, &out, sizeof out, stream));
    CHECK_ERROR(builtin_kernel_launch(one, 0, 1, 0, &out, sizeof out, stream), BRIM_ERROR_LAUNCH,
                "grid x is 0");
    CHECK_ERROR(builtin_kernel_launch(one, 1, 1, 0, &out, 4, stream), BRIM_ERROR_ARGUMENT,
                "4 bytes");
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    fixture_download(&value, out, sizeof value);
    CHECK_EQUAL(value, 11);
    fixture_remove_cache();
}

/* Loads and releases one image under many keys, which is quicker than compiling as many. */
static void churn(brim_device *device, int count) {
    text out = {0};
    char *source;
    text_append(&out, "__global__ void f() {}\nusing brim_kernel_type = void (*)();\n");
    signature_append_table(&out);
    CHECK_OK(text_finish(&out, &source));
    for (int i = 0; i < count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        kernel_recipe recipe = {.title = "f", .text = source, .entry = "f"};
        kernel_function *function;
        CHECK_OK(kernel_cache_add(device, &(kernel_key){NULL, number}, &recipe, &function));
        CHECK_OK(kernel_cache_release(function));
        CHECK_OK(kernel_cache_trim(device));
        CHECK(kernel_cache_counts(device).loaded <= KERNEL_CACHE_IDLE_LIMIT + 2);
    }
    free(source);
}

/* One kernel is first specialised in a capture and then destroyed, and another is kept. */
static void idle_kernels_are_unloaded_but_not_those_in_use(void) {
    brim_context *context;
    brim_device *device;
    brim_stream *stream;
    brim_kernel *captured, *kept;
    brim_kernel_options declared = {sizeof declared, .signature = "int *x"};
    int value = 0, *x = fixture_upload(&value, sizeof value);
    fixture_empty_cache();
    CHECK_OK(brim_context_create(&context));
    CHECK_OK(brim_device_get(context, test_device_name(), &device));
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(brim_kernel_create(device, ADD, "add", NULL, &captured));
    CHECK_OK(brim_kernel_create(device, ADD, "add", &declared, &kept));

    CUcontext previous;
    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(brim_forall(captured, 0, ARGS(BRIM_POINTER(x)), stream));
    CHECK_OK(brim_launch(captured, &ONE_THREAD, ARGS(BRIM_POINTER(x)), stream));
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream->handle, &graph));
    CHECK_OK(brim_kernel_destroy(captured));

    churn(device, 2 * KERNEL_CACHE_IDLE_LIMIT);

    CHECK_OK(DRIVER(device, cuGraphInstantiate, &executable, graph, 0));
    CHECK_OK(DRIVER(device, cuGraphLaunch, executable, stream->handle));
    CHECK_OK(DRIVER(device, cuGraphLaunch, executable, stream->handle));
    CHECK_OK(brim_launch(kept, &ONE_THREAD, ARGS(BRIM_POINTER(x)), stream));
    fixture_download(&value, x, sizeof value);
    CHECK_EQUAL(value, 3);
    CHECK_OK(DRIVER(device, cuGraphExecDestroy, executable));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    CHECK_OK(brim_kernel_destroy(kept));
    CHECK_OK(brim_stream_destroy(stream));
    CHECK_OK(brim_context_destroy(context));
    fixture_remove_cache();
}

/* Plans hold their kernels so, and a garbage collector or the cache of plans may destroy them at
 * any time. The sources differ only in address, so one compile serves them all. */
static void releasing_kernels_leaves_a_capture_valid(void) {
    enum { COUNT = KERNEL_CACHE_IDLE_LIMIT + 3 };
    static const char source[] = "struct job { int *out; };\n"
                                 "__global__ void put(job j) { *j.out += 1; }\n";
    static char sources[COUNT][sizeof source];
    brim_device *device = fixture_device();
    brim_stream *stream;
    brim_graph *graph;
    kernel_function *held[COUNT];
    int value = 0, *out = fixture_upload(&value, sizeof value);
    fixture_empty_cache();
    for (int i = 0; i < COUNT; i++)
        CHECK_OK(builtin_kernel_hold(device, "", memcpy(sources[i], source, sizeof source), "put",
                                     &held[i]));
    int64_t loaded = kernel_cache_counts(device).loaded;

    CUcontext previous;
    CHECK_OK(brim_stream_create(device, &stream));
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(brim_capture_begin(stream));
    for (int i = 2; i < COUNT; i++)
        CHECK_OK(kernel_cache_release(held[i]));
    CHECK_OK(builtin_kernel_launch(held[0], 1, 1, 0, &out, sizeof out, stream));
    CHECK_OK(brim_capture_end(stream, &graph));
    CHECK_EQUAL(kernel_cache_counts(device).loaded, loaded);

    CHECK_OK(builtin_kernel_launch(held[1], 1, 1, 0, &out, sizeof out, stream));
    CHECK(kernel_cache_counts(device).loaded <= loaded - KERNEL_CACHE_IDLE_LIMIT / 2);
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    CHECK_OK(brim_graph_launch(graph, stream));
    CHECK_OK(brim_stream_synchronize(stream));
    fixture_download(&value, out, sizeof value);
    CHECK_EQUAL(value, 2);
    CHECK_OK(kernel_cache_release(held[0]));
    CHECK_OK(kernel_cache_release(held[1]));
    CHECK_OK(brim_graph_destroy(graph));
    CHECK_OK(brim_stream_destroy(stream));
    fixture_remove_cache();
}

TEST_MAIN(TEST_CASE(a_second_process_compiles_nothing),
          TEST_CASE(builtin_kernels_are_told_apart_and_checked),
          TEST_CASE(idle_kernels_are_unloaded_but_not_those_in_use),
          TEST_CASE(releasing_kernels_leaves_a_capture_valid))
