/* CUDA's built-ins and our PTX functions give the same answers on the simulator as on a GPU. */
#include "kernel/compile/compile.h"
#include "sim/rig.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

extern const char builtins_kernels[];

static CUfunction start(const char *entry, int least_architecture) {
    rig_start();
    if (rig.architecture >= least_architecture)
        return rig_kernel(builtins_kernels, entry);
    printf("skipped: %s needs sm_%d\n", entry, least_architecture);
    return NULL;
}

static CUdeviceptr upload_random(int *values, int count, int limit) {
    test_random random = test_random_start((uint64_t)count);
    for (int i = 0; i < count; i++)
        values[i] = (int)test_random_between(&random, -limit, limit);
    return rig_upload(values, count * sizeof *values);
}

static void indices_parameters_and_variables(void) {
    enum { THREADS = 5 * 3 * 3, COUNT = THREADS * 2 * 3 * 4 };
    CUfunction kernel = start("indices", 0);
    struct {
        char letter;
        double values[40];
        short last;
    } odd = {.letter = 2, .last = 4};
    for (int i = 0; i < 40; i++)
        odd.values[i] = 16 * i;
    char first = 1;
    bool flag = true;
    int out[COUNT];
    CUdeviceptr result = rig_allocate(sizeof out);
    for (int launch = 0; launch < 2; launch++)
        CHECK_CU(cu->cuLaunchKernel(kernel, 2, 3, 4, 5, 3, 3, 0, NULL,
                                    (void *[]){&first, &odd, &result, &flag}, NULL));
    odd.letter = 99; /* a launch keeps its own copy */
    rig_download(out, result, sizeof out);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(out[i], 8 + 16 * (i % THREADS % 40) + (int)pow(100, i % 3) * i + 1000 * !i);
}

static void shared_memory_and_its_limits(void) {
    enum { N = 96, BLOCKS = 5, LARGE = 60 << 10 };
    CUfunction kernel = start("reverse<int, 96>", 0);
    int in[BLOCKS * N], out[BLOCKS * N], value;
    CUdeviceptr values = upload_random(in, BLOCKS * N, 1000);
    CHECK_CU(cu->cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel));
    CHECK_EQUAL(value, N);
    CHECK_CU(cu->cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel));
    CHECK(value > 3 * N * 4 && value <= 3 * N * 4 + 16);
    CHECK(LAUNCH(kernel, BLOCKS, N + 1, sizeof in, &values) != CUDA_SUCCESS);
    CHECK_RESULT(LAUNCH(kernel, 0, N, sizeof in, &values), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(LAUNCH(kernel, BLOCKS, N, LARGE, &values), CUDA_ERROR_INVALID_VALUE);
    CHECK_CU(
        cu->cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, LARGE));
    CHECK_CU(cu->cuOccupancyMaxActiveBlocksPerMultiprocessor(&value, kernel, N, LARGE));
    CHECK(rig.architecture != 90 || value == 3);
    CHECK_CU(LAUNCH(kernel, BLOCKS, N, LARGE, &values));
    rig_download(out, values, sizeof out);
    for (int i = 0; i < BLOCKS * N; i++)
        CHECK_EQUAL(out[i], in[i / N * N + N - 1 - i % N]);
}

static void check_lane(const int *warp, int lane, const int *out) {
    unsigned positive = 0, same = 0, largest = 0, parity = 0;
    int any = 0, all = 1, sum = 0, least = INT32_MAX;
    for (int i = 0; i < 32; i++) {
        positive |= (unsigned)(warp[i] > 0) << i;
        same |= (unsigned)((warp[i] & 3) == (warp[lane] & 3)) << i;
        any |= warp[i] > 95;
        all &= warp[i] > -95;
        sum += warp[i];
        least = (int)min_i64(least, warp[i]);
        largest = (unsigned)max_i64(largest, (unsigned)warp[i]);
        parity ^= (unsigned)warp[i];
    }
    CHECK_EQUAL(out[0], warp[lane / 8 * 8 + 3]);
    CHECK_EQUAL(out[1], warp[lane % 16 >= 3 ? lane - 3 : lane]);
    CHECK_EQUAL(out[2], warp[lane < 27 ? lane + 5 : lane]);
    CHECK_EQUAL(out[3], warp[lane & 8 ? lane ^ 12 : lane]);
    CHECK_EQUAL((unsigned)out[4], positive);
    CHECK_EQUAL(out[5], any + 2 * all);
    CHECK_EQUAL((unsigned)out[6], same);
    CHECK_EQUAL(out[8], lane % 2 ? warp[1] : (int)(positive & 0x55555555));
    if (rig.architecture >= 80)
        CHECK(out[9] == sum && out[10] == least && out[11] == (int)largest &&
              out[12] == (int)parity);
}

