/* The rules of capture, graphs and user objects, as both the simulator and a GPU keep them. */
#include "sim/rig.h"

#include <sched.h>

enum { UNJOINED = 904, ISOLATION = 905 };
enum {
    GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL,
    UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
};

static CUstream begin(unsigned flags, int mode) {
    CUstream stream = rig_stream(flags);
    CHECK_CU(cu->cuStreamBeginCapture(stream, mode));
    return stream;
}

static void end(CUstream stream, CUresult expected) {
    CUgraph graph = NULL;
    CHECK_RESULT(cu->cuStreamEndCapture(stream, &graph), expected);
    if (expected == CUDA_SUCCESS)
        CHECK_CU(cu->cuGraphDestroy(graph));
    CHECK_CU(cu->cuStreamDestroy(stream));
}

static CUgraphExec end_as_executable(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    CHECK_CU(cu->cuStreamEndCapture(stream, &graph));
    CHECK_CU(cu->cuGraphInstantiate(&executable, graph, 0));
    CHECK_CU(cu->cuGraphDestroy(graph));
    return executable;
}

static void follow(CUstream waiter, CUstream leader) {
    CUevent event = rig_event();
    CHECK_CU(cu->cuEventRecord(event, leader));
    CHECK_CU(cu->cuStreamWaitEvent(waiter, event, 0));
    CHECK_CU(cu->cuEventDestroy(event));
}

