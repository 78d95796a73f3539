/* Split products on data that 16-bit halves find hard, beside plain f32 sums on the host. */
#include "contract/target.h"
#include "device/device.h"
#include "elements.h"

#include <brim/sim.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 70, COLUMNS = 20 };

typedef struct product {
    brim_type type;
    int64_t terms;
    void *a, *b, *d; /* A is by rows, B by columns, and D by rows */
    test_random random;
} product;

/* Gives one real number of an input, for a line and a term. */
typedef double (*filler)(test_random *random, int input, int64_t line, int64_t term);

static void fill(product *self, filler draw) {
    for (int input = 0; input < 2; input++) {
        int64_t count = (input ? COLUMNS : ROWS) * self->terms;
        void *values = malloc((size_t)count * brim_type_size(self->type));
        CHECK(values != NULL);
        for (int64_t i = 0; i < count; i++) {
            double real = draw(&self->random, input, i / self->terms, i % self->terms);
            double imag = draw(&self->random, input, i / self->terms, i % self->terms);
            element_store(self->type, values, i, (brim_scalar){real, imag});
        }
        *(input ? &self->b : &self->a) = values;
    }
}

static void multiply(product *self) {
    size_t size = brim_type_size(self->type), line = size * (size_t)self->terms;
    brim_tensor tensors[] = {
        {DENSE(self->type, ROWS, self->terms), {.pointer = target_alloc(self->a, ROWS * line)}},
        {DENSE(self->type, COLUMNS, self->terms),
         {.pointer = target_alloc(self->b, COLUMNS * line)}},
        {DENSE(self->type, ROWS, COLUMNS), {.pointer = target_alloc(NULL, size * ROWS * COLUMNS)}}};
    brim_plan_options options = {.size = sizeof options,
                                 .device = target_device(),
                                 .precision = BRIM_PRECISION_SPLIT,
                                 .strategy = "split-f32"};
    CHECK_OK(brim_einsum("ik,jk->ij", 2, tensors, &tensors[2], &options, NULL));
    self->d = malloc(size * ROWS * COLUMNS);
    CHECK(self->d != NULL);
    target_copy(self->d, tensors[2].data.pointer, size * ROWS * COLUMNS);
    for (int i = 0; i < 3; i++)
        target_free(tensors[i].data.pointer);
}

typedef struct reference {
    long double exact[2];
    float plain[2];
    double magnitudes;
} reference;

static reference sum_on_host(const product *self, int64_t row, int64_t column) {
    reference sum = {0};
    for (int64_t k = 0; k < self->terms; k++) {
        brim_scalar a = element_load(self->type, self->a, row * self->terms + k);
        brim_scalar b = element_load(self->type, self->b, column * self->terms + k);
        const double factors[4][2] = {
            {a.real, b.real}, {-a.imag, b.imag}, {a.real, b.imag}, {a.imag, b.real}};
        for (int i = 0; i < (self->type == BRIM_C64 ? 4 : 1); i++) {
            sum.exact[i / 2] += (long double)factors[i][0] * factors[i][1];
            sum.plain[i / 2] = fmaf((float)factors[i][0], (float)factors[i][1], sum.plain[i / 2]);
            sum.magnitudes += fabs(factors[i][0] * factors[i][1]);
        }
    }
    return sum;
}

/* Each error counts against its own element's terms, so a small element cannot hide. Returns how
 * many numbers are not finite. */