static void warp_collectives(void) {
    enum { THREADS = 96 };
    CUfunction kernel = start("collectives", 0);
    int in[THREADS], out[THREADS][16], positive = 0;
    CUdeviceptr values = upload_random(in, THREADS, 100), results = rig_allocate(sizeof out);
    CHECK_CU(LAUNCH(kernel, 1, THREADS, 0, &values, &results));
    rig_download(out, results, sizeof out);
    for (int i = 0; i < THREADS; i++)
        positive += in[i] > 0;
    for (int i = 0; i < THREADS; i++) {
        check_lane(&in[i - i % 32], i % 32, out[i]);
        CHECK_EQUAL(out[i][7], positive);
        CHECK(i < 32 || out[i][13] == THREADS - 32);
    }
}

static void atomics_and_a_spin_lock(void) {
    enum { THREADS = 70, BLOCKS = 3, COUNT = THREADS * BLOCKS };
    CUfunction kernel = start("atomics", 0);
    struct {
        int sum, least, lock, guarded;
        unsigned wrapped, bits;
        double real;
    } totals = {0};
    int in[COUNT], sum = 0, least = 0, bits = 0;
    CUdeviceptr values = upload_random(in, COUNT, 1000), out = rig_upload(&totals, sizeof totals);
    CHECK_CU(LAUNCH(kernel, BLOCKS, THREADS, 0, &values, &out));
    rig_download(&totals, out, sizeof totals);
    for (int i = 0; i < COUNT; i++) {
        sum += in[i];
        least = (int)min_i64(least, in[i]);
        bits ^= in[i];
    }
    CHECK(totals.sum == sum && totals.least == least && totals.real == sum / 4.0);
    CHECK(totals.bits == (unsigned)bits && totals.wrapped == COUNT % 100);
    CHECK_EQUAL(totals.guarded, COUNT);
}

static void mathematics_and_bits(void) {
    CUfunction kernel = start("intrinsics", 0);
    unsigned a = 0xf0000003, b = 0x00012340;
    double x = 2.5, real[6] = {1};
    const int64_t expected[] = {
        6,          7,          15,         0xc000000f, 0x1110c, -0x1234,   0xf000000300,
        0x0340f000, 0x0012340f, 0x3f800000, 0x40040000, 2,       INT32_MAX, INT32_MIN,
        0,          (int)a,     a,          4,          44};
    int64_t whole[COUNT_OF(expected)];
    CUdeviceptr wholes = rig_allocate(sizeof whole), reals = rig_upload(real, sizeof real);
    CHECK_CU(LAUNCH(kernel, 1, 1, 0, &a, &b, &x, &wholes, &reals));
    rig_download(whole, wholes, sizeof whole);
    rig_download(real, reals, sizeof real);
    for (int i = 0; i < COUNT_OF(expected); i++)
        if (whole[i] != expected[i])
            FAIL("result %d is %#lx, not %#lx", i, (long)whole[i], (long)expected[i]);
    const double wanted[] = {7.25, 0.5, 1, 0, 0.625, 2.5};
    for (int i = 0; i < COUNT_OF(wanted); i++)
        CHECK(fabs(real[i] - wanted[i]) < 1e-15);
}

static void asynchronous_copies(void) {
    enum { COUNT = 64 * 4 };
    CUfunction kernel = start("copies", 80);
    if (!kernel)
        return;
    int in[COUNT], out[4 * COUNT];
    CUdeviceptr values = upload_random(in, COUNT, 1000), results = rig_allocate(sizeof out);
    CHECK_CU(LAUNCH(kernel, 1, 64, 0, &values, &results));
    rig_download(out, results, sizeof out);
    for (int i = 0; i < 3 * COUNT; i++)
        CHECK_EQUAL(out[i], i % COUNT / 4 % 3 ? in[i % COUNT] : 0);
    const char *whole = (const char *)in, *prefixes = (const char *)out + 3 * sizeof in;
    for (size_t i = 0; i < sizeof in; i++)
        CHECK_EQUAL(prefixes[i], i % 16 < i / 16 % 9 * 2 ? whole[i] : 0);
}

