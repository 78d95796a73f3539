/* brim_einsum() keeps its plans. The linker sends each new one past a counter here. */
#include "kernel/cache.h"
#include "program/plan.h"
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { VALUES = 1 << 17, THREADS = 4 };

static atomic_long plans_made;
static _Alignas(64) double values[VALUES]; /* element i is i */
static brim_context *context;
static brim_plan_options on_device;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's and the sanitizers' names
__typeof__(plan_create) __real_plan_create, __wrap_plan_create;
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

brim_status __wrap_plan_create(device_set *devices, program *source,
                               const brim_plan_options *options, progress *listener,
                               brim_plan **plan) {
    plans_made++;
    return __real_plan_create(devices, source, options, listener, plan);
}
// NOLINTEND(bugprone-reserved-identifier)

static int64_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(__sanitizer_get_current_allocated_bytes
                         ? __sanitizer_get_current_allocated_bytes()
                         : heap.uordblks + heap.hblkhd);
}

static bool on(const char *device) {
    return strcmp(test_device_name(), device) == 0;
}

static void open_context(void) {
    for (int i = 0; i < VALUES; i++)
        values[i] = i;
    on_device = (brim_plan_options){.size = sizeof on_device};
    CHECK_OK(brim_context_create(&context));
    CHECK_OK(brim_device_get(context, test_device_name(), &on_device.device));
}

/* A product of a matrix and a vector, whose layout and result depend on the number. */
static void multiply(int64_t number, const brim_plan_options *options) {
    _Alignas(64) double result[2];
    int64_t down = 2 + number;
    brim_layout vector = {BRIM_F64, 1, (int64_t[]){2}, NULL};
    brim_tensor inputs[] = {
        {{BRIM_F64, 2, (int64_t[]){2, 2}, (int64_t[]){down, 1}}, {.pointer = values}},
        {vector, {.pointer = values + 1}}};
    CHECK_OK(brim_einsum("ik,k->i", 2, inputs, &(brim_tensor){vector, {.pointer = result}}, options,
                         NULL));
    CHECK(result[0] == 2 && result[1] == (double)(3 * down + 2));
}

/* Returns how many plans it took. */
static long cycle(int64_t first, int64_t count) {
    long before = plans_made;
    for (int64_t number = first; number < first + count; number++)
        multiply(number, &on_device);
    return plans_made - before;
}

typedef struct request {
    char equation[16], strategy[16];
    int64_t extents[2], strides[2];
    int order[4];
    brim_type output_type;
    brim_plan_options options;
} request;

/* Runs it through brim_einsum(), and against a plan of its own. Returns whether the first planned.
 */
static bool plans_anew(const request *given) {
    double kept[4] = {0}, fresh[4] = {0};
    brim_layout square = {BRIM_F64, 2, (int64_t[]){2, 2}, NULL}, output = square;
    brim_layout layouts[] = {{BRIM_F64, 2, given->extents, given->strides}, square, square};
    brim_data data[] = {{.pointer = values}, {.pointer = values + 4}, {.pointer = values + 8}};
    brim_tensor inputs[] = {{layouts[0], data[0]}, {square, data[1]}, {square, data[2]}};
    output.type = given->output_type;
    long before = plans_made;
    CHECK_OK(brim_einsum(given->equation, 3, inputs, &(brim_tensor){output, {.pointer = kept}},
                         &given->options, NULL));
    bool has_planned = plans_made > before;
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum(given->equation, 3, layouts, &output, &given->options, &plan));
    CHECK_OK(brim_plan_run(plan, data, (brim_data){.pointer = fresh}, NULL));
    brim_plan_destroy(plan);
    for (int i = 0; i < 4; i++)
        CHECK(kept[i] == fresh[i]);
    return has_planned;
}

#define CHECK_IS_IN_KEY(change)                                                                    \
    do {                                                                                           \
        change;                                                                                    \
        CHECK(plans_anew(&r));                                                                     \
        CHECK(!plans_anew(&r));                                                                    \
    } while (0)

