/* A pool, its recording and the timeline under every failure. */
#include "faults/inject.h"
#include "faults/sweep.h"

#include <brim/sim.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STREAMS = 2, BLOCKS = 4, BLOCK_BYTES = 2 << 20, COUNT = 8 };

typedef enum pool_kind { MAPPED, UNMAPPED, PINNED } pool_kind;

typedef struct state {
    brim_pool *pool;
    brim_stream *owned[STREAMS], *streams[STREAMS], borrowed;
    void *blocks[BLOCKS];
} state;

static void copy_inputs(const trial *given, double *outputs) {
    memcpy(outputs, given->inputs, sizeof(double[COUNT]));
}

static void choose_kind(trial *self) {
    brim_sim_options options = {.size = sizeof options,
                                .no_mapping = *(const pool_kind *)self->variant == UNMAPPED};
    CHECK_OK(brim_sim_configure(&options));
    brim_sim_stall(true);
}

static brim_status give(state *own, int index) {
    void *block = own->blocks[index];
    own->blocks[index] = NULL;
    return brim_free(own->pool, block, own->streams[index / 2]);
}

static brim_status give_all(state *own, brim_status status) {
    for (int i = 0; i < BLOCKS; i++)
        CLEAN_UP(status, give(own, i));
    return status;
}

static brim_status open_pool(trial *self) {
    state *own = self->state;
    TRY(trial_open(self));
    own->pool = *(const pool_kind *)self->variant == PINNED ? brim_device_pinned_pool(self->device)
                                                            : brim_device_pool(self->device);
    for (int i = 0; i < STREAMS; i++)
        if (!own->owned[i])
            TRY(brim_stream_create(self->device, &own->owned[i]));
    /* The second is as another library brings it. */
    own->borrowed = *own->owned[1];
    own->borrowed.borrowed = true;
    own->streams[0] = own->owned[0];
    own->streams[1] = &own->borrowed;
    return brim_pool_set_limit(own->pool, (size_t)BLOCKS * BLOCK_BYTES);
}

/* It grows, defers, waits for another stream, stitches or releases, and trims. */
static brim_status churn(trial *self) {
    state *own = self->state;
    TRY(open_pool(self));
    TRY(give_all(own, BRIM_OK));
    TRY(brim_pool_trim(own->pool, 0));
    for (int i = 0; i < BLOCKS; i++)
        TRY(brim_alloc(own->pool, BLOCK_BYTES, own->streams[i / 2], &own->blocks[i]));
    TRY(brim_copy(own->blocks[2], self->inputs, sizeof(double[COUNT]), own->streams[1]));
    TRY(brim_pool_use_on(own->pool, own->blocks[2], own->streams[0]));
    TRY(give(own, 0));
    TRY(give(own, 2));
    TRY(brim_alloc(own->pool, (size_t)2 * BLOCK_BYTES, own->streams[0], &own->blocks[0]));
    char *seam = (char *)own->blocks[0] + BLOCK_BYTES - sizeof(double);
    TRY(brim_copy(seam, self->inputs, sizeof(double[COUNT]), own->streams[0]));
    TRY(brim_copy(self->outputs, seam, sizeof(double[COUNT]), own->streams[0]));
    TRY(brim_stream_synchronize(own->streams[0]));
    TRY(give_all(own, BRIM_OK));
    TRY(brim_pool_trim(own->pool, 0));
    brim_pool_statistics counts = {.size = sizeof counts};
    CHECK_OK(brim_pool_query(own->pool, &counts));
    CHECK_EQUAL(counts.reserved, 0);
    return BRIM_OK;
}

static brim_status release_all(trial *self, brim_status status) {
    state *own = self->state;
    status = give_all(own, status);
    for (int i = 0; i < STREAMS; i++)
        CLEAN_UP(status, brim_stream_destroy(own->owned[i]));
    return status;
}

/* Whatever failed, the file is empty or a whole array. */
static void check_timeline(const trial *self) {
    char path[PATH_MAX], text[1 << 14];
    snprintf(path, sizeof path, "%s/timeline.kept", self->folder);
    inject_pause();
    FILE *file = fopen(path, "r");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    CHECK(!file || fclose(file) == 0);
    inject_resume();
    CHECK(size == 0 || (size > 4 && text[0] == '[' && memcmp(text + size - 4, "}\n]\n", 4) == 0));
}

static brim_status clean_up(trial *self, brim_status status) {
    check_timeline(self);
    return release_all(self, status);
}

static void sweep_pool(const char *name, pool_kind kind, void (*set_up)(trial *),
                       brim_status (*work)(trial *), const char *telling_call) {
    sweep(&(flow){.name = name,
                  .variant = &kind,
                  .state_bytes = sizeof(state),
                  .input_count = COUNT,
                  .output_count = COUNT,
                  .reference = copy_inputs,
                  .set_up = set_up,
                  .work = work,
                  .clean_up = clean_up,
                  .telling_call = telling_call});
}

static void each_kind_of_pool_churns(void) {
    if (strcmp(test_device_name(), "cpu") == 0) {
        sweep_pool("the host's pool", UNMAPPED, NULL, churn, "mmap");
        return;
    }
    sweep_pool("a pool", MAPPED, choose_kind, churn, "cuStreamWaitEvent");
    sweep_pool("a pool that cannot map", UNMAPPED, choose_kind, churn, "cuMemFree");
    sweep_pool("a pinned pool", PINNED, choose_kind, churn, "cuEventSynchronize");
}

static void ask_for_a_timeline(trial *self) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/timeline.kept", self->folder);
    setenv("BRIM_TIMELINE", path, 1);
}

/* Unlike a cache's, the failure of a file that was asked for cannot be passed over. */
static brim_status write_files(brim_pool *pool, const char *path) {
    bool had_failed = inject_has_failed();
    TRY(brim_pool_write_trace(pool, path));
    TRY(brim_pool_write_snapshot(pool, path));
    if (inject_has_failed() && !had_failed)
        FAIL("the error was swallowed");
    return BRIM_OK;
}

static brim_status observe(trial *self) {
    state *own = self->state;
    char path[PATH_MAX], *report;
    snprintf(path, sizeof path, "%s/recording.kept", self->folder);
    TRY(open_pool(self));
    TRY(brim_pool_record(own->pool, 100));
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_plan_options plan = {sizeof plan, .device = self->device, .strategy = "plain"};
    TRY(brim_einsum("i->i", 1, &(brim_tensor){layout, {.pointer = self->inputs}},
                    &(brim_tensor){layout, {.pointer = self->outputs}}, &plan, NULL));
    TRY(write_files(own->pool, path));
    TRY(brim_statistics_describe(self->device, &report));
    free(report);
    return BRIM_OK;
}

static void work_is_recorded_and_timed(void) {
    sweep_pool("a recording and a timeline", MAPPED, ask_for_a_timeline, observe, "pwrite");
}

TEST_MAIN(TEST_CASE(each_kind_of_pool_churns), TEST_CASE(work_is_recorded_and_timed))
