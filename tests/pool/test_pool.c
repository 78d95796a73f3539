/* What every kind of pool does: reuse, refusals, limits, trimming and reclaimers. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>

static void split_and_merge(pool_kind kind) {
    fixture f = fixture_open(kind, 0);
    char *whole = take(&f, 2 * MIB, NULL), *parts[8];
    give(&f, whole, NULL);
    CHECK_OK(brim_device_synchronize(f.device));
    CHECK_OK(brim_pool_set_limit(f.pool, 2 * MIB));
    for (int i = 0; i < 8; i++)
        parts[i] = take(&f, 256 * KIB, NULL);
    for (int i = 0; i < 8; i++) {
        CHECK(parts[i] == parts[0] + (size_t)i * 256 * KIB);
        give(&f, parts[i * 3 % 8], NULL);
    }
    CHECK(take(&f, 2 * MIB, NULL) == parts[0]);
    brim_pool_statistics counts = statistics(&f);
    CHECK_EQUAL(counts.live, 2 * MIB);
    CHECK_EQUAL(counts.peak_reserved, 2 * MIB);
    CHECK_EQUAL(counts.allocations, 10);
    CHECK_EQUAL(counts.frees, 9);
    fixture_close(&f);
}

static void blocks_split_and_merge(void) {
    for_each_kind(split_and_merge);
}

static void a_warm_pool_calls_no_driver(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    give(&f, take(&f, 16 * MIB, NULL), NULL);
    uint64_t ours = statistics(&f).driver_calls;
    int64_t all = brim_sim_calls(NULL);
    for (size_t bytes = 1; bytes < 8 * MIB; bytes = bytes * 3 / 2 + 1) {
        void *first = take(&f, bytes, NULL), *second = take(&f, bytes, NULL);
        give(&f, first, NULL);
        give(&f, second, NULL);
    }
    CHECK_EQUAL(statistics(&f).driver_calls, ours);
    if (on_sim())
        CHECK_EQUAL(brim_sim_calls(NULL), all);
    fixture_close(&f);
}

static void refusals(pool_kind kind) {
    fixture f = fixture_open(kind, 64 * MIB);
    char *block = take(&f, 1000, NULL), *freed = take(&f, 1000, NULL), local;
    void *empty = take(&f, 0, NULL), *pointer = &local;
    CHECK(take(&f, 0, NULL) != empty);
    give(&f, freed, NULL);
    give(&f, NULL, NULL);
    brim_pool_statistics before = statistics(&f);

    CHECK_ERROR(brim_free(f.pool, freed, NULL), BRIM_ERROR_ARGUMENT, "freed already");
    CHECK_ERROR(brim_pool_use_on(f.pool, freed, NULL), BRIM_ERROR_ARGUMENT, "freed already");
    CHECK_ERROR(brim_free(f.pool, &local, NULL), BRIM_ERROR_ARGUMENT, "came from elsewhere");
    CHECK_ERROR(brim_free(f.pool, block + 256, NULL), BRIM_ERROR_ARGUMENT, "256 bytes inside");
    for (size_t below = 0; below < 4 * MIB; below = 2 * below + 1)
        CHECK_ERROR(brim_alloc(f.pool, SIZE_MAX - below, NULL, &pointer), BRIM_ERROR_TOO_LARGE,
                    "1844674407");
    CHECK_ERROR(brim_alloc(f.pool, (size_t)1 << 47, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                "128.00 TiB");
    CHECK_ERROR(brim_alloc(NULL, 1, NULL, &pointer), BRIM_ERROR_ARGUMENT, "pool is null");
    CHECK_ERROR(brim_alloc(f.pool, 1, NULL, NULL), BRIM_ERROR_ARGUMENT, "null");
    CHECK_ERROR(brim_free(NULL, block, NULL), BRIM_ERROR_ARGUMENT, "pool is null");
    CHECK_ERROR(brim_pool_trim(NULL, 0), BRIM_ERROR_ARGUMENT, "pool is null");
    CHECK_ERROR(brim_pool_query(f.pool, NULL), BRIM_ERROR_ARGUMENT, "null");
    CHECK_ERROR(brim_pool_record(f.pool, SIZE_MAX), BRIM_ERROR_TOO_LARGE, "events");
    CHECK_ERROR(brim_pool_write_trace(f.pool, "/"), BRIM_ERROR_ARGUMENT, "brim_pool_record");
    CHECK_ERROR(brim_pool_write_snapshot(f.pool, "/"), BRIM_ERROR_IO, "cannot write /");
    brim_device *other;
    CHECK_OK(brim_device_get(NULL, "cpu", &other));
    CHECK_ERROR(brim_free(f.pool, block, brim_stream_default(other)), BRIM_ERROR_ARGUMENT,
                "a stream of cpu in another context");

    brim_pool_statistics after = statistics(&f);
    CHECK(pointer == &local && after.live == before.live && after.reserved == before.reserved);
    give(&f, block, NULL);
    fixture_close(&f);
}

static void bad_calls_are_refused_and_change_nothing(void) {
    for_each_kind(refusals);
}

static void limit(pool_kind kind) {
    fixture f = fixture_open(kind, 0);
    CHECK_OK(brim_pool_set_limit(f.pool, 40 * MIB));
    void *large = take(&f, 24 * MIB, NULL), *small = take(&f, 6 * MIB, NULL), *pointer;
    give(&f, take(&f, 4 * MIB, NULL), NULL);
    CHECK_ERROR(brim_alloc(f.pool, 12 * MIB, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                "requested 12.00 MiB (12582912 bytes)", "live 30.00 MiB", "cached 4.00 MiB",
                "limit 40.00 MiB", "largest live blocks: 24.00 MiB, 6.00 MiB");
    CHECK_EQUAL(strstr(brim_last_error(), "free on the device") != NULL,
                !on_cpu() && kind != POOL_PINNED);
    CHECK_EQUAL(brim_last_driver_error(), 0);
    CHECK(statistics(&f).failures == 1 && statistics(&f).retries == 1);

    give(&f, take(&f, 10 * MIB, NULL), NULL);
    CHECK_EQUAL(statistics(&f).peak_reserved, 40 * MIB);
    give(&f, large, NULL);
    CHECK_OK(brim_pool_set_limit(f.pool, 4 * MIB));
    CHECK_EQUAL(statistics(&f).reserved, 6 * MIB);
    give(&f, small, NULL);
    CHECK_OK(brim_pool_set_limit(f.pool, 0));
    take(&f, 64 * MIB, NULL);
    fixture_close(&f);
}

static void the_limit_is_kept_and_explained(void) {
    for_each_kind(limit);
}

static void trimming(pool_kind kind) {
    fixture f = fixture_open(kind, 0);
    void *blocks[8];
    fragment(&f, blocks, 8, 4 * MIB, NULL);
    fill(&f, blocks[3], 4 * MIB, 7, NULL);
    CHECK_OK(brim_pool_trim(f.pool, 25 * MIB));
    CHECK_EQUAL(statistics(&f).reserved, 24 * MIB);
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CHECK_EQUAL(statistics(&f).reserved, 16 * MIB);
    CHECK_OK(brim_pool_reset_peaks(f.pool));
    CHECK(statistics(&f).peak_reserved == 16 * MIB && statistics(&f).peak_live == 16 * MIB);
    CHECK_OK(pool_validate(f.pool));
    fill(&f, blocks[0] = take(&f, 4 * MIB, NULL), 4 * MIB, 8, NULL);
    expect_reading(read_later(&f, blocks[3], 4 * MIB, NULL), 7);
    for (int i = 0; i < 8; i++)
        give(&f, blocks[i], NULL);
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CHECK_EQUAL(statistics(&f).reserved, 0);
    if (on_sim())
        CHECK_EQUAL(sim_resources().device_bytes + sim_resources().pinned_bytes, 0);
    fixture_close(&f);
}

static void trimming_returns_what_is_cached(void) {
    for_each_kind(trimming);
}

static void small_between_huge(pool_kind kind) {
    size_t huge = kind == POOL_PINNED ? 256 * MIB : 4 * GIB;
    fixture f = fixture_open(kind, 0);
    give(&f, take(&f, huge, NULL), NULL);
    take(&f, 10 * KIB, NULL);
    CHECK_OK(brim_device_synchronize(f.device));
    take(&f, huge, NULL);
    CHECK(statistics(&f).peak_reserved <= huge + 32 * MIB);
    fixture_close(&f);
}

static void a_small_request_pins_no_huge_block(void) {
    for_each_kind(small_between_huge);
}

static void growing_requests_do_not_pile_up(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    for (size_t bytes = 16 * MIB; bytes <= 512 * MIB; bytes += 16 * MIB)
        give(&f, take(&f, bytes, NULL), NULL);
    CHECK(statistics(&f).peak_reserved <= 768 * MIB);
    fixture_close(&f);
}

typedef struct owner {
    const fixture *fixture;
    void *blocks[4];
    int count;
    char name, *log;
} owner;

static brim_status free_one(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    owner *self = data;
    strncat(self->log, &self->name, 1);
    /* Its own requests fail without coming back here. */
    void *pointer;
    CHECK_ERROR(brim_alloc(self->fixture->pool, bytes, stream, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                "out of memory");
    if (self->count == 0)
        return BRIM_OK;
    *freed = 4 * MIB;
    return brim_free(self->fixture->pool, self->blocks[--self->count], stream);
}

