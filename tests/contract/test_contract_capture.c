/* Contractions in graphs. A plan's very first run can be the captured one, although it compiles and
 * loads libraries, and the graph outlives the plan. */
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"
#include "kernel/builtin.h"
#include "kernel/cache.h"

#include <string.h>

static void capture_first_run(const char *equation, int64_t terms, brim_type type, int strategy,
                              int *captured) {
    brim_device *device = target_device();
    brim_stream *stream;
    CHECK_OK(brim_stream_create(device, &stream));
    trial self;
    trial_from_equation(equation, type, INT64S(24, terms, 16, 3), &self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = true;
    trial_prepare(&self, device, stream);
    brim_plan *plan;
    CHECK_OK(trial_plan(&self, device, target_strategy(strategy), &plan));

    CUgraph graph;
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    bool ran = served(trial_run(&self, plan), strategy);
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream->handle, &graph));
    if (ran) {
        CUgraphExec executable;
        CHECK_OK(DRIVER(device, cuGraphInstantiate, &executable, graph, 0));
        CHECK(trial_verify(&self) != NULL);
        CHECK_OK(DRIVER(device, cuGraphLaunch, executable, stream->handle));
        const char *wrong = trial_verify(&self);
        if (wrong)
            trial_fail(&self, plan, wrong);
        CHECK_OK(DRIVER(device, cuGraphExecDestroy, executable));
        ++*captured;
    }
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    brim_plan_destroy(plan);
    trial_release(&self);
    CHECK_OK(brim_stream_destroy(stream));
}

static void every_strategy_is_captured_cold(void) {
    CUcontext previous;
    CHECK_OK(device_enter(target_device(), &previous));
    for (int strategy = 0; strategy < target_strategy_count(); strategy++) {
        int captured = 0;
        /* Each strategy runs with the first of these types that it takes. */
        const brim_type types[] = {BRIM_F64, BRIM_F32, BRIM_BF16};
        for (size_t i = 0; i < sizeof types / sizeof *types && !captured; i++) {
            capture_first_run("ik,kj->ij", 304, types[i], strategy, &captured);
            capture_first_run("ik,kjl->ij", 304, types[i], strategy, &captured);
        }
        if (!captured)
            capture_first_run("ik,kj->ij", 4, BRIM_F64, strategy, &captured);
        CHECK(captured > 0);
    }
    CHECK_OK(device_leave(target_device(), previous, BRIM_OK));
}

/* Loads and releases more kernels than stay loaded. Their sources differ only in address, so one
 * compile serves them all. */
static void crowd_out_idle_kernels(void) {
    static char sources[KERNEL_CACHE_IDLE_LIMIT + 1][64];
    for (int i = 0; i <= KERNEL_CACHE_IDLE_LIMIT; i++) {
        static const char source[] = "__global__ void put(int *x) { *x = 1; }";
        kernel_function *function;
        memcpy(sources[i], source, sizeof source);
        CHECK_OK(builtin_kernel_hold(target_device(), "", sources[i], "put", &function));
        CHECK_OK(kernel_cache_release(function));
    }
    CHECK_OK(kernel_cache_trim(target_device()));
}

static void a_graph_outlives_a_specialized_plan(void) {
    brim_device *device = target_device();
    brim_stream *stream;
    CUcontext previous;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(brim_stream_create(device, &stream));
    trial self;
    trial_from_equation("abc->cba", BRIM_F32, INT64S(9, 14, 11), &self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = true;
    trial_prepare(&self, device, stream);
    brim_operand a = trial_view(&self, TRIAL_A), d = trial_view(&self, TRIAL_D);
    brim_plan_options options = {.size = sizeof options,
                                 .device = device,
                                 .strategy = "elementwise",
                                 .tuning = BRIM_TUNING_SPECIALIZE};
    brim_plan *plan;
    CHECK_OK(brim_plan_contraction(&a, NULL, NULL, &d, &options, &plan));

    CUgraph graph;
    CUgraphExec executable;
    CHECK_OK(DRIVER(device, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(trial_run(&self, plan));
    CHECK_OK(DRIVER(device, cuStreamEndCapture, stream->handle, &graph));
    CHECK_OK(DRIVER(device, cuGraphInstantiate, &executable, graph, 0));
    brim_plan_destroy(plan);
    crowd_out_idle_kernels();
    CHECK_OK(brim_pool_trim(brim_device_pool(device), 0));
    CHECK_OK(DRIVER(device, cuGraphLaunch, executable, stream->handle));
    const char *wrong = trial_verify(&self);
    if (wrong)
        trial_fail(&self, NULL, wrong);
    CHECK_OK(DRIVER(device, cuGraphExecDestroy, executable));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    trial_release(&self);
    CHECK_OK(brim_stream_destroy(stream));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
}

TEST_MAIN(TEST_CASE(every_strategy_is_captured_cold),
          TEST_CASE(a_graph_outlives_a_specialized_plan))
