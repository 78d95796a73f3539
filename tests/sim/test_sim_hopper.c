/* Tensor copies and wgmma do what an H100's do, and on the simulator their misuse shows. */
#include "sim/hopper.h"
#include "sim/rig.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

extern const char hopper_kernels[];

/* The box has 64 rows of 16 terms, so its edges are outside the tensor. */
enum { SIDE = 64, ROWS = 60, TERMS = 13, PITCH = 16, DEADLOCK = 702, ILLEGAL = 715 };

static int values[ROWS][PITCH];
static CUdeviceptr results;

static CUresult encode(CUtensorMap *map, CUdeviceptr data, uint64_t pitch_bytes) {
    return cu->cuTensorMapEncodeTiled(
        map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, (void *)data, (const uint64_t[]){TERMS, ROWS, 2},
        (const uint64_t[]){pitch_bytes, 16}, (const uint32_t[]){16, SIDE, 1},
        (const uint32_t[]){1, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static void start(void) {
    rig_start();
    if (rig.architecture != 90)
        test_skip("TMA and wgmma need sm_90");
}

static void launch(int mistake) {
    static CUfunction kernel;
    start();
    kernel = kernel ? kernel : rig_kernel(hopper_kernels, "square");
    test_random random = test_random_start(1);
    uint16_t bf16[ROWS * PITCH];
    for (int i = 0; i < ROWS * PITCH; i++) {
        int drawn = (int)test_random_between(&random, -9, 9);
        values[i / PITCH][i % PITCH] = drawn;
        float value = (float)drawn;
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        bf16[i] = (uint16_t)(bits >> 16);
    }
    CUtensorMap map;
    CHECK_CU(encode(&map, rig_upload(bf16, sizeof bf16), PITCH * sizeof *bf16));
    results = rig_allocate(sizeof(float[SIDE][SIDE]));
    CHECK_CU(LAUNCH(kernel, 1, 128, SIDE * 32 + 8, &map, &mistake, &results));
}

static int count_wrong_sums(void) {
    float found[SIDE][SIDE];
    rig_download(found, results, sizeof found);
    int wrong = 0;
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            int sum = 0;
            for (int k = 0; k < TERMS && i < ROWS && j < ROWS; k++)
                sum += values[i][k] * values[j][k];
            wrong += found[i][j] != (float)sum;
        }
    }
    return wrong;
}

static void a_copied_tile_is_multiplied(void) {
    launch(NO_MISTAKE);
    CHECK_EQUAL(count_wrong_sums(), 0);
}

static void a_misaligned_map_is_refused(void) {
    start();
    CUtensorMap map;
    CUdeviceptr data = rig_allocate(4096);
    CHECK_RESULT(encode(&map, data + 8, 32), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(encode(&map, data, 40), CUDA_ERROR_INVALID_VALUE);
}

static void misuse_shows(void) {
    if (strcmp(test_device_name(), "sim") != 0) {
        printf("  skipped: a GPU may hang, or be right by chance\n");
        return;
    }
    launch(NO_WAIT_FOR_COPY);
    CHECK(count_wrong_sums() > SIDE);
    launch(NO_WAIT_FOR_SUMS);
    CHECK(count_wrong_sums() > SIDE);
    launch(EXPECTS_TOO_MUCH);
    CHECK_FAULT(DEADLOCK, "deadlock", "mbarrier");
    launch(ODD_COLUMN);
    CHECK_FAULT(ILLEGAL, "not on 16 bytes");
    launch(NO_FENCE);
    CHECK_FAULT(ILLEGAL, "before its fence");
    launch(PAST_THE_END);
    CHECK_FAULT(CUDA_ERROR_ILLEGAL_ADDRESS, "read of 26 bytes");
}

TEST_MAIN(TEST_CASE(a_copied_tile_is_multiplied), TEST_CASE(a_misaligned_map_is_refused),
          TEST_CASE(misuse_shows))
