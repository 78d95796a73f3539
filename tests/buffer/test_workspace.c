/* Workspaces: learning, reuse, nesting, escapes and pressure. */
#include "fixture.h"

#include <pthread.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(double), TEMPORARIES = 50 };

static rig r;

static brim_workspace *create(brim_device *device, size_t bytes) {
    brim_workspace *workspace;
    CHECK_OK(brim_workspace_create(device, bytes, &workspace));
    return workspace;
}

static brim_scope *begin(brim_workspace *workspace) {
    brim_scope *cycle;
    CHECK_OK(brim_workspace_begin(workspace, &cycle));
    return cycle;
}

static brim_workspace_statistics query(brim_workspace *workspace) {
    brim_workspace_statistics found = {.size = sizeof found};
    CHECK_OK(brim_workspace_query(workspace, &found));
    return found;
}

static brim_pool_statistics pool_of(brim_device *device) {
    brim_pool_statistics found = {.size = sizeof found};
    CHECK_OK(brim_pool_query(brim_device_pool(device), &found));
    return found;
}

/* A new buffer with scale * x + shift, computed on the first GPU. */
static brim_buffer affine(brim_buffer x, double scale, double shift) {
    brim_buffer y;
    CHECK_OK(brim_buffer_create(r.context, state_of(x).bytes, &y));
    CHECK_OK(rig_apply(&r, 0, NULL, y, x, scale, shift));
    return y;
}

static void expect_gone(brim_buffer buffer) {
    CHECK_ERROR(brim_buffer_acquire(buffer, BRIM_READ, NULL, &(void *){NULL}), BRIM_ERROR_ARGUMENT,
                "is gone", "cycle");
}

static void add_through_temporaries(brim_workspace *workspace, brim_buffer x) {
    brim_scope *cycle = begin(workspace);
    brim_buffer last;
    CHECK_OK(brim_buffer_duplicate(x, &last));
    for (int i = 1; i < TEMPORARIES; i++)
        last = affine(last, 1, 1);
    CHECK_OK(rig_apply(&r, 0, NULL, x, last, 1, 1));
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
}

static int64_t driver_allocations_and_waits(void) {
    const char *names[] = {"cuMemAlloc",          "cuMemCreate",       "cuMemHostAlloc",
                           "cuEventCreate",       "cuStreamCreate",    "cuCtxSynchronize",
                           "cuStreamSynchronize", "cuEventSynchronize"};
    int64_t total = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names && rig_is_simulated(); i++) {
        CHECK(brim_sim_calls(names[i]) >= 0);
        total += brim_sim_calls(names[i]);
    }
    return total;
}

static void after_learning_a_cycle_takes_nothing_and_never_waits(void) {
    /* The workspace learns in one cycle, but x makes the last of its events in the third. */
    enum { LEARNING = 3, CYCLES = 10 };
    rig_open(&r);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    brim_workspace *workspace = create(r.devices[0], 0);
    for (int i = 0; i < LEARNING; i++)
        add_through_temporaries(workspace, x);
    CHECK_EQUAL(query(workspace).capacity, TEMPORARIES * BYTES);
    CHECK_EQUAL(query(workspace).overflows, TEMPORARIES);
    int64_t calls = driver_allocations_and_waits();
    uint64_t allocations = pool_of(r.devices[0]).allocations;
    for (int i = LEARNING; i < CYCLES; i++)
        add_through_temporaries(workspace, x);
    CHECK_EQUAL(driver_allocations_and_waits(), calls);
    CHECK_EQUAL(pool_of(r.devices[0]).allocations, allocations);
    CHECK_EQUAL(query(workspace).overflows, TEMPORARIES);
    CHECK_EQUAL(query(workspace).cycles, CYCLES);
    expect_ramp(x, CYCLES * TEMPORARIES, 1);
    CHECK_OK(brim_workspace_destroy(workspace));
    CHECK_EQUAL(pool_of(r.devices[0]).live, BYTES);
    rig_close(&r);
}

static void what_does_not_fit_comes_from_the_pool_once(void) {
    rig_open(&r);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    brim_workspace *workspace = create(r.devices[0], (size_t)(TEMPORARIES - 3) * BYTES);
    CHECK_EQUAL(query(workspace).capacity, 0);
    for (int i = 0; i < 3; i++) {
        add_through_temporaries(workspace, x);
        CHECK_EQUAL(query(workspace).overflows, 3);
    }
    expect_ramp(x, 3 * TEMPORARIES, 1);
    CHECK_OK(brim_workspace_destroy(workspace));
    rig_close(&r);
}

