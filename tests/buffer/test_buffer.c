/* Coherence, eviction and spilling, one behaviour at a time. */
#include "fixture.h"

#include "device/device.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum { COUNT = 512, BYTES = COUNT * sizeof(double) };

static void touch(brim_buffer buffer, brim_access access, brim_stream *stream) {
    void *pointer;
    CHECK_OK(brim_buffer_acquire(buffer, access, stream, &pointer));
    CHECK_OK(brim_buffer_release(buffer, stream));
}

static void copies_only_what_is_stale(void) {
    rig r;
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    brim_buffer x = rig_ramp(&r, COUNT, 1), y;
    brim_pool_statistics pool = {.size = sizeof pool};
    CHECK_OK(brim_buffer_create(r.context, BYTES, &y));
    CHECK_OK(brim_pool_query(brim_device_pool(gpu), &pool));
    CHECK_EQUAL(pool.allocations, 0);
    CHECK(!state_of(y).device && state_of(x).device == r.cpu);
    expect_ramp(y, 0, 0);

    for (int i = 0; i < 2; i++)
        CHECK_OK(rig_apply(&r, 0, NULL, y, x, 2, 1));
    CHECK_EQUAL(statistics_of(gpu).uploaded, BYTES);
    CHECK(state_of(x).current_on_host && state_of(x).current_gpus == 1);
    CHECK(!state_of(y).current_on_host && state_of(y).device == gpu);
    for (int i = 0; i < 2; i++)
        expect_ramp(y, 3, 2);
    CHECK_OK(rig_apply(&r, 0, NULL, y, x, 1, 0));
    touch(y, BRIM_WRITE, NULL);
    CHECK_EQUAL(statistics_of(gpu).downloaded, BYTES);
    CHECK_EQUAL(state_of(y).current_gpus, 0);
    rig_close(&r);
}

static void only_the_host_waits(void) {
    rig r;
    rig_open(&r);
    brim_stream *streams[2];
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_stream_create(r.devices[0], &streams[i]));
    CHECK_OK(rig_apply(&r, 0, streams[1], x, x, 1, 0));
    int64_t waits = brim_sim_calls("cuEventSynchronize") + brim_sim_calls("cuStreamSynchronize");
    for (int i = 0; i < 8; i++)
        CHECK_OK(rig_apply(&r, 0, streams[i % 2], x, x, i % 2 ? 2 : 1, i % 2 ? 0 : 1));
    if (rig_is_simulated())
        CHECK_EQUAL(brim_sim_calls("cuEventSynchronize") + brim_sim_calls("cuStreamSynchronize"),
                    waits);
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_stream_destroy(streams[i]));
    expect_ramp(x, 30, 16);
    rig_close(&r);
}

static void wrapped_memory_is_brought_up_to_date(void) {
    rig r;
    rig_open(&r);
    double values[3] = {1, 2, 3};
    brim_buffer x;
    void *pointer;
    CHECK_OK(brim_buffer_wrap(r.context, values, sizeof values, &x));
    CHECK_OK(rig_apply(&r, 0, NULL, x, x, 2, 0));
    CHECK_OK(brim_buffer_acquire(x, BRIM_READ, NULL, &pointer));
    CHECK(pointer == values && values[2] == 6);
    CHECK_OK(brim_buffer_release(x, NULL));
    CHECK_OK(rig_apply(&r, 0, NULL, x, x, 2, 0));
    CHECK_OK(brim_buffer_destroy(x));
    CHECK(values[0] == 4 && values[2] == 12);
    rig_close(&r);
}