/* The arrays change in place, so a key of their addresses would miss each change. */
static void a_plan_serves_only_its_own_request(void) {
    open_context();
    request r = {"ij,jk,kl->il", "plain", {2, 2}, {2, 1}, {0, 1, 3, 2}, BRIM_F64, {0}};
    CHECK_IS_IN_KEY(r.options = on_device);
    CHECK_IS_IN_KEY(strcpy(r.equation, "ij,jk,kl->li"));
    CHECK_IS_IN_KEY(r.strides[0] = 3);
    CHECK_IS_IN_KEY(r.extents[1] = 1);
    CHECK_IS_IN_KEY(r.output_type = BRIM_F32);
    CHECK_IS_IN_KEY(r.options.precision = BRIM_PRECISION_F64);
    CHECK_IS_IN_KEY(r.options.memory_limit = 1 << 30);
    CHECK_IS_IN_KEY(r.options.search_effort = 2);
    CHECK_IS_IN_KEY(r.options.order = r.order);
    CHECK_IS_IN_KEY(memcpy(r.order, (int[]){1, 2, 0, 3}, sizeof r.order));
    CHECK_IS_IN_KEY(r.options.strategy = r.strategy);
    CHECK_IS_IN_KEY(r.options.tuning = BRIM_TUNING_SPECIALIZE);
    CHECK_IS_IN_KEY((r.options.device = NULL, r.options.context = context));
    CHECK_IS_IN_KEY(r.options.context = NULL);

    request copy = r;
    copy.options.order = copy.order;
    copy.options.strategy = copy.strategy;
    CHECK(!plans_anew(&copy));
    CHECK_OK(brim_context_destroy(context));
}

static void a_bad_request_is_refused_beside_a_good_one(void) {
    open_context();
    double result;
    char name[] = "plain";
    brim_plan_options options = on_device;
    options.strategy = name;
    brim_tensor input = {{BRIM_F64, 1, (int64_t[]){4}, NULL}, {.pointer = values}};
    brim_tensor sum = {{BRIM_F64, 0, NULL, NULL}, {.pointer = &result}};
    CHECK_OK(brim_einsum("i->", 1, &input, &sum, &options, NULL));
    name[0] = 's';
    CHECK_ERROR(brim_einsum("i->", 1, &input, &sum, &options, NULL), BRIM_ERROR_ARGUMENT, "slain");
    CHECK_ERROR(brim_einsum(NULL, 1, &input, &sum, &options, NULL), BRIM_ERROR_ARGUMENT, "null");
    input.layout.extents = NULL;
    CHECK_ERROR(brim_einsum("i->", 1, &input, &sum, &options, NULL), BRIM_ERROR_ARGUMENT, "null");
    input.layout.rank = INT32_MAX;
    CHECK_ERROR(brim_einsum("i->", 1, &input, &sum, &options, NULL), BRIM_ERROR_TOO_LARGE, "rank");
    CHECK_OK(brim_context_destroy(context));
}

static void a_long_request_is_kept_too(void) {
    enum { INPUTS = 200 };
    open_context();
    char equation[2 * INPUTS + 2];
    brim_tensor inputs[INPUTS];
    int64_t extent = 2, stride;
    for (int i = 0; i < INPUTS; i++) {
        snprintf(&equation[(size_t)2 * i], 4, "i%s", i < INPUTS - 1 ? "," : "->");
        inputs[i] = (brim_tensor){{BRIM_F64, 1, &extent, NULL}, {.pointer = values}};
    }
    inputs[INPUTS - 1].layout.strides = &stride;
    long before = plans_made;
    for (int call = 0; call < 6; call++) {
        double result;
        stride = 1 + call % 2;
        CHECK_OK(brim_einsum(equation, INPUTS, inputs,
                             &(brim_tensor){{BRIM_F64, 0, NULL, NULL}, {.pointer = &result}},
                             &on_device, NULL));
        CHECK(result == (double)stride);
    }
    CHECK_EQUAL(plans_made - before, 2);
    CHECK_OK(brim_context_destroy(context));
}

