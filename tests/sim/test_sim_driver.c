/* The driver's rules, as both the simulator and a GPU keep them. */
#include "sim/rig.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_WRITE = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

static void wait_at_gate(void *gate) {
    while (sem_wait(gate) != 0)
        continue;
}

static void *use_fresh_thread(void *main_stream_id) {
    CUcontext current;
    CUdeviceptr pointer;
    unsigned long long id;
    CHECK_CU(cu->cuCtxGetCurrent(&current));
    CHECK(current == NULL);
    CHECK_RESULT(cu->cuMemAlloc(&pointer, 8), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_RESULT(cu->cuStreamSynchronize(NULL), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_CU(cu->cuCtxSetCurrent(rig.context));
    CHECK_CU(cu->cuStreamGetId(CU_STREAM_PER_THREAD, &id));
    CHECK(id != *(unsigned long long *)main_stream_id);
    return NULL;
}

static void a_thread_has_its_own_context_and_stream(void) {
    rig_start();
    unsigned long long id;
    CHECK_CU(cu->cuStreamGetId(CU_STREAM_PER_THREAD, &id));
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, use_fresh_thread, &id), 0);
    pthread_join(thread, NULL);
}

static void stream_ids_never_come_back(void) {
    rig_start();
    unsigned long long ids[20], legacy;
    CHECK_CU(cu->cuStreamGetId(NULL, &ids[0]));
    CHECK_CU(cu->cuStreamGetId(CU_STREAM_LEGACY, &legacy));
    CHECK_EQUAL(legacy, ids[0]);
    for (int i = 1; i < COUNT_OF(ids); i++) {
        CUstream stream = rig_stream(0);
        CUcontext context;
        CHECK_CU(cu->cuStreamGetId(stream, &ids[i]));
        CHECK_CU(cu->cuStreamGetCtx(stream, &context));
        CHECK(context == rig.context);
        CHECK_CU(cu->cuStreamDestroy(stream));
        for (int j = 0; j < i; j++)
            CHECK(ids[i] != ids[j]);
    }
}

static void the_legacy_stream_orders_blocking_streams(void) {
    rig_start();
    CUstream first = rig_stream(0), second = rig_stream(0);
    CUdeviceptr bytes = rig_allocate(3);
    CHECK_CU(cu->cuMemsetD8Async(bytes, 7, 1, first));
    CHECK_CU(cu->cuMemcpyAsync(bytes + 1, bytes, 1, NULL));
    unsigned char seen = 0;
    CHECK_CU(cu->cuMemcpyAsync((uintptr_t)&seen, bytes + 1, 1, second));
    CHECK_CU(cu->cuStreamSynchronize(second));
    CHECK_EQUAL(seen, 7);
}

static void events_and_callbacks_keep_order(void) {
    rig_start();
    CUstream held = rig_stream(CU_STREAM_NON_BLOCKING), waiter = rig_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = rig_event();
    CUdeviceptr bytes = rig_allocate(2);
    CHECK_CU(cu->cuEventQuery(event));
    CHECK_CU(cu->cuMemsetD8Async(bytes, 0, 2, NULL));
    CHECK_CU(cu->cuMemcpyAsync(bytes + 1, bytes, 1, NULL));
    CHECK_CU(cu->cuCtxSynchronize());
    sem_t gate;
    sem_init(&gate, 0, 0);
    CHECK_CU(cu->cuLaunchHostFunc(held, wait_at_gate, &gate));
    CHECK_CU(cu->cuMemsetD8Async(bytes, 5, 1, held));
    CHECK_CU(cu->cuEventRecord(event, held));
    CHECK_CU(cu->cuStreamWaitEvent(waiter, event, 0));
    CHECK_CU(cu->cuMemcpyAsync(bytes + 1, bytes, 1, waiter));
    for (int i = 0; i < 20; i++) {
        CHECK_RESULT(cu->cuEventQuery(event), CUDA_ERROR_NOT_READY);
        CHECK_RESULT(cu->cuStreamQuery(waiter), CUDA_ERROR_NOT_READY);
    }
    /* Neither waits, and the work that depends on them is as it was. */
    CHECK_CU(cu->cuStreamDestroy(held));
    CHECK_CU(cu->cuEventDestroy(event));
    sem_post(&gate);
    while (cu->cuStreamQuery(waiter) == CUDA_ERROR_NOT_READY)
        continue;
    CHECK_EQUAL(rig_byte_at(bytes + 1), 5);
}

