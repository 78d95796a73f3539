/* A million plans, and a million distinct views, leave host and device memory flat. The simulator
 * gets a fiftieth of that, unless BRIM_TEST_THOROUGH=1. */
#include "buffer/constant.h"
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 1000000, ROWS = 1000, ELEMENTS = 4 * ROWS, CHECKED_EVERY = 997 };

/* How much the heap's own mappings, and the spare events of pools and buffers, may vary. */
enum { SPARE_MAPPED_BYTES = 1 << 20, SPARE_OBJECTS = 8 };

static struct {
    brim_context *context;
    brim_device *device;
    brim_stream *stream;
    double *values, *results; /* on the device; element i of the first is i */
    double host_values[ELEMENTS];
    brim_buffer buffer;
    brim_kernel *kernel;
} rig;

static bool on(const char *device) {
    return strcmp(test_device_name(), device) == 0;
}

typedef struct usage {
    int64_t heap, mapped, pools, driver_objects;
} usage;

/* A sanitizer has a heap. */
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizers' name
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

/* Sanitizers and NVIDIA's driver map memory for reasons of their own. */
static bool counts_mappings(void) {
    return !__sanitizer_get_current_allocated_bytes && !on("cuda");
}

static int64_t mapped_bytes(void) {
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    return strtoll(pages, NULL, 10) * getpagesize();
}

static usage measure(void) {
    CHECK_OK(brim_device_synchronize(rig.device));
    struct mallinfo2 heap = mallinfo2();
    usage now = {.heap = (int64_t)(__sanitizer_get_current_allocated_bytes
                                       ? __sanitizer_get_current_allocated_bytes()
                                       : heap.uordblks + heap.hblkhd)};
    now.mapped = counts_mappings() ? mapped_bytes() : 0;
    brim_device *cpu;
    CHECK_OK(brim_device_get(rig.context, "cpu", &cpu));
    brim_pool *pools[] = {brim_device_pool(rig.device), brim_device_pinned_pool(rig.device),
                          brim_device_pool(cpu)};
    for (int i = 0; i < 3; i++) {
        brim_pool_statistics counts = {.size = sizeof counts};
        CHECK_OK(brim_pool_query(pools[i], &counts));
        now.pools += (int64_t)counts.reserved;
    }
    brim_sim_resources live = {.size = sizeof live};
    CHECK_OK(brim_sim_live(&live));
    now.driver_objects = live.total;
    return now;
}

static void open_rig(void) {
    for (int i = 0; i < ELEMENTS; i++)
        rig.host_values[i] = i;
    CHECK_OK(brim_context_create(&rig.context));
    CHECK_OK(brim_device_get(rig.context, test_device_name(), &rig.device));
    CHECK_OK(brim_stream_create(rig.device, &rig.stream));
    brim_pool *pool = brim_device_pool(rig.device);
    CHECK_OK(brim_alloc(pool, sizeof rig.host_values, rig.stream, (void **)&rig.values));
    CHECK_OK(brim_alloc(pool, sizeof(double[2]), rig.stream, (void **)&rig.results));
    CHECK_OK(brim_copy(rig.values, rig.host_values, sizeof rig.host_values, rig.stream));
    CHECK_OK(brim_buffer_wrap(rig.context, rig.host_values, sizeof rig.host_values, &rig.buffer));
}

static void expect_results(double first, double second) {
    double results[2];
    CHECK_OK(brim_copy(results, rig.results, sizeof results, rig.stream));
    CHECK_OK(brim_stream_synchronize(rig.stream));
    if (results[0] != first || results[1] != second)
        FAIL("the results are %g and %g, not %g and %g", results[0], results[1], first, second);
}

/* The first half fills the caches, and the second must then take under a byte a round. The least
 * that a leak could take is sixteen. */
static bool stays_flat(void (*round)(int64_t number), int64_t rounds, int spare_objects) {
    usage halfway = {0};
    for (int64_t number = 0; number < rounds; number++) {
        if (number == rounds / 2)
            halfway = measure();
        round(number);
    }
    usage end = measure();
    printf("rounds %lld to %lld: heap %+lld bytes, mapped %+lld bytes, pools %+lld bytes, driver "
           "objects %+lld\n",
           (long long)rounds / 2, (long long)rounds, (long long)(end.heap - halfway.heap),
           (long long)(end.mapped - halfway.mapped), (long long)(end.pools - halfway.pools),
           (long long)(end.driver_objects - halfway.driver_objects));
    return end.heap - halfway.heap < rounds / 2 &&
           end.mapped - halfway.mapped < SPARE_MAPPED_BYTES && end.pools <= halfway.pools &&
           end.driver_objects - halfway.driver_objects <= spare_objects;
}

static int64_t rounds_wanted(void) {
    return on("sim") && !test_is_thorough() ? ROUNDS / 50 : ROUNDS;
}

