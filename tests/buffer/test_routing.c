/* Where work goes when it names no device or stream, and whose fault a scope reports. */
#include "device/device.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(double) };

static rig r;

static brim_scope *begin(brim_device *device) {
    brim_scope *scope;
    brim_scope_options options = {sizeof options, r.context, .device = device->name};
    CHECK_OK(brim_scope_begin(&options, &scope));
    return scope;
}

/* Gives the device on which the result of y = 2 x then lives. */
static brim_device *double_it(brim_buffer y, brim_buffer x, brim_device *named) {
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_plan_options plan = {sizeof plan, .context = r.context, .device = named};
    brim_run_options run = {sizeof run, .alpha = &(brim_scalar){2, 0}};
    CHECK_OK(brim_einsum("i->i", 1, &(brim_tensor){layout, {.buffer = x}},
                         &(brim_tensor){layout, {.buffer = y}}, &plan, &run));
    return state_of(y).device;
}

static void a_contraction_runs_on_the_innermost_scopes_device(void) {
    rig_open(&r);
    brim_buffer x = rig_ramp(&r, COUNT, 0), y = rig_ramp(&r, COUNT, 0);
    CHECK(double_it(y, x, NULL) == r.cpu);
    brim_scope *on_gpu = begin(r.devices[0]);
    CHECK(double_it(x, y, NULL) == r.devices[0]);
    CHECK(double_it(y, x, r.cpu) == r.cpu);
    brim_scope *on_cpu = begin(r.cpu);
    CHECK(double_it(y, x, NULL) == r.cpu);
    CHECK_OK(brim_scope_end(on_cpu, BRIM_OK));
    CHECK(double_it(x, y, NULL) == r.devices[0]);
    CHECK_OK(brim_scope_end(on_gpu, BRIM_OK));
    expect_ramp(x, 0, 16);
    rig_close(&r);
}

/* A capture refuses no work of the scope's stream, and would miss any on another. */
static void copies_fills_and_launches_go_to_its_stream(void) {
    rig_open(&r);
    double *x, *y, results[COUNT];
    brim_pool *pool = brim_device_pool(r.devices[0]);
    CHECK_OK(brim_alloc(pool, BYTES, NULL, (void **)&x));
    CHECK_OK(brim_alloc(pool, BYTES, NULL, (void **)&y));
    brim_tensor tensor = {{BRIM_F64, 1, (int64_t[]){COUNT}, NULL}, {.pointer = x}};
    brim_scope *scope = begin(r.devices[0]);
    brim_graph *graph;
    CHECK_OK(brim_fill(x, COUNT, &(double){1.5}, sizeof *x, NULL));
    CHECK_OK(rig_launch(&r, 0, NULL, &tensor, &tensor, 2, 0));
    CHECK_OK(brim_capture_begin(brim_scope_stream(scope)));
    CHECK_OK(rig_launch(&r, 0, NULL, &tensor, &tensor, 1, 10));
    CHECK_OK(brim_copy(y, x, BYTES, NULL));
    CHECK_OK(brim_capture_end(brim_scope_stream(scope), &graph));
    for (int i = 0; i < 3; i++)
        CHECK_OK(brim_graph_launch(graph, NULL));
    CHECK_OK(brim_copy(results, y, BYTES, NULL));
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    for (int i = 0; i < COUNT; i++)
        CHECK(results[i] == 33);
    CHECK_ERROR(brim_copy(y, x, BYTES, NULL), BRIM_ERROR_ARGUMENT, "no scope is open");
    CHECK_OK(brim_graph_destroy(graph));
    rig_close(&r);
}

