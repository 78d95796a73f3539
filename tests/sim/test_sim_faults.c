/* A kernel's mistakes are found, and reported so that they can be mended. */
#include "sim/faults.h"
#include "sim/rig.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern const char faulty_kernels[];

enum { DATA_BYTES = 400, DYNAMIC_BYTES = 100, DEADLOCK = 702, ASSERT = 710, ILLEGAL = 715 };
enum { OUTSIDE = CUDA_ERROR_ILLEGAL_ADDRESS, MISALIGNED = CUDA_ERROR_MISALIGNED_ADDRESS };

static CUresult launch_at(mistake kind, CUdeviceptr data, int offset, unsigned blocks,
                          unsigned threads) {
    static CUfunction kernel;
    if (!kernel)
        kernel = rig_kernel(faulty_kernels, "stray");
    return LAUNCH(kernel, blocks, threads, DYNAMIC_BYTES, &kind, &data, &offset);
}

static void launch(mistake kind, int offset, unsigned blocks, unsigned threads) {
    rig_start();
    char data[DATA_BYTES] = "\0\0\0\0text";
    CHECK_CU(launch_at(kind, rig_upload(data, sizeof data), offset, blocks, threads));
}

static bool compiles_with_clang(void) {
    const cuda_compiler *compiler;
    CHECK_OK(platform_compiler(rig.platform, &compiler));
    return strstr(compiler->identity(), "clang");
}

