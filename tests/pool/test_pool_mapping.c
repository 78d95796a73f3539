/* Free pages that lie apart serve one request together. */
#include "fixture.h"

#include <math.h>
#include <stdlib.h>

static void in_pieces(pool_kind kind) {
    enum { COUNT = 20 };
    fixture f = fixture_open(kind, 8 * MIB * COUNT);
    void *blocks[COUNT];
    fragment(&f, blocks, COUNT, 8 * MIB, NULL);
    for (int i = 1; i < COUNT; i += 2)
        fill(&f, blocks[i], 8 * MIB, i, NULL);
    void *large = take(&f, 64 * MIB, NULL);
    fill(&f, large, 64 * MIB, 99, NULL);
    for (int i = 1; i < COUNT; i += 2)
        expect_reading(read_later(&f, blocks[i], 8 * MIB, NULL), i);
    expect_reading(read_later(&f, large, 64 * MIB, NULL), 99);
    give(&f, large, NULL);
    fixture_close(&f);
}

static void enough_free_in_pieces_is_enough(void) {
    for_each_kind(in_pieces);
}

/* With no limit, so that the pool would choose its largest pages if the requests were large. */
static void a_full_device_serves_forty_percent_from_every_other_block(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    size_t most = f.device->properties.memory / (8 * MIB), count = 0;
    void **blocks = calloc(most + 1, sizeof *blocks);
    CHECK(blocks);
    while (brim_alloc(f.pool, 8 * MIB, NULL, &blocks[count]) == BRIM_OK)
        CHECK(++count <= most);
    for (size_t i = 0; i < count; i += 2)
        give(&f, blocks[i], NULL);
    size_t bytes = count * 8 * MIB / 10 * 4;
    char *end = (char *)take(&f, bytes, NULL) + bytes - MIB;
    fill(&f, end, MIB, 5, NULL);
    expect_reading(read_later(&f, end, MIB, NULL), 5);
    free(blocks);
    fixture_close(&f);
}

static void pieces_that_start_and_end_inside_pages_spare_their_neighbours(void) {
    enum { COUNT = 7 };
    const size_t size = 5 * MIB + 768;
    fixture f = fixture_open(POOL_USUAL, 36 * MIB);
    void *blocks[COUNT];
    fragment(&f, blocks, COUNT, size, NULL);
    blocks[0] = take(&f, size, NULL);
    void *large = take(&f, 11 * MIB - 100, NULL);
    CHECK(statistics(&f).remaps > 0);
    for (int i = 0; i < COUNT; i++)
        if (blocks[i])
            fill(&f, blocks[i], size, i, NULL);
    fill(&f, large, 11 * MIB - 100, 99, NULL);
    for (int i = 0; i < COUNT; i++)
        if (blocks[i])
            expect_reading(read_later(&f, blocks[i], size, NULL), i);
    CHECK_OK(pool_validate(f.pool));
    give(&f, large, NULL);
    CHECK_ERROR(brim_free(f.pool, large, NULL), BRIM_ERROR_ARGUMENT, "freed already");
    fixture_close(&f);
}

enum { SLOTS = 48 };

static void churn(const fixture *f, test_random random, int steps) {
    void *blocks[SLOTS] = {0};
    for (int step = 0; step < steps; step++) {
        void **slot = &blocks[test_random_between(&random, 0, SLOTS - 1)];
        give(f, *slot, NULL);
        *slot = take(f, (size_t)exp2(25 + 3 * test_random_real(&random)), NULL);
    }
    CHECK_OK(pool_validate(f->pool));
    for (int i = 0; i < SLOTS; i++)
        give(f, blocks[i], NULL);
}

static void a_pattern_that_repeats_stops_remapping(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    int passes = 0;
    for (uint64_t calls = 1; calls != statistics(&f).driver_calls; passes++) {
        CHECK(passes < 12);
        calls = statistics(&f).driver_calls;
        churn(&f, test_random_start(1), 300);
    }
    CHECK(statistics(&f).remaps > 0);
    CHECK_OK(brim_pool_trim(f.pool, 0));
    if (on_sim())
        CHECK_EQUAL(sim_resources().mappings, 0);
    fixture_close(&f);
}