static int check_product(const char *name, brim_type type, int64_t terms, filler draw) {
    if (target_device()->properties.architecture != 90)
        test_skip("split products need sm_90");
    product self = {type, terms, .random = test_random_start((uint64_t)terms)};
    fill(&self, draw);
    multiply(&self);
    double split = 0, plain = 0;
    int special = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        const reference sum = sum_on_host(&self, i / COLUMNS, i % COLUMNS);
        const brim_scalar found = element_load(type, self.d, i);
        for (int part = 0; part < (type == BRIM_C64 ? 2 : 1); part++) {
            double value = part ? found.imag : found.real, size = sum.magnitudes + 0x1p-126;
            if (isfinite(sum.plain[part])) {
                split += pow((double)(value - sum.exact[part]) / size, 2);
                plain += pow((double)(sum.plain[part] - sum.exact[part]) / size, 2);
            } else if (special++,
                       isnan(sum.plain[part]) ? !isnan(value) : value != sum.plain[part]) {
                FAIL("%s: element %d is %g, and %g in plain f32", name, i, value, sum.plain[part]);
            }
        }
    }
    split = sqrt(split / (ROWS * COLUMNS));
    plain = sqrt(plain / (ROWS * COLUMNS));
    printf("  %s in %s: off by %.1e, and by %.1e in plain f32\n", name, brim_type_name(type), split,
           plain);
    /* Two halves can miss a number's last bit, and the tensor cores drop another. That shows only
     * where one term makes the sum, which plain f32 then rounds just once. */
    CHECK(split <= fmax(2 * plain, 0x1p-22));
    free(self.a);
    free(self.b);
    free(self.d);
    return special;
}

static int check_both_types(const char *name, int64_t terms, filler draw) {
    return check_product(name, BRIM_F32, terms, draw) + check_product(name, BRIM_C64, terms, draw);
}

static double signed_number(test_random *random, int input, int64_t line, int64_t term) {
    (void)input, (void)line, (void)term;
    return test_random_real(random);
}

static double positive_number(test_random *random, int input, int64_t line, int64_t term) {
    return fabs(signed_number(random, input, line, term));
}

/* Summed in the tensor cores alone, the positive numbers would be off by about 1e-6. */
static void long_sums_have_the_error_of_f32(void) {
    CHECK_EQUAL(check_both_types("signed", 500, signed_number), 0);
    CHECK_EQUAL(check_both_types("positive", 1000, positive_number), 0);
}

static double of_any_size(test_random *random, int input, int64_t line, int64_t term) {
    return ldexp(signed_number(random, input, line, term),
                 (int)test_random_between(random, -50, 50));
}

static double in_unlike_lines(test_random *random, int input, int64_t line, int64_t term) {
    int exponent = input ? (int)line - 10 : 110 - 250 * (int)line / (ROWS - 1);
    return ldexp(signed_number(random, input, line, term), exponent);
}

/* Every product is near 1, though most factors are far below their line's largest. */
static double in_opposite_terms(test_random *random, int input, int64_t line, int64_t term) {
    return ldexp(signed_number(random, input, line, term),
                 (input ? 1 : -1) * (int)(term % 101 - 50));
}

static double picked_by_identity(test_random *random, int input, int64_t line, int64_t term) {
    return input ? line == term : of_any_size(random, input, line, term);
}

static void wide_ranges_stay_accurate(void) {
    CHECK_EQUAL(check_both_types("any size", 200, of_any_size), 0);
    CHECK_EQUAL(check_both_types("unlike lines", 200, in_unlike_lines), 0);
    CHECK_EQUAL(check_both_types("opposite terms", 200, in_opposite_terms), 0);
    CHECK_EQUAL(check_both_types("identity", 200, picked_by_identity), 0);
}

static double with_special_values(test_random *random, int input, int64_t line, int64_t term) {
    static const double special[] = {INFINITY, -INFINITY, NAN, INFINITY};
    double value = test_random_chance(random, 0.2) ? 0 : signed_number(random, input, line, term);
    return test_random_chance(random, 0.002) ? special[test_random_between(random, 0, 3)] : value;
}

/* The first term of the first row overflows, or in later columns nearly does. */
static double with_overflow(test_random *random, int input, int64_t line, int64_t term) {
    return term > 0 ? signed_number(random, input, line, term)
           : input  ? ldexp(1, 38 - (int)line)
           : line   ? 1
                    : ldexp(1.5 + test_random_real(random) / 4, 100);
}

