/* Memory that a graph has seen stays put until the graph is gone, and no longer. */
#include "fixture.h"

#include <time.h>

static const size_t SIZE = 4 * MIB;

static void begin_capture(const fixture *f, brim_stream *stream, int mode) {
    CHECK_DRIVER(f->device, cuStreamBeginCapture, stream->handle, mode);
}

/* Only the executable graph is left to keep the memory. */
static CUgraphExec end_capture(const fixture *f, brim_stream *stream) {
    CUgraph graph;
    CUgraphExec executable;
    CHECK_DRIVER(f->device, cuStreamEndCapture, stream->handle, &graph);
    CHECK_DRIVER(f->device, cuGraphInstantiate, &executable, graph, 0);
    CHECK_DRIVER(f->device, cuGraphDestroy, graph);
    return executable;
}

/* The driver tells of a graph's end from a thread of its own, some time later. */
static void await_reserved(const fixture *f, size_t bytes) {
    for (int tries = 0;; tries++) {
        CHECK_OK(brim_device_synchronize(f->device));
        CHECK_OK(brim_pool_trim(f->pool, 0));
        if (statistics(f).reserved == bytes)
            return;
        CHECK(tries < 2000);
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
}

static void destroy_graph(const fixture *f, CUgraphExec executable, size_t reserved_after) {
    CHECK_DRIVER(f->device, cuGraphExecDestroy, executable);
    await_reserved(f, reserved_after);
}

/* Fills all the memory that the pool will give, launches the graph, and finds that memory intact.
 */
static void launch_among_others(const fixture *f, CUgraphExec executable, brim_stream *stream,
                                int expected_others) {
    void *others[16];
    int count = 0;
    CHECK_OK(brim_pool_trim(f->pool, 0));
    while (count < 16 && brim_alloc(f->pool, SIZE, stream, &others[count]) == BRIM_OK)
        fill(f, others[count++], SIZE, 77, stream);
    CHECK_EQUAL(count, expected_others);
    CHECK_DRIVER(f->device, cuGraphLaunch, executable, stream->handle);
    while (count--) {
        expect_reading(read_later(f, others[count], SIZE, stream), 77);
        give(f, others[count], stream);
    }
}

static void temporaries(pool_kind kind, int mode, bool borrow) {
    fixture f = fixture_open(kind, 6 * SIZE);
    brim_stream *owned = new_stream(&f), borrowed = new_borrowed_stream(&f);
    brim_stream *stream = borrow ? &borrowed : owned;
    char *output = take(&f, SIZE, stream);

    begin_capture(&f, stream, mode);
    for (size_t part = 0; part < 4; part++) {
        void *temporary = take(&f, SIZE, stream);
        fill(&f, temporary, SIZE, 9, stream);
        CHECK_OK(brim_copy(output + part * MIB, temporary, MIB, stream));
        give(&f, temporary, stream);
    }
    void *kept = take(&f, SIZE, stream);
    void *freed_later = take(&f, SIZE, stream);
    fill(&f, kept, SIZE, 10, stream);
    fill(&f, freed_later, SIZE, 11, stream);
    CUgraphExec executable = end_capture(&f, stream);
    CHECK_EQUAL(statistics(&f).reserved, 3 * SIZE);
    give(&f, freed_later, stream);
    CHECK_OK(pool_validate(f.pool));

    launch_among_others(&f, executable, stream, 3);
    expect_reading(read_later(&f, output, SIZE, stream), 9);
    destroy_graph(&f, executable, 2 * SIZE);
    expect_reading(read_later(&f, kept, SIZE, stream), 10);
    give(&f, kept, stream);
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CHECK_EQUAL(statistics(&f).reserved, SIZE);
    CHECK_OK(brim_stream_destroy(owned));
    CHECK_DRIVER(f.device, cuStreamDestroy, borrowed.handle);
    fixture_close(&f);
}

static void temporaries_stay_put_in_every_mode(void) {
    for (int mode = CU_STREAM_CAPTURE_MODE_GLOBAL; mode <= CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
        for (int borrow = 0; borrow < 2; borrow++) {
            temporaries(POOL_USUAL, mode, borrow);
            temporaries(POOL_UNMAPPED, mode, borrow);
        }
    }
}

static void an_input_freed_in_a_capture_is_not_reused_by_the_graph(void) {
    fixture f = fixture_open(POOL_USUAL, 4 * SIZE);
    brim_stream *stream = new_stream(&f);
    void *input = take(&f, SIZE, stream), *output = take(&f, SIZE, stream);
    fill(&f, input, SIZE, 1, stream);
    begin_capture(&f, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_OK(brim_copy(output, input, SIZE, stream));
    give(&f, input, stream);
    void *temporary = take(&f, SIZE, stream);
    fill(&f, temporary, SIZE, 2, stream);
    give(&f, temporary, stream);
    CUgraphExec executable = end_capture(&f, stream);
    for (int launch = 0; launch < 2; launch++) {
        launch_among_others(&f, executable, stream, 1);
        expect_reading(read_later(&f, output, SIZE, stream), 1);
    }
    destroy_graph(&f, executable, SIZE);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

static void a_stitched_temporary_stays_mapped(void) {
    fixture f = fixture_open(POOL_USUAL, 8 * SIZE);
    brim_stream *stream = new_stream(&f);
    void *blocks[8];
    fragment(&f, blocks, 8, SIZE, NULL);
    begin_capture(&f, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    char *temporary = take(&f, 3 * SIZE, stream);
    CHECK(statistics(&f).remaps > 0);
    fill(&f, temporary, 3 * SIZE, 6, stream);
    CHECK_OK(brim_copy(blocks[1], temporary + 2 * SIZE, SIZE, stream));
    give(&f, temporary, stream);
    CUgraphExec executable = end_capture(&f, stream);
    launch_among_others(&f, executable, stream, 1);
    expect_reading(read_later(&f, blocks[1], SIZE, stream), 6);
    destroy_graph(&f, executable, 4 * SIZE);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

static void beside_a_capture(pool_kind kind) {
    fixture f = fixture_open(kind, 4 * SIZE);
    brim_stream *captured = new_stream(&f), *other = new_stream(&f);
    void *output = take(&f, SIZE, captured), *pointer;
    give(&f, take(&f, SIZE, captured), captured);
    begin_capture(&f, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_DRIVER(f.device, cuMemsetD8Async, (CUdeviceptr)output, 4, SIZE, captured->handle);
    give(&f, take(&f, 2 * SIZE, other), other);
    CHECK_ERROR(brim_alloc(f.pool, 3 * SIZE, other, &pointer), BRIM_ERROR_OUT_OF_MEMORY, "cached");
    CHECK_ERROR(brim_alloc(f.pool, 3 * SIZE, captured, &pointer), BRIM_ERROR_OUT_OF_MEMORY, "live");
    CHECK_OK(brim_pool_trim(f.pool, 0));
    CUgraphExec executable = end_capture(&f, captured);
    launch_among_others(&f, executable, other, 3);
    expect_reading(read_later(&f, output, SIZE, other), 4);
    destroy_graph(&f, executable, SIZE);
    CHECK_OK(brim_stream_destroy(captured));
    CHECK_OK(brim_stream_destroy(other));
    fixture_close(&f);
}

static void other_streams_can_grow_and_run_out_without_spoiling_a_capture(void) {
    for_each_kind(beside_a_capture);
}

static void pinned_blocks_of_one_capture_are_distinct(void) {
    fixture f = fixture_open(POOL_PINNED, 0), device = f;
    device.pool = brim_device_pool(f.device);
    brim_stream *stream = new_stream(&f);
    char *output = take(&device, 2 * SIZE, stream);
    begin_capture(&f, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int half = 0; half < 2; half++) {
        void *staged = take(&f, SIZE, stream);
        fill(&f, staged, SIZE, half + 1, stream);
        CHECK_OK(brim_copy(output + half * SIZE, staged, SIZE, stream));
        give(&f, staged, stream);
    }
    CUgraphExec executable = end_capture(&f, stream);
    fill(&f, take(&f, SIZE, stream), SIZE, 3, stream);
    CHECK_DRIVER(f.device, cuGraphLaunch, executable, stream->handle);
    for (int half = 0; half < 2; half++)
        expect_reading(read_later(&f, output + half * SIZE, SIZE, stream), half + 1);
    destroy_graph(&f, executable, SIZE);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

/* As a caller does that brings a raw handle with each call. */
static void a_stream_can_be_borrowed_during_its_capture(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    brim_stream before = new_borrowed_stream(&f), during;
    begin_capture(&f, &before, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUcontext previous;
    CHECK_OK(device_enter(f.device, &previous));
    CHECK_OK(device_leave(f.device, previous, stream_borrow(f.device, before.handle, &during)));
    void *temporary = take(&f, SIZE, &during);
    fill(&f, temporary, SIZE, 1, &during);
    give(&f, temporary, &during);
    destroy_graph(&f, end_capture(&f, &before), 0);
    CHECK_DRIVER(f.device, cuStreamDestroy, before.handle);
    fixture_close(&f);
}

static void a_stream_wrapped_during_its_capture_works_afterwards(void) {
    fixture f = fixture_open(POOL_USUAL, 2 * SIZE);
    brim_stream raw = new_borrowed_stream(&f), *wrapped;
    void *input = take(&f, SIZE, &raw);
    begin_capture(&f, &raw, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_OK(brim_stream_wrap(f.device, raw.handle, &wrapped));
    fill(&f, input, SIZE, 1, wrapped);
    give(&f, input, wrapped);
    destroy_graph(&f, end_capture(&f, &raw), 0);

    void *block = take(&f, 2 * SIZE, wrapped);
    give(&f, block, wrapped);
    CHECK(take(&f, 2 * SIZE, wrapped) == block && statistics(&f).retries == 0);
    give(&f, block, wrapped);
    CHECK_OK(brim_stream_destroy(wrapped));
    CHECK_DRIVER(f.device, cuStreamDestroy, raw.handle);
    take(&f, 2 * SIZE, NULL);
    fixture_close(&f);
}

/* Clean-up still frees after a forbidden call has spoilt the capture. */
static void a_spoilt_capture_keeps_nothing(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    brim_stream *stream = new_stream(&f);
    CUgraph graph;
    CUcontext previous;
    begin_capture(&f, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    void *early = take(&f, SIZE, stream);
    CHECK_ERROR(brim_stream_synchronize(stream), BRIM_ERROR_DRIVER, "CAPTURE");
    give(&f, take(&f, SIZE, stream), stream);
    give(&f, early, stream);
    CHECK_OK(device_enter(f.device, &previous));
    CHECK_EQUAL(f.device->driver->cuStreamEndCapture(stream->handle, &graph),
                CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CHECK_OK(device_leave(f.device, previous, BRIM_OK));
    await_reserved(&f, 0);
    CHECK_OK(brim_stream_destroy(stream));
    fixture_close(&f);
}

TEST_MAIN(TEST_CASE(temporaries_stay_put_in_every_mode),
          TEST_CASE(an_input_freed_in_a_capture_is_not_reused_by_the_graph),
          TEST_CASE(a_stitched_temporary_stays_mapped),
          TEST_CASE(other_streams_can_grow_and_run_out_without_spoiling_a_capture),
          TEST_CASE(pinned_blocks_of_one_capture_are_distinct),
          TEST_CASE(a_stream_can_be_borrowed_during_its_capture),
          TEST_CASE(a_stream_wrapped_during_its_capture_works_afterwards),
          TEST_CASE(a_spoilt_capture_keeps_nothing))