/* A GPU's plans are kept by the same code, and take far longer to run. */
static void cycles_are_level_and_then_degrade_smoothly(void) {
    if (!on("cpu"))
        return;
    int64_t heap = heap_bytes();
    open_context();
    for (int64_t count = 1500; count <= 6000; count *= 2) {
        cycle(0, count);
        CHECK(cycle(0, count) <= count / 1000);
    }
    for (int64_t count = 14000; count <= 28000; count *= 2) {
        for (int warm_up = 0; warm_up < 3; warm_up++)
            cycle(0, count);
        long misses = cycle(0, count);
        printf("%ld of %ld miss\n", misses, (long)count);
        CHECK(count - misses > 6000);
        CHECK(heap_bytes() - heap < 120 << 20); /* 96 MiB, as a sanitizer rounds it up */
    }
    /* A full cache takes in a new cycle, which shapes that come only once then leave alone. */
    for (int warm_up = 0; warm_up < 8; warm_up++)
        cycle(30000, 1000);
    CHECK(cycle(30000, 1000) < 10);
    cycle(40000, 30000);
    CHECK(cycle(30000, 1000) < 10);
    CHECK_OK(brim_context_destroy(context));
    CHECK(heap_bytes() - heap < 1 << 20);
}

static void tuned_plans_have_a_small_share_of_their_own(void) {
    if (!on("cpu"))
        return;
    open_context();
    cycle(0, 100);
    on_device.tuning = BRIM_TUNING_SPECIALIZE;
    cycle(0, 200);
    CHECK(cycle(0, 200) >= 200 - 64);
    on_device.tuning = BRIM_TUNING_NONE;
    CHECK_EQUAL(cycle(0, 100), 0);
    CHECK_OK(brim_context_destroy(context));
}

static void *multiply_at_random(void *number) {
    test_random random = test_random_start((uintptr_t)number);
    for (int call = 0; call < (on("cpu") ? 30000 : 100); call++)
        multiply(test_random_between(&random, 0, call % 2 ? 3 : 20000), &on_device);
    return NULL;
}

static void multiply_in_child(const brim_plan_options *on_cpu) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        multiply(0, on_cpu);
        _exit(0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

/* Half of the calls are for four shapes, while the rest keep evicting. */
static void threads_share_the_cache_and_a_child_inherits_it(void) {
    open_context();
    brim_plan_options on_cpu = on_device;
    CHECK_OK(brim_device_get(context, "cpu", &on_cpu.device));
    multiply(0, &on_cpu);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, multiply_at_random, (void *)i) == 0);
    /* A fork can leave a sanitizer's allocator locked, or the loader while a GPU's threads load. */
    for (int i = 0; i < 20 && on("cpu") && !__sanitizer_get_current_allocated_bytes; i++)
        multiply_in_child(&on_cpu);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    multiply_in_child(&on_cpu);
    cycle(0, 4);
    cycle(0, 4);
    CHECK(cycle(0, 4) < 4);
    CHECK_OK(brim_context_destroy(context));
}

static void a_tuned_plan_goes_with_its_context(void) {
    brim_sim_resources before = {.size = sizeof before}, after = before;
    CHECK_OK(brim_sim_live(&before));
    open_context();
    brim_plan_options tuned = on_device;
    tuned.tuning = BRIM_TUNING_SPECIALIZE;
    tuned.strategy = on("cpu") ? NULL : "elementwise";
    double *block;
    CHECK_OK(brim_alloc(brim_device_pool(tuned.device), sizeof values, NULL, (void **)&block));
    CHECK_OK(brim_copy(block, values, sizeof(double[8]), brim_stream_default(tuned.device)));
    brim_tensor vector = {{BRIM_F64, 1, (int64_t[]){8}, NULL}, {.pointer = block}};
    brim_tensor outer = {{BRIM_F64, 2, (int64_t[]){8, 8}, NULL}, {.pointer = block + 8}};
    long plans = plans_made;
    for (int call = 0; call < 2; call++)
        CHECK_OK(brim_einsum("i,j", 2, (brim_tensor[]){vector, vector}, &outer, &tuned, NULL));
    CHECK_EQUAL(plans_made - plans, 1);
    CHECK(on("cpu") || kernel_cache_counts(tuned.device).loaded > 1);
    CHECK_OK(brim_context_destroy(context));
    CHECK_OK(brim_sim_live(&after));
    CHECK_EQUAL(after.total, before.total);
}

TEST_MAIN(TEST_CASE(a_plan_serves_only_its_own_request),
          TEST_CASE(a_bad_request_is_refused_beside_a_good_one),
          TEST_CASE(a_long_request_is_kept_too),
          TEST_CASE(cycles_are_level_and_then_degrade_smoothly),
          TEST_CASE(tuned_plans_have_a_small_share_of_their_own),
          TEST_CASE(threads_share_the_cache_and_a_child_inherits_it),
          TEST_CASE(a_tuned_plan_goes_with_its_context))
