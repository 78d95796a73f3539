/* Element-wise passes on operands that are all on the device. */
#include "base/integer.h"
#include "contract/target.h"
#include "cpu/child.h"
#include "elements.h"
#include "elementwise/sample.h"
#include "kernel/cache.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The simulator compiles each new kernel slowly, so it gets fewer cases, and smaller ones. */
static bool is_brief(void) {
    return target_is("sim") && !test_is_thorough();
}

static void on_each_instruction_set(void (*body)(void)) {
    if (!target_is("cpu")) {
        body();
        return;
    }
    in_child(body, SETTINGS("BRIM_CPU_ISA", "portable", "BRIM_NUM_THREADS", "3"));
    in_child(body, SETTINGS("BRIM_CPU_ISA", "avx2", "BRIM_NUM_THREADS", "1"));
    in_child(body, SETTINGS("BRIM_CPU_ISA", "avx512", "BRIM_NUM_THREADS", "4"));
}

static double run_and_check(sample *s, size_t limit) {
    char *result = sample_run(s, target_device(), NULL, limit, NULL);
    double judged = sample_check(s, result);
    free(result);
    sample_free(s);
    return judged;
}

static void check_random_passes(void) {
    int count = (target_is("cpu")   ? 150
                 : target_is("sim") ? 4
                                    : 40) *
                (test_is_thorough() ? 30 : 1);
    double judged = 0;
    for (int i = 0; i < count; i++) {
        test_random random = test_random_start((uint64_t)i);
        sample *s = sample_draw(&random, i % 8 == 3 ? 60000 : 3000);
        judged += run_and_check(s, i % 5 == 2 ? 0 : SIZE_MAX);
    }
    CHECK(judged > 0.5 * count);
}

static void random_passes_agree_with_the_reference(void) {
    on_each_instruction_set(check_random_passes);
}

static void check_usual_shapes(void) {
    const struct {
        brim_type type;
        const int64_t *extents;
        const char *result, *formula;
    } cases[] = {
        {BRIM_F64, INT64S(22, 23, 24), "",
         "[abc] 4 #0 [ab] [c] * + * [bca] [bc] [a] * + + 2 [acb] [ac] [b] * + * - [cba] - * "
         "[a] exp [b] exp + [c] exp + /"},
        {BRIM_F32, INT64S(5, 5, 41, 41), "abcd", "[abcd] [badc] + [acbd] +"},
        {BRIM_F64, INT64S(3, 70, 4, 70), "", "[abcd] 2 #0 * [adcb] - * [a] [d] + exp /"},
        {BRIM_C64, INT64S(3, 30, 29, 31), "ca",
         "[abcd] [acdb] * [adbc] [db] * + [abdc] [dcab] * -"},
        {BRIM_F32, INT64S(61, 2, 62, 63), "abcd",
         "[abcd] [bcda] * [bdac] [dc] * + [badc] [dcba] * -"},
        {BRIM_C128, INT64S(20011), "", "[a] conj [a] *"},
        {BRIM_C64, INT64S(150, 131), "ab", "[ba] [ba] * [] sqrt /"},
        {BRIM_C128, INT64S(67, 90), "ab", "[ba] conj [ab] +"},
        {BRIM_F64, INT64S(300, 70), "a", "[ab] [b] *"},
        {BRIM_F32, INT64S(300, 70), "b", "[ab] [a] *"},
        {BRIM_F64, INT64S(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2), "kacegi",
         "[abcdefghijkl] [lkjihgfedcba] *"},
    };
    for (int i = 0; i < (is_brief() ? 2 : COUNT_OF(cases)); i++)
        CHECK(run_and_check(
                  sample_of(cases[i].type, cases[i].extents, cases[i].result, cases[i].formula),
                  SIZE_MAX) > 0.99);
}

static void usual_shapes_agree_with_the_reference(void) {
    on_each_instruction_set(check_usual_shapes);
}

/* A GPU takes such a tensor in diagonal order and through shared memory, if it is large for the
 * GPU. So this shrinks the GPU. */
