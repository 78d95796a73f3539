/* Timing operations. The other tests check the counts of bytes. */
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
    CHECK_OK(brim_statistics_heaviest(gpu, 4, heaviest, &count));
    CHECK_EQUAL(count, 0);
    CHECK_EQUAL(statistics_of(gpu).compiles + statistics_of(gpu).cache_hits, 1);

    CHECK_OK(brim_statistics_start_timing(gpu));
    for (int i = 0; i < LAUNCHES; i++)
        CHECK_OK(rig_apply(&r, 0, NULL, x, x, 1, 1));
    expect_ramp(x, LAUNCHES, 1);
    CHECK_OK(brim_statistics_heaviest(gpu, 4, heaviest, &count));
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

TEST_MAIN(TEST_CASE(timing_starts_when_asked))