static void a_threads_work_keeps_its_order_from_scope_to_scope(void) {
    rig_open(&r);
    brim_workspace *workspaces[2];
    double *x, found;
    CHECK_OK(brim_alloc(brim_device_pool(r.devices[0]), sizeof *x, NULL, (void **)&x));
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_workspace_create(r.devices[0], 0, &workspaces[i]));
    for (int way = 0; way < 12; way++) {
        bool writes_in_cycle = way % 2, reads_in_cycle = way / 2 % 2;
        brim_scope *writer = writes_in_cycle ? NULL : begin(r.devices[0]), *reader;
        if (writes_in_cycle)
            CHECK_OK(brim_workspace_begin(workspaces[0], &writer));
        CHECK_OK(brim_fill(x, 1, &(double){way + 0.1}, sizeof *x, NULL));
        if (writes_in_cycle)
            CHECK_OK(brim_scope_end(writer, BRIM_OK));
        if (reads_in_cycle)
            CHECK_OK(brim_workspace_begin(workspaces[1], &reader));
        else
            reader = begin(r.devices[0]);
        CHECK_OK(brim_copy(&found, x, sizeof *x, NULL));
        CHECK_OK(brim_stream_synchronize(brim_scope_stream(reader)));
        CHECK(found == way + 0.1);
        CHECK_OK(brim_scope_end(reader, BRIM_OK));
        CHECK_OK(brim_scope_end(writes_in_cycle ? NULL : writer, BRIM_OK));
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(brim_workspace_destroy(workspaces[i]));
    rig_close(&r);
}

static void a_routed_write_to_a_held_pointer_is_done_or_refused(void) {
    rig_open(&r);
    brim_buffer x = rig_ramp(&r, COUNT, 0), y = rig_ramp(&r, COUNT, 0);
    brim_scope *scope = begin(r.devices[0]);
    void *to, *from;
    CHECK_OK(brim_buffer_acquire(x, BRIM_WRITE, NULL, &to));
    CHECK_OK(brim_fill(to, COUNT, &(double){9}, sizeof(double), NULL));
    CHECK_OK(brim_buffer_release(x, NULL));
    expect_ramp(x, 9, 0);
    CHECK_OK(brim_buffer_acquire(x, BRIM_READ, NULL, &from));
    CHECK_OK(brim_buffer_acquire(y, BRIM_WRITE, NULL, &to));
    CHECK_ERROR(brim_copy(from, to, BYTES, NULL), BRIM_ERROR_ARGUMENT, "only for reading");
    CHECK_ERROR(brim_fill(from, 1, "", 1, NULL), BRIM_ERROR_ARGUMENT, "only for reading");
    CHECK_OK(brim_copy(to, from, BYTES, NULL));
    CHECK_OK(brim_buffer_release(x, NULL));
    CHECK_OK(brim_buffer_release(y, NULL));
    expect_ramp(y, 9, 0);
    CHECK_OK(brim_scope_end(scope, BRIM_OK));
    rig_close(&r);
}

typedef enum fault_place { ON_NULL_STREAM, ON_DEFAULT_STREAM, IN_A_CYCLE } fault_place;

/* The kernel is the first GPU's. */
static void fault_inside_a_scope(int scopes_gpu, fault_place place) {
    rig_open(&r);
    brim_kernel *kernel;
    brim_workspace *workspace;
    CHECK_OK(brim_kernel_create(r.devices[0], "__global__ void stray(int *x) { *x = 1; }", "stray",
                                NULL, &kernel));
    CHECK_OK(brim_workspace_create(r.devices[0], 0, &workspace));
    brim_scope *scope = begin(r.devices[scopes_gpu]), *cycle = NULL;
    if (place == IN_A_CYCLE)
        CHECK_OK(brim_workspace_begin(workspace, &cycle));
    CHECK_OK(brim_forall(kernel, 1, 1, (brim_arg[]){BRIM_POINTER((int *)NULL)},
                         place == ON_DEFAULT_STREAM ? brim_stream_default(r.devices[0]) : NULL));
    CHECK_OK(brim_scope_end(cycle, BRIM_OK));
    CHECK_OK(brim_scope_end(begin(r.devices[2]), BRIM_OK));
    CHECK_ERROR(brim_scope_end(scope, BRIM_OK), BRIM_ERROR_DEVICE_LOST, "ILLEGAL_ADDRESS");
    (void)brim_workspace_destroy(workspace);
    (void)brim_kernel_destroy(kernel);
    (void)brim_context_destroy(r.context);
}

