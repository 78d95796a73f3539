/* Threads read, write, view, duplicate and launch at random, on GPUs that together hold a tenth of
 * the data and a host that holds a fifth. With more room they also work in nested workspaces. Every
 * read must match a plain copy. */
#include "fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A device has room for the two operands of one launch, so threads also compete for it. */
enum { THREADS = 4, STEPS = 500, BUFFERS = 80, COUNT = 1024, BYTES = COUNT * sizeof(double) };
enum { ROOM = 2 * BYTES, LIMIT = 32 * MIB };
/* An open cycle cannot give its memory up, so workspaces need room of their own. */
enum { DEEPEST = 2, BUFFERS_OF_A_CYCLE = 2 };
enum { ROOM_FOR_CYCLES = THREADS * DEEPEST * BUFFERS_OF_A_CYCLE * BYTES };

/* The lock is the test's own, and keeps the two in step. Readers share it. */
typedef struct entry {
    pthread_rwlock_t lock;
    brim_buffer buffer;
    double model[COUNT], wrapped[COUNT];
} entry;

static rig r;
static entry entries[BUFFERS];

typedef struct worker {
    pthread_t thread;
    test_random random;
    brim_stream *streams[RIG_MOST_DEVICES];
    brim_workspace *workspaces[DEEPEST][RIG_MOST_DEVICES]; /* NULL if the test has none */
} worker;

static int pick(worker *self, int count) {
    return (int)test_random_between(&self->random, 0, count - 1);
}

static void compare(const entry *e) {
    double *values;
    CHECK_OK(brim_buffer_acquire(e->buffer, BRIM_READ, NULL, (void **)&values));
    for (int i = 0; i < COUNT; i++)
        if (values[i] != e->model[i])
            FAIL("element %d of buffer %d is %g, not %g", i, (int)(e - entries), values[i],
                 e->model[i]);
    CHECK_OK(brim_buffer_release(e->buffer, NULL));
}

static void write_on_host(worker *self, entry *e) {
    double *values;
    int stride = 1 + pick(self, 2);
    CHECK_OK(brim_buffer_acquire(e->buffer, stride == 1 ? BRIM_WRITE : BRIM_READ_WRITE, NULL,
                                 (void **)&values));
    for (int i = 0; i < COUNT; i += stride)
        values[i] = e->model[i] = pick(self, 1000);
    CHECK_OK(brim_buffer_release(e->buffer, NULL));
}

typedef struct slice {
    int64_t start, step, extent, stride;
    brim_tensor tensor;
} slice;

static void draw_slice(worker *self, const entry *e, int count, slice *out) {
    brim_tensor whole = {{BRIM_F64, 1, (int64_t[]){COUNT}, NULL}, {.buffer = e->buffer}};
    out->step = 1 + pick(self, COUNT / count);
    out->start = pick(self, (int)(COUNT - (count - 1) * out->step));
    if (pick(self, 2)) {
        out->start += (count - 1) * out->step;
        out->step = -out->step;
    }
    CHECK_OK(brim_tensor_slice(&whole, 0, out->start, count, out->step, &out->extent, &out->stride,
                               &out->tensor));
}

static void launch(worker *self, entry *to, const entry *from) {
    int count = pick(self, 2) ? COUNT : 1 + pick(self, COUNT / 2);
    int device = pick(self, r.device_count);
    double shift = pick(self, 10);
    slice y, x;
    draw_slice(self, to, count, &y);
    draw_slice(self, from, count, &x);
    CHECK_OK(rig_launch(&r, device, pick(self, 4) ? self->streams[device] : NULL, &y.tensor,
                        &x.tensor, -1, shift));
    for (int i = 0; i < count; i++)
        to->model[y.start + i * y.step] = shift - from->model[x.start + i * x.step];
}

static void step(worker *self, entry *to, const entry *from, int depth);

/* Gives `to` the bytes of a cycle's buffer, in one of the ways that they can leave the cycle. */
static void escape(worker *self, brim_scope *cycle, brim_scope *parent, entry *to,
                   const entry *temporary) {
    brim_buffer kept = temporary->buffer;
    int way = pick(self, 4);
    memcpy(to->model, temporary->model, sizeof to->model);
    if (way == 0) {
        CHECK_OK(brim_buffer_copy(to->buffer, kept, pick(self, 2)));
    } else if (way == 1) {
        CHECK_OK(brim_scope_detach(cycle, kept));
    } else if (way == 2) {
        CHECK_OK(brim_scope_output(cycle, kept));
    } else {
        brim_workspace_suspend();
        CHECK_OK(brim_buffer_duplicate(temporary->buffer, &kept));
        brim_workspace_resume();
    }
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    if (way == 0 || way == 3)
        CHECK_ERROR(brim_buffer_demote(temporary->buffer), BRIM_ERROR_ARGUMENT, "is gone");
    if (way == 0)
        return;
    /* Inside another cycle, only an output is that cycle's, as `to` must be. */
    if (parent && way != 2)
        CHECK_OK(brim_buffer_copy(to->buffer, kept, false));
    CHECK_OK(brim_buffer_destroy(parent && way != 2 ? kept : to->buffer));
    if (!parent || way == 2)
        to->buffer = kept;
}

static void run_cycle(worker *self, entry *to, const entry *from, int depth) {
    brim_scope *parent = brim_scope_current(), *cycle;
    entry temporaries[BUFFERS_OF_A_CYCLE] = {0};
    CHECK_OK(brim_workspace_begin(self->workspaces[depth][pick(self, r.device_count)], &cycle));
    CHECK_OK(brim_buffer_duplicate(from->buffer, &temporaries[0].buffer));
    memcpy(temporaries[0].model, from->model, sizeof from->model);
    CHECK_OK(brim_buffer_create(r.context, BYTES, &temporaries[1].buffer));
    for (int steps = pick(self, 5); steps > 0; steps--) {
        int written = pick(self, 2);
        step(self, &temporaries[written], pick(self, 3) ? &temporaries[!written] : from, depth + 1);
    }
    escape(self, cycle, parent, to, &temporaries[pick(self, 2)]);
}