static void one_tensor_in_several_permutations(void) {
    device_properties *gpu = &target_device()->properties, before = *gpu;
    gpu->l2_bytes = 4096;
    gpu->processors = 4;
    for (int i = 0; i < (is_brief() ? 1 : 3); i++) {
        sample *s =
            i == 2 ? sample_of(BRIM_F32, INT64S(3, 301, 301), "abc", "[abc] [acb] -")
                   : sample_of(BRIM_F64, INT64S(45, 45, 45), i ? "abc" : "",
                               "[abc] [bca] * [cab] [a] * + [acb] abs + [bac] [ca] * - [cba] +");
        sample_share_inputs(s);
        CHECK(run_and_check(s, SIZE_MAX) == 1);
    }
    *gpu = before;
}

/* It has more strides than a kernel's argument holds. */
static void the_most_inputs_in_many_modes(void) {
    enum { MODES = 11 };
    text formula = {0};
    test_random random = test_random_start(0);
    for (int input = 0; input < EXPRESSION_MAX_INPUTS; input++) {
        char labels[MODES + 1] = {0};
        for (int i = 0; i < MODES; i++) {
            int64_t other = test_random_between(&random, 0, i);
            labels[i] = labels[other];
            labels[other] = (char)('a' + i);
        }
        text_append(&formula, "%s[%s] %d *%s", input ? " " : "", labels, input, input ? " +" : "");
    }
    char *whole;
    CHECK_OK(text_finish(&formula, &whole));
    const int64_t *extents = INT64S(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2);
    CHECK(run_and_check(sample_of(BRIM_F64, extents, "abcdefgh", whole), SIZE_MAX) == 1);
    free(whole);
}

static void set_element(sample *s, int input, int64_t index, double real, double imag) {
    int operand = ELEMENTWISE_FIRST_INPUT + input;
    element_store(s->p.type[operand], s->arrays[operand].contents, index,
                  (brim_scalar){real, imag});
}

/* Results that underflow need only be near. */
static bool is_close(double got, long double exact, brim_type type) {
    bool is_double = significand_bits(type) == DBL_MANT_DIG;
    double expected = is_double ? (double)exact : (float)exact;
    if (isnan(expected) || isinf(expected))
        return isnan(expected) ? isnan(got) : got == expected;
    return fabs(got - expected) <= 4 * (is_double ? DBL_EPSILON : FLT_EPSILON) * fabs(expected) +
                                       2 * (is_double ? DBL_TRUE_MIN : FLT_TRUE_MIN);
}

