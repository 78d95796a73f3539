/* The GEMM table. Small whole numbers are exact in every type, so results must be too. */
#include "sim/rig.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ELEMENTS = 512, LARGEST_ELEMENT = 16 };

typedef struct gemm_type {
    int code, compute, part_bytes, parts;
} gemm_type;

static const gemm_type types[] = {
    {CUDA_R_16F, CUBLAS_COMPUTE_32F, 2, 1}, {CUDA_R_16BF, CUBLAS_COMPUTE_32F, 2, 1},
    {CUDA_R_32F, CUBLAS_COMPUTE_32F, 4, 1}, {CUDA_R_64F, CUBLAS_COMPUTE_64F, 8, 1},
    {CUDA_C_32F, CUBLAS_COMPUTE_32F, 4, 2}, {CUDA_C_64F, CUBLAS_COMPUTE_64F, 8, 2}};

typedef struct operand {
    double complex values[MOST_ELEMENTS];
    int operation, leading, stride;
    CUdeviceptr device;
} operand;

static const cuda_gemm *blas;

static cublasHandle_t start(void) {
    rig_start();
    if (platform_gemm(rig.platform, &blas) != BRIM_OK)
        test_skip(brim_last_error());
    cublasHandle_t handle;
    CHECK_EQUAL(blas->cublasCreate(&handle), 0);
    return handle;
}

static void encode(const gemm_type *type, const double complex *values, int count, char *to) {
    for (int i = 0; i < count * type->parts; i++, to += type->part_bytes) {
        double wide = (i % type->parts ? cimag : creal)(values[i / type->parts]) + 0.0;
        float narrow = (float)wide;
        int exponent;
        double fraction = frexp(fabs(wide), &exponent);
        uint16_t half =
            wide == 0 ? 0 : (wide < 0) << 15 | ((exponent + 13) * 1024 + (int)(fraction * 2048));
        memcpy(to,
               type->code == CUDA_R_16F    ? (char *)&half
               : type->code == CUDA_R_16BF ? (char *)&narrow + 2
               : type->part_bytes == 4     ? (char *)&narrow
                                           : (char *)&wide,
               type->part_bytes);
    }
}

static double complex draw(test_random *random, const gemm_type *type) {
    double real = (double)test_random_between(random, -3, 3);
    return real + (type->parts == 2 ? (double)test_random_between(random, -3, 3) * I : 0);
}

static void fill(test_random *random, const gemm_type *type, operand *matrix, int rows, int columns,
                 bool poisoned) {
    bool plain = matrix->operation == CUBLAS_OP_N;
    matrix->leading = (int)(max_i64(plain ? rows : columns, 1) + test_random_between(random, 0, 2));
    matrix->stride = matrix->leading * (plain ? columns : rows) + 3;
    char bytes[MOST_ELEMENTS * LARGEST_ELEMENT] = {0};
    for (int i = 0; i < MOST_ELEMENTS; i++)
        matrix->values[i] = draw(random, type);
    encode(type, matrix->values, MOST_ELEMENTS, bytes);
    matrix->device = rig_upload(poisoned ? memset(bytes, 0xff, sizeof bytes) : bytes, sizeof bytes);
}

static double complex element(const operand *matrix, int item, int row, int column) {
    int offset = item * matrix->stride;
    if (matrix->operation == CUBLAS_OP_N)
        return matrix->values[offset + row + column * matrix->leading];
    double complex value = matrix->values[offset + column + row * matrix->leading];
    return matrix->operation == CUBLAS_OP_C ? conj(value) : value;
}

static bool same_number(const char *seen, const char *wanted, const gemm_type *type) {
    for (int i = 0; i < type->parts * type->part_bytes; i++) {
        int last = i - i % type->part_bytes + type->part_bytes - 1;
        bool zero_sign = i == last && wanted[i] == 0 && seen[i] == (char)0x80;
        if (seen[i] != wanted[i] && !zero_sign)
            return false;
    }
    return true;
}