static void its_end_reports_a_fault_of_any_work_inside_it(void) {
    /* A real GPU would stay lost until the process ends. */
    for (int gpu = 0; gpu < 2 && rig_is_simulated(); gpu++)
        for (fault_place place = ON_NULL_STREAM; place <= IN_A_CYCLE; place++)
            fault_inside_a_scope(gpu, place);
}

static void expect_no_old_message(brim_status ended, brim_status work) {
    CHECK_ERROR(ended, work, "brim_fail()");
    CHECK(!strstr(brim_last_error(), "null"));
}

static void its_end_tells_the_callers_message_and_no_stale_one(void) {
    rig_open(&r);
    CHECK(brim_buffer_demote((brim_buffer){0}) == BRIM_ERROR_ARGUMENT);
    expect_no_old_message(brim_scope_end(begin(r.cpu), BRIM_ERROR_ARGUMENT), BRIM_ERROR_ARGUMENT);

    brim_scope *scope = begin(r.cpu);
    CHECK(brim_buffer_demote((brim_buffer){0}) == BRIM_ERROR_ARGUMENT);
    expect_no_old_message(brim_scope_end(scope, BRIM_ERROR_IO), BRIM_ERROR_IO);

    scope = begin(r.cpu);
    CHECK_ERROR(brim_scope_end(scope, brim_fail(BRIM_ERROR_IO, "100%s of x.npy is missing")),
                BRIM_ERROR_IO, "100%s of x.npy is missing");
    rig_close(&r);
}

static brim_tensor evicted_matrix(int64_t *extents) {
    brim_buffer buffer;
    CHECK_OK(brim_buffer_create(r.context, extents[0] * extents[1] * sizeof(double), &buffer));
    CHECK_OK(brim_buffer_acquire(buffer, BRIM_READ_WRITE, brim_stream_default(r.devices[0]),
                                 &(void *){NULL}));
    CHECK_OK(brim_buffer_release(buffer, brim_stream_default(r.devices[0])));
    return (brim_tensor){{BRIM_F64, 2, extents, NULL}, {.buffer = buffer}};
}

/* The device that the explanation names for a product of matrices that their GPU has evicted. */
static void expect_evicted_product_on(int64_t n, const char *device) {
    const size_t limit = 1024ul * MIB;
    int64_t extents[] = {n, n};
    brim_pool *pool = brim_device_pool(r.devices[0]);
    CHECK_OK(brim_pool_set_limit(pool, limit));
    brim_tensor a = evicted_matrix(extents), d = evicted_matrix(extents);
    void *everything;
    CHECK_OK(brim_alloc(pool, limit, NULL, &everything));
    CHECK_OK(brim_free(pool, everything, NULL));
    CHECK(state_of(a.data.buffer).device == r.cpu && state_of(d.data.buffer).device == r.cpu);
    brim_plan *plan;
    char *text;
    CHECK_OK(brim_plan_einsum("ij,jk->ik", 2, (brim_layout[]){a.layout, a.layout}, &d.layout,
                              &(brim_plan_options){sizeof(brim_plan_options), .context = r.context},
                              &plan));
    CHECK_OK(brim_plan_explain(plan, (brim_data[]){a.data, a.data}, d.data, NULL, &text));
    if (!strstr(text, device))
        FAIL("with n = %d, %s is not in\n%s", (int)n, device, text);
    free(text);
    brim_plan_destroy(plan);
}

static void evicted_operands_go_where_they_finish_first(void) {
    rig_open(&r);
    expect_evicted_product_on(4, "device: cpu");
    expect_evicted_product_on(3000, rig_is_simulated() ? "device: sim:0" : "device: cuda:0");
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(a_contraction_runs_on_the_innermost_scopes_device),
          TEST_CASE(copies_fills_and_launches_go_to_its_stream),
          TEST_CASE(its_end_tells_the_callers_message_and_no_stale_one),
          TEST_CASE(evicted_operands_go_where_they_finish_first),
          TEST_CASE(a_threads_work_keeps_its_order_from_scope_to_scope),
          TEST_CASE(a_routed_write_to_a_held_pointer_is_done_or_refused),
          TEST_CASE(its_end_reports_a_fault_of_any_work_inside_it))