static void only_timed_events_tell_the_time(void) {
    rig_start();
    CUevent start, end, untimed = rig_event();
    float milliseconds = -1;
    CHECK_CU(cu->cuEventCreate(&start, 0));
    CHECK_CU(cu->cuEventCreate(&end, 0));
    CHECK_RESULT(cu->cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
    CHECK_CU(cu->cuEventRecord(start, NULL));
    CHECK_CU(cu->cuMemsetD8Async(rig_allocate(UNIT), 0, UNIT, NULL));
    CHECK_CU(cu->cuEventRecord(untimed, NULL));
    CHECK_CU(cu->cuEventRecord(end, NULL));
    CHECK_CU(cu->cuEventSynchronize(end));
    CHECK_CU(cu->cuEventElapsedTime(&milliseconds, start, end));
    CHECK(milliseconds > 0);
    CHECK_RESULT(cu->cuEventElapsedTime(&milliseconds, start, untimed), CUDA_ERROR_INVALID_HANDLE);
}

static void random_copies_match_a_model(void) {
    enum { BYTES = 300000 };
    rig_start();
    test_random random = test_random_start(1);
    static unsigned char model[3][BYTES], pageable[BYTES], seen[BYTES];
    for (int i = 0; i < BYTES; i++)
        model[0][i] = model[1][i] = model[2][i] = pageable[i] = test_random_bits(&random);
    void *pinned;
    CHECK_CU(cu->cuMemHostAlloc(&pinned, BYTES, CU_MEMHOSTALLOC_PORTABLE));
    CUdeviceptr places[] = {rig_upload(pageable, BYTES), rig_upload(pageable, BYTES),
                            (uintptr_t)memcpy(pinned, pageable, BYTES)};
    for (int step = 0; step < 100; step++) {
        int64_t to = test_random_between(&random, 0, 2), from = (to + 1 + step % 2) % 3;
        int64_t bytes = test_random_between(&random, 0, BYTES);
        int64_t target = test_random_between(&random, 0, BYTES - bytes);
        int64_t source = test_random_between(&random, 0, BYTES - bytes);
        if (step % 10 == 9 && to < 2) {
            CHECK_CU(cu->cuMemsetD8Async(places[to] + target, step, bytes / 9, NULL));
            memset(model[to] + target, step, bytes / 9);
        } else {
            CHECK_CU(cu->cuMemcpyAsync(places[to] + target, places[from] + source, bytes, NULL));
            memcpy(model[to] + target, model[from] + source, bytes);
        }
    }
    for (int i = 0; i < 3; i++) {
        rig_download(seen, places[i], BYTES);
        CHECK(memcmp(seen, model[i], BYTES) == 0);
    }
}

static unsigned memory_type(CUdeviceptr pointer) {
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 99;
    CHECK_CU(cu->cuPointerGetAttributes(1, &attribute, (void *[]){&type}, pointer));
    return type;
}

static void allocations_are_known_and_checked(void) {
    rig_start();
    CUdeviceptr device = rig_allocate(UNIT), refused;
    void *pinned;
    size_t available, total;
    CHECK_CU(cu->cuMemHostAlloc(&pinned, 100, 0));
    CHECK_EQUAL(memory_type(device + UNIT - 1), CU_MEMORYTYPE_DEVICE);
    CHECK_EQUAL(memory_type((uintptr_t)pinned + 99), CU_MEMORYTYPE_HOST);
    CHECK_EQUAL(memory_type((uintptr_t)&total), 0);
    CHECK_CU(cu->cuMemGetInfo(&available, &total));
    CHECK(available <= total - UNIT);
    CHECK_RESULT(cu->cuMemAlloc(&refused, total + UNIT), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_RESULT(cu->cuMemAlloc(&refused, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(cu->cuMemsetD8Async(device + 1, 0, UNIT, NULL), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(cu->cuMemFree(device + 512), CUDA_ERROR_INVALID_VALUE);
    CHECK_CU(cu->cuMemFree(device));
    CHECK_RESULT(cu->cuMemFree(device), CUDA_ERROR_INVALID_VALUE);
    CHECK_CU(cu->cuMemFreeHost(pinned));
}

static void one_handle_maps_at_two_addresses(void) {
    const size_t size = 2ul * UNIT;
    rig_start();
    CUdeviceptr base;
    CHECK_CU(cu->cuMemAddressReserve(&base, 2 * size, 0, 0, 0));
    CUmemGenericAllocationHandle handle = rig_create(size);
    CHECK(cu->cuMemMap(base + 4096, size, 0, handle, 0) != CUDA_SUCCESS);
    CHECK(cu->cuMemMap(base, UNIT, UNIT, handle, 0) != CUDA_SUCCESS);
    CHECK_CU(cu->cuMemMap(base, size, 0, handle, 0));
    CHECK(cu->cuMemMap(base + UNIT, size, 0, handle, 0) != CUDA_SUCCESS);
    CHECK_CU(cu->cuMemMap(base + size, size, 0, handle, 0));
    CHECK_CU(cu->cuMemRelease(handle));
    rig_grant(base, 2 * size, 0, READ_WRITE);
    CHECK_CU(cu->cuMemsetD8Async(base + size - 1, 42, 2, NULL));
    CHECK_EQUAL(rig_byte_at(base), 42);
    CHECK_EQUAL(rig_byte_at(base + 2 * size - 1), 42);
    CHECK(cu->cuMemUnmap(base, UNIT) != CUDA_SUCCESS);
    CHECK(cu->cuMemAddressFree(base, 2 * size) != CUDA_SUCCESS);
    CHECK_CU(cu->cuMemUnmap(base, 2 * size));
    CHECK_CU(cu->cuMemAddressFree(base, 2 * size));
}

static void a_forked_child_is_refused(void) {
    rig_start();
    pid_t child = fork();
    if (child == 0)
        _exit(cu->cuInit(0));
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == CUDA_ERROR_NOT_INITIALIZED);
    CHECK_CU(cu->cuCtxSynchronize());
}

static void count_call(void *count) {
    ++*(int *)count;
}

/* It comes last, since a GPU stays broken. */
static void a_fault_sticks(void) {
    rig_start();
    CUfunction kernel = rig_kernel("__global__ void store(int *to) { *to = 1; }", "store");
    CUdeviceptr nowhere = 0;
    CUstream other = rig_stream(CU_STREAM_NON_BLOCKING), stream = rig_stream(0);
    CUevent event = rig_event();
    int calls = 0;
    CHECK_CU(LAUNCH(kernel, 1, 1, 0, &nowhere));
    cu->cuLaunchHostFunc(stream, count_call, &calls);
    CHECK_RESULT(cu->cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_RESULT(cu->cuMemAlloc(&nowhere, 8), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_RESULT(cu->cuStreamSynchronize(other), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_RESULT(cu->cuEventRecord(event, other), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQUAL(calls, 0);
}

TEST_MAIN(TEST_CASE(a_thread_has_its_own_context_and_stream), TEST_CASE(stream_ids_never_come_back),
          TEST_CASE(the_legacy_stream_orders_blocking_streams),
          TEST_CASE(events_and_callbacks_keep_order), TEST_CASE(only_timed_events_tell_the_time),
          TEST_CASE(random_copies_match_a_model), TEST_CASE(allocations_are_known_and_checked),
          TEST_CASE(one_handle_maps_at_two_addresses), TEST_CASE(a_forked_child_is_refused),
          TEST_CASE(a_fault_sticks))
