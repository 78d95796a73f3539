/* Many threads in one pool, and a fork in their midst. */
#include "fixture.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, STEPS = 250, SLOTS = 4, MOST_READINGS = 32 };
#define LARGEST (6 * MIB)
#define READINGS_BYTES (2 * LARGEST)

typedef struct held_block {
    void *pointer;
    size_t size;
    int value;
    brim_stream *stream; /* that filled it */
} held_block;

typedef struct worker {
    const fixture *fixture;
    brim_stream **streams;
    test_random random;
    pthread_t thread;
    brim_event *event;
    held_block slots[SLOTS];
    /* Copies of freed blocks, checked only later so that the streams run behind the pool. */
    unsigned char *copies;
    held_block readings[MOST_READINGS];
    int reading_count;
    size_t copied;
} worker;

static brim_stream *any_stream(worker *self) {
    return self->streams[test_random_between(&self->random, 0, THREADS - 1)];
}

static void check_readings(worker *self) {
    for (int i = 0; i < self->reading_count; i++) {
        const held_block *copy = &self->readings[i];
        CHECK_OK(brim_stream_synchronize(copy->stream));
        expect_bytes(copy->pointer, copy->size, copy->value);
    }
    self->reading_count = 0;
    self->copied = 0;
}

/* Reads a block on any stream, and frees it there or, with that use declared, where it was filled.
 */
static void read_and_free(worker *self, held_block *block) {
    if (!block->pointer)
        return;
    if (self->reading_count == MOST_READINGS || self->copied + block->size > READINGS_BYTES)
        check_readings(self);
    held_block copy = {self->copies + self->copied, block->size, block->value, any_stream(self)};
    bool declare = test_random_chance(&self->random, 0.4);
    if (declare)
        CHECK_OK(brim_pool_use_on(self->fixture->pool, block->pointer, copy.stream));
    CHECK_OK(brim_event_record(self->event, block->stream));
    CHECK_OK(brim_stream_wait(copy.stream, self->event));
    CHECK_OK(brim_copy(copy.pointer, block->pointer, block->size, copy.stream));
    give(self->fixture, block->pointer, declare ? block->stream : copy.stream);
    block->pointer = NULL;
    self->readings[self->reading_count++] = copy;
    self->copied += copy.size;
}

static void *work(void *data) {
    worker *self = data;
    const fixture *f = self->fixture;
    for (int step = 0; step < STEPS; step++) {
        held_block *block = &self->slots[test_random_between(&self->random, 0, SLOTS - 1)];
        read_and_free(self, block);
        block->size = test_random_chance(&self->random, 0.1)
                          ? (size_t)test_random_between(&self->random, MIB, LARGEST)
                          : (size_t)exp2(9 + 9 * test_random_real(&self->random));
        block->value = (int)test_random_between(&self->random, 1, 255);
        block->stream = any_stream(self);
        brim_status status = brim_alloc(f->pool, block->size, block->stream, &block->pointer);
        if (status == BRIM_OK)
            fill(f, block->pointer, block->size, block->value, block->stream);
        else
            CHECK_ERROR(status, BRIM_ERROR_OUT_OF_MEMORY, "out of memory");
        if (test_random_chance(&self->random, 0.01))
            CHECK_OK(brim_pool_trim(f->pool, 16 * MIB));
        CHECK_OK(pool_validate(f->pool));
    }
    for (int i = 0; i < SLOTS; i++)
        read_and_free(self, &self->slots[i]);
    check_readings(self);
    return NULL;
}

static void stress(pool_kind kind) {
    fixture f = fixture_open(kind, 40 * MIB), host = f;
    /* The copies go to a pool of their own. */
    CHECK_OK(brim_context_create(&host.context));
    CHECK_OK(brim_device_get(host.context, test_device_name(), &host.device));
    host.pool = brim_device_pinned_pool(host.device);
    CHECK_OK(brim_pool_record(f.pool, 1000));
    brim_stream *streams[THREADS], borrowed[THREADS];
    static worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        streams[i] = i % 4 || on_cpu() ? new_stream(&f) : &borrowed[i];
        if (streams[i] == &borrowed[i])
            borrowed[i] = new_borrowed_stream(&f);
        workers[i] = (worker){.fixture = &f,
                              .streams = streams,
                              .random = test_random_start((uint64_t)kind * THREADS + (uint64_t)i),
                              .copies = take(&host, READINGS_BYTES, NULL)};
        CHECK_OK(brim_event_create(f.device, &workers[i].event));
    }
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(workers[i].thread, NULL) == 0);

    brim_pool_statistics counts = statistics(&f);
    CHECK(counts.live == 0 && counts.peak_reserved <= 40 * MIB);
    CHECK_EQUAL(counts.allocations + counts.failures, THREADS * STEPS);
    CHECK(counts.failures < counts.allocations / 10);
    for (int i = 0; i < THREADS; i++) {
        CHECK_OK(brim_event_destroy(workers[i].event));
        if (streams[i] == &borrowed[i])
            CHECK_DRIVER(f.device, cuStreamDestroy, borrowed[i].handle);
        else
            CHECK_OK(brim_stream_destroy(streams[i]));
    }
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CHECK_EQUAL(statistics(&f).reserved, 0);
    CHECK_OK(brim_context_destroy(host.context));
    fixture_close(&f);
}

enum { RIVALS = 4 };