static long double sign_of(long double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double special_value(brim_type type, int number) {
    bool is_double = significand_bits(type) == DBL_MANT_DIG;
    const double sizes[] = {0,
                            is_double ? DBL_TRUE_MIN : FLT_TRUE_MIN,
                            0x1p-20,
                            1,
                            2.5,
                            is_double ? 709.875 : 88.75, /* exp() just overflows */
                            is_double ? 0x1.cp1023 : 0x1.cp127,
                            INFINITY,
                            NAN};
    return number % 2 ? -sizes[number / 2] : sizes[number / 2];
}

enum { SPECIAL_VALUES = 18 };

static void check_real_function(brim_type type, const char *formula,
                                long double (*function)(long double)) {
    enum { COUNT = 3001 };
    sample *s = sample_of(type, INT64S(COUNT), "a", formula);
    const char *inputs = s->arrays[ELEMENTWISE_FIRST_INPUT].contents;
    for (int i = 0; i < COUNT; i++) {
        double x = element_load(type, inputs, i).real, range = type == BRIM_F64 ? 750 : 105;
        x = i % 3 == 0 ? exp(range * x) : i % 3 == 1 ? range * x : 1 + x / 2;
        set_element(s, 0, i, i < SPECIAL_VALUES ? special_value(type, i) : x, 0);
    }
    char *result = sample_run(s, target_device(), NULL, SIZE_MAX, NULL);
    for (int i = 0; i < COUNT; i++) {
        double x = element_load(type, inputs, i).real, got = element_load(type, result, i).real;
        if (!is_close(got, function(x), type))
            FAIL("%s of %a in %s is %a", formula, x, brim_type_name(type), got);
    }
    free(result);
    sample_free(s);
}

static long double complex modulus_of(long double complex z) {
    return cabsl(z);
}

static void check_complex_function(brim_type type, const char *formula,
                                   long double complex (*function)(long double complex)) {
    enum { COUNT = SPECIAL_VALUES * SPECIAL_VALUES };
    sample *s = sample_of(type, INT64S(COUNT), "a", formula);
    for (int i = 0; i < COUNT; i++)
        set_element(s, 0, i, special_value(type, i / SPECIAL_VALUES),
                    special_value(type, i % SPECIAL_VALUES));
    char *result = sample_run(s, target_device(), NULL, SIZE_MAX, NULL);
    for (int i = 0; i < COUNT; i++) {
        brim_scalar z = element_load(type, s->arrays[ELEMENTWISE_FIRST_INPUT].contents, i);
        brim_scalar got = element_load(type, result, i);
        long double parts[] = {z.real, z.imag};
        long double complex expected;
        memcpy(&expected, parts, sizeof expected);
        expected = function(expected);
        /* C leaves the sign open where a part is NaN, and exp() of a subnormal angle is coarse. */
        if (isnan(z.imag) && isinf(got.imag))
            got.imag = copysign(got.imag, (double)cimagl(expected));
        bool is_coarse = function == cexpl && i % SPECIAL_VALUES / 2 == 1;
        if (!is_close(got.real, creall(expected), type) ||
            !(is_coarse || is_close(got.imag, cimagl(expected), type)))
            FAIL("%s of %a%+ai in %s is %a%+ai", formula, z.real, z.imag, brim_type_name(type),
                 got.real, got.imag);
    }
    free(result);
    sample_free(s);
}

static void check_division(brim_type type) {
    double huge = type == BRIM_C128 ? DBL_MAX : FLT_MAX, tiny = 64 / huge;
    const brim_scalar cases[][3] = {{{huge, huge}, {huge, huge}, {1, 0}},
                                    {{tiny, 0}, {tiny, -tiny}, {0.5, 0.5}},
                                    {{huge, 0}, {0, huge}, {0, -1}},
                                    {{1, -2}, {0, 0}, {INFINITY, -INFINITY}},
                                    {{1, 1}, {INFINITY, 3}, {0, 0}},
                                    {{0, 0}, {0, 0}, {NAN, NAN}},
                                    {{-5, 10}, {3, 4}, {1, 2}}};
    sample *s = sample_of(type, INT64S(COUNT_OF(cases)), "a", "[a] [a] /");
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (int input = 0; input < 2; input++)
            set_element(s, input, i, cases[i][input].real, cases[i][input].imag);
    char *result = sample_run(s, target_device(), NULL, SIZE_MAX, NULL);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        brim_scalar got = element_load(type, result, i);
        if (!is_close(got.real, cases[i][2].real, type) ||
            !is_close(got.imag, cases[i][2].imag, type))
            FAIL("quotient %d in %s is %g%+gi", i, brim_type_name(type), got.real, got.imag);
    }
    free(result);
    sample_free(s);
}

static void check_special_values(void) {
    for (int is_double = is_brief(); is_double <= 1; is_double++) {
        brim_type real = is_double ? BRIM_F64 : BRIM_F32, pair = is_double ? BRIM_C128 : BRIM_C64;
        check_complex_function(pair, "[a] sqrt", csqrtl);
        if (is_brief())
            return;
        check_complex_function(pair, "[a] exp", cexpl);
        check_complex_function(pair, "[a] log", clogl);
        check_complex_function(pair, "[a] abs", modulus_of);
        check_complex_function(pair, "[a] 1 * conj", conjl);
        check_division(pair);
        check_real_function(real, "[a] exp", expl);
        check_real_function(real, "[a] log", logl);
        check_real_function(real, "[a] sqrt", sqrtl);
        check_real_function(real, "[a] sign", sign_of);
    }
}

static void functions_keep_special_values_and_branch_cuts(void) {
    on_each_instruction_set(check_special_values);
}