static void cube_in_cycles(brim_device *device) {
    enum { N = 8 };
    brim_layout square = {BRIM_F64, 2, (int64_t[]){N, N}, NULL};
    brim_tensor a = {square, {.buffer = rig_ramp(&r, COUNT, 0)}};
    brim_plan_options options = {sizeof options, .context = r.context};
    brim_workspace *workspace = create(device, 0);
    uint64_t allocations = 0;
    for (int round = 0; round < 4; round++) {
        if (round == 2)
            allocations = pool_of(device).allocations;
        brim_scope *cycle = begin(workspace);
        brim_tensor cube = {square, {0}};
        double *values;
        CHECK_OK(brim_buffer_create(r.context, BYTES, &cube.data.buffer));
        CHECK_OK(brim_einsum("ij,jk,kl->il", 3, (brim_tensor[]){a, a, a}, &cube, &options, NULL));
        CHECK(state_of(cube.data.buffer).device == device);
        CHECK_OK(brim_buffer_acquire(cube.data.buffer, BRIM_READ, NULL, (void **)&values));
        for (int at = 0; at < COUNT; at++) {
            int sum = 0;
            for (int jk = 0; jk < COUNT; jk++)
                sum += (at / N * N + jk / N) * jk * (jk % N * N + at % N);
            CHECK(values[at] == sum);
        }
        CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    }
    CHECK_EQUAL(pool_of(device).allocations, allocations);
    CHECK(query(workspace).capacity >= (size_t)2 * BYTES);
    CHECK_OK(brim_workspace_destroy(workspace));
}

static void a_runs_temporaries_come_from_it(void) {
    rig_open(&r);
    cube_in_cycles(r.cpu);
    cube_in_cycles(r.devices[0]);
    rig_close(&r);
}

static void buffers_escape_only_when_asked(void) {
    rig_open(&r);
    brim_workspace *outer = create(r.devices[0], MIB), *inner = create(r.devices[0], MIB);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    brim_scope *outer_cycle = begin(outer), *cycle = begin(inner);
    brim_buffer dropped = affine(x, 1, 1), passed_up = affine(x, 2, 0), detached = affine(x, 3, 0);
    CHECK_OK(brim_scope_output(cycle, passed_up));
    CHECK_OK(brim_scope_detach(cycle, detached));
    brim_workspace_suspend();
    brim_buffer outside = affine(dropped, 4, 0);
    brim_workspace_resume();
    CHECK_ERROR(brim_scope_detach(cycle, outside), BRIM_ERROR_ARGUMENT, "belongs neither");
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    CHECK(brim_scope_current() == outer_cycle);
    CHECK(state_of(passed_up).device == r.devices[0] &&
          statistics_of(r.devices[0]).downloaded == 0);

    cycle = begin(inner);
    for (int i = 0; i < 4; i++)
        affine(x, 0, -1);
    expect_gone(dropped);
    CHECK_ERROR(
        rig_launch(
            &r, 0, NULL, &(brim_tensor){{BRIM_F64, 1, (int64_t[]){COUNT}, NULL}, {.buffer = x}},
            &(brim_tensor){{BRIM_F64, 1, (int64_t[]){COUNT}, NULL}, {.buffer = dropped}}, 1, 0),
        BRIM_ERROR_ARGUMENT, "is gone");
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    expect_ramp(passed_up, 0, 2);
    CHECK_OK(brim_scope_end(outer_cycle, BRIM_OK));
    expect_gone(passed_up);
    CHECK_OK(brim_workspace_destroy(inner));
    CHECK_OK(brim_workspace_destroy(outer));
    expect_ramp(detached, 0, 3);
    expect_ramp(outside, 4, 4);
    rig_close(&r);
}

static void the_next_cycle_waits_for_a_reader_on_another_stream(void) {
    enum { CYCLES = 20 };
    rig_open(&r);
    brim_stream *other;
    CHECK_OK(brim_stream_create(r.devices[0], &other));
    brim_workspace *workspace = create(r.devices[0], MIB);
    brim_buffer x = rig_ramp(&r, COUNT, 0), results[CYCLES];
    for (int i = 0; i < CYCLES; i++) {
        CHECK_OK(brim_buffer_create(r.context, BYTES, &results[i]));
        brim_scope *cycle = begin(workspace);
        CHECK_OK(rig_apply(&r, 0, other, results[i], affine(x, 1, i), 1, 0));
        CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    }
    for (int i = CYCLES - 1; i >= 0; i--)
        expect_ramp(results[i], i, 1);
    CHECK_OK(brim_workspace_destroy(workspace));
    CHECK_OK(brim_stream_destroy(other));
    rig_close(&r);
}

static void a_new_buffer_reads_as_zeros_in_every_cycle(void) {
    rig_open(&r);
    brim_workspace *workspace = create(r.devices[0], MIB);
    for (int i = 0; i < 2; i++) {
        brim_scope *cycle = begin(workspace);
        brim_buffer fresh;
        CHECK_OK(brim_scope_buffer(cycle, BYTES, &fresh));
        CHECK_OK(rig_apply(&r, 0, NULL, fresh, fresh, 1, 7));
        expect_ramp(fresh, 7, 0);
        CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    }
    CHECK_OK(brim_workspace_destroy(workspace));
    rig_close(&r);
}