static void close_rig(void) {
    CHECK_OK(brim_kernel_destroy(rig.kernel));
    CHECK_OK(brim_buffer_destroy(rig.buffer));
    CHECK_OK(brim_stream_destroy(rig.stream));
    CHECK_OK(brim_context_destroy(rig.context));
    rig.kernel = NULL;
}

/* No two have the same strides. Every sixteenth has three inputs, and so an intermediate. Every
 * seventeenth has its matrix on the host, and every nineteenth in a buffer of its own. */
static void use_plan(int64_t number) {
    int64_t down = 2 + number % ROWS, across = 1 + number / ROWS;
    int count = number % 16 == 0 ? 3 : 2;
    brim_tensor matrix = {{BRIM_F64, 2, (int64_t[]){2, 2}, (int64_t[]){down, across}},
                          {.pointer = rig.values}};
    brim_tensor vector = {{BRIM_F64, 1, (int64_t[]){2}, NULL}, {.pointer = rig.values + 1}};
    if (number % 17 == 0)
        matrix.data.pointer = rig.host_values;
    else if (number % 19 == 0)
        matrix.data = (brim_data){.buffer = rig.buffer};
    brim_plan_options plan = {sizeof plan, .device = rig.device};
    brim_run_options run = {sizeof run, .stream = rig.stream};
    CHECK_OK(brim_einsum(count == 3 ? "ik,k,i->i" : "ik,k->i", count,
                         (brim_tensor[]){matrix, vector, vector},
                         &(brim_tensor){vector.layout, {.pointer = rig.results}}, &plan, &run));
    if (number % CHECKED_EVERY == 0)
        expect_results((double)(2 * across), (double)((3 * down + 2 * across) * (count - 1)));
}

static void plans_leave_memory_flat(void) {
    open_rig();
    CHECK(stays_flat(use_plan, rounds_wanted(), SPARE_OBJECTS));
    close_rig();
}

/* Each view has its own table of offsets, which a GPU gets through the constant cache. */
static void use_view(int64_t number) {
    int64_t extents[] = {ROWS + 1, 2}, strides[] = {1, 1 + number / ROWS}, step = 1 + number % ROWS;
    brim_tensor view = {{BRIM_F64, 2, extents, strides}, {.pointer = rig.values + 3}};
    brim_subtensors *parts;
    CHECK_OK(brim_tensor_slice(&view, 0, 0, 2, step, extents, strides, &view));
    CHECK_OK(brim_subtensors_create(&view, 0, NULL, &parts));
    if (rig.kernel) {
        brim_arg args[] = {BRIM_POINTER((const double *)view.data.pointer), brim_arg_offsets(parts),
                           BRIM_POINTER(rig.results)};
        CHECK_OK(brim_launch(rig.kernel, &(brim_launch_config){{1, {1}}, {1, {2}}, 0}, 3, args,
                             rig.stream));
    }
    for (int i = 0; i < 2 && !rig.kernel; i++) {
        CHECK_OK(brim_subtensors_get(parts, 1 + i, &view));
        rig.results[i] = *(double *)view.data.pointer;
    }
    brim_subtensors_destroy(parts);
    if (number % CHECKED_EVERY == 0)
        expect_results((double)(3 + strides[1]), (double)(3 + step));
}

static void views_leave_memory_flat(void) {
    open_rig();
    if (!on("cpu"))
        CHECK_OK(brim_kernel_create(
            rig.device,
            "__global__ void gather(const double *x, const int64_t *offsets, double *y) {"
            "    y[threadIdx.x] = x[offsets[1 + threadIdx.x]];"
            "}",
            "gather", NULL, &rig.kernel));
    /* A cached constant holds one event or two. */
    CHECK(stays_flat(use_view, rounds_wanted(), CONSTANT_CACHE_ENTRIES));
    close_rig();
}

enum { FEW_ROUNDS = 2000 };
static void *kept[FEW_ROUNDS];

static void keep_host_memory(int64_t number) {
    kept[number] = malloc(16);
}

static void keep_device_memory(int64_t number) {
    CHECK_OK(brim_alloc(brim_device_pool(rig.device), 1 << 16, rig.stream, &kept[number]));
}

static void keep_a_mapping(int64_t number) {
    kept[number] = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void growth_is_noticed(void) {
    open_rig();
    CHECK(!stays_flat(keep_host_memory, FEW_ROUNDS, 0));
    for (int i = 0; i < FEW_ROUNDS; i++)
        free(kept[i]);
    CHECK(!stays_flat(keep_device_memory, FEW_ROUNDS, 0));
    CHECK(!counts_mappings() || !stays_flat(keep_a_mapping, FEW_ROUNDS, 0));
    close_rig();
}

TEST_MAIN(TEST_CASE(plans_leave_memory_flat), TEST_CASE(views_leave_memory_flat),
          TEST_CASE(growth_is_noticed))