static void evicts_what_nobody_holds(void) {
    rig r;
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    brim_stream *stream = brim_stream_default(gpu);
    CHECK_OK(brim_pool_set_limit(brim_device_pool(gpu), (size_t)32 * MIB));
    brim_buffer_use uses[3];
    for (int i = 0; i < 3; i++)
        uses[i] = (brim_buffer_use){rig_ramp(&r, 2 * (int64_t)MIB, i), BRIM_READ, NULL};
    touch(uses[0].buffer, BRIM_READ, stream);
    touch(uses[1].buffer, BRIM_READ_WRITE, stream);
    CHECK_OK(brim_buffer_prefetch(uses[2].buffer, gpu));
    CHECK(state_of(uses[0].buffer).device == r.cpu && state_of(uses[2].buffer).device == gpu);
    CHECK_EQUAL(statistics_of(gpu).downloaded, 0);

    CHECK_OK(brim_buffer_demote(uses[2].buffer));
    touch(uses[0].buffer, BRIM_READ, stream);
    CHECK(state_of(uses[1].buffer).device == gpu && state_of(uses[2].buffer).device == r.cpu);

    CHECK_ERROR(brim_buffers_acquire(3, uses, stream), BRIM_ERROR_OUT_OF_MEMORY, "limit 32");
    CHECK_EQUAL(state_of(uses[0].buffer).holders, 0);
    void *block;
    CHECK_OK(brim_alloc(brim_device_pool(gpu), (size_t)32 * MIB, NULL, &block));
    CHECK_OK(brim_free(brim_device_pool(gpu), block, NULL));
    CHECK_EQUAL(statistics_of(gpu).downloaded, 16 * MIB);
    CHECK_EQUAL(statistics_of(gpu).evictions, 4);
    expect_ramp(uses[1].buffer, 1, 1);
    rig_close(&r);
}

static void a_hold_on_the_host_pins_nothing_on_a_gpu(void) {
    rig r;
    rig_open(&r);
    brim_pool *pool = brim_device_pool(r.devices[0]);
    CHECK_OK(brim_pool_set_limit(pool, (size_t)32 * MIB));
    for (brim_access access = BRIM_READ; access <= BRIM_READ_WRITE; access++) {
        brim_buffer x = rig_ramp(&r, COUNT, 0);
        double *values;
        void *block;
        CHECK_OK(rig_apply(&r, 0, NULL, x, x, 1, 1));
        CHECK_OK(brim_buffer_acquire(x, access, NULL, (void **)&values));
        for (int i = 0; i < COUNT && access != BRIM_READ; i++)
            values[i] = 2 + i;
        CHECK_OK(brim_alloc(pool, (size_t)32 * MIB, NULL, &block));
        CHECK_OK(brim_free(pool, block, NULL));
        CHECK_OK(brim_buffer_release(x, NULL));
        expect_ramp(x, access == BRIM_READ ? 1 : 2, 1);
    }
    rig_close(&r);
}

/* If an upload took the room of a temporary, it would wait for the work that had used that. */
static void leaves_room_for_temporaries(void) {
    rig r;
    rig_open(&r);
    brim_pool *pool = brim_device_pool(r.devices[0]);
    brim_stream *stream = brim_stream_default(r.devices[0]);
    CHECK_OK(brim_pool_set_limit(pool, (size_t)32 * MIB));
    for (int i = 0; i < 8; i++) {
        brim_buffer buffer;
        brim_pool_statistics counts = {.size = sizeof counts};
        void *temporary;
        CHECK_OK(brim_buffer_create(r.context, (size_t)8 * MIB, &buffer));
        touch(buffer, BRIM_WRITE, stream);
        CHECK_OK(brim_pool_query(pool, &counts));
        CHECK_EQUAL(counts.live, (i < 4 ? i + 1 : 3) * 8 * MIB);
        CHECK_OK(brim_alloc(pool, MIB, stream, &temporary));
        CHECK_OK(brim_free(pool, temporary, stream));
    }
    rig_close(&r);
}

static void spills_and_survives_a_full_disk(void) {
    rig r;
    rig_open(&r);
    CHECK_ERROR(brim_context_set_host_limit(r.context, BYTES, NULL), BRIM_ERROR_ARGUMENT,
                "needs a directory");
    CHECK_ERROR(brim_context_set_host_limit(r.context, BYTES, "/dev/null/spill"), BRIM_ERROR_IO,
                "/dev/null/spill");
    CHECK_OK(brim_context_set_host_limit(r.context, 2 * (size_t)BYTES, P_tmpdir));
    brim_buffer buffers[4];
    for (int i = 0; i < 3; i++)
        buffers[i] = rig_ramp(&r, COUNT, i);
    CHECK(state_of(buffers[0]).current_on_disk && !state_of(buffers[0]).device);

    struct rlimit before;
    void *pointer;
    CHECK_OK(brim_buffer_create(r.context, BYTES, &buffers[3]));
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES + BYTES / 2, before.rlim_max}) == 0);
    brim_status status = brim_buffer_acquire(buffers[3], BRIM_WRITE, NULL, &pointer);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK_ERROR(status, BRIM_ERROR_IO, "cannot spill", P_tmpdir, "stays in memory");

    CHECK_OK(rig_apply(&r, 0, NULL, buffers[3], buffers[0], 1, 3));
    for (int i = 0; i < 8; i++)
        expect_ramp(buffers[i % 4], i % 4, 1);
    /* Each is written once, but for the one that the GPU still has. */
    CHECK_EQUAL(statistics_of(r.cpu).spilled, 3 * BYTES);
    rig_close(&r);
}