static void it_counts_against_the_limit_and_gives_way_when_idle(void) {
    const size_t limit = 32ul * MIB, most = 24ul * MIB;
    rig_open(&r);
    brim_pool *pool = brim_device_pool(r.devices[0]);
    brim_workspace *workspace;
    void *block;
    CHECK_OK(brim_pool_set_limit(pool, limit));
    CHECK_ERROR(brim_workspace_create(r.devices[0], 2 * limit, &workspace),
                BRIM_ERROR_OUT_OF_MEMORY, "may hold only");
    workspace = create(r.devices[0], most);
    brim_scope *cycle = begin(workspace);
    CHECK_ERROR(brim_alloc(pool, most, NULL, &block), BRIM_ERROR_OUT_OF_MEMORY, "limit");
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    CHECK_EQUAL(query(workspace).capacity, most);
    CHECK_OK(brim_alloc(pool, most, NULL, &block));
    CHECK_EQUAL(query(workspace).capacity, 0);

    brim_buffer x = rig_ramp(&r, COUNT, 0);
    add_through_temporaries(workspace, x);
    CHECK_OK(brim_free(pool, block, NULL));
    expect_ramp(x, TEMPORARIES, 1);
    CHECK_OK(brim_workspace_destroy(workspace));
    rig_close(&r);
}

static void it_does_not_grow_into_memory_that_its_loop_needs(void) {
    rig_open(&r);
    CHECK_OK(brim_pool_set_limit(brim_device_pool(r.devices[0]), 64ul * MIB));
    brim_workspace *workspace = create(r.devices[0], 0);
    for (int i = 0; i < 3; i++) {
        brim_scope *cycle = begin(workspace);
        brim_buffer_use uses[3];
        for (int j = 0; j < 3; j++) {
            uses[j].access = BRIM_WRITE;
            CHECK_OK(brim_scope_buffer(cycle, 18ul * MIB, &uses[j].buffer));
        }
        CHECK_OK(brim_buffers_acquire(3, uses, brim_scope_stream(cycle)));
        CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    }
    CHECK_OK(brim_workspace_destroy(workspace));
    rig_close(&r);
}

static void a_cycle_may_outlast_the_one_that_it_began_in(void) {
    rig_open(&r);
    brim_workspace *first = create(r.devices[0], MIB), *second = create(r.devices[0], MIB);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    brim_scope *earlier = begin(first), *later = begin(second);
    brim_buffer kept = affine(x, 2, 0);
    CHECK_OK(brim_scope_end(earlier, BRIM_OK));
    CHECK(brim_scope_current() == later);
    CHECK_OK(brim_scope_output(later, kept));
    CHECK_OK(brim_scope_end(later, BRIM_OK));
    CHECK_OK(brim_workspace_destroy(first));
    CHECK_OK(brim_workspace_destroy(second));
    expect_ramp(kept, 0, 2);
    rig_close(&r);
}

static void *end_from_afar(void *cycle) {
    CHECK_ERROR(brim_scope_end(cycle, BRIM_OK), BRIM_ERROR_ARGUMENT, "only the thread");
    return NULL;
}

static void misuse_is_refused(void) {
    rig_open(&r);
    brim_workspace *workspace = create(r.devices[0], 0);
    brim_scope *cycle = begin(workspace), *second;
    pthread_t thread;
    CHECK_ERROR(brim_workspace_begin(workspace, &second), BRIM_ERROR_ARGUMENT, "open already");
    CHECK_ERROR(brim_workspace_destroy(workspace), BRIM_ERROR_ARGUMENT, "is open");
    CHECK_ERROR(brim_workspace_begin(NULL, &second), BRIM_ERROR_ARGUMENT, "null");
    CHECK(pthread_create(&thread, NULL, end_from_afar, cycle) == 0 &&
          pthread_join(thread, NULL) == 0);
    CHECK(brim_scope_current() == cycle);
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    CHECK(!brim_scope_current());
    CHECK_OK(brim_workspace_destroy(workspace));
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(after_learning_a_cycle_takes_nothing_and_never_waits),
          TEST_CASE(what_does_not_fit_comes_from_the_pool_once),
          TEST_CASE(a_runs_temporaries_come_from_it), TEST_CASE(buffers_escape_only_when_asked),
          TEST_CASE(the_next_cycle_waits_for_a_reader_on_another_stream),
          TEST_CASE(a_new_buffer_reads_as_zeros_in_every_cycle),
          TEST_CASE(it_counts_against_the_limit_and_gives_way_when_idle),
          TEST_CASE(it_does_not_grow_into_memory_that_its_loop_needs),
          TEST_CASE(a_cycle_may_outlast_the_one_that_it_began_in), TEST_CASE(misuse_is_refused))