static void one_step_too_far_faults(void) {
    static const struct {
        mistake kind;
        int good, bad, code;
        const char *phrase;
    } cases[] = {
        {GLOBAL_READ, 399, 400, OUTSIDE, "0 bytes past the end of an allocation of 400 bytes"},
        {GLOBAL_READ, 0, -1, OUTSIDE, "1 bytes before an allocation"},
        {GLOBAL_WRITE, 396, 400, OUTSIDE, "write of 4 bytes"},
        {GLOBAL_WRITE, 4, 2, MISALIGNED, "not aligned to 4 bytes at faults.cu:19"},
        {STRUCT_RESULT, 376, 384, OUTSIDE, "write of"},
        {LIBRARY_COPY, 377, 378, OUTSIDE, "write of 23 bytes"},
        {VECTOR_READ, 16, 8, MISALIGNED, "not aligned to 16 bytes"},
        {ATOMIC, 396, 400, OUTSIDE, "past the end"},
        {ATOMIC, 4, 6, MISALIGNED, "not aligned to 4 bytes"},
        {STATIC_SHARED, 63, 64, OUTSIDE, "offset 64 of 64 bytes of static shared memory"},
        {DYNAMIC_SHARED, 99, 100, OUTSIDE, "offset 100 of 100 bytes of dynamic shared memory"},
        {ASYNC_SOURCE, 384, 400, OUTSIDE, "read of 16 bytes"},
        {ASYNC_SOURCE, 16, 8, MISALIGNED, "copy's source"},
        {ASYNC_TARGET, 48, 64, OUTSIDE, "copy's target"},
        {ASYNC_TARGET, 16, 8, MISALIGNED, "copy's target"},
        {DIVISION, 1, 0, CUDA_ERROR_LAUNCH_FAILED, "divided an integer by zero at faults.cu"},
        {ASSERTION, 1, 0, ASSERT, "assert(offset > 0) failed at faults.cu"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (cases[i].kind == VECTOR_READ && compiles_with_clang()) {
            puts("skipped: Clang does not check the alignment of a struct that is copied whole");
            continue;
        }
        launch(cases[i].kind, cases[i].good, 1, 1);
        CHECK_CU(cu->cuCtxSynchronize());
        launch(cases[i].kind, cases[i].bad, 1, 1);
        CHECK_FAULT(cases[i].code, "kernel stray, block (0, 0, 0), thread (0, 0, 0)",
                    cases[i].phrase);
    }
}

static void kernels_reach_pinned_memory_but_not_pageable(void) {
    rig_start();
    int *pinned, pageable = 0;
    CHECK_CU(cu->cuMemHostAlloc((void **)&pinned, sizeof *pinned, 0));
    CHECK_CU(launch_at(GLOBAL_WRITE, (uintptr_t)pinned, 0, 1, 1));
    CHECK_CU(launch_at(GLOBAL_WRITE, (uintptr_t)&pageable, 0, 1, 1));
    CHECK_FAULT(OUTSIDE, "pageable");
    CHECK(*pinned == 1 && pageable == 0);
}

static void freed_memory_faults(void) {
    rig_start();
    CUdeviceptr data = rig_allocate(DATA_BYTES);
    CHECK_CU(launch_at(GLOBAL_WRITE, data, 0, 1, 1));
    CHECK_CU(cu->cuMemFree(data));
    CHECK_CU(launch_at(GLOBAL_WRITE, data, 0, 1, 1));
    CHECK_FAULT(OUTSIDE, "kernel stray");
}

static void deadlocks_are_reported(void) {
    launch(SPLIT_BARRIER, 0, 1, 64);
    CHECK_FAULT(DEADLOCK, "deadlock", "__syncthreads()", "thread number 40 in a warp collective");
    launch(LONELY_MBARRIER, 0, 1, 64);
    CHECK_FAULT(DEADLOCK, "deadlock", "mbarrier");
    launch(SPIN_ON_BLOCK, 0, 2, 64);
    CHECK_FAULT(DEADLOCK, "deadlock", "blocks run one at a time");
    launch(SPIN_ON_BLOCK, 0, 1, 64);
    CHECK_CU(cu->cuCtxSynchronize());
}

static void illegal_instructions_are_reported(void) {
    launch(FOREIGN_MASK, 0, 1, 2);
    CHECK_FAULT(ILLEGAL, "lane 1 is not in its own mask");
    launch(RAW_MBARRIER, 0, 1, 1);
    CHECK_FAULT(ILLEGAL, "before it was initialized");
}

static void printing_reaches_standard_output(void) {
    FILE *file = tmpfile();
    int original = dup(STDOUT_FILENO);
    CHECK(file && original >= 0);
    launch(PRINTING, 4, 1, 1);
    dup2(fileno(file), STDOUT_FILENO);
    CUresult result = cu->cuCtxSynchronize();
    dup2(original, STDOUT_FILENO);
    CHECK_CU(result);
    char line[40] = "";
    rewind(file);
    CHECK(fgets(line, sizeof line, file) && strcmp(line, "4 0.5 text\n") == 0);
    fclose(file);
}

static int count_wrong_runs(CUfunction kernel, mistake kind, int runs) {
    int in[128], out[64], wrong = 0;
    for (int i = 0; i < 128; i++)
        in[i] = i * i;
    for (int run = 0; run < runs; run++) {
        rig_start_with((brim_sim_options){.seed = run});
        CUdeviceptr rows = rig_upload(in, sizeof in), sums = rig_allocate(sizeof out);
        CHECK_CU(LAUNCH(kernel, 1, 64, 0, &kind, &rows, &sums));
        rig_download(out, sums, sizeof out);
        bool right = true;
        for (int i = 0; i < 64; i++)
            right &= out[i] == in[i] + in[64 + i];
        wrong += !right;
    }
    return wrong;
}

static void missing_barriers_and_waits_give_wrong_answers(void) {
    enum { RUNS = 20 };
    rig_start();
    CUfunction kernel = rig_kernel(faulty_kernels, "racy");
    CHECK_EQUAL(count_wrong_runs(kernel, NO_MISTAKE, RUNS), 0);
    for (mistake kind = NO_BARRIER; kind <= NO_INITIAL_VALUE; kind++)
        CHECK_EQUAL(count_wrong_runs(kernel, kind, RUNS), RUNS);
}

TEST_MAIN(TEST_CASE(one_step_too_far_faults),
          TEST_CASE(kernels_reach_pinned_memory_but_not_pageable), TEST_CASE(freed_memory_faults),
          TEST_CASE(deadlocks_are_reported), TEST_CASE(illegal_instructions_are_reported),
          TEST_CASE(printing_reaches_standard_output),
          TEST_CASE(missing_barriers_and_waits_give_wrong_answers))
