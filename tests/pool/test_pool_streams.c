/* Memory passes from stream to stream, and never before the work on it is done. */
#include "fixture.h"

#include <math.h>

static const size_t SIZE = 8 * MIB;

/* Leaves a block full of 1s, with a slow read of it queued on `stream`. */
static reading read_slowly(const fixture *f, void *block, brim_stream *stream) {
    fill(f, block, SIZE, 1, NULL);
    CHECK_OK(brim_device_synchronize(f->device));
    delay(f, stream);
    return read_later(f, block, SIZE, stream);
}

/* The device is full, so the block is the only memory there is. */
static void overwrite(const fixture *f, brim_stream *stream) {
    void *block = take(f, SIZE, stream);
    fill(f, block, SIZE, 2, stream);
    CHECK_OK(brim_stream_synchronize(stream));
    give(f, block, stream);
    CHECK(statistics(f).peak_reserved == SIZE && statistics(f).failures == 0);
}

static void pending_elsewhere(pool_kind kind) {
    fixture f = fixture_open(kind, SIZE);
    brim_stream *first = new_stream(&f), *second = new_stream(&f);
    void *block = take(&f, SIZE, first);
    reading copy = read_slowly(&f, block, first);
    give(&f, block, first);
    overwrite(&f, second);
    expect_reading(copy, 1);
    CHECK_OK(brim_stream_destroy(first));
    CHECK_OK(brim_stream_destroy(second));
    fixture_close(&f);
}

static void a_block_pending_on_another_stream_serves_the_first_time(void) {
    for_each_kind(pending_elsewhere);
}

static void declared_use(pool_kind kind) {
    for (int destroy_early = 0; destroy_early < 2; destroy_early++) {
        fixture f = fixture_open(kind, SIZE);
        brim_stream *owner = new_stream(&f), *user = new_stream(&f);
        void *block = take(&f, SIZE, owner);
        CHECK_OK(brim_pool_use_on(f.pool, block, user));
        reading copy = read_slowly(&f, block, user);
        if (destroy_early)
            CHECK_OK(brim_stream_destroy(user));
        give(&f, block, owner);
        CHECK_OK(pool_validate(f.pool));
        CHECK_ERROR(brim_free(f.pool, block, owner), BRIM_ERROR_ARGUMENT, "freed already");
        overwrite(&f, owner);
        expect_reading(copy, 1);
        if (on_sim())
            CHECK_EQUAL(brim_sim_calls("cuCtxSynchronize"), 2); /* both the test's own */
        CHECK_OK(brim_stream_destroy(owner));
        CHECK_OK(brim_stream_destroy(destroy_early ? NULL : user));
        fixture_close(&f);
    }
}

static void a_declared_use_holds_a_block_back(void) {
    for_each_kind(declared_use);
}

static void pinned_memory_is_not_reused_under_a_copy_on_its_own_stream(void) {
    fixture f = fixture_open(POOL_PINNED, SIZE), device = f;
    device.pool = brim_device_pool(f.device);
    void *staged = take(&f, SIZE, NULL), *target = take(&device, SIZE, NULL);
    fill(&f, staged, SIZE, 1, NULL);
    delay(&f, NULL);
    CHECK_OK(brim_copy(target, staged, SIZE, brim_stream_default(f.device)));
    give(&f, staged, NULL);
    fill(&f, take(&f, SIZE, NULL), SIZE, 2, NULL);
    expect_reading(read_later(&f, target, SIZE, NULL), 1);
    fixture_close(&f);
}

static void busy_streams_are_not_made_to_wait_while_there_is_room(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    brim_stream *streams[] = {new_stream(&f), new_stream(&f)};
    for (int round = 0; round < 6; round++) {
        brim_stream *stream = streams[round % 2];
        void *block = take(&f, SIZE, stream);
        delay(&f, stream);
        fill(&f, block, SIZE, 1, stream);
        give(&f, block, stream);
    }
    CHECK(statistics(&f).reserved <= 2 * SIZE);
    if (on_sim())
        CHECK_EQUAL(brim_sim_calls("cuStreamWaitEvent") + brim_sim_calls("cuEventSynchronize"), 0);
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_stream_destroy(streams[i]));
    fixture_close(&f);
}

static void streams_that_take_turns_come_to_have_caches_of_their_own(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    brim_stream *streams[] = {new_stream(&f), new_stream(&f)};
    give(&f, take(&f, SIZE, NULL), NULL);
    uint64_t calls = 0;
    for (int round = 0; round < 40; round++) {
        if (round == 20)
            calls = statistics(&f).driver_calls;
        CHECK_OK(brim_device_synchronize(f.device));
        give(&f, take(&f, 100 * KIB, streams[round % 2]), streams[round % 2]);
    }
    CHECK_EQUAL(statistics(&f).driver_calls, calls);
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_stream_destroy(streams[i]));
    fixture_close(&f);
}

