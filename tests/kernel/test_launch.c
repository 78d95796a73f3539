/* Launch configurations, forall, threads and captures. */
#include "fixture.h"
#include "kernel/cache.h"

#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SOURCE[] =
    "__global__ void shape(int *out) {\n"
    "    atomicAdd(&out[0], 1);\n"
    "    if (threadIdx.x | threadIdx.y | threadIdx.z | blockIdx.x | blockIdx.y | blockIdx.z)\n"
    "        return;\n"
    "    out[1] = gridDim.x, out[2] = gridDim.y, out[3] = gridDim.z;\n"
    "    out[4] = blockDim.x, out[5] = blockDim.y, out[6] = blockDim.z;\n"
    "}\n"
    "template <class T> __global__ void count(int64_t n, T *x) {\n"
    "    if (brim_thread_index() < n) x[brim_thread_index()] += 1;\n"
    "}\n"
    "__global__ void __launch_bounds__(96) bounded(int last, int *out) {\n"
    "    __shared__ int own[256];\n"
    "    extern __shared__ int asked[];\n"
    "    own[threadIdx.x] = threadIdx.x + 1;\n"
    "    __syncthreads();\n"
    "    if (last && threadIdx.x == 1) asked[last] = own[blockDim.x - 1];\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x == 0 && blockIdx.x == 0) *out = last ? asked[last] : own[blockDim.x - "
    "1];\n"
    "}\n";

static brim_kernel *make_shape(void) {
    return fixture_kernel(SOURCE, "shape", "int *out");
}

static void no_configuration_is_an_error(void) {
    int values[7] = {0}, *out = fixture_upload(values, sizeof values);
    brim_kernel *declared = make_shape(), *generic = fixture_kernel(SOURCE, "count", NULL);
    int64_t loaded = kernel_cache_counts(fixture_device()).loaded;
    const brim_launch_config *missing[] = {NULL, &(brim_launch_config){.shared_bytes = 0}};
    for (int i = 0; i < 2; i++) {
        CHECK_ERROR(brim_launch(declared, missing[i], ARGS(BRIM_POINTER(out)), NULL),
                    BRIM_ERROR_LAUNCH, "shape", "no configuration", ".grid = ", "brim_forall");
        CHECK_ERROR(brim_launch(generic, missing[i], ARGS(BRIM_VALUE(1L), BRIM_POINTER(out)), NULL),
                    BRIM_ERROR_LAUNCH, "count", "no configuration", ".grid = ", "brim_forall");
    }
    CHECK_EQUAL(kernel_cache_counts(fixture_device()).loaded, loaded);
    fixture_download(values, out, sizeof values);
    CHECK_EQUAL(values[0], 0);
    CHECK_OK(brim_kernel_destroy(declared));
    CHECK_OK(brim_kernel_destroy(generic));
}

