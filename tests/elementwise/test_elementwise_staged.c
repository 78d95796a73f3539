/* Element-wise passes on operands that are not all on the device that computes. */
#include "contract/target.h"
#include "elementwise/sample.h"

#include <stdlib.h>

static brim_device *device_named(const char *name) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, name, &device));
    return device;
}

static int64_t check_staged(sample *s, brim_device *device, brim_device *const *home,
                            size_t limit) {
    int64_t tiles;
    char *result = sample_run(s, device, home, limit, &tiles);
    sample_check(s, result);
    free(result);
    sample_free(s);
    return tiles;
}

static void check_random_passes(brim_device *device, int count) {
    brim_device *homes[] = {device_named("cpu"), target_device(),
                            device_named(target_is("sim") ? "sim:1" : "cpu")};
    int cut = 0;
    for (int i = 0; i < count; i++) {
        test_random random = test_random_start((uint64_t)i);
        sample *s = sample_draw(&random, 6000);
        brim_device *home[ELEMENTWISE_MAX_OPERANDS];
        for (int operand = 0; operand < s->p.operand_count; operand++)
            home[operand] = homes[test_random_between(&random, 0, i % 4 == 3 ? 2 : 1)];
        size_t limit = i % 6 == 5 ? SIZE_MAX : (size_t)test_random_between(&random, 1100, 4000);
        cut += check_staged(s, device, home, limit) > 1;
    }
    CHECK(count < 20 || cut > count / 10);
}

static void random_passes_on_the_gpu(void) {
    check_random_passes(target_device(), test_is_thorough() ? 120 : target_is("sim") ? 2 : 24);
}

static void random_passes_on_the_cpu(void) {
    check_random_passes(device_named("cpu"), test_is_thorough() ? 600 : 30);
}

static void a_long_sum_streams_through_a_few_kilobytes(void) {
    brim_device *cpu = device_named("cpu"), *home[] = {cpu, cpu, cpu, cpu};
    sample *s = sample_of(BRIM_F32, INT64S(4, 256, 128), "a", "[abc] [acb] * abs");
    test_random random = test_random_start(0);
    s->p.addend = ADDEND_IN_PLACE;
    s->alpha.real = 0.5;
    s->beta.real = -300;
    sample_fill(s, &random);
    CHECK(check_staged(s, target_device(), home, 3000) > 4 * (int64_t)64);
}

static void a_tensor_that_is_read_twice_is_uploaded_once(void) {
    enum { EXTENT = 40 };
    brim_device *gpu = target_device(), *cpu = device_named("cpu"), *home[] = {cpu, NULL, cpu, cpu};
    sample *s = sample_of(BRIM_F64, INT64S(EXTENT, EXTENT), "ab", "[ab] [ba] -");
    double *x = (double *)s->arrays[ELEMENTWISE_FIRST_INPUT].contents, result[EXTENT][EXTENT];
    planning request = planning_on(NULL, gpu);
    elementwise_solution *pass;
    CUcontext previous;
    CHECK_OK(elementwise_plan(&request, home, &s->p, &pass));
    CHECK_OK(elementwise_prepare(pass));
    uint64_t before = gpu->counters[COUNTER_UPLOADED];
    CHECK_OK(device_enter(gpu, &previous));
    CHECK_OK(elementwise_run(pass, &(elementwise_arguments){(void *[]){result, NULL, x, x},
                                                            .alpha = {1, 0},
                                                            .stream = brim_stream_default(gpu)}));
    CHECK_OK(device_leave(gpu, previous, BRIM_OK));
    CHECK_EQUAL(gpu->counters[COUNTER_UPLOADED] - before, sizeof result);
    for (int a = 0; a < EXTENT; a++)
        for (int b = 0; b < EXTENT; b++)
            CHECK(result[a][b] == x[a * EXTENT + b] - x[b * EXTENT + a]);
    elementwise_destroy(pass);

    request.scratch_limit = 40;
    CHECK_ERROR(elementwise_plan(&request, home, &s->p, &pass), BRIM_ERROR_OUT_OF_MEMORY,
                "40 bytes", gpu->name, "need 48");
    sample_free(s);
}

TEST_MAIN(TEST_CASE(random_passes_on_the_gpu), TEST_CASE(random_passes_on_the_cpu),
          TEST_CASE(a_long_sum_streams_through_a_few_kilobytes),
          TEST_CASE(a_tensor_that_is_read_twice_is_uploaded_once))
