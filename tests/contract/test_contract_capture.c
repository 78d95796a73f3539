/* A plan's very first run can be the captured one, although it compiles and loads libraries. */
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"

static void capture_first_run(const char *equation, int strategy, int *captured) {
    brim_device *device = target_device();
    brim_stream *stream;
    CHECK_OK(brim_stream_create(device, &stream));
    trial self;
    trial_from_equation(equation, BRIM_F64, INT64S(24, 300, 20, 3), &self);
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
        capture_first_run("ik,kj->ij", strategy, &captured);
        capture_first_run("ik,kjl->ij", strategy, &captured);
        CHECK(captured > 0);
    }
    CHECK_OK(device_leave(target_device(), previous, BRIM_OK));
}

TEST_MAIN(TEST_CASE(every_strategy_is_captured_cold))