static void dimensions_are_padded_with_one(void) {
    brim_kernel *kernel = make_shape();
    test_random random = test_random_start(0);
    for (int round = 0; round < 18; round++) {
        brim_launch_config config = {.grid.count = 1 + round % 3, .block.count = 1 + round / 3 % 3};
        int expected[7] = {1, 1, 1, 1, 1, 1, 1}, values[7] = {0};
        for (int i = 0; i < 6; i++) {
            brim_dimensions *part = i < 3 ? &config.grid : &config.block;
            if (i % 3 < part->count)
                part->sizes[i % 3] = expected[1 + i] = (int)test_random_between(&random, 1, 5);
            expected[0] *= expected[1 + i];
        }
        int *out = fixture_upload(values, sizeof values);
        CHECK_OK(brim_launch(kernel, &config, ARGS(BRIM_POINTER(out)), NULL));
        fixture_download(values, out, sizeof values);
        CHECK(memcmp(values, expected, sizeof values) == 0);
    }
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void a_size_out_of_range_names_the_axis_and_the_limit(void) {
    const brim_dimensions one = {1, {1}};
    const struct {
        brim_launch_config config;
        const char *fault, *limit;
    } cases[] = {
        {{{3, {1, 65536, 1}}, one, 0}, "grid y is 65536", "65535"},
        {{{3, {1, 1, 65536}}, one, 0}, "grid z is 65536", "65535"},
        {{{1, {(1L << 32) + 1}}, one, 0}, "grid x is 4294967297", "2147483647"},
        {{{2, {4, 0}}, one, 0}, "grid y is 0", "1 to"},
        {{{1, {-1}}, one, 0}, "grid x is -1", "1 to"},
        {{{1, {4, 4}}, one, 0}, "grid y is 4", "count of dimensions is 1"},
        {{{128, {0}}, one, 0}, "grid has 128 dimensions", "1 to 3"},
        {{one, {0}, 0}, "block has 0 dimensions", "1 to 3"},
        {{one, {1, {1025}}, 0}, "block x is 1025", "1024"},
        {{one, {3, {1, 1, 65}}, 0}, "block z is 65", "64"},
        {{one, {2, {33, 32}}, 0}, "1056 threads", "1024"},
        {{one, one, (size_t)1 << 32}, "4294967296 bytes of shared memory", "allows"},
    };
    int values[7] = {0}, *out = fixture_upload(values, sizeof values);
    brim_kernel *kernel = make_shape();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_ERROR(brim_launch(kernel, &cases[i].config, ARGS(BRIM_POINTER(out)), NULL),
                    BRIM_ERROR_LAUNCH, cases[i].fault, cases[i].limit);
    brim_launch_config tallest = {{2, {1, 65535}}, one, 0};
    CHECK_OK(brim_launch(kernel, &tallest, ARGS(BRIM_POINTER(out)), NULL));
    fixture_download(values, out, sizeof values);
    CHECK_EQUAL(values[0], 65535);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void a_kernel_has_limits_of_its_own(void) {
    brim_kernel *kernel = fixture_kernel(SOURCE, "bounded", "int last, int *out");
    int limit = fixture_device()->properties.max_shared_per_block;
    int room = limit - 1024, last = room / 4 - 1, value = 0;
    int *out = fixture_upload(&value, sizeof value);
    brim_arg args[] = {BRIM_VALUE(last), BRIM_POINTER(out)};
    char limit_text[16];
    snprintf(limit_text, sizeof limit_text, "%d", limit);

    brim_launch_config config = {{1, {1}}, {1, {97}}, (size_t)room};
    CHECK_ERROR(brim_launch(kernel, &config, 2, args, NULL), BRIM_ERROR_LAUNCH, "97 threads",
                "allow 96");
    config = (brim_launch_config){{1, {1}}, {1, {96}}, (size_t)room + 1};
    CHECK_ERROR(brim_launch(kernel, &config, 2, args, NULL), BRIM_ERROR_LAUNCH, "own 1024",
                limit_text);
    config.shared_bytes--;
    CHECK_OK(brim_launch(kernel, &config, 2, args, NULL));
    fixture_download(&value, out, sizeof value);
    CHECK_EQUAL(value, 96);

    out = fixture_upload(&(int){0}, sizeof value);
    CHECK_OK(brim_forall(kernel, 1000, ARGS(BRIM_VALUE(0), BRIM_POINTER(out)), NULL));
    fixture_download(&value, out, sizeof value);
    CHECK(value == 32 || value == 64 || value == 96);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void forall_reaches_each_element_once(void) {
    enum { MOST = 5000 };
    brim_kernel *kernel = fixture_kernel(SOURCE, "count", NULL);
    test_random random = test_random_start(1);
    const int64_t sizes[] = {1, 255, 256, 257, test_random_between(&random, 2, MOST), MOST};
    for (int i = 0; i < 6; i++) {
        int values[MOST] = {0}, *x = fixture_upload(values, sizeof values);
        CHECK_OK(brim_forall(kernel, sizes[i], ARGS(BRIM_VALUE(sizes[i]), BRIM_POINTER(x)), NULL));
        fixture_download(values, x, sizeof values);
        for (int j = 0; j < MOST; j++)
            CHECK_EQUAL(values[j], j < sizes[i]);
    }
    brim_arg args[] = {BRIM_VALUE(0L), BRIM_POINTER((int *)NULL)};
    CHECK_ERROR(brim_forall(kernel, -1, 2, args, NULL), BRIM_ERROR_LAUNCH, "n is -1");
    CHECK_ERROR(brim_forall(kernel, INT64_MAX, 2, args, NULL), BRIM_ERROR_LAUNCH,
                "n is 9223372036854775807", "allows");
    CHECK_OK(brim_kernel_destroy(kernel));
}

/* The kernel would write through its pointer if it ran at all. */
static void empty_input_launches_nothing(void) {
    brim_kernel *kernel = make_shape();
    int values[7] = {0}, *out = fixture_upload(values, sizeof values);
    int *empty = fixture_upload(NULL, 0);
    CHECK_OK(brim_forall(kernel, 0, ARGS(BRIM_POINTER(empty)), NULL));
    CHECK_OK(brim_forall(kernel, 0, ARGS(BRIM_POINTER(out)), NULL));
    CHECK_ERROR(brim_forall(kernel, 0, ARGS(BRIM_VALUE(1)), NULL), BRIM_ERROR_ARGUMENT, "(out)");
    fixture_download(NULL, empty, 0);
    fixture_download(values, out, sizeof values);
    CHECK_EQUAL(values[0], 0);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void *launch_often(void *kernel) {
    int value = 0, *x = fixture_upload(&value, sizeof value);
    for (int i = 0; i < 20; i++)
        CHECK_OK(brim_forall(kernel, 1, ARGS(BRIM_VALUE(1L), BRIM_POINTER(x)), NULL));
    CUcontext current;
    CHECK_OK(DRIVER(fixture_device(), cuCtxGetCurrent, &current));
    CHECK(current == NULL);
    fixture_download(&value, x, sizeof value);
    CHECK_EQUAL(value, 20);
    return NULL;
}

static void fresh_threads_launch_and_keep_no_context(void) {
    enum { THREADS = 4 };
    brim_kernel *kernels[] = {fixture_kernel(SOURCE, "count", "int64_t n, int *x"),
                              fixture_kernel(SOURCE, "count", NULL)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, launch_often, kernels[i > 0]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_OK(brim_kernel_destroy(kernels[0]));
    CHECK_OK(brim_kernel_destroy(kernels[1]));
}

TEST_MAIN(TEST_CASE(no_configuration_is_an_error), TEST_CASE(dimensions_are_padded_with_one),
          TEST_CASE(a_size_out_of_range_names_the_axis_and_the_limit),
          TEST_CASE(a_kernel_has_limits_of_its_own), TEST_CASE(forall_reaches_each_element_once),
          TEST_CASE(empty_input_launches_nothing),
          TEST_CASE(fresh_threads_launch_and_keep_no_context))
