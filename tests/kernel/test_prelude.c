/* The prelude's number types, against their definitions and against C's complex arithmetic. */
#include "fixture.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

static const char SOURCE[] = DEFINE_CONSTANT
    "template <class T> __global__ void convert(int n, bool wide, double *x, T *narrow) {\n"
    "    int64_t i = brim_thread_index();\n"
    "    if (i < n) x[i] = narrow[i] = wide ? T(x[i]) : T(float(x[i]) * T(1));\n"
    "}\n"
    "__global__ void arithmetic(brim_c128 a, brim_c128 b, brim_c128 *out) {\n"
    "    static_assert(alignof(brim_c64) == 4 && sizeof(brim_c64) == 8, \"as in C\");\n"
    "    CONSTANT float infinity = INFINITY;\n"
    "    out[0] = a + b, out[1] = a - b, out[2] = a * b, out[3] = a / b;\n"
    "    out[4] = -conj(a) * 2.0, out[5] = (1e300 * a) / (1e300 * b);\n"
    "    out[6] = a, out[6] *= b, out[6] += a, out[6] -= b, out[6] /= a;\n"
    "    out[7] = {1.0 * (a == a && a != b), 1.0 * (NAN != NAN && infinity > 3e38f)};\n"
    "}\n";

/* The value of a pattern with its sign clear, as if the exponent had no top. */
static double value_of(int bits, int fraction_bits) {
    int exponent = bits >> fraction_bits, bias = (1 << (14 - fraction_bits)) - 1;
    int significand = (bits & ((1 << fraction_bits) - 1)) | (exponent > 0) << fraction_bits;
    return ldexp(significand, (exponent ? exponent : 1) - bias - fraction_bits);
}

static double neighbour(double value, double toward, bool wide) {
    return wide ? nextafter(value, toward) : nextafterf((float)value, (float)toward);
}

/* Tries each finite value, and the midpoint above it with its neighbours, as floats or doubles. */
static void check_rounding(brim_arg_type type, int fraction_bits, bool wide) {
    int infinity = 0x7fff >> fraction_bits << fraction_bits, n = 4 * infinity + 2;
    double *inputs = calloc((size_t)n, sizeof *inputs);
    uint16_t *bits = calloc((size_t)n, sizeof *bits);
    int *expected = calloc((size_t)n, sizeof *expected);
    CHECK(inputs && bits && expected);
    test_random random = test_random_start(type);
    for (int low = 0, i = 0; low < infinity; low++) {
        float exact = (float)value_of(low, fraction_bits);
        float middle = (float)((exact + value_of(low + 1, fraction_bits)) / 2);
        const double tried[] = {exact, neighbour(middle, 0, wide), middle,
                                neighbour(middle, INFINITY, wide)};
        const int nearest[] = {low, low, low + low % 2, low + 1};
        for (int j = 0; j < 4; j++, i++) {
            bool negative = test_random_chance(&random, 0.5);
            inputs[i] = negative ? -tried[j] : tried[j];
            expected[i] = nearest[j] | negative << 15;
        }
    }
    inputs[n - 2] = wide ? 1e300 : INFINITY;
    expected[n - 2] = infinity;
    inputs[n - 1] = NAN;

    brim_kernel *kernel = fixture_kernel(SOURCE, "convert", NULL);
    double *x = fixture_upload(inputs, (size_t)n * sizeof *inputs);
    void *narrow = fixture_upload(bits, (size_t)n * sizeof *bits);
    CHECK_OK(brim_forall(
        kernel, n,
        ARGS(BRIM_VALUE(n), BRIM_VALUE(wide), BRIM_POINTER(x), brim_arg_pointer(type, narrow)),
        NULL));
    fixture_download(inputs, x, (size_t)n * sizeof *inputs);
    fixture_download(bits, narrow, (size_t)n * sizeof *bits);
    for (int i = 0; i < n - 1; i++) {
        CHECK_EQUAL(bits[i], expected[i]);
        int size = bits[i] & 0x7fff;
        CHECK(fabs(inputs[i]) == (size == infinity ? INFINITY : value_of(size, fraction_bits)));
        CHECK_EQUAL(signbit(inputs[i]) != 0, bits[i] >> 15);
    }
    CHECK(isnan(inputs[n - 1]) && (bits[n - 1] & 0x7fff) > infinity);
    CHECK_OK(brim_kernel_destroy(kernel));
    free(inputs);
    free(bits);
    free(expected);
}

static void f16_rounds_to_nearest_even(void) {
    check_rounding(BRIM_ARG_F16, 10, false);
    check_rounding(BRIM_ARG_F16, 10, true);
}

static void bf16_rounds_to_nearest_even(void) {
    check_rounding(BRIM_ARG_BF16, 7, false);
    check_rounding(BRIM_ARG_BF16, 7, true);
}

static void complex_arithmetic_agrees_with_c(void) {
    brim_kernel *kernel = fixture_kernel(SOURCE, "arithmetic", "brim_c128, brim_c128, brim_c128 *");
    brim_launch_config one = {.grid = {1, {1}}, .block = {1, {1}}};
    test_random random = test_random_start(0);
    for (int round = 0; round < 20; round++) {
        double complex values[8] = {0}, *out = fixture_upload(values, sizeof values);
        double complex a = 2 + test_random_real(&random), b = test_random_real(&random);
        a += test_random_real(&random) * I;
        b += (test_random_real(&random) - 2) * I;
        CHECK_OK(
            brim_launch(kernel, &one, ARGS(BRIM_VALUE(a), BRIM_VALUE(b), BRIM_POINTER(out)), NULL));
        fixture_download(values, out, sizeof values);
        const double complex expected[8] = {
            a + b, a - b, a * b, a / b, -conj(a) * 2, a / b, (a * b + a - b) / a, 1 + I};
        for (int i = 0; i < 8; i++)
            CHECK(cabs(values[i] - expected[i]) < 1e-14);
    }
    CHECK_OK(brim_kernel_destroy(kernel));
}

TEST_MAIN(TEST_CASE(f16_rounds_to_nearest_even), TEST_CASE(bf16_rounds_to_nearest_even),
          TEST_CASE(complex_arithmetic_agrees_with_c))
