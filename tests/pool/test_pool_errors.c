/* The error policy, against a driver that fails on demand. */
#include "base/error.h"
#include "fixture.h"

#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { UNKNOWN_ERROR = 999 };

static brim_status count_call(void *calls, size_t bytes, brim_stream *stream, size_t *freed) {
    (void)bytes, (void)stream, (void)freed;
    ++*(int *)calls;
    return BRIM_OK;
}

static void an_earlier_fault_is_returned_as_itself(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    int reclaims = 0;
    CHECK_OK(brim_pool_add_reclaimer(f.pool, count_call, &reclaims, 0));
    void *block = take(&f, MIB, NULL), *pointer;
    /* Another library's kernel faults, and only that library hears of it. */
    const char *source = "__global__ void stray(int *p) { *p = 1; }";
    const cuda_compiler *compiler;
    compile_result compiled = {0};
    CHECK_OK(device_compiler(f.device, &compiler));
    CHECK_OK(compiler->compile(&(compile_request){source, "stray", .architecture = 90}, &compiled));
    CUmodule module;
    CUfunction function;
    CUcontext previous;
    void *nowhere = (char *)block + GIB;
    CHECK_OK(device_enter(f.device, &previous));
    CHECK_DRIVER(f.device, cuModuleLoadData, &module, compiled.image);
    CHECK_DRIVER(f.device, cuModuleGetFunction, &function, module, compiled.symbol);
    CHECK_DRIVER(f.device, cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, NULL,
                 (void *[]){&nowhere}, NULL);
    CHECK_EQUAL(f.device->driver->cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_OK(device_leave(f.device, previous, BRIM_OK));

    int64_t creates = brim_sim_calls("cuMemCreate");
    for (int again = 0; again < 2; again++) {
        CHECK_ERROR(brim_alloc(f.pool, again ? 1 : GIB, NULL, &pointer), BRIM_ERROR_DEVICE_LOST,
                    "ILLEGAL_ADDRESS");
        CHECK_EQUAL(brim_last_driver_error(), CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    CHECK(brim_sim_calls("cuMemCreate") <= creates + 1);
    CHECK(reclaims == 0 && statistics(&f).retries == 0);
    give(&f, block, NULL);

    CHECK_OK(brim_sim_configure(NULL));
    CHECK_OK(DRIVER(f.device, cuCtxSetCurrent, f.device->context));
    CHECK_OK(DRIVER(f.device, cuModuleUnload, module));
    CHECK_OK(DRIVER(f.device, cuCtxSetCurrent, previous));
    free(compiled.image);
    free(compiled.symbol);
    free(compiled.log);
    fixture_close(&f);
}

static void handled(pool_kind kind) {
    fixture f = fixture_open(kind, 0);
    CHECK_ERROR(brim_pool_trim(NULL, 0), BRIM_ERROR_ARGUMENT, "null");
    const char *function[] = {"cuMemCreate", "cuMemAlloc", "cuMemHostAlloc"};
    CHECK_OK(brim_sim_fail(function[kind], 1, CUDA_ERROR_OUT_OF_MEMORY, false));
    void *block = take(&f, 4 * MIB, NULL);
    CHECK_EQUAL(brim_sim_stop_failing(), 1);
    CHECK(strcmp(brim_last_error(), "the pool is null") == 0 && brim_last_driver_error() == 0);
    CHECK(statistics(&f).retries == 1 && statistics(&f).failures == 0);
    CUcontext current;
    int mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CHECK_OK(DRIVER(f.device, cuCtxGetCurrent, &current));
    CHECK_DRIVER(f.device, cuThreadExchangeStreamCaptureMode, &mode);
    CHECK(!current && mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
    fill(&f, block, 4 * MIB, 1, NULL);
    expect_reading(read_later(&f, block, 4 * MIB, NULL), 1);
    fixture_close(&f);
}

static void a_handled_lack_of_memory_leaves_no_trace(void) {
    for_each_kind(handled);
}

static void a_device_that_others_have_filled_is_described_and_left_as_it_was(void) {
    fixture f = fixture_open(POOL_USUAL, 64 * MIB);
    CUdeviceptr theirs;
    void *pointer = take(&f, 8 * MIB, NULL);
    CHECK_DRIVER(f.device, cuMemAlloc, &theirs, 40 * MIB);
    CHECK_ERROR(brim_alloc(f.pool, 20 * MIB, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                "sim:0 is out of memory", "limit none", "free on the device 16.00 MiB");
    CHECK_EQUAL(brim_last_driver_error(), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQUAL(sim_resources().device_bytes, 48 * MIB);
    take(&f, 16 * MIB, NULL);
    CHECK_DRIVER(f.device, cuMemFree, theirs);
    fixture_close(&f);
}

static void our_own_limit_asks_the_driver_for_nothing(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    CHECK_OK(brim_pool_set_limit(f.pool, 9 * MIB));
    void *pointer = take(&f, 7 * MIB, NULL);
    uint64_t calls = statistics(&f).driver_calls;
    for (size_t bytes = 2 * MIB; bytes <= 16 * MIB; bytes *= 2)
        CHECK_ERROR(brim_alloc(f.pool, bytes, NULL, &pointer), BRIM_ERROR_OUT_OF_MEMORY,
                    "limit 9.00 MiB (usable in steps of 2.00 MiB)");
    CHECK_EQUAL(statistics(&f).driver_calls, calls);
    fixture_close(&f);
}

static void a_block_whose_free_fails_comes_back_once_the_device_is_idle(void) {
    fixture f = fixture_open(POOL_USUAL, 4 * MIB);
    brim_stream *first = new_stream(&f), *second = new_stream(&f);
    void *block = take(&f, 4 * MIB, first);
    fill(&f, block, 4 * MIB, 1, first);
    reading before = read_later(&f, block, 4 * MIB, first);
    CHECK_OK(brim_sim_fail("cuStreamIsCapturing", 1, UNKNOWN_ERROR, false));
    CHECK_ERROR(brim_free(f.pool, block, first), BRIM_ERROR_DRIVER, "cuStreamIsCapturing");
    CHECK_EQUAL(statistics(&f).live, 0);
    fill(&f, take(&f, 4 * MIB, second), 4 * MIB, 2, second);
    CHECK_OK(brim_stream_synchronize(second));
    expect_reading(before, 1);
    CHECK_OK(brim_stream_destroy(first));
    CHECK_OK(brim_stream_destroy(second));
    fixture_close(&f);
}

typedef struct roadblock {
    brim_pool *pool;
    sem_t lifted;
    bool timed_out;
} roadblock;

static void block_stream(void *data) {
    roadblock *self = data;
    self->timed_out = sem_timedwait(&self->lifted, &(struct timespec){time(NULL) + 60, 0}) != 0;
}

static void *trim_all(void *data) {
    CHECK_OK(brim_pool_trim(((roadblock *)data)->pool, 0));
    return NULL;
}

/* The trim cannot end before this thread has used the pool. */
static void use_during(const char *wait, pool_kind kind, bool borrowed) {
    fixture f = fixture_open(kind, 0);
    roadblock road = {.pool = f.pool};
    brim_stream stream = new_borrowed_stream(&f), other = new_borrowed_stream(&f);
    stream.borrowed = borrowed;
    sem_init(&road.lifted, 0, 0);
    /* A borrowed stream fences its first frees unasked. */
    for (int i = 0; i < 100; i++)
        give(&f, take(&f, 1, &stream), &stream);
    bool waits_to_free = strncmp(wait, "cuMemFree", strlen("cuMemFree")) == 0;
    void *block = take(&f, MIB, &stream);
    if (waits_to_free)
        give(&f, block, NULL);
    CHECK_DRIVER(f.device, cuLaunchHostFunc, waits_to_free ? other.handle : stream.handle,
                 block_stream, &road);
    if (!waits_to_free)
        give(&f, block, &stream);
    pthread_t trimmer;
    int64_t waits = brim_sim_calls(wait);
    CHECK(pthread_create(&trimmer, NULL, trim_all, &road) == 0);
    while (brim_sim_calls(wait) == waits)
        sched_yield();
    take(&f, 8 * MIB, NULL);
    sem_post(&road.lifted);
    pthread_join(trimmer, NULL);
    CHECK(!road.timed_out);
    CHECK_OK(pools_retire_stream(&stream));
    CHECK_DRIVER(f.device, cuStreamDestroy, stream.handle);
    CHECK_DRIVER(f.device, cuStreamDestroy, other.handle);
    fixture_close(&f);
}

static void others_use_the_pool_while_one_waits_for_the_device(void) {
    use_during("cuEventSynchronize", POOL_USUAL, false);
    use_during("cuCtxSynchronize", POOL_USUAL, true);
    use_during("cuMemFree", POOL_UNMAPPED, false);
    use_during("cuMemFreeHost", POOL_PINNED, false);
}

static void a_failed_trim_keeps_the_memory_usable(void) {
    fixture f = fixture_open(POOL_USUAL, 16 * MIB);
    give(&f, take(&f, 16 * MIB, NULL), NULL);
    CHECK_OK(brim_sim_fail("cuMemUnmap", 3, UNKNOWN_ERROR, false));
    CHECK_ERROR(brim_pool_trim(f.pool, 0), BRIM_ERROR_DRIVER, "cuMemUnmap");
    CHECK_EQUAL(statistics(&f).reserved, sim_resources().device_bytes);
    void *block = take(&f, 16 * MIB, NULL);
    fill(&f, block, 16 * MIB, 1, NULL);
    expect_reading(read_later(&f, block, 16 * MIB, NULL), 1);
    fixture_close(&f);
}

static void a_graph_that_cannot_be_watched_gets_no_memory(void) {
    const char *functions[] = {"cuUserObjectCreate", "cuGraphRetainUserObject"};
    for (int i = 0; i < 2; i++) {
        fixture f = fixture_open(POOL_USUAL, 0);
        brim_stream *stream = new_stream(&f);
        void *pointer;
        CUgraph graph;
        CHECK_DRIVER(f.device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
        CHECK_OK(brim_sim_fail(functions[i], 1, UNKNOWN_ERROR, false));
        CHECK_ERROR(brim_alloc(f.pool, 1, stream, &pointer), BRIM_ERROR_DRIVER, functions[i]);
        take(&f, 1, stream);
        CHECK_DRIVER(f.device, cuStreamEndCapture, stream->handle, &graph);
        CHECK_DRIVER(f.device, cuGraphDestroy, graph);
        CHECK_OK(brim_stream_destroy(stream));
        fixture_close(&f);
    }
}

TEST_MAIN(TEST_CASE(a_handled_lack_of_memory_leaves_no_trace),
          TEST_CASE(a_device_that_others_have_filled_is_described_and_left_as_it_was),
          TEST_CASE(our_own_limit_asks_the_driver_for_nothing),
          TEST_CASE(a_block_whose_free_fails_comes_back_once_the_device_is_idle),
          TEST_CASE(others_use_the_pool_while_one_waits_for_the_device),
          TEST_CASE(a_failed_trim_keeps_the_memory_usable),
          TEST_CASE(a_graph_that_cannot_be_watched_gets_no_memory),
          TEST_CASE(an_earlier_fault_is_returned_as_itself))
