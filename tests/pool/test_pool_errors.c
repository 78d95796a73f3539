/* The error policy, against a driver that fails on demand. */
#include "base/error.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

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
    CHECK_OK(compiler->compile(&(compile_request){source, "stray", NULL, 0, 90}, &compiled));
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

/* Grows, fences, waits, stitches, defers and trims. It stops at the first failure. */
static brim_status scenario(const fixture *f, brim_stream **streams, void **blocks) {
    for (int i = 0; i < 6; i++)
        TRY(brim_alloc(f->pool, 4 * MIB, streams[i % 3], &blocks[i]));
    TRY(brim_pool_use_on(f->pool, blocks[2], streams[1]));
    for (int i = 0; i < 6; i += 2) {
        TRY(brim_free(f->pool, blocks[i], streams[i % 3]));
        blocks[i] = NULL;
    }
    TRY(brim_alloc(f->pool, 12 * MIB, streams[0], &blocks[0]));
    TRY(brim_free(f->pool, blocks[0], streams[0]));
    blocks[0] = NULL;
    return brim_pool_trim(f->pool, 0);
}

/* Returns whether the scenario made as many calls. */
static bool fail_once(pool_kind kind, const char *function, int nth, int code) {
    fixture f = fixture_open(kind, 24 * MIB);
    brim_stream borrowed = new_borrowed_stream(&f);
    brim_stream *streams[] = {new_stream(&f), &borrowed, NULL};
    void *blocks[6] = {0};
    CHECK_OK(brim_sim_fail(function, nth, code, false));
    brim_status status = scenario(&f, streams, blocks);
    int driver_error = brim_last_driver_error();
    bool failed = brim_sim_stop_failing() > 0;
    if (!failed || (code == CUDA_ERROR_OUT_OF_MEMORY && strncmp(function, "cuMem", 5) == 0))
        CHECK_OK(status);
    else if (code == UNKNOWN_ERROR)
        CHECK_ERROR(status, BRIM_ERROR_DRIVER, function);
    if (status != BRIM_OK)
        CHECK_EQUAL(driver_error, code);

    CHECK_OK(pool_validate(f.pool));
    brim_sim_resources live = sim_resources();
    CHECK_EQUAL(live.device_bytes + live.pinned_bytes, statistics(&f).reserved);
    for (int i = 0; i < 6; i++)
        give(&f, blocks[i], streams[i % 3]);
    CHECK_OK(scenario(&f, streams, blocks));
    CHECK_OK(brim_stream_destroy(streams[0]));
    CHECK_DRIVER(f.device, cuStreamDestroy, borrowed.handle);
    fixture_close(&f);
    return failed;
}

static void fail_each(pool_kind kind, const char *function) {
    const int codes[] = {UNKNOWN_ERROR, CUDA_ERROR_OUT_OF_MEMORY};
    for (int i = 0; i < 2; i++) {
        int nth = 1;
        while (fail_once(kind, function, nth, codes[i]))
            nth++;
        if (nth == 1)
            FAIL("the scenario never calls %s", function);
    }
}

static void each_driver_call_fails_in_turn_and_nothing_leaks(void) {
    const char *functions[] = {"cuMemGetAllocationGranularity",
                               "cuMemAddressReserve",
                               "cuMemCreate",
                               "cuMemMap",
                               "cuMemSetAccess",
                               "cuEventCreate",
                               "cuEventRecord",
                               "cuEventQuery",
                               "cuStreamIsCapturing"};
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
        fail_each(POOL_USUAL, functions[i]);
    fail_each(POOL_UNMAPPED, "cuMemAlloc");
    fail_each(POOL_PINNED, "cuMemHostAlloc");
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
          TEST_CASE(each_driver_call_fails_in_turn_and_nothing_leaks),
          TEST_CASE(a_failed_trim_keeps_the_memory_usable),
          TEST_CASE(a_graph_that_cannot_be_watched_gets_no_memory),
          TEST_CASE(an_earlier_fault_is_returned_as_itself))