/* Its handle is dead by the time that the block is wanted, with or without an event behind it. */
static void dead_borrowed_stream(pool_kind kind) {
    for (int earlier_frees = 0; earlier_frees <= 200; earlier_frees += 200) {
        fixture f = fixture_open(kind, SIZE);
        brim_stream borrowed = new_borrowed_stream(&f), *other = new_stream(&f);
        give(&f, take(&f, SIZE, &borrowed), &borrowed);
        for (int i = 0; i < earlier_frees; i++)
            give(&f, take(&f, SIZE, &borrowed), &borrowed);
        void *block = take(&f, SIZE, &borrowed);
        reading copy = read_slowly(&f, block, &borrowed);
        give(&f, block, &borrowed);
        CHECK_DRIVER(f.device, cuStreamDestroy, borrowed.handle);
        overwrite(&f, other);
        if (on_sim() && kind != POOL_PINNED) {
            CHECK(brim_sim_calls("cuEventRecord") < 100);
            CHECK_EQUAL(brim_sim_calls("cuCtxSynchronize"), earlier_frees ? 2 : 1);
        }
        expect_reading(copy, 1);
        CHECK_OK(brim_stream_destroy(other));
        fixture_close(&f);
    }
}

static void a_borrowed_handle_is_never_used_after_its_call(void) {
    for_each_kind(dead_borrowed_stream);
}

static void short_lived(pool_kind kind) {
    for (int borrow = 0; borrow < 2; borrow++) {
        fixture f = fixture_open(kind, 0);
        delay(&f, NULL);
        for (int i = 0; i < 1000; i++) {
            brim_stream borrowed, *stream = &borrowed;
            if (borrow)
                borrowed = new_borrowed_stream(&f);
            else
                stream = new_stream(&f);
            void *block = take(&f, SIZE, stream);
            fill(&f, block, 64, 1, stream);
            give(&f, block, stream);
            if (borrow)
                CHECK_DRIVER(f.device, cuStreamDestroy, borrowed.handle);
            else
                CHECK_OK(brim_stream_destroy(stream));
        }
        /* A stream that is not known to have ended is waited for only past the pool's allowance. */
        CHECK(statistics(&f).peak_reserved <= (borrow || kind == POOL_PINNED ? 160 * MIB : SIZE));
        if (on_sim())
            CHECK(sim_resources().events < 64 && brim_sim_calls("cuCtxSynchronize") == 0);
        fixture_close(&f);
    }
}

static void dead_streams_keep_no_memory(void) {
    for_each_kind(short_lived);
}

enum { SLOTS = 24 };

/* With no fixture it only works out the peak of live bytes. */
static size_t run_trace(const fixture *f, brim_stream **streams, int count) {
    test_random random = test_random_start(7);
    struct {
        void *pointer;
        size_t size;
        brim_stream *stream;
    } slots[SLOTS] = {0};
    size_t live = 0, peak = 0;
    for (int step = 0; step < 200; step++) {
        int64_t i = test_random_between(&random, 0, SLOTS - 1);
        size_t size = (size_t)exp2(26 + 2 * test_random_real(&random));
        live += size - slots[i].size;
        peak = live > peak ? live : peak;
        slots[i].size = size;
        if (f) {
            give(f, slots[i].pointer, slots[i].stream);
            slots[i].stream = streams[step % count];
            slots[i].pointer = take(f, size, slots[i].stream);
            fill(f, slots[i].pointer, 64, 1, slots[i].stream);
        }
    }
    return peak;
}

static void one_trace_runs_on_any_number_of_streams_under_one_limit(void) {
    size_t peak = run_trace(NULL, NULL, 0);
    for (int count = 1; count <= 8; count *= count == 1 ? 2 : 4) {
        fixture f = fixture_open(POOL_USUAL, 0);
        CHECK_OK(brim_pool_set_limit(f.pool, peak + peak / 25));
        brim_stream *streams[8];
        for (int i = 0; i < count; i++)
            delay(&f, streams[i] = new_stream(&f));
        run_trace(&f, streams, count);
        CHECK_EQUAL(statistics(&f).peak_live, peak);
        for (int i = 0; i < count; i++)
            CHECK_OK(brim_stream_destroy(streams[i]));
        fixture_close(&f);
    }
}

TEST_MAIN(TEST_CASE(a_block_pending_on_another_stream_serves_the_first_time),
          TEST_CASE(a_declared_use_holds_a_block_back),
          TEST_CASE(pinned_memory_is_not_reused_under_a_copy_on_its_own_stream),
          TEST_CASE(busy_streams_are_not_made_to_wait_while_there_is_room),
          TEST_CASE(streams_that_take_turns_come_to_have_caches_of_their_own),
          TEST_CASE(a_borrowed_handle_is_never_used_after_its_call),
          TEST_CASE(dead_streams_keep_no_memory),
          TEST_CASE(one_trace_runs_on_any_number_of_streams_under_one_limit))