static void reclaimers(pool_kind kind) {
    fixture f = fixture_open(kind, 24 * MIB);
    char log[16] = "";
    owner owners[3];
    for (int i = 0; i < 3; i++) {
        owners[i] = (owner){&f, {0}, 2, (char)('a' + i), log};
        owners[i].blocks[0] = take(&f, 4 * MIB, NULL);
        owners[i].blocks[1] = take(&f, 4 * MIB, NULL);
        CHECK_OK(brim_pool_add_reclaimer(f.pool, free_one, &owners[i], i == 2 ? 1 : 5));
    }
    take(&f, 12 * MIB, NULL);
    CHECK(strcmp(log, "ccca") == 0);
    CHECK_OK(brim_pool_remove_reclaimer(f.pool, free_one, &owners[0]));
    CHECK_ERROR(brim_pool_remove_reclaimer(f.pool, free_one, &owners[0]), BRIM_ERROR_ARGUMENT,
                "no such reclaimer");
    void *pointer;
    CHECK_ERROR(brim_alloc(f.pool, 25 * MIB, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY, "25.00");
    CHECK_ERROR(brim_alloc(f.pool, 12 * MIB, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY, "live 16");
    CHECK(strcmp(log, "cccacbbb") == 0);
    fixture_close(&f);
}

static void reclaimers_free_into_the_same_pool_in_order(void) {
    for_each_kind(reclaimers);
}

static brim_status boast(void *calls, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)stream;
    ++*(int *)calls;
    *freed = bytes;
    return BRIM_OK;
}

static brim_status fail_and_leave(void *pool, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)bytes, (void)stream, (void)freed;
    CHECK_OK(brim_pool_remove_reclaimer(pool, fail_and_leave, pool));
    return brim_pool_write_snapshot(pool, "/");
}