static void a_graph_replays_with_its_edges(void) {
    rig_start();
    CUdeviceptr bytes = rig_upload((char[4]){0}, 4);
    CUstream side = rig_stream(CU_STREAM_NON_BLOCKING), stream = begin(0, GLOBAL);
    int status;
    CHECK_CU(cu->cuMemcpyAsync(bytes + 1, bytes, 1, stream));
    follow(side, stream);
    CHECK_CU(cu->cuStreamIsCapturing(side, &status));
    CHECK_EQUAL(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    CHECK_CU(cu->cuMemcpyAsync(bytes + 2, bytes + 1, 1, side));
    follow(stream, side);
    CHECK_CU(cu->cuMemcpyAsync(bytes + 3, bytes + 2, 1, stream));
    CUgraphExec executable = end_as_executable(stream);
    CHECK_CU(cu->cuStreamIsCapturing(side, &status));
    CHECK_EQUAL(status, CU_STREAM_CAPTURE_STATUS_NONE);
    for (int value = 1; value < 10; value++) {
        CHECK_CU(cu->cuMemsetD8Async(bytes, value, 1, stream));
        CHECK_EQUAL(rig_byte_at(bytes + 3), value - 1);
        CHECK_CU(cu->cuGraphLaunch(executable, stream));
        CHECK_EQUAL(rig_byte_at(bytes + 3), value);
    }
    CHECK_CU(cu->cuGraphExecDestroy(executable));
}

typedef struct attempt {
    int mode;
    CUresult result;
} attempt;

static void *try_allocating(void *argument) {
    attempt *trial = argument;
    CUdeviceptr pointer;
    CHECK_CU(cu->cuCtxSetCurrent(rig.context));
    CHECK_CU(cu->cuThreadExchangeStreamCaptureMode(&trial->mode));
    trial->result = cu->cuMemAlloc(&pointer, 64);
    CHECK_CU(cu->cuThreadExchangeStreamCaptureMode(&trial->mode));
    return NULL;
}

static void modes_decide_who_may_allocate(void) {
    /* By thread (the same, another), the capture's mode, and the thread's. */
    static const bool forbidden[2][3][3] = {{{1, 1, 0}, {1, 1, 0}, {0, 0, 0}}, {{1, 0, 0}}};
    rig_start();
    for (int i = 0; i < 2 * 3 * 3; i++) {
        CUstream stream = begin(CU_STREAM_NON_BLOCKING, i / 3 % 3);
        attempt trial = {.mode = i % 3};
        pthread_t thread;
        if (i < 9)
            try_allocating(&trial);
        else
            CHECK(!pthread_create(&thread, NULL, try_allocating, &trial) &&
                  !pthread_join(thread, NULL));
        bool refused = forbidden[i / 9][i / 3 % 3][i % 3];
        if (trial.result != (refused ? UNSUPPORTED : CUDA_SUCCESS))
            FAIL("case %d gave %d", i, trial.result);
        end(stream, refused ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
    }
}

static void waiting_for_a_capture_spoils_it(void) {
    rig_start();
    CUevent event = rig_event();
    CUstream stream = begin(0, CU_STREAM_CAPTURE_MODE_RELAXED);
    int status;
    CHECK_RESULT(cu->cuStreamSynchronize(stream), UNSUPPORTED);
    CHECK_CU(cu->cuStreamIsCapturing(stream, &status));
    CHECK_EQUAL(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    end(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    stream = begin(0, CU_STREAM_CAPTURE_MODE_RELAXED);
    CHECK_RESULT(cu->cuCtxSynchronize(), UNSUPPORTED);
    end(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    stream = begin(0, CU_STREAM_CAPTURE_MODE_RELAXED);
    CHECK_CU(cu->cuEventRecord(event, stream));
    CHECK_RESULT(cu->cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT);
    end(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void a_capture_stays_apart_from_other_work(void) {
    rig_start();
    CUdeviceptr byte = rig_allocate(1);
    CUevent outside = rig_event();
    CUstream side = rig_stream(CU_STREAM_NON_BLOCKING);
    CHECK_RESULT(cu->cuStreamBeginCapture(CU_STREAM_LEGACY, GLOBAL), UNSUPPORTED);

    CUstream stream = begin(0, GLOBAL);
    CHECK_RESULT(cu->cuMemsetD8Async(byte, 0, 1, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    end(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    stream = begin(CU_STREAM_NON_BLOCKING, GLOBAL);
    CHECK_CU(cu->cuMemsetD8Async(byte, 0, 1, NULL));
    CHECK_CU(cu->cuEventRecord(outside, NULL));
    CHECK_RESULT(cu->cuStreamWaitEvent(stream, outside, 0), ISOLATION);
    end(stream, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    stream = begin(0, GLOBAL);
    follow(side, stream);
    CHECK_CU(cu->cuMemsetD8Async(byte, 0, 1, side));
    end(stream, UNJOINED);
}

static void note_destruction(void *count) {
    ++*(atomic_int *)count;
}

static void a_user_object_lives_as_long_as_its_graphs(void) {
    static atomic_int destroyed;
    rig_start();
    CUdeviceptr byte = rig_allocate(1);
    CUstream stream = begin(0, GLOBAL);
    int status;
    CUgraph graph;
    CUuserObject object;
    CHECK_CU(cu->cuStreamGetCaptureInfo(stream, &status, NULL, &graph, NULL, NULL));
    CHECK_CU(cu->cuUserObjectCreate(&object, &destroyed, note_destruction, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CHECK_CU(cu->cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CHECK_CU(cu->cuMemsetD8Async(byte, 3, 1, stream));
    CUgraphExec executable = end_as_executable(stream);
    CHECK_CU(cu->cuGraphLaunch(executable, stream));
    CHECK_EQUAL(destroyed, 0);
    CHECK_CU(cu->cuGraphExecDestroy(executable));
    CHECK_EQUAL(rig_byte_at(byte), 3);
    while (!destroyed) {
        CHECK_CU(cu->cuCtxSynchronize());
        sched_yield();
    }
    CHECK_EQUAL(destroyed, 1);
}

TEST_MAIN(TEST_CASE(a_graph_replays_with_its_edges), TEST_CASE(modes_decide_who_may_allocate),
          TEST_CASE(waiting_for_a_capture_spoils_it),
          TEST_CASE(a_capture_stays_apart_from_other_work),
          TEST_CASE(a_user_object_lives_as_long_as_its_graphs))