static void *take_turns(void *data) {
    const fixture *f = data;
    brim_stream *stream = new_stream(f);
    for (int i = 0; i < 2000; i++) {
        void *block = take(f, 2 * MIB, stream);
        fill(f, block, 1, 0, stream);
        sched_yield();
        give(f, block, stream);
        if (i % 50 == 0)
            CHECK_OK(brim_pool_trim(f->pool, 0));
    }
    CHECK_OK(brim_stream_destroy(stream));
    return NULL;
}

/* What one thread has waited for, another may take first. There is always room for both. */
static void compete(pool_kind kind) {
    fixture f = fixture_open(kind, 2 * MIB * RIVALS);
    pthread_t threads[RIVALS];
    for (int i = 0; i < RIVALS; i++)
        CHECK(pthread_create(&threads[i], NULL, take_turns, &f) == 0);
    for (int i = 0; i < RIVALS; i++)
        pthread_join(threads[i], NULL);
    fixture_close(&f);
}

static void threads_that_just_fit_never_run_out(void) {
    for_each_kind(compete);
}

static void eight_threads_share_eight_streams(void) {
    for_each_kind(stress);
}

static void *take_half(void *data) {
    const fixture *f = data;
    give(f, take(f, 4 * MIB, NULL), NULL);
    return NULL;
}

static bool a_call_sleeps(brim_pool *pool) {
    CHECK_OK(pool_lock(pool));
    bool sleeps = pool->caches && pool->caches->references;
    pool_unlock(pool);
    return sleeps;
}

static void count_releaser(brim_pool *pool, int change) {
    CHECK_OK(pool_lock(pool));
    pool->releasers += change;
    pool_unlock(pool);
}

/* The test plays a thread that frees a segment, so that it can stop before the sleeper wakes. */
static void a_refused_call_waits_for_memory_on_its_way_back(void) {
    if (!on_sim()) {
        puts("  skipped: only the simulator can be made this small");
        return;
    }
    fixture f = fixture_open(POOL_UNMAPPED, 8 * MIB);
    CUdeviceptr segment;
    CHECK_DRIVER(f.device, cuMemAlloc, &segment, 6 * MIB);
    count_releaser(f.pool, 1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, take_half, &f) == 0);
    while (!a_call_sleeps(f.pool))
        sched_yield();
    CHECK_DRIVER(f.device, cuMemFree, segment);
    count_releaser(f.pool, -1);
    CHECK_OK(pool_validate(f.pool));
    pthread_cond_broadcast(&f.pool->call_returned);
    CHECK(pthread_join(thread, NULL) == 0);
    fixture_close(&f);
}

typedef struct busy_pool {
    fixture fixture;
    atomic_bool entered, stop, left;
} busy_pool;

static void *hold_the_lock_often(void *data) {
    busy_pool *busy = data;
    while (!busy->stop) {
        give(&busy->fixture, take(&busy->fixture, 100, NULL), NULL);
        CHECK_OK(pool_validate(busy->fixture.pool));
        busy->entered = true;
        sched_yield();
    }
    return NULL;
}

static void a_forked_child_has_the_cpu_pool_and_is_refused_a_gpu_pool(void) {
    static busy_pool busy;
    const fixture *f = &busy.fixture;
    busy.fixture = fixture_open(POOL_USUAL, 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold_the_lock_often, &busy) == 0);
    while (!busy.entered)
        sched_yield();
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            void *pointer;
            brim_status status = brim_alloc(f->pool, 100, NULL, &pointer);
            _exit(on_cpu() ? status != BRIM_OK || pool_validate(f->pool) != BRIM_OK
                           : status != BRIM_ERROR_FORKED);
        }
        int outcome;
        CHECK(child > 0 && waitpid(child, &outcome, 0) == child);
        CHECK_EQUAL(outcome, 0);
    }
    busy.stop = true;
    CHECK(pthread_join(thread, NULL) == 0);
    fixture_close(&busy.fixture);
}

static brim_status linger(void *data, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)bytes, (void)stream, (void)freed;
    busy_pool *busy = data;
    busy->entered = true;
    usleep(50000);
    busy->left = true;
    return BRIM_OK;
}

static void *run_out(void *data) {
    busy_pool *busy = data;
    void *pointer;
    CHECK_ERROR(brim_alloc(busy->fixture.pool, 1, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                "live");
    return NULL;
}

static void removing_a_reclaimer_waits_for_its_call(void) {
    static busy_pool busy;
    busy.fixture = fixture_open(POOL_USUAL, 2 * MIB);
    take(&busy.fixture, 2 * MIB, NULL);
    CHECK_OK(brim_pool_add_reclaimer(busy.fixture.pool, linger, &busy, 0));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_out, &busy) == 0);
    while (!busy.entered)
        sched_yield();
    CHECK_OK(brim_pool_remove_reclaimer(busy.fixture.pool, linger, &busy));
    CHECK(busy.left);
    CHECK(pthread_join(thread, NULL) == 0);
    fixture_close(&busy.fixture);
}

TEST_MAIN(TEST_CASE(a_forked_child_has_the_cpu_pool_and_is_refused_a_gpu_pool),
          TEST_CASE(removing_a_reclaimer_waits_for_its_call),
          TEST_CASE(threads_that_just_fit_never_run_out),
          TEST_CASE(a_refused_call_waits_for_memory_on_its_way_back),
          TEST_CASE(eight_threads_share_eight_streams))