static uint64_t all_traffic(rig *r) {
    uint64_t sum = statistics_of(r->cpu).within;
    for (int i = 0; i < r->device_count; i++) {
        brim_statistics s = statistics_of(r->devices[i]);
        sum += s.uploaded + s.downloaded + s.from_peers + s.within;
    }
    return sum;
}

static void duplicates_by_the_direct_route(void) {
    rig r;
    rig_open(&r);
    for (int route = 0; route < 18; route++) {
        /* Each side is on the host, or on one of two GPUs. */
        int sides[2] = {route % 3 - 1, route / 3 % 3 - 1};
        if (sides[0] >= r.device_count || sides[1] >= r.device_count)
            continue;
        brim_buffer pair[2] = {rig_ramp(&r, COUNT, -1), rig_ramp(&r, COUNT, route)};
        for (int i = 0; i < 2; i++)
            if (sides[i] >= 0)
                touch(pair[i], BRIM_READ_WRITE, brim_stream_default(r.devices[sides[i]]));
        uint64_t before = all_traffic(&r);
        CHECK_OK(brim_buffer_copy(pair[0], pair[1], route >= 9));
        CHECK_EQUAL(all_traffic(&r) - before, BYTES);
        CHECK(state_of(pair[0]).device == (sides[0] < 0 ? r.cpu : r.devices[sides[0]]));
        expect_ramp(pair[0], route, 1);
    }
    CHECK_ERROR(brim_buffer_copy(rig_ramp(&r, 1, 0), rig_ramp(&r, 2, 0), false), BRIM_ERROR_SHAPE,
                "16 bytes", "one of 8");
    rig_close(&r);
}

static void contractions_take_buffers(void) {
    rig r;
    rig_open(&r);
    brim_layout matrix = {BRIM_F64, 2, (int64_t[]){2, 2}, NULL};
    brim_layout vector = {BRIM_F64, 1, matrix.extents, NULL};
    for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
        brim_buffer a = rig_ramp(&r, 4, 1), x = rig_ramp(&r, 2, 5), y = rig_ramp(&r, 3, 100);
        brim_tensor inputs[] = {{matrix, {.buffer = a}}, {vector, {.buffer = x}}};
        brim_tensor output = {vector, {.buffer = y, .offset = sizeof(double)}};
        brim_plan_options options = {sizeof options, .context = r.context};
        if (on_gpu)
            CHECK_OK(brim_buffer_prefetch(a, r.devices[0]));
        CHECK_OK(brim_einsum("ij,j->i", 2, inputs, &output, &options, NULL));
        CHECK(state_of(y).device == (on_gpu ? r.devices[0] : r.cpu));
        brim_run_options adding = {sizeof adding, .beta = &(brim_scalar){1, 0}};
        CHECK_OK(brim_einsum("ij,j->i", 2, inputs, &output, &options, &adding));
        double *values;
        CHECK_OK(brim_buffer_acquire(y, BRIM_READ, NULL, (void **)&values));
        CHECK(values[0] == 100 && values[1] == 2 * (5 + 2 * 6) && values[2] == 2 * (3 * 5 + 4 * 6));
        CHECK_OK(brim_buffer_release(y, NULL));

        brim_tensor chain[] = {inputs[0], inputs[0], inputs[1]};
        CHECK_OK(brim_einsum("ij,jk,k->i", 3, chain, &output, &options, NULL));
        CHECK_OK(brim_buffer_acquire(y, BRIM_READ, NULL, (void **)&values));
        CHECK(values[0] == 100 && values[1] == 17 + 2 * 39 && values[2] == 3 * 17 + 4 * 39);
        CHECK_OK(brim_buffer_release(y, NULL));

        output.data.offset *= 2;
        CHECK_ERROR(brim_einsum("ij,j->i", 2, inputs, &output, &options, NULL), BRIM_ERROR_ARGUMENT,
                    "the output", "bytes 16 to 32", "24 bytes");
        CHECK_ERROR(brim_einsum("ij,j->i", 2, inputs, &inputs[1], &options, NULL),
                    BRIM_ERROR_OVERLAP, "overlaps");
        expect_ramp(x, 5, 1);
    }
    rig_close(&r);
}

