/* cuBLAS keeps the plan's precision in an environment that asks it for less. */
#include "contract/target.h"
#include "elements.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 256 };

static void *draw_matrix(brim_type type, int64_t side, uint64_t sequence) {
    void *values = malloc((size_t)(side * side) * brim_type_size(type));
    CHECK(values != NULL);
    test_random random = test_random_start(sequence);
    for (int64_t i = 0; i < side * side; i++)
        element_store(type, values, i,
                      (brim_scalar){test_random_real(&random), test_random_real(&random)});
    return values;
}

/* The error of a square product, over its size, in the root mean square of some elements. */
static double product_error(brim_type type, brim_precision precision) {
    int64_t side = target_is("cuda") ? 1024 : 64;
    size_t bytes = (size_t)(side * side) * brim_type_size(type);
    void *a = draw_matrix(type, side, 1), *b = draw_matrix(type, side, 2),
         *d = draw_matrix(type, side, 3);
    brim_layout square = DENSE(type, side, side);
    brim_tensor tensors[] = {{square, {.pointer = target_alloc(a, bytes)}},
                             {square, {.pointer = target_alloc(b, bytes)}},
                             {square, {.pointer = target_alloc(d, bytes)}}};
    brim_plan_options options = {.size = sizeof options,
                                 .device = target_device(),
                                 .precision = precision,
                                 .strategy = "gemm"};
    CHECK_OK(brim_einsum("ik,kj->ij", 2, tensors, &tensors[2], &options, NULL));
    target_copy(d, tensors[2].data.pointer, bytes);

    test_random random = test_random_start(4);
    long double errors = 0, sizes = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t i = test_random_between(&random, 0, side - 1),
                j = test_random_between(&random, 0, side - 1);
        long double exact = 0;
        for (int64_t k = 0; k < side; k++) {
            brim_scalar x = element_load(type, a, i * side + k),
                        y = element_load(type, b, k * side + j);
            exact += (long double)x.real * y.real - (long double)x.imag * y.imag;
        }
        long double error = element_load(type, d, i * side + j).real - exact;
        errors += error * error;
        sizes += exact * exact;
    }
    for (int i = 0; i < 3; i++)
        target_free(tensors[i].data.pointer);
    free(a);
    free(b);
    free(d);
    double error = sqrt((double)(errors / sizes));
    printf("  %s is off by %.1e\n", brim_type_name(type), error);
    return error;
}

static void single_precision_is_not_lowered(void) {
    if (!getenv("NVIDIA_TF32_OVERRIDE"))
        test_skip("it needs the environment that ctest gives it");
    CHECK(product_error(BRIM_F32, BRIM_PRECISION_DEFAULT) < 3e-6);
    CHECK(product_error(BRIM_C64, BRIM_PRECISION_DEFAULT) < 3e-6);
}

static void double_precision_is_not_lowered(void) {
    if (!getenv("CUBLAS_EMULATE_DOUBLE_PRECISION"))
        test_skip("it needs the environment that ctest gives it");
    CHECK(product_error(BRIM_F64, BRIM_PRECISION_DEFAULT) < 1e-14);
    CHECK(product_error(BRIM_C128, BRIM_PRECISION_DEFAULT) < 1e-14);
    CHECK(product_error(BRIM_F64, BRIM_PRECISION_TF32) < 1e-14);
}

TEST_MAIN(TEST_CASE(single_precision_is_not_lowered), TEST_CASE(double_precision_is_not_lowered))