/* Each size needs a view of its own, and the pool keeps them for two sweeps. */
static void a_pattern_that_never_repeats_keeps_a_bounded_number_of_aliases(void) {
    enum { COUNT = 200, INTERVAL = 500 };
    fixture f = fixture_open(POOL_USUAL, 2 * MIB * COUNT);
    f.pool->sweep_interval = INTERVAL;
    void *blocks[COUNT];
    fragment(&f, blocks, COUNT, 2 * MIB, NULL);
    for (size_t pages = 2; pages <= COUNT / 2; pages++) {
        char *block = take(&f, pages * 2 * MIB, NULL);
        fill(&f, block + pages * 2 * MIB - 64, 64, 1, NULL);
        give(&f, block, NULL);
        if (pages % 4 == 0)
            CHECK_OK(brim_device_synchronize(f.device));
        CHECK(f.pool->alias_pages < 3 * INTERVAL + COUNT);
    }
    CHECK(statistics(&f).remaps > 10 * (uint64_t)INTERVAL);
    fixture_close(&f);
}

static void trimming_waits_for_queued_work_whichever_device_is_current(void) {
    fixture f = fixture_open(POOL_USUAL, 32 * MIB), other = f;
    if (on_sim()) {
        CHECK_OK(brim_device_get(other.context, "sim:1", &f.device));
        f.pool = brim_device_pool(f.device);
    }
    brim_stream *stream = new_stream(&f);
    void *blocks[8];
    fragment(&f, blocks, 8, 4 * MIB, stream);
    void *stitched = take(&f, 12 * MIB, stream);
    delay(&f, stream);
    fill(&f, stitched, 12 * MIB, 3, stream);
    reading copy = read_later(&f, stitched, 12 * MIB, stream);
    give(&f, stitched, stream);

    CUcontext previous, current;
    CHECK_OK(device_enter(other.device, &previous));
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CHECK_OK(DRIVER(other.device, cuCtxGetCurrent, &current));
    CHECK(current == other.device->context);
    CHECK_OK(device_leave(other.device, previous, BRIM_OK));
    CHECK_EQUAL(statistics(&f).reserved, 16 * MIB);
    expect_reading(copy, 3);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

/* Each small block that stays pins its address, and leaves a hole too short for the next large one.
 */
static void running_out_of_addresses_adds_a_range(void) {
    fixture f = fixture_open(POOL_USUAL, 128 * MIB);
    for (size_t bytes = 40 * MIB; bytes <= 64 * MIB; bytes += 4 * MIB) {
        give(&f, take(&f, bytes + 2 * MIB, NULL), NULL);
        void *large = take(&f, bytes, NULL), *small = take(&f, 2 * MIB, NULL);
        give(&f, large, NULL);
        CHECK_OK(brim_pool_trim(f.pool, 0));
        CHECK_OK(pool_validate(f.pool));
        CHECK_EQUAL(statistics(&f).reserved, statistics(&f).live);
        fill(&f, small, 2 * MIB, 2, NULL);
    }
    if (on_sim())
        CHECK_EQUAL(sim_resources().reservations, 2);
    fixture_close(&f);
}

TEST_MAIN(TEST_CASE(enough_free_in_pieces_is_enough),
          TEST_CASE(a_full_device_serves_forty_percent_from_every_other_block),
          TEST_CASE(pieces_that_start_and_end_inside_pages_spare_their_neighbours),
          TEST_CASE(a_pattern_that_repeats_stops_remapping),
          TEST_CASE(a_pattern_that_never_repeats_keeps_a_bounded_number_of_aliases),
          TEST_CASE(trimming_waits_for_queued_work_whichever_device_is_current),
          TEST_CASE(running_out_of_addresses_adds_a_range))
