/* Easy mistakes, and hard times, which must give the right bytes or a status. */
#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(double) };

static const char SOURCE[] =
    "__global__ void add_one(double *x) { if (brim_thread_index() < 64) x[threadIdx.x] += 1; }\n"
    "template <class T> __global__ void peek(const T *x, brim_view<T, 1> y) {}\n";

static rig r;

static brim_kernel *create_kernel(const char *name, const char *signature) {
    brim_kernel *kernel;
    brim_kernel_options options = {sizeof options, .signature = signature};
    CHECK_OK(brim_kernel_create(r.devices[0], SOURCE, name, &options, &kernel));
    return kernel;
}

static brim_status launch(brim_kernel *kernel, brim_arg arg) {
    brim_launch_config config = {.grid = {1, {1}}, .block = {1, {COUNT}}};
    return brim_launch(kernel, &config, 1, &arg, NULL);
}

static void what_is_only_read_needs_a_const_parameter(void) {
    rig_open(&r);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    const char *signatures[] = {NULL, "double *x", "const double *x"};
    for (int i = 0; i < 3; i++) {
        brim_kernel *add_one = create_kernel("add_one", signatures[i]);
        CHECK_ERROR(launch(add_one, brim_arg_buffer(BRIM_ARG_F64, x, BRIM_READ)),
                    BRIM_ERROR_ARGUMENT, "only for reading", "const");
        CHECK_OK(launch(add_one, brim_arg_buffer(BRIM_ARG_F64, x, BRIM_READ_WRITE)));
        CHECK_OK(brim_kernel_destroy(add_one));
    }
    brim_kernel *peek = create_kernel("peek", NULL);
    brim_tensor view = {{BRIM_F64, 1, (int64_t[]){COUNT}, NULL}, {.buffer = x}};
    brim_arg args[] = {brim_arg_buffer(BRIM_ARG_F64, x, BRIM_READ),
                       brim_arg_tensor_access(&view, BRIM_READ)};
    CHECK_ERROR(brim_forall(peek, 1, 2, args, NULL), BRIM_ERROR_ARGUMENT, "argument 2", "const");
    args[1] = brim_arg_tensor(&view);
    CHECK_OK(brim_forall(peek, 1, 2, args, NULL));
    CHECK_OK(brim_kernel_destroy(peek));
    expect_ramp(x, 3, 1);
    rig_close(&r);
}

static void a_pointer_keeps_the_terms_of_its_hold(void) {
    rig_open(&r);
    brim_kernel *add_one = create_kernel("add_one", NULL);
    brim_buffer x = rig_ramp(&r, COUNT, 0);
    double *held, one = 1;
    CHECK_OK(brim_buffer_acquire(x, BRIM_READ_WRITE, NULL, (void **)&held));
    CHECK_OK(launch(add_one, BRIM_POINTER(held)));
    CHECK_OK(brim_buffer_release(x, NULL));
    expect_ramp(x, 1, 1);

    brim_stream *streams[] = {NULL, brim_stream_default(r.devices[0])};
    brim_layout scalar = {BRIM_F64, 0, NULL, NULL};
    brim_plan_options options = {sizeof options, .context = r.context};
    for (int i = 0; i < 2; i++) {
        CHECK_OK(brim_buffer_acquire(x, BRIM_READ, streams[i], (void **)&held));
        CHECK_ERROR(launch(add_one, BRIM_POINTER(held)), BRIM_ERROR_ARGUMENT, "only for reading");
        CHECK_ERROR(brim_einsum("->", 1, &(brim_tensor){scalar, {.pointer = &one}},
                                &(brim_tensor){scalar, {.pointer = held + 3}}, &options, NULL),
                    BRIM_ERROR_ARGUMENT, "only for reading");
        CHECK_OK(brim_buffer_release(x, streams[i]));
    }
    expect_ramp(x, 1, 1);
    CHECK_OK(brim_kernel_destroy(add_one));
    rig_close(&r);
}

static void a_full_disk_does_not_keep_spilled_bytes_back(void) {
    rig_open(&r);
    CHECK_OK(brim_context_set_host_limit(r.context, BYTES, P_tmpdir));
    brim_buffer spilled = rig_ramp(&r, COUNT, 1), resident = rig_ramp(&r, COUNT, 2);
    CHECK(!state_of(spilled).current_on_host);
    struct rlimit before;
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES, before.rlim_max}) == 0);
    brim_status status = brim_buffer_acquire(spilled, BRIM_READ, NULL, &(void *){NULL});
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK_OK(status);
    CHECK_OK(brim_buffer_release(spilled, NULL));
    expect_ramp(spilled, 1, 1);
    expect_ramp(resident, 2, 1);
    rig_close(&r);
}