static void a_beta_of_zero_reads_no_addend(void) {
    sample *s = sample_of(BRIM_F64, INT64S(77), "a", "[a] neg");
    s->p.addend = ADDEND_IN_PLACE;
    test_random random = test_random_start(0);
    sample_fill(s, &random);
    memset(s->arrays[ELEMENTWISE_RESULT].contents, 0xff, 77 * sizeof(double));
    set_element(s, 0, 0, 0, 0);
    char *result = sample_run(s, target_device(), NULL, SIZE_MAX, NULL);
    CHECK(sample_check(s, result) == 1);
    CHECK(signbit(element_load(BRIM_F64, result, 0).real));
    free(result);
    sample_free(s);
}

/* The terms are positive, so a plain running sum in f32 would lose most of its digits. */
static void check_sum_of_outer_product(int64_t rows, int64_t columns, size_t limit) {
    sample *s = sample_of(BRIM_F32, INT64S(rows, columns), "", "[a] [b] *");
    long double expected = 1;
    for (int input = 0; input < 2; input++) {
        long double sum = 0;
        for (int64_t i = 0; i < (input ? columns : rows); i++) {
            float value = 1 + (float)(i % 7) / 10;
            set_element(s, input, i, value, 0);
            sum += value;
        }
        expected *= sum;
    }
    char *result = sample_run(s, target_device(), NULL, limit, NULL);
    char *again = sample_run(s, target_device(), NULL, limit, NULL);
    CHECK(fabsl(element_load(BRIM_F32, result, 0).real / expected - 1) < 5e-6);
    CHECK(memcmp(result, again, sizeof(float)) == 0);
    free(result);
    free(again);
    sample_free(s);
}

static void long_sums_are_accurate_and_repeat(void) {
    check_sum_of_outer_product(target_is("sim") ? 1000 : 30000, 3001, 0);
    if (!is_brief())
        check_sum_of_outer_product(3000, 3001, SIZE_MAX);
    if (target_is("cuda") || (target_is("cpu") && test_is_thorough()))
        check_sum_of_outer_product(200003, 100003, SIZE_MAX);
}

static elementwise_solution *plan_on(brim_device *device, const sample *s) {
    brim_device *home[ELEMENTWISE_MAX_OPERANDS] = {device};
    for (int operand = ELEMENTWISE_FIRST_INPUT; operand < s->p.operand_count; operand++)
        home[operand] = device;
    planning request = planning_on(NULL, device);
    elementwise_solution *made;
    CHECK_OK(elementwise_plan(&request, home, &s->p, &made));
    CHECK_OK(elementwise_prepare(made));
    return made;
}

static brim_status run_on(brim_stream *stream, const elementwise_solution *pass, void *const *data,
                          progress *listener) {
    CUcontext previous;
    CHECK_OK(device_enter(stream->device, &previous));
    elementwise_arguments arguments = {data, {1, 0}, {0, 0}, stream, listener};
    return device_leave(stream->device, previous, elementwise_run(pass, &arguments));
}

/* Only the rows that are read are ever touched. */
static void offsets_pass_two_to_the_31(void) {
    enum { ROWS = 3, COLUMNS = 5 };
    const int64_t stride = (INT64_C(1) << 30) + 7;
    sample *s = sample_of(BRIM_F32, INT64S(ROWS, COLUMNS), "ba", "[ab]");
    s->p.modes[0].stride[ELEMENTWISE_FIRST_INPUT] = stride;
    s->p.type[ELEMENTWISE_FIRST_INPUT] = BRIM_BF16;
    uint16_t *input = target_alloc(NULL, (size_t)((ROWS - 1) * stride + COLUMNS) * sizeof *input);
    double expected[COLUMNS][ROWS];
    for (int row = 0; row < ROWS; row++) {
        uint16_t values[COLUMNS];
        for (int i = 0; i < COLUMNS; i++)
            element_store(BRIM_BF16, values, i, (brim_scalar){expected[i][row] = 10 * row + i, 0});
        target_copy(input + row * stride, values, sizeof values);
    }
    brim_tensor result = target_series(DENSE(BRIM_F32, COLUMNS, ROWS), NAN, 0);
    elementwise_solution *pass = plan_on(target_device(), s);
    CHECK_OK(run_on(brim_stream_default(target_device()), pass,
                    (void *[]){result.data.pointer, NULL, input}, NULL));
    CHECK_HOLDS(result, (const double *)expected);
    elementwise_destroy(pass);
    target_free(result.data.pointer);
    target_free(input);
    sample_free(s);
}