static void mbarriers_and_numbered_barriers(void) {
    enum { ROWS = 9, COLUMNS = 128 };
    CUfunction kernel = start("pipeline", 80);
    if (!kernel)
        return;
    int in[ROWS * COLUMNS], out[COLUMNS], rows = ROWS;
    CUdeviceptr values = upload_random(in, ROWS * COLUMNS, 1000), sums = rig_allocate(sizeof out);
    for (int round = 0; round < 20; round++) {
        CHECK_CU(LAUNCH(kernel, 1, 2 * COLUMNS, 0, &values, &rows, &sums));
        rig_download(out, sums, sizeof out);
        for (int i = 0; i < ROWS * COLUMNS; i++)
            out[i % COLUMNS] -= in[i];
        for (int i = 0; i < COLUMNS; i++)
            CHECK_EQUAL(out[i], 0);
    }
}

static void matrix_products(void) {
    CUfunction kernel = start("products", 80);
    if (!kernel)
        return;
    int a[16 * 16], b[16 * 8];
    double out[3][16][8];
    CUdeviceptr left = upload_random(a, COUNT_OF(a), 50), right = upload_random(b, COUNT_OF(b), 50);
    CUdeviceptr results = rig_allocate(sizeof out);
    CHECK_CU(LAUNCH(kernel, 1, 32, 0, &left, &right, &results));
    rig_download(out, results, sizeof out);
    for (int kind = 0; kind < 3; kind++)
        for (int i = 0; i < 16 * 8; i++) {
            int sum = 0;
            for (int k = 0; k < (kind ? 16 : 4); k++)
                sum += a[i / 8 * 16 + k] * b[k * 8 + i % 8];
            CHECK(out[kind][i / 8][i % 8] == sum);
        }
}

static void compile_errors_name_the_line(void) {
    rig_start();
    const char *source = "#line 1 \"mine.cu\"\n"
                         "__global__ void\n"
                         "__launch_bounds__(32,\n"
                         "                  1) kernel(int *out) {\n"
                         "    __shared__ int a[4],\n"
                         "        b[4];\n"
                         "    out[0] = a[0] + b[0] + MISSING;\n"
                         "}";
    compile_result code;
    CHECK_EQUAL(rig_compile(source, "kernel", NULL, &code), BRIM_ERROR_COMPILE);
    CHECK(strstr(code.log, "MISSING"));
    CHECK(strstr(code.log, "mine.cu:6:") || strstr(code.log, "mine.cu(6)"));
    compile_result_free(&code);
    CHECK(rig_compile(source, "kernel", "--no-such-option", &code) != BRIM_OK);
    CHECK(strstr(code.log, "--no-such-option"));
    compile_result_free(&code);
    CHECK_EQUAL(rig_compile(source, "kernel", "-DMISSING=(1 + 2)", &code), BRIM_OK);
    compile_result_free(&code);
}

static void a_macro_may_have_any_name(void) {
    if (strcmp(test_device_name(), "sim") != 0) {
        puts("skipped: NVRTC's own header uses the name T");
        return;
    }
    rig_start();
    compile_result code;
    const char *source = "__global__ void kernel() { static_assert(T == 3); }";
    CHECK_EQUAL(rig_compile(source, "kernel", "--define-macro=T=3", &code), BRIM_OK);
    compile_result_free(&code);
}

static void unused_constants_stay_in_the_image(void) {
    rig_start();
    compile_result code;
    const char *source = "extern \"C\" { __device__ char note[] = \"a note to find\"; }\n"
                         "__global__ void kernel() {}";
    CHECK_EQUAL(rig_compile(source, "kernel", NULL, &code), BRIM_OK);
    CHECK(memmem(code.image, code.image_size, "a note to find", sizeof "a note to find"));
    compile_result_free(&code);
}

TEST_MAIN(TEST_CASE(indices_parameters_and_variables), TEST_CASE(shared_memory_and_its_limits),
          TEST_CASE(warp_collectives), TEST_CASE(atomics_and_a_spin_lock),
          TEST_CASE(mathematics_and_bits), TEST_CASE(asynchronous_copies),
          TEST_CASE(mbarriers_and_numbered_barriers), TEST_CASE(matrix_products),
          TEST_CASE(compile_errors_name_the_line), TEST_CASE(a_macro_may_have_any_name),
          TEST_CASE(unused_constants_stay_in_the_image))