/* Finalizers run in any order. */
static void objects_may_be_destroyed_after_their_context(void) {
    rig_open(&r);
    brim_device *gpu = r.devices[0];
    brim_kernel *kernel = create_kernel("add_one", "double *x");
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_data x = {.buffer = rig_ramp(&r, COUNT, 0)}, y = {.buffer = rig_ramp(&r, COUNT, 0)};
    brim_stream *stream;
    brim_event *event;
    brim_graph *graph;
    brim_plan *plan;
    brim_workspace *workspace;
    brim_scope *cycle;
    CHECK_OK(brim_stream_create(gpu, &stream));
    CHECK_OK(brim_event_create(gpu, &event));
    CHECK_OK(brim_capture_begin(stream));
    CHECK_OK(brim_capture_end(stream, &graph));
    CHECK_OK(brim_plan_einsum("i->i", 1, &layout, &layout,
                              &(brim_plan_options){sizeof(brim_plan_options), .device = gpu},
                              &plan));
    CHECK_OK(brim_workspace_create(gpu, MIB, &workspace));
    CHECK_OK(brim_workspace_begin(workspace, &cycle));
    CHECK_OK(brim_plan_run(plan, &x, y, NULL));
    CHECK_OK(brim_context_destroy(r.context));

    CHECK(!brim_scope_current());
    CHECK_ERROR(launch(kernel, BRIM_POINTER((double *)NULL)), BRIM_ERROR_ARGUMENT, "destroyed");
    CHECK_ERROR(brim_plan_run(plan, &x, y, NULL), BRIM_ERROR_ARGUMENT, "destroyed");
    CHECK_ERROR(brim_event_record(event, stream), BRIM_ERROR_ARGUMENT, "destroyed");
    CHECK_ERROR(brim_graph_launch(graph, stream), BRIM_ERROR_ARGUMENT, "destroyed");
    CHECK_ERROR(brim_scope_end(cycle, BRIM_OK), BRIM_ERROR_ARGUMENT, "destroyed");
    CHECK_OK(brim_workspace_destroy(workspace));
    CHECK_OK(brim_kernel_destroy(kernel));
    brim_plan_destroy(plan);
    CHECK_OK(brim_graph_destroy(graph));
    CHECK_OK(brim_event_destroy(event));
    CHECK_OK(brim_stream_destroy(stream));
    brim_sim_resources live = {.size = sizeof live};
    CHECK_OK(brim_sim_live(&live));
    CHECK_EQUAL(live.total, 0);
}

/* The first input fits beside the ballast and the second does not, so the run falls back to
 * streaming, which may take the whole limit. It reads little of them, so that it is not a lack of
 * memory that evicts the first. */
static void falling_back_to_streaming_stays_inside_the_limit(void) {
    enum { ELEMENTS = 3ul * MIB / sizeof(double) };
    const size_t memory_limit = 13ul * MIB, room = 5ul * MIB, capacity = 64ul * MIB;
    rig_open(&r);
    brim_pool *pool = brim_device_pool(r.devices[0]);
    brim_layout layout = {BRIM_F64, 1, (int64_t[]){COUNT}, NULL};
    brim_tensor inputs[] = {{layout, {.buffer = rig_ramp(&r, ELEMENTS, 0)}},
                            {layout, {.buffer = rig_ramp(&r, ELEMENTS, 1)}}};
    double dot, expected = 0;
    CHECK_OK(brim_pool_set_limit(pool, capacity));
    CHECK_OK(brim_alloc(pool, capacity - room, NULL, &(void *){NULL}));
    brim_plan_options options = {sizeof options, .device = r.devices[0],
                                 .memory_limit = memory_limit};
    CHECK_OK(brim_einsum("i,i->", 2, inputs,
                         &(brim_tensor){{BRIM_F64, 0, NULL, NULL}, {.pointer = &dot}}, &options,
                         NULL));
    for (int64_t i = 0; i < COUNT; i++)
        expected += (double)(i * (i + 1));
    CHECK(dot == expected);
    CHECK(!state_of(inputs[0].data.buffer).current_gpus);
    CHECK(statistics_of(r.devices[0]).evictions > 0);
    rig_close(&r);
}

TEST_MAIN(TEST_CASE(what_is_only_read_needs_a_const_parameter),
          TEST_CASE(a_pointer_keeps_the_terms_of_its_hold),
          TEST_CASE(a_full_disk_does_not_keep_spilled_bytes_back),
          TEST_CASE(objects_may_be_destroyed_after_their_context),
          TEST_CASE(falling_back_to_streaming_stays_inside_the_limit))