static int cancel(void *calls, double done) {
    ++*(int *)calls;
    return done >= 0;
}

static void a_run_on_the_cpu_can_be_cancelled(void) {
    if (!target_is("cpu"))
        return;
    sample *s = sample_of(BRIM_F64, INT64S(200000, 200000), "", "[a] [b] * exp");
    elementwise_solution *pass = plan_on(target_device(), s);
    void *data[] = {s->arrays[0].contents, NULL, s->arrays[2].contents, s->arrays[3].contents};
    int calls = 0;
    progress listener;
    progress_start(&listener, cancel, &calls, NULL);
    CHECK_ERROR(run_on(brim_stream_default(target_device()), pass, data, &listener),
                BRIM_ERROR_CANCELLED, "cancelled");
    CHECK_EQUAL(calls, 1);
    elementwise_destroy(pass);
    sample_free(s);
}

/* The sum is split, so the graph has two kernels and scratch. */
static void a_captured_run_outlives_its_solution(void) {
    enum { COUNT = 50000 };
    if (target_is("cpu"))
        return;
    sample *s = sample_of(BRIM_F64, INT64S(COUNT), "", "[a] 2 *");
    brim_tensor input = target_series(DENSE(BRIM_F64, COUNT), 1, 1);
    brim_tensor result = target_series(SCALAR(BRIM_F64), NAN, 0);
    elementwise_solution *pass = plan_on(target_device(), s);
    CHECK(pass->peak_bytes > 0);
    brim_stream *stream;
    brim_graph *graph;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    CHECK_OK(brim_capture_begin(stream));
    CHECK_OK(run_on(stream, pass, (void *[]){result.data.pointer, NULL, input.data.pointer}, NULL));
    CHECK_OK(brim_capture_end(stream, &graph));
    elementwise_destroy(pass);
    CHECK_OK(brim_graph_launch(graph, stream));
    CHECK_OK(brim_stream_synchronize(stream));
    CHECK_HOLDS(result, DOUBLES((double)COUNT * (COUNT + 1)));
    CHECK_OK(brim_graph_destroy(graph));
    CHECK_OK(brim_stream_destroy(stream));
    target_free(input.data.pointer);
    target_free(result.data.pointer);
    sample_free(s);
}

static void other_extents_and_numbers_share_a_kernel(void) {
    if (target_is("cpu"))
        return;
    sample *first = sample_of(BRIM_F64, INT64S(50000), "", "[a] 2 *");
    sample *second = sample_of(BRIM_F64, INT64S(71001), "", "[a] -0.25 *");
    run_and_check(first, SIZE_MAX);
    kernel_counts before = kernel_cache_counts(target_device());
    run_and_check(second, SIZE_MAX);
    kernel_counts after = kernel_cache_counts(target_device());
    CHECK_EQUAL(after.compiled + after.from_disk, before.compiled + before.from_disk);
}

TEST_MAIN(TEST_CASE(random_passes_agree_with_the_reference),
          TEST_CASE(usual_shapes_agree_with_the_reference),
          TEST_CASE(functions_keep_special_values_and_branch_cuts),
          TEST_CASE(one_tensor_in_several_permutations), TEST_CASE(the_most_inputs_in_many_modes),
          TEST_CASE(a_beta_of_zero_reads_no_addend), TEST_CASE(long_sums_are_accurate_and_repeat),
          TEST_CASE(offsets_pass_two_to_the_31), TEST_CASE(a_run_on_the_cpu_can_be_cancelled),
          TEST_CASE(a_captured_run_outlives_its_solution),
          TEST_CASE(other_extents_and_numbers_share_a_kernel))
