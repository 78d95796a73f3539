/* Timing and counting operations. The other tests check the counts of buffers' bytes. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

static void timing_starts_when_asked(void) {
    enum { LAUNCHES = 1100 }; /* more than are ever pending */
    rig r;
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    brim_buffer x = rig_ramp(&r, 8, 0);
    brim_operation_time heaviest[4];
    int count;
    CHECK_OK(rig_apply(&r, 0, NULL, x, x, 1, 0));
    CHECK_OK(brim_statistics_heaviest(gpu, 4, &count, heaviest));
    CHECK_EQUAL(count, 0);
    CHECK_EQUAL(statistics_of(gpu).compiles + statistics_of(gpu).cache_hits, 1);

    CHECK_OK(brim_statistics_start_timing(gpu));
    for (int i = 0; i < LAUNCHES; i++)
        CHECK_OK(rig_apply(&r, 0, NULL, x, x, 1, 1));
    expect_ramp(x, LAUNCHES, 1);
    CHECK_OK(brim_statistics_heaviest(gpu, 4, &count, heaviest));
    CHECK_EQUAL(count, 2);
    CHECK(heaviest[0].seconds >= heaviest[1].seconds);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(heaviest[i].calls,
                    strcmp(heaviest[i].name, "kernel affine") == 0 ? LAUNCHES : 1);
    char *report;
    CHECK_OK(brim_statistics_describe(gpu, &report));
    CHECK(strstr(report, "1100 x kernel affine") && strstr(report, "64 uploaded, 64 downloaded"));
    free(report);
    rig_close(&r);
}

static void a_contraction_of_host_data_is_counted(void) {
    rig r;
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    double matrix[6] = {1, 2, 3, 4, 5, 6}, sums[2];
    brim_tensor input = {{BRIM_F64, 2, (int64_t[]){2, 3}, NULL}, {.pointer = matrix}};
    brim_tensor output = {{BRIM_F64, 1, (int64_t[]){2}, NULL}, {.pointer = sums}};
    brim_plan_options options = {sizeof options, .device = gpu, .strategy = "plain"};
    CHECK_OK(brim_einsum("ij->i", 1, &input, &output, &options, NULL));
    brim_statistics first = statistics_of(gpu);
    CHECK(first.uploaded == sizeof matrix && first.downloaded == sizeof sums);
    options.memory_limit = 1 << 30; /* makes another plan, which asks for the same kernel */
    CHECK_OK(brim_einsum("ij->i", 1, &input, &output, &options, NULL));
    CHECK(statistics_of(gpu).compiles == first.compiles &&
          statistics_of(gpu).cache_hits > first.cache_hits);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(timing_starts_when_asked), TEST_CASE(a_contraction_of_host_data_is_counted))