static void check_product(cublasHandle_t handle, test_random *random, const gemm_type *type) {
    int m = (int)test_random_between(random, 1, 9), n = (int)test_random_between(random, 1, 9);
    int k = (int)test_random_between(random, 0, 8), batch = (int)test_random_between(random, 1, 3);
    double complex scalars[2] = {draw(random, type), draw(random, type)};
    static operand a, b, c;
    a.operation = (int)test_random_between(random, 0, 2);
    b.operation = (int)test_random_between(random, 0, 2);
    fill(random, type, &a, m, k, false);
    fill(random, type, &b, k, n, false);
    fill(random, type, &c, m, n, scalars[1] == 0);
    _Alignas(LARGEST_ELEMENT) char alpha[LARGEST_ELEMENT], beta[LARGEST_ELEMENT];
    const gemm_type *scalar_type = type->part_bytes == 2 ? &types[2] : type;
    encode(scalar_type, &scalars[0], 1, alpha);
    encode(scalar_type, &scalars[1], 1, beta);
    CHECK_EQUAL(blas->cublasGemmStridedBatchedEx(
                    handle, a.operation, b.operation, m, n, k, alpha, (void *)a.device, type->code,
                    a.leading, a.stride, (void *)b.device, type->code, b.leading, b.stride, beta,
                    (void *)c.device, type->code, c.leading, c.stride, batch, type->compute,
                    CUBLAS_GEMM_DEFAULT),
                0);
    char seen[MOST_ELEMENTS * LARGEST_ELEMENT], wanted[LARGEST_ELEMENT] = {0};
    rig_download(seen, c.device, sizeof seen);
    for (int i = 0; i < batch * m * n; i++) {
        int item = i / (m * n), row = i % m, column = i / m % n;
        double complex sum = scalars[1] * element(&c, item, row, column);
        for (int term = 0; term < k; term++)
            sum += scalars[0] * element(&a, item, row, term) * element(&b, item, term, column);
        encode(type, &sum, 1, wanted);
        size_t offset = item * c.stride + row + column * c.leading;
        if (!same_number(seen + offset * type->parts * type->part_bytes, wanted, type))
            FAIL("type %d, %d x %d x %d: element %d is wrong", type->code, m, n, k, i);
    }
}

static void random_products(void) {
    cublasHandle_t handle = start();
    test_random random = test_random_start(1);
    for (int i = 0; i < 240; i++)
        if (types[i % COUNT_OF(types)].code != CUDA_R_16BF || rig.architecture >= 80)
            check_product(handle, &random, &types[i % COUNT_OF(types)]);
    CHECK_EQUAL(blas->cublasDestroy(handle), 0);
}

static int multiply(cublasHandle_t handle, int m, int lda, int type_b, char *data) {
    double one = 1;
    return blas->cublasGemmStridedBatchedEx(
        handle, CUBLAS_OP_N, CUBLAS_OP_N, m, 4, 4, &one, data, CUDA_R_64F, lda, 0, data, type_b, 4,
        0, &one, data + 512, CUDA_R_64F, 4, 0, 1, CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT);
}

static void bad_arguments_are_refused(void) {
    cublasHandle_t handle = start();
    char *data = (char *)rig_allocate(1024);
    CHECK_EQUAL(multiply(handle, 4, 4, CUDA_R_64F, data), 0);
    CHECK_EQUAL(multiply(handle, 0, 1, CUDA_R_64F, data), 0);
    CHECK_EQUAL(multiply(handle, -1, 4, CUDA_R_64F, data), CUBLAS_STATUS_INVALID_VALUE);
    CHECK_EQUAL(multiply(handle, 4, 3, CUDA_R_64F, data), CUBLAS_STATUS_INVALID_VALUE);
    CHECK_EQUAL(multiply(handle, 4, 4, CUDA_R_32F, data), CUBLAS_STATUS_NOT_SUPPORTED);
    /* cuBLAS's manual asks for 256 bytes, though version 13 lets this pass. */
    if (strcmp(test_device_name(), "sim") == 0)
        CHECK_EQUAL(blas->cublasSetWorkspace(handle, data + 128, 512), CUBLAS_STATUS_INVALID_VALUE);
    CHECK_EQUAL(blas->cublasDestroy(handle), 0);
}

static void bad_addresses_fault(void) {
    if (strcmp(test_device_name(), "sim") != 0) {
        puts("skipped: only the simulator is sure to notice");
        return;
    }
    cublasHandle_t handle = start();
    CHECK_EQUAL(multiply(handle, 4, 4, CUDA_R_64F, (char *)rig_allocate(1024) + 4), 0);
    CHECK_FAULT(CUDA_ERROR_MISALIGNED_ADDRESS, "GEMM needs A aligned to 8");
    handle = start();
    CHECK_EQUAL(multiply(handle, 4, 4, CUDA_R_64F, (char *)rig_allocate(512 + 120)), 0);
    CHECK_FAULT(CUDA_ERROR_ILLEGAL_ADDRESS, "of C", "running off the end");
}

TEST_MAIN(TEST_CASE(random_products), TEST_CASE(bad_arguments_are_refused),
          TEST_CASE(bad_addresses_fault))