static void step(worker *self, entry *to, const entry *from, int depth) {
    if (depth < DEEPEST && self->workspaces[depth][0] && pick(self, 4) == 0) {
        run_cycle(self, to, from, depth);
        return;
    }
    int kind = pick(self, 10);
    /* A cycle that made its buffers anew would outgrow its room. */
    switch (kind == 5 && depth > 0 ? 1 : kind) {
    case 0:
        write_on_host(self, to);
        break;
    case 1:
    case 2:
        compare(from);
        break;
    case 3:
        CHECK_OK(brim_buffer_copy(to->buffer, from->buffer, pick(self, 2)));
        memcpy(to->model, from->model, sizeof to->model);
        break;
    case 4:
        CHECK_OK(brim_buffer_prefetch(from->buffer, r.devices[pick(self, r.device_count)]));
        CHECK_OK(brim_buffer_demote(to->buffer));
        break;
    case 5:
        CHECK_OK(brim_buffer_destroy(to->buffer));
        memset(to->model, 0, sizeof to->model);
        memset(to->wrapped, 0, sizeof to->wrapped);
        CHECK_OK(pick(self, 4) ? brim_buffer_create(r.context, BYTES, &to->buffer)
                               : brim_buffer_wrap(r.context, to->wrapped, BYTES, &to->buffer));
        break;
    default:
        launch(self, to, from);
    }
}

/* Half of all choices fall on a few buffers, so that their uses follow closely. */
static entry *pick_entry(worker *self) {
    return &entries[pick(self, pick(self, 2) ? 6 : BUFFERS)];
}

static void *work(void *data) {
    worker *self = data;
    for (int i = 0; i < STEPS; i++) {
        entry *to = pick_entry(self), *from = pick_entry(self);
        if (to == from)
            continue;
        if (from < to)
            pthread_rwlock_rdlock(&from->lock);
        pthread_rwlock_wrlock(&to->lock);
        if (from > to)
            pthread_rwlock_rdlock(&from->lock);
        step(self, to, from, 0);
        pthread_rwlock_unlock(&from->lock);
        pthread_rwlock_unlock(&to->lock);
    }
    return NULL;
}

static void run_model(bool with_workspaces) {
    worker workers[THREADS] = {{.random = test_random_start(THREADS + 1)}};
    CHECK_OK(brim_context_set_host_limit(r.context, (size_t)BUFFERS * BYTES / 5, P_tmpdir));
    for (int i = 0; i < BUFFERS; i++) {
        memset(entries[i].model, 0, sizeof entries[i].model);
        pthread_rwlock_init(&entries[i].lock, NULL);
        CHECK_OK(brim_buffer_create(r.context, BYTES, &entries[i].buffer));
        write_on_host(&workers[0], &entries[i]);
    }
    for (int device = 0; device < r.device_count; device++) {
        /* Pools grow in large steps, so a block takes up all but the room. */
        void *ballast;
        brim_pool *pool = brim_device_pool(r.devices[device]);
        CHECK_OK(brim_pool_set_limit(pool, LIMIT));
        CHECK_OK(
            brim_alloc(pool, LIMIT - ROOM - with_workspaces * ROOM_FOR_CYCLES, NULL, &ballast));
        rig_kernel(&r, device);
        for (int i = 0; i < THREADS; i++)
            CHECK_OK(brim_stream_create(r.devices[device], &workers[i].streams[device]));
        for (int i = 0; i < THREADS * DEEPEST && with_workspaces; i++)
            CHECK_OK(brim_workspace_create(r.devices[device], (size_t)(i % 3) * BYTES,
                                           &workers[i / DEEPEST].workspaces[i % DEEPEST][device]));
    }
    for (int i = 0; i < THREADS; i++) {
        workers[i].random = test_random_start(i + 1);
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
    for (int i = 0; i < BUFFERS; i++)
        compare(&entries[i]);
    for (int i = 0; i < BUFFERS; i++)
        pthread_rwlock_destroy(&entries[i].lock);
    CHECK(statistics_of(r.cpu).restored > 0);
    for (int device = 0; device < r.device_count; device++) {
        brim_statistics counts = statistics_of(r.devices[device]);
        CHECK(counts.evictions > 0 && (counts.from_peers > 0 || r.device_count == 1));
        for (int i = 0; i < THREADS; i++)
            CHECK_OK(brim_stream_destroy(workers[i].streams[device]));
        for (int i = 0; i < THREADS * DEEPEST; i++)
            CHECK_OK(brim_workspace_destroy(workers[i / DEEPEST].workspaces[i % DEEPEST][device]));
    }
    rig_close(&r);
}

static void always_matches_a_plain_copy(void) {
    rig_open(&r);
    run_model(false);
}

static void never_runs_out_on_one_crowded_device(void) {
    rig_open(&r);
    r.device_count = 1;
    run_model(false);
}

static void workspaces_nest_and_let_buffers_escape(void) {
    rig_open(&r);
    run_model(true);
    rig_open(&r);
    r.device_count = 1;
    run_model(true);
}

TEST_MAIN(TEST_CASE(always_matches_a_plain_copy), TEST_CASE(never_runs_out_on_one_crowded_device),
          TEST_CASE(workspaces_nest_and_let_buffers_escape))