static void infinities_and_nans_come_out_as_in_f32(void) {
    CHECK(check_both_types("special values", 130, with_special_values) > 0);
    CHECK(check_product("overflow", BRIM_F32, 130, with_overflow) > 0);
}

static size_t live_bytes(void) {
    brim_pool_statistics now = {.size = sizeof now};
    CHECK_OK(brim_pool_query(brim_device_pool(target_device()), &now));
    return now.live;
}

/* Fails each of the calls that a run makes of one function, in turn. */
static void check_failures_of(const char *function, const brim_tensor tensors[3]) {
    const brim_plan_options options = {
        .size = sizeof options, .device = target_device(), .strategy = "split-f32"};
    size_t before = live_bytes();
    int64_t nth = 1;
    for (;; nth++) {
        CHECK_OK(brim_sim_fail(function, nth, CUDA_ERROR_INVALID_VALUE, false));
        brim_status status = brim_einsum("ik,jk->ij", 2, tensors, &tensors[2], &options, NULL);
        bool failed = brim_sim_stop_failing() > 0;
        CHECK_EQUAL(status, failed ? BRIM_ERROR_DRIVER : BRIM_OK);
        CHECK_EQUAL(live_bytes(), before);
        if (!failed)
            break;
        CHECK(strstr(brim_last_error(), function));
    }
    CHECK(nth > 1);
    CHECK_HOLDS(tensors[2], DOUBLES(14, 32, 32, 77));
}

static void a_failed_call_is_reported_and_frees_its_scratch(void) {
    if (!target_is("sim") || target_device()->properties.architecture != 90) {
        printf("  skipped: only a simulated sm_90 can fail on purpose\n");
        return;
    }
    const brim_tensor tensors[] = {target_series(DENSE(BRIM_F32, 2, 3), 1, 1),
                                   target_series(DENSE(BRIM_F32, 2, 3), 1, 1),
                                   target_series(DENSE(BRIM_F32, 2, 2), 0, 0)};
    check_failures_of("cuMemsetD8Async", tensors);
    check_failures_of("cuTensorMapEncodeTiled", tensors);
    check_failures_of("cuLaunchKernel", tensors);
    for (int i = 0; i < 3; i++)
        target_free(tensors[i].data.pointer);
}

static bool is_split(brim_precision precision, brim_type type, const char *equation,
                     brim_layout first, brim_layout result) {
    brim_plan_options options = {
        .size = sizeof options, .device = target_device(), .precision = precision};
    brim_plan *plan;
    char *explanation;
    first.type = result.type = type;
    CHECK_OK(
        brim_plan_einsum(equation, 2, (brim_layout[]){first, first}, &result, &options, &plan));
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
    bool found = strstr(explanation, "split-f32");
    free(explanation);
    brim_plan_destroy(plan);
    return found;
}

static void heavy_products_are_split_only_when_that_is_allowed(void) {
    if (target_device()->properties.architecture != 90)
        test_skip("split products need sm_90");
    const brim_layout matrix = DENSE(0, 4096, 4096), tensor = DENSE(0, 60, 60, 60, 60);
    for (brim_type type = BRIM_F32; type <= BRIM_C128; type++) {
        bool is_single = type == BRIM_F32 || type == BRIM_C64;
        CHECK_EQUAL(is_split(BRIM_PRECISION_SPLIT, type, "ik,kj->ij", matrix, matrix), is_single);
        CHECK_EQUAL(is_split(BRIM_PRECISION_SPLIT, type, "akbl,ljkc->ajbc", tensor, tensor),
                    is_single);
        CHECK(!is_split(BRIM_PRECISION_DEFAULT, type, "ik,kj->ij", matrix, matrix));
    }
}

TEST_MAIN(TEST_CASE(long_sums_have_the_error_of_f32), TEST_CASE(wide_ranges_stay_accurate),
          TEST_CASE(infinities_and_nans_come_out_as_in_f32),
          TEST_CASE(a_failed_call_is_reported_and_frees_its_scratch),
          TEST_CASE(heavy_products_are_split_only_when_that_is_allowed))
