/* Arguments arrive as they were given, or are refused by name. */
#include "fixture.h"
#include "kernel/cache.h"

#include <complex.h>
#include <string.h>

static const char AXPY[] =
    "template <class T> // __global__ void axpy(int decoy) {}\n"
    "__global__ void axpy(long long n, T alpha, const T *__restrict__ x, T *y) {\n"
    "    int64_t i = brim_thread_index();\n"
    "    if (i < n) y[i] += alpha * x[i];\n"
    "}\n";

static void expect_refusals_by_name(brim_kernel *kernel) {
    float values[2] = {3, 10}, *x = fixture_upload(values, sizeof values), *y = x + 1;
    brim_arg n = BRIM_VALUE(1L), alpha = BRIM_VALUE(2.0f), in = BRIM_POINTER(x);
    brim_arg out = BRIM_POINTER(y);
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, BRIM_VALUE(2.0), in, out), NULL),
                BRIM_ERROR_ARGUMENT, "axpy", "argument 2 (alpha)", "takes float", "given double");
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, BRIM_VALUE(2), in, out), NULL), BRIM_ERROR_ARGUMENT,
                "argument 2 (alpha)", "takes float", "given int32_t");
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, alpha, in), NULL), BRIM_ERROR_ARGUMENT,
                "takes 4 arguments, not 3", "argument 4 (y)", "missing");
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, alpha, in, BRIM_POINTER((double *)x)), NULL),
                BRIM_ERROR_ARGUMENT, "argument 4 (y)", "takes float *", "given double *");
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, alpha, BRIM_POINTER(values), out), NULL),
                BRIM_ERROR_ARGUMENT, "argument 3 (x)", "can reach");
    brim_arg askew = brim_arg_pointer(BRIM_ARG_F32, (char *)x + 2);
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, alpha, askew, out), NULL), BRIM_ERROR_ARGUMENT,
                "argument 3 (x)", "aligned to 4");
    CHECK_OK(brim_forall(kernel, 1, ARGS(n, alpha, in, out), NULL));
    /* Still so when the device's addresses are remembered. */
    CHECK_ERROR(brim_forall(kernel, 1, ARGS(n, alpha, in, BRIM_POINTER(values)), NULL),
                BRIM_ERROR_ARGUMENT, "argument 4 (y)", "can reach");
    fixture_download(values, x, sizeof values);
    CHECK(values[0] == 3 && values[1] == 16);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static brim_kernel *declared_axpy(void) {
    return fixture_kernel(AXPY, "axpy<float>", "int64_t n, float alpha, const float *x, float *y");
}

static void a_declared_kernel_names_a_wrong_argument(void) {
    expect_refusals_by_name(declared_axpy());
}

static void a_generic_kernel_names_a_wrong_argument(void) {
    expect_refusals_by_name(fixture_kernel(AXPY, "axpy", NULL));
}

