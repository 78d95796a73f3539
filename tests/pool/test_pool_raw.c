/* Calls that bring a bare stream handle, or that name no stream at all. */
#include "fixture.h"

#include <time.h>

static const size_t SIZE = 8 * MIB;

static void *take_raw(const fixture *f, void *handle) {
    void *pointer;
    CHECK_OK(brim_alloc_raw(f->pool, SIZE, handle, &pointer));
    return pointer;
}

/* The device has room for one block. It is freed under a slow read, and then overwritten. */
static void hand_over(pool_kind kind) {
    enum { READER, OTHER, DEFAULT, ANY };
    static const struct {
        int recorded, freed, taken;
    } ways[] = {{-1, READER, OTHER},        {-1, READER, DEFAULT},
                {-1, READER, ANY},          {-1, ANY, ANY},
                {-1, ANY, OTHER},           {-1, ANY, DEFAULT},
                {READER, DEFAULT, DEFAULT}, {ANY, OTHER, OTHER},
                {READER, DEFAULT, ANY}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        fixture f = fixture_open(kind, SIZE);
        brim_stream *reader = new_stream(&f), *other = new_stream(&f);
        void *handles[] = {reader->handle, other->handle, NULL, BRIM_ANY_STREAM};
        void *block = take_raw(&f, NULL);
        fill(&f, block, SIZE, 1, NULL);
        CHECK_OK(brim_device_synchronize(f.device));
        delay(&f, reader);
        reading copy = read_later(&f, block, SIZE, reader);
        if (ways[i].recorded >= 0)
            CHECK_OK(brim_pool_use_on_raw(f.pool, block, handles[ways[i].recorded]));
        CHECK_OK(brim_free_raw(f.pool, block, handles[ways[i].freed]));
        CHECK_OK(pool_validate(f.pool));

        brim_stream *writer = ways[i].taken == DEFAULT ? brim_stream_default(f.device) : other;
        block = take_raw(&f, handles[ways[i].taken]);
        fill(&f, block, SIZE, 2, writer);
        CHECK_OK(brim_stream_synchronize(writer));
        expect_reading(copy, 1);
        CHECK_OK(brim_free_raw(f.pool, block, BRIM_ANY_STREAM));
        CHECK_OK(brim_pool_trim(f.pool, 0));
        CHECK(statistics(&f).reserved == 0 && statistics(&f).failures == 0);
        CHECK_OK(brim_stream_destroy(reader));
        CHECK_OK(brim_stream_destroy(other));
        fixture_close(&f);
    }
}

static void a_block_changes_hands_only_after_its_work(void) {
    for_each_kind(hand_over);
}

static void frees_for_any_stream_do_not_pile_up(void) {
    enum { ROUNDS = 200 };
    for (int on_default = 0; on_default < 2; on_default++) {
        fixture f = fixture_open(POOL_USUAL, 0);
        for (int i = 0; i < ROUNDS; i++) {
            void *block = take_raw(&f, on_default ? NULL : BRIM_ANY_STREAM);
            CHECK_OK(brim_free_raw(f.pool, block, BRIM_ANY_STREAM));
        }
        CHECK(statistics(&f).peak_reserved <= 160 * MIB);
        if (on_sim())
            CHECK(brim_sim_calls("cuCtxSynchronize") <= ROUNDS / 10);
        fixture_close(&f);
    }
}

/* A graph's output is read on whichever stream launched it, and freed on the captured one. */
static void a_graphs_output_outlasts_the_work_that_reads_it(void) {
    fixture f = fixture_open(POOL_USUAL, SIZE);
    brim_stream *captured = new_stream(&f), *reader = new_stream(&f);
    CUgraph graph;
    CHECK_DRIVER(f.device, cuStreamBeginCapture, captured->handle, 0);
    void *output = take_raw(&f, captured->handle);
    CHECK_DRIVER(f.device, cuStreamEndCapture, captured->handle, &graph);
    fill(&f, output, SIZE, 1, reader);
    CHECK_OK(brim_stream_synchronize(reader));
    delay(&f, reader);
    reading copy = read_later(&f, output, SIZE, reader);
    CHECK_DRIVER(f.device, cuGraphDestroy, graph);
    CHECK_OK(brim_free_raw(f.pool, output, captured->handle));

    /* The driver tells of a graph's end some time later. */
    void *block;
    for (int tries = 0; brim_alloc_raw(f.pool, SIZE, NULL, &block) != BRIM_OK; tries++) {
        CHECK(tries < 2000);
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
    fill(&f, block, SIZE, 2, NULL);
    CHECK_OK(brim_stream_synchronize(brim_stream_default(f.device)));
    expect_reading(copy, 1);
    give(&f, block, NULL);
    CHECK_OK(brim_stream_destroy(captured));
    CHECK_OK(brim_stream_destroy(reader));
    fixture_close(&f);
}

static brim_status free_held(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    void **pool_and_block = data;
    CHECK_OK(brim_stream_synchronize(stream));
    *freed = bytes;
    return brim_free(pool_and_block[0], pool_and_block[1], stream);
}

static void a_reclaimer_always_gets_a_real_stream(void) {
    fixture f = fixture_open(POOL_USUAL, SIZE);
    void *held[] = {f.pool, take_raw(&f, NULL)};
    CHECK_OK(brim_pool_add_reclaimer(f.pool, free_held, held, 0));
    give(&f, take_raw(&f, BRIM_ANY_STREAM), NULL);
    fixture_close(&f);
}

static void bad_arguments_are_refused(void) {
    fixture f = fixture_open(POOL_USUAL, SIZE);
    void *block;
    CHECK_ERROR(brim_alloc_raw(NULL, 1, NULL, &block), BRIM_ERROR_ARGUMENT, "pool is null");
    CHECK_ERROR(brim_alloc_raw(f.pool, 1, BRIM_ANY_STREAM, NULL), BRIM_ERROR_ARGUMENT, "is null");
    CHECK_ERROR(brim_free_raw(f.pool, &block, BRIM_ANY_STREAM), BRIM_ERROR_ARGUMENT, "elsewhere");
    CHECK_OK(brim_free_raw(f.pool, NULL, NULL));
    if (on_sim()) {
        brim_device *other;
        brim_stream *stream;
        CHECK_OK(brim_device_get(f.context, "sim:1", &other));
        CHECK_OK(brim_stream_create(other, &stream));
        CHECK_ERROR(brim_alloc_raw(f.pool, 1, stream->handle, &block), BRIM_ERROR_ARGUMENT,
                    "another device");
        CHECK_OK(brim_stream_destroy(stream));
    }
    fixture_close(&f);
}

static void a_free_that_fails_still_gives_the_block_up(void) {
    if (!on_sim())
        return;
    fixture f = fixture_open(POOL_USUAL, SIZE);
    brim_stream *stream = new_stream(&f);
    void *block = take_raw(&f, stream->handle);
    CHECK_OK(brim_sim_fail("cuStreamGetId", 1, 999, false));
    CHECK_ERROR(brim_free_raw(f.pool, block, stream->handle), BRIM_ERROR_DRIVER, "cuStreamGetId");
    give(&f, take_raw(&f, NULL), NULL);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

TEST_MAIN(TEST_CASE(a_block_changes_hands_only_after_its_work),
          TEST_CASE(frees_for_any_stream_do_not_pile_up),
          TEST_CASE(a_graphs_output_outlasts_the_work_that_reads_it),
          TEST_CASE(a_reclaimer_always_gets_a_real_stream), TEST_CASE(bad_arguments_are_refused),
          TEST_CASE(a_free_that_fails_still_gives_the_block_up))