static void misuse_is_refused(void) {
    rig r;
    rig_open(&r);
    brim_stream *stream = brim_stream_default(r.devices[0]);
    brim_buffer x = rig_ramp(&r, COUNT, 0), y = rig_ramp(&r, COUNT, 7);
    void *pointer;
    CHECK_ERROR(brim_buffer_release(x, NULL), BRIM_ERROR_ARGUMENT, "not held on cpu");
    CHECK_ERROR(brim_buffer_acquire(x, 0, NULL, &pointer), BRIM_ERROR_ARGUMENT, "access is 0");
    CHECK_OK(brim_buffer_acquire(x, BRIM_READ, NULL, &pointer));
    touch(x, BRIM_READ, stream);
    CHECK_ERROR(brim_buffer_acquire(x, BRIM_WRITE, stream, &pointer), BRIM_ERROR_ARGUMENT,
                "still holds", "reading on cpu");
    CHECK_ERROR(brim_buffer_destroy(x), BRIM_ERROR_ARGUMENT, "still holds");
    CHECK_OK(brim_buffer_release(x, NULL));

    brim_arg arg = brim_arg_buffer(BRIM_ARG_F64, y, BRIM_WRITE);
    CHECK_ERROR(brim_forall(rig_kernel(&r, 0), 1, 1, &arg, NULL), BRIM_ERROR_ARGUMENT, "affine");
    expect_ramp(y, 7, 1);

    CHECK_OK(brim_buffer_destroy(x));
    brim_buffer successor = rig_ramp(&r, COUNT, 0);
    CHECK_ERROR(brim_buffer_destroy(x), BRIM_ERROR_ARGUMENT, "is gone");
    CHECK_ERROR(rig_apply(&r, 0, NULL, y, x, 1, 0), BRIM_ERROR_ARGUMENT, "affine", "is gone");
    rig_close(&r);
    CHECK_ERROR(brim_buffer_demote(successor), BRIM_ERROR_ARGUMENT, "is gone");
}

static void a_capture_is_refused(void) {
    rig r;
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    brim_stream *stream;
    brim_buffer x = rig_ramp(&r, COUNT, 0), y = rig_ramp(&r, COUNT, 1);
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    CUcontext previous;
    CUgraph graph;
    void *pointer;
    CHECK_OK(brim_stream_create(gpu, &stream));
    CHECK_OK(device_enter(gpu, &previous));
    CHECK_OK(DRIVER(gpu, cuStreamBeginCapture, stream->handle, 0));
    CHECK_ERROR(brim_buffer_acquire(x, BRIM_READ, stream, &pointer), BRIM_ERROR_UNSUPPORTED,
                "captured");
    CHECK_ERROR(rig_apply(&r, 0, stream, y, x, 1, 0), BRIM_ERROR_UNSUPPORTED, "captured");
    CHECK_ERROR(brim_einsum("i->i", 1, &(brim_tensor){layout, {.buffer = x}},
                            &(brim_tensor){layout, {.buffer = y}},
                            &(brim_plan_options){sizeof(brim_plan_options), .device = gpu},
                            &(brim_run_options){sizeof(brim_run_options), .stream = stream}),
                BRIM_ERROR_UNSUPPORTED, "captured");
    CHECK_OK(DRIVER(gpu, cuStreamEndCapture, stream->handle, &graph));
    CHECK_OK(device_leave(gpu, previous, DRIVER(gpu, cuGraphDestroy, graph)));
    CHECK_OK(brim_stream_destroy(stream));
    expect_ramp(y, 1, 1);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(copies_only_what_is_stale), TEST_CASE(only_the_host_waits),
          TEST_CASE(wrapped_memory_is_brought_up_to_date), TEST_CASE(evicts_what_nobody_holds),
          TEST_CASE(a_hold_on_the_host_pins_nothing_on_a_gpu),
          TEST_CASE(leaves_room_for_temporaries), TEST_CASE(spills_and_survives_a_full_disk),
          TEST_CASE(duplicates_by_the_direct_route), TEST_CASE(contractions_take_buffers),
          TEST_CASE(misuse_is_refused), TEST_CASE(a_capture_is_refused))
