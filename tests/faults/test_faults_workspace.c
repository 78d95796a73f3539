/* Workspaces, fills, queries and graphs under every failure. */
#include "buffer/buffer.h"
#include "faults/sweep.h"

#include <string.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(double), CYCLES = 2 };

typedef struct state {
    brim_workspace *workspace;
    brim_buffer input, kept, detached;
    brim_stream *stream;
    brim_event *event;
    brim_graph *graph;
    double *on_device;
} state;

static void cube(const trial *given, double *outputs) {
    for (int i = 0; i < COUNT; i++)
        outputs[i] = given->inputs[i] * given->inputs[i] * given->inputs[i];
}

/* The first cycle overflows into the pool, and the second has an arena. */
static brim_status cube_in_cycle(trial *self, brim_scope *cycle) {
    state *own = self->state;
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_plan_options plan = {sizeof plan, .context = self->context, .strategy = "plain"};
    brim_tensor x = {layout, {0}}, y = x;
    TRY(brim_buffer_duplicate(own->input, &x.data.buffer));
    TRY(brim_buffer_create(self->context, BYTES, &y.data.buffer));
    TRY(brim_einsum("i,i,i->i", 3, (brim_tensor[]){x, x, x}, &y, &plan, NULL));
    TRY(brim_scope_detach(cycle, x.data.buffer));
    own->detached = x.data.buffer;
    TRY(brim_scope_output(cycle, y.data.buffer));
    own->kept = y.data.buffer;
    return BRIM_OK;
}

/* An output that could not leave its cycle is gone already. */
static brim_status drop(brim_buffer *buffer) {
    brim_status status = buffer_exists(*buffer) ? brim_buffer_destroy(*buffer) : BRIM_OK;
    *buffer = (brim_buffer){0};
    return status;
}

static brim_status run_cycles(trial *self) {
    state *own = self->state;
    TRY(trial_open(self));
    if (!own->input.record)
        TRY(brim_buffer_wrap(self->context, self->inputs, BYTES, &own->input));
    if (!own->workspace)
        TRY(brim_workspace_create(self->device, 0, &own->workspace));
    for (int i = 0; i < CYCLES; i++) {
        brim_scope *cycle;
        TRY(drop(&own->kept));
        TRY(drop(&own->detached));
        TRY(brim_workspace_begin(own->workspace, &cycle));
        TRY(brim_scope_end(cycle, cube_in_cycle(self, cycle)));
    }
    void *result;
    TRY(brim_buffer_acquire(own->kept, BRIM_READ, NULL, &result));
    memcpy(self->outputs, result, BYTES);
    return brim_buffer_release(own->kept, NULL);
}

/* One that the driver refused to end. */
static brim_status end_leftover_capture(brim_stream *stream) {
    bool is_open;
    TRY(stream_is_captured(stream, &is_open));
    return is_open ? brim_capture_end(stream, NULL) : BRIM_OK;
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    CLEAN_UP(status, drop(&own->kept));
    CLEAN_UP(status, drop(&own->detached));
    CLEAN_UP(status, drop(&own->input));
    CLEAN_UP(status, brim_workspace_destroy(own->workspace));
    CLEAN_UP(status, end_leftover_capture(own->stream));
    CLEAN_UP(status, brim_graph_destroy(own->graph));
    if (own->on_device)
        CLEAN_UP(status, brim_free(self->device->pool, own->on_device, own->stream));
    CLEAN_UP(status, brim_event_destroy(own->event));
    CLEAN_UP(status, brim_stream_destroy(own->stream));
    return status;
}

static void cycles_learn_and_let_buffers_escape(void) {
    sweep(&(flow){.name = "a workspace",
                  .state_bytes = sizeof(state),
                  .input_count = COUNT,
                  .output_count = COUNT,
                  .reference = cube,
                  .work = run_cycles,
                  .clean_up = clean_up,
                  .pace = PACE_SLOWEST,
                  .telling_call = strcmp(test_device_name(), "cpu") ? "cuMemcpyAsync" : "mmap"});
}

static void repeat_the_first(const trial *given, double *outputs) {
    for (int i = 0; i < COUNT; i++)
        outputs[i] = given->inputs[0] + 0.5;
}

static brim_status capture_a_fill(trial *self) {
    state *own = self->state;
    TRY(end_leftover_capture(own->stream));
    TRY(brim_capture_begin(own->stream));
    brim_status status = brim_fill(own->on_device, COUNT, &(double){self->inputs[0] + 0.5},
                                   sizeof(double), own->stream);
    CLEAN_UP(status, brim_capture_end(own->stream, status == BRIM_OK ? &own->graph : NULL));
    return status;
}

static brim_status fill_by_graph(trial *self) {
    state *own = self->state;
    bool is_done;
    TRY(trial_open(self));
    if (!own->stream)
        TRY(brim_stream_create(self->device, &own->stream));
    if (!own->event)
        TRY(brim_event_create(self->device, &own->event));
    if (!own->on_device)
        TRY(brim_alloc(self->device->pool, BYTES, own->stream, (void **)&own->on_device));
    if (!own->graph)
        TRY(capture_a_fill(self));
    TRY(brim_graph_launch(own->graph, own->stream));
    TRY(brim_event_record(own->event, own->stream));
    TRY(brim_event_query(own->event, &is_done));
    TRY(brim_event_synchronize(own->event));
    TRY(brim_stream_query(own->stream, &is_done));
    CHECK(is_done);
    TRY(brim_copy(self->outputs, own->on_device, BYTES, own->stream));
    return brim_stream_synchronize(own->stream);
}

static void a_graph_fills_memory(void) {
    if (strcmp(test_device_name(), "cpu") == 0)
        return; /* it has no graphs */
    sweep(&(flow){.name = "a graph",
                  .state_bytes = sizeof(state),
                  .input_count = 1,
                  .output_count = COUNT,
                  .reference = repeat_the_first,
                  .work = fill_by_graph,
                  .clean_up = clean_up,
                  .pace = PACE_SLOWEST,
                  .telling_call = "cuGraphLaunch"});
}

TEST_MAIN(TEST_CASE(cycles_learn_and_let_buffers_escape), TEST_CASE(a_graph_fills_memory))