static brim_status fail_silently(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)data, (void)bytes, (void)stream, (void)freed;
    return BRIM_ERROR_CANCELLED;
}

static void a_reclaimer_may_boast_fail_or_remove_itself(void) {
    fixture f = fixture_open(POOL_USUAL, 8 * MIB);
    int calls = 0;
    void *pointer = take(&f, 8 * MIB, NULL);
    CHECK_OK(brim_pool_add_reclaimer(f.pool, boast, &calls, 0));
    CHECK_OK(brim_pool_add_reclaimer(f.pool, fail_and_leave, f.pool, 0));
    CHECK_ERROR(brim_alloc(f.pool, 1, NULL, &pointer), BRIM_ERROR_IO, "cannot write /");
    CHECK_ERROR(brim_alloc(f.pool, 1, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY, "1 bytes");
    CHECK_EQUAL(calls, 2);
    CHECK_OK(brim_pool_add_reclaimer(f.pool, fail_silently, NULL, 0));
    CHECK_ERROR(brim_alloc(f.pool, 1, NULL, &pointer), BRIM_ERROR_CANCELLED, "a reclaimer",
                "CANCELLED");
    fixture_close(&f);
}

static void expect_trace(const fixture *f, const char *expected) {
    FILE *file = tmpfile();
    CHECK(file);
    char path[32], text[256] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    CHECK_OK(brim_pool_write_trace(f->pool, path));
    CHECK(fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    if (strcmp(text, expected) != 0)
        FAIL("the trace is:\n%s", text);
}

static void a_recording_starts_with_what_is_live(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    give(&f, take(&f, 1, NULL), NULL);
    void *early = take(&f, 1000, NULL);
    CHECK_OK(brim_pool_record(f.pool, 5));
    take(&f, 0, NULL);
    give(&f, early, NULL);
    expect_trace(&f, "a 1 1000\na 2 0\nf 1\n");
    take(&f, 3, NULL);
    take(&f, 4, NULL);
    expect_trace(&f, "a 1 1000\na 2 0\nf 1\na 3 3\n# the recording was full after 5 events\n");
    CHECK_OK(brim_pool_record(f.pool, 0));
    CHECK_ERROR(brim_pool_write_trace(f.pool, "/"), BRIM_ERROR_ARGUMENT, "no recording");
    fixture_close(&f);
}

TEST_MAIN(TEST_CASE(blocks_split_and_merge), TEST_CASE(a_warm_pool_calls_no_driver),
          TEST_CASE(bad_calls_are_refused_and_change_nothing),
          TEST_CASE(the_limit_is_kept_and_explained), TEST_CASE(trimming_returns_what_is_cached),
          TEST_CASE(a_small_request_pins_no_huge_block), TEST_CASE(growing_requests_do_not_pile_up),
          TEST_CASE(reclaimers_free_into_the_same_pool_in_order),
          TEST_CASE(a_reclaimer_may_boast_fail_or_remove_itself),
          TEST_CASE(a_recording_starts_with_what_is_live))