static void malformed_arguments_are_refused(void) {
    brim_kernel *kernel = declared_axpy();
    float *none = NULL;
    brim_arg args[300] = {BRIM_VALUE(0L), BRIM_VALUE(0.0f), BRIM_POINTER(none), BRIM_POINTER(none),
                          BRIM_VALUE(0)};
    CHECK_OK(brim_forall(kernel, 1, 4, args, NULL));
    CHECK_ERROR(brim_forall(kernel, 1, 5, args, NULL), BRIM_ERROR_ARGUMENT, "argument 5 is extra");
    CHECK_ERROR(brim_forall(kernel, 1, 300, args, NULL), BRIM_ERROR_ARGUMENT, "300", "256");
    CHECK_ERROR(brim_forall(kernel, 1, -1, args, NULL), BRIM_ERROR_ARGUMENT, "-1");
    CHECK_ERROR(brim_forall(kernel, 1, 4, NULL, NULL), BRIM_ERROR_ARGUMENT, "null");
    const struct {
        brim_arg arg;
        const char *phrase;
    } cases[] = {
        {{0}, "unset"},
        {brim_arg_value(BRIM_ARG_F32, NULL), "null value"},
        {brim_arg_tensor(NULL), "null"},
        {BRIM_VALUE(none), "BRIM_POINTER"},
        {brim_arg_pointer((brim_arg_type)(65536 + BRIM_ARG_F32), NULL), "65539"},
        {BRIM_POINTER((void *)none), "given opaque *"},
        {brim_arg_struct(&none, sizeof none), "given a struct of 8 bytes"},
        {BRIM_VALUE((uint64_t)0), "given uint64_t"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        args[2] = cases[i].arg;
        CHECK_ERROR(brim_forall(kernel, 1, 4, args, NULL), BRIM_ERROR_ARGUMENT, "argument 3 (x)",
                    cases[i].phrase);
    }
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void a_generic_kernel_is_specialised_once_for_each_type(void) {
    brim_kernel *kernel = fixture_kernel(AXPY, "axpy", NULL);
    double reals[2] = {0.25, 1}, *x = fixture_upload(reals, sizeof reals);
    float complex pairs[2] = {1 + 2 * I, 0}, *z = fixture_upload(pairs, sizeof pairs);
    int64_t loaded = kernel_cache_counts(fixture_device()).loaded;
    brim_arg n = BRIM_VALUE(1LL);
    for (int i = 0; i < 3; i++) {
        CHECK_OK(brim_forall(kernel, 1,
                             ARGS(n, BRIM_VALUE(4.0), BRIM_POINTER(x), BRIM_POINTER(x + 1)), NULL));
        CHECK_OK(brim_forall(kernel, 1,
                             ARGS(n, BRIM_VALUE(I), BRIM_POINTER(z), BRIM_POINTER(z + 1)), NULL));
    }
    CHECK_EQUAL(kernel_cache_counts(fixture_device()).loaded, loaded + 2);
    fixture_download(reals, x, sizeof reals);
    fixture_download(pairs, z, sizeof pairs);
    CHECK(reals[1] == 4 && pairs[1] == -6 + 3 * I);
    CHECK_OK(brim_kernel_destroy(kernel));
}

/* The kernel is no template, and needs no signature for its types to be known. */
static void every_kind_of_argument_arrives(void) {
    static const char source[] =
        "struct pair { int whole; double part; };\n"
        "enum class side : short { left = -3 };\n"
        "extern \"C\" __global__ void take(bool a, char b, uint8_t c, side d, uint16_t e, int f,\n"
        "    unsigned g, size_t h, brim_f16 i, brim_bf16 j, brim_c128 k, pair l, const void *m,\n"
        "    const pair *n, double *out) {\n"
        "    double all[] = {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * (short)d, 1.0 * e, 1.0 * f, 1.0 * "
        "g,\n"
        "        1.0 * h, i, j, k.real, k.imag, 1.0 * l.whole, l.part, 1.0 * *(const int *)m,\n"
        "        n->part};\n"
        "    out[threadIdx.x] = all[threadIdx.x];\n"
        "}\n";
    struct {
        int whole;
        double part;
    } pair = {-9, 0.125}, *on_device = fixture_upload(&pair, sizeof pair);
    const double expected[16] = {1, 'b',  200, -3, 60000, -5,    4e9, 0x1p40,
                                 2, -1.5, 6,   7,  -9,    0.125, -9,  0.125};
    double values[16] = {0}, *out = fixture_upload(values, sizeof values);
    brim_arg args[] = {
        BRIM_VALUE((bool)true),
        BRIM_VALUE((char)'b'),
        BRIM_VALUE((uint8_t)200),
        BRIM_VALUE((int16_t)-3),
        BRIM_VALUE((uint16_t)60000),
        BRIM_VALUE(-5),
        BRIM_VALUE(4000000000u),
        BRIM_VALUE((size_t)1 << 40),
        brim_arg_value(BRIM_ARG_F16, &(uint16_t){0x4000}),
        brim_arg_value(BRIM_ARG_BF16, &(uint16_t){0xbfc0}),
        BRIM_VALUE(6.0 + 7.0 * I),
        brim_arg_struct(&pair, sizeof pair),
        BRIM_POINTER((int *)on_device),
        BRIM_POINTER(on_device),
        BRIM_POINTER(out),
    };
    brim_kernel *kernel = fixture_kernel(source, "take", NULL);
    brim_launch_config config = {.grid = {1, {1}}, .block = {1, {16}}};
    CHECK_OK(brim_launch(kernel, &config, 15, args, NULL));
    args[11] = brim_arg_struct(&pair, 12);
    CHECK_ERROR(brim_launch(kernel, &config, 15, args, NULL), BRIM_ERROR_ARGUMENT,
                "argument 12 (l)", "struct of 16 bytes", "struct of 12 bytes");
    fixture_download(values, out, sizeof values);
    fixture_download(&pair, on_device, sizeof pair);
    for (int i = 0; i < 16; i++)
        CHECK(values[i] == expected[i]);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static const char GATHER[] =
    "template <class T, int RANK>\n"
    "__global__ void gather(brim_view<const T, RANK> from, brim_view<T, RANK> to) {\n"
    "    int64_t i = brim_thread_index();\n"
    "    if (i >= to.size()) return;\n"
    "    if constexpr (RANK == 3) {\n"
    "        int64_t rows = to.extents[1], columns = to.extents[2];\n"
    "        to(i / columns / rows, i / columns % rows, i % columns) = from[i];\n"
    "    } else {\n"
    "        to() = from[i];\n"
    "    }\n"
    "}\n";

static void tensors_arrive_with_their_extents_and_strides(void) {
    enum { SPACE = 512, MIDDLE = SPACE / 2 };
    brim_kernel *kernel = fixture_kernel(GATHER, "gather", NULL);
    test_random random = test_random_start(0);
    float ramp[SPACE], dense[125];
    for (int i = 0; i < SPACE; i++)
        ramp[i] = (float)i;
    float *source = fixture_upload(ramp, sizeof ramp);
    for (int round = 0; round < 40; round++) {
        int64_t extents[3] = {1, 1, 1}, strides[3] = {0};
        int rank = round ? 3 : 0;
        for (int axis = 0; axis < rank; axis++) {
            extents[axis] = test_random_between(&random, 0, 5);
            strides[axis] = test_random_between(&random, -20, 20);
        }
        float *target = fixture_upload(ramp, sizeof dense), *next = dense;
        brim_tensor from = {{BRIM_F32, rank, extents, strides}, {.pointer = source + MIDDLE}};
        brim_tensor to = {{BRIM_F32, rank, extents, NULL}, {.pointer = target}};
        CHECK_OK(
            brim_forall(kernel, 125, ARGS(brim_arg_tensor(&from), brim_arg_tensor(&to)), NULL));
        fixture_download(dense, target, sizeof dense);
        for (int i = 0; i < extents[0]; i++)
            for (int j = 0; j < extents[1]; j++)
                for (int k = 0; k < extents[2]; k++)
                    CHECK_EQUAL(*next++, MIDDLE + i * strides[0] + j * strides[1] + k * strides[2]);
        for (; next < dense + 125; next++)
            CHECK_EQUAL(*next, next - dense);
    }
    fixture_download(ramp, source, sizeof ramp);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void bad_tensors_are_refused(void) {
    brim_kernel *kernel = fixture_kernel(GATHER, "gather", NULL);
    static int64_t extents[1000] = {1, 1, 1};
    float value = 0, *on_device = fixture_upload(&value, sizeof value);
    brim_tensor from = {{BRIM_F32, 3, extents, NULL}, {.pointer = on_device}}, to = from;
    brim_arg args[] = {brim_arg_tensor(&from), brim_arg_tensor(&to)};
    to.data.pointer = &value;
    CHECK_ERROR(brim_forall(kernel, 1, 2, args, NULL), BRIM_ERROR_ARGUMENT, "(to)", "can reach");
    to.data.pointer = NULL;
    CHECK_ERROR(brim_forall(kernel, 1, 2, args, NULL), BRIM_ERROR_ARGUMENT, "(to)", "null");
    to = from;
    to.layout.extents = (int64_t[]){1, -2, 1};
    CHECK_ERROR(brim_forall(kernel, 1, 2, args, NULL), BRIM_ERROR_ARGUMENT, "(to)", "-2");
    to = from;
    to.layout.rank = 1000;
    CHECK_ERROR(brim_forall(kernel, 1, 2, args, NULL), BRIM_ERROR_TOO_LARGE, "(to)", "4096");
    to.layout.rank = 2;
    CHECK_ERROR(brim_forall(kernel, 1, 2, args, NULL), BRIM_ERROR_ARGUMENT, "no specialisation",
                "(from) is brim_view<float, 3>", "(to) is brim_view<float, 2>");
    fixture_download(&value, on_device, sizeof value);
    CHECK_OK(brim_kernel_destroy(kernel));
}

static void pinned_memory_is_within_reach(void) {
    brim_kernel *kernel = declared_axpy();
    brim_pool *pinned = brim_device_pinned_pool(fixture_device());
    float *x;
    CHECK_OK(brim_alloc(pinned, 2 * sizeof *x, NULL, (void **)&x));
    x[0] = 3, x[1] = 1;
    CHECK_OK(brim_forall(
        kernel, 1, ARGS(BRIM_VALUE(1L), BRIM_VALUE(2.0f), BRIM_POINTER(x), BRIM_POINTER(x + 1)),
        NULL));
    CHECK_OK(brim_device_synchronize(fixture_device()));
    CHECK(x[1] == 7);
    CHECK_OK(brim_free(pinned, x, NULL));
    CHECK_OK(brim_kernel_destroy(kernel));
}

TEST_MAIN(TEST_CASE(a_declared_kernel_names_a_wrong_argument),
          TEST_CASE(a_generic_kernel_names_a_wrong_argument),
          TEST_CASE(malformed_arguments_are_refused),
          TEST_CASE(a_generic_kernel_is_specialised_once_for_each_type),
          TEST_CASE(every_kind_of_argument_arrives),
          TEST_CASE(tensors_arrive_with_their_extents_and_strides),
          TEST_CASE(bad_tensors_are_refused), TEST_CASE(pinned_memory_is_within_reach))
