/* Each thread keeps one device of a kind. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

enum { COUNT = 64, THREADS = 16, SCOPES = 100 };

static rig r;
static atomic_int threads_on[RIG_MOST_DEVICES];

static brim_scope *begin(const char *device, bool exclusive) {
    brim_scope *scope;
    brim_scope_options options = {sizeof options, r.context, .device = device,
                                  .exclusive = exclusive};
    CHECK_OK(brim_scope_begin(&options, &scope));
    return scope;
}

static brim_device *device_of_a_scope(const char *name, bool exclusive) {
    brim_scope *scope = begin(name, exclusive);
    brim_device *device = brim_scope_device(scope);
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    return device;
}

static brim_device *own_device(const char *kind) {
    brim_device *device;
    CHECK_OK(brim_thread_get_device(r.context, kind, &device));
    return device;
}

static void *count_in_scopes(void *unused) {
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    int own = -1;
    for (int i = 0; i < SCOPES; i++) {
        brim_scope *scope = begin("sim", false);
        int leased = 0;
        while (r.devices[leased] != brim_scope_device(scope))
            leased++;
        if (i == 0)
            threads_on[own = leased]++;
        CHECK_EQUAL(leased, own);
        CHECK_OK(brim_scope_end(scope, rig_apply(&r, leased, NULL, x, x, 1, 1)));
    }
    CHECK(own_device("sim") == r.devices[own]);
    expect_ramp(x, SCOPES, 1);
    return unused;
}

static void threads_spread_evenly_and_stay(void) {
    rig_open(&r);
    pthread_t threads[THREADS];
    for (int i = 0; i < r.device_count; i++)
        rig_kernel(&r, i);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, count_in_scopes, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < RIG_MOST_DEVICES; i++) {
        brim_statistics moved = statistics_of(r.devices[i]);
        CHECK_EQUAL(threads_on[i], THREADS / RIG_MOST_DEVICES);
        CHECK_EQUAL(moved.from_peers, 0);
        CHECK_EQUAL(moved.uploaded, sizeof(double[COUNT]) * threads_on[i]);
    }
    rig_close(&r);
}

static void a_thread_can_set_its_device(void) {
    rig_open(&r);
    brim_thread_set_device(r.devices[2]);
    CHECK(own_device("sim") == r.devices[2] && own_device(NULL) == r.devices[2]);
    CHECK(device_of_a_scope("sim", false) == r.devices[2]);
    CHECK(device_of_a_scope(NULL, false) == r.devices[2]);
    CHECK(device_of_a_scope("sim:1", false) == r.devices[1]);
    brim_thread_set_device(r.cpu);
    CHECK(device_of_a_scope(NULL, false) == r.cpu && own_device("sim") == r.devices[2]);
    brim_thread_set_device(NULL);
    rig_close(&r);
}

static pthread_barrier_t meeting;

static void *keep_the_third(void *unused) {
    brim_scope *scope = begin("sim:2", true);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    return unused;
}

static void an_exclusive_scope_borrows_another_device(void) {
    rig_open(&r);
    pthread_t keeper;
    brim_thread_set_device(r.devices[2]);
    pthread_barrier_init(&meeting, NULL, 2);
    CHECK_EQUAL(pthread_create(&keeper, NULL, keep_the_third, NULL), 0);
    pthread_barrier_wait(&meeting);
    CHECK(device_of_a_scope("sim", true) != r.devices[2]);
    pthread_barrier_wait(&meeting);
    CHECK(device_of_a_scope("sim", false) == r.devices[2]);
    CHECK_EQUAL(pthread_join(keeper, NULL), 0);
    pthread_barrier_destroy(&meeting);
    brim_thread_set_device(NULL);
    rig_close(&r);
}

static void a_thread_leaves_a_lost_device_for_good(void) {
    enum { ILLEGAL_ADDRESS = 700 };
    rig_open(&r);
    brim_device *lost = own_device("sim");
    CHECK_OK(brim_sim_fail("cuCtxSynchronize", 1, ILLEGAL_ADDRESS, false));
    CHECK_ERROR(brim_device_synchronize(lost), BRIM_ERROR_DEVICE_LOST, "cuCtxSynchronize");
    brim_device *next = device_of_a_scope("sim", false);
    CHECK(next != lost && own_device("sim") == next);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(threads_spread_evenly_and_stay), TEST_CASE(a_thread_can_set_its_device),
          TEST_CASE(an_exclusive_scope_borrows_another_device),
          TEST_CASE(a_thread_leaves_a_lost_device_for_good))
