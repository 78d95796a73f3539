/* Bad input gets a status and a message that names the cause, and D stays as it was. */
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAY_LENGTH = 256 };

/* One array of f64, holding 1, 2, 3, ..., from which each case cuts its operands. */
static brim_tensor array;
static double initial[ARRAY_LENGTH];

static void fill_array(void) {
    static const int64_t length = ARRAY_LENGTH;
    if (!array.data.pointer)
        array = target_series((brim_layout){BRIM_F64, 1, &length, NULL}, 0, 0);
    for (int i = 0; i < ARRAY_LENGTH; i++)
        initial[i] = i + 1;
    target_copy(array.data.pointer, initial, sizeof initial);
}

static brim_data at(int64_t index) {
    return (brim_data){.pointer = (double *)array.data.pointer + index};
}

static brim_operand matrix(const int64_t *extents, const int64_t *strides, const int64_t *labels) {
    return (brim_operand){.layout = {BRIM_F64, 2, extents, strides}, .labels = labels};
}

static brim_status plan_only(const brim_operand *a, const brim_operand *b, const brim_operand *c,
                             const brim_operand *d) {
    brim_plan_options options = target_options(-1);
    brim_plan *plan = NULL;
    brim_status status = brim_plan_contraction(a, b, c, d, &options, &plan);
    CHECK((status == BRIM_OK) == (plan != NULL));
    brim_plan_destroy(plan);
    return status;
}

static brim_status einsum(const char *equation, brim_tensor a, brim_tensor b, brim_tensor d,
                          const brim_run_options *run) {
    brim_plan_options options = target_options(-1);
    return brim_einsum(equation, strchr(equation, ',') ? 2 : 1, (brim_tensor[]){a, b}, &d, &options,
                       run);
}

static void extents_that_disagree(void) {
    brim_operand a = matrix(INT64S(2, 37), NULL, INT64S(101, 102));
    brim_operand b = matrix(INT64S(41, 5), NULL, INT64S(102, 103));
    brim_operand d = matrix(INT64S(2, 5), NULL, INT64S(101, 103));
    CHECK_ERROR(plan_only(&a, &b, NULL, &d), BRIM_ERROR_SHAPE, "label 102", "37 in A", "41 in B");
    b = matrix(INT64S(37, 59), NULL, INT64S(102, 103));
    CHECK_ERROR(plan_only(&a, &b, NULL, &d), BRIM_ERROR_SHAPE, "label 103", "59 in B", "5 in D");
    b = matrix(INT64S(37, 5), NULL, INT64S(102, 102));
    CHECK_ERROR(plan_only(&a, &b, NULL, &a), BRIM_ERROR_SHAPE, "label 102", "37", "5 in B");
    b = matrix(INT64S(1, 5), NULL, INT64S(102, 103)); /* only einsum broadcasts */
    CHECK_ERROR(plan_only(&a, &b, NULL, &d), BRIM_ERROR_SHAPE, "label 102", "37 in A", "1 in B");
    CHECK_ERROR(plan_only(&a, NULL, NULL, &d), BRIM_ERROR_SHAPE, "label 103", "D", "neither");

    brim_operand c = matrix(INT64S(2, 43), NULL, INT64S(101, 102));
    CHECK_ERROR(plan_only(&a, NULL, &c, &a), BRIM_ERROR_SHAPE, "label 102", "37", "43 in C");
    c = matrix(INT64S(37, 2), NULL, INT64S(102, 101));
    CHECK_ERROR(plan_only(&a, NULL, &c, &a), BRIM_ERROR_SHAPE, "102 in C", "101 in D");
    c.layout.rank = 1;
    CHECK_ERROR(plan_only(&a, NULL, &c, &a), BRIM_ERROR_SHAPE, "C has rank 1", "D has rank 2");
}

static void malformed_operands(void) {
    const brim_operand good = matrix(INT64S(2, 3), NULL, INT64S(0, 1));
    brim_operand bad = matrix(INT64S(2, -3), NULL, good.labels);
    CHECK_ERROR(plan_only(&good, &bad, NULL, &good), BRIM_ERROR_ARGUMENT, "B", "-3");
    bad = matrix(NULL, NULL, good.labels);
    CHECK_ERROR(plan_only(&bad, &good, NULL, &good), BRIM_ERROR_ARGUMENT, "A", "extents", "null");
    bad = matrix(good.layout.extents, NULL, NULL);
    CHECK_ERROR(plan_only(&good, &good, NULL, &bad), BRIM_ERROR_ARGUMENT, "D", "labels", "null");
    bad = good;
    bad.layout.rank = -2;
    CHECK_ERROR(plan_only(&bad, NULL, NULL, &good), BRIM_ERROR_ARGUMENT, "A", "rank", "-2");
    bad = good;
    bad.layout.type = 77;
    CHECK_ERROR(plan_only(&good, NULL, &bad, &good), BRIM_ERROR_ARGUMENT, "C", "type 77");
    CHECK_ERROR(plan_only(NULL, &good, NULL, &good), BRIM_ERROR_ARGUMENT, "A", "null");
    CHECK_ERROR(plan_only(&good, &good, NULL, NULL), BRIM_ERROR_ARGUMENT, "D", "null");
    CHECK_ERROR(brim_plan_contraction(&good, NULL, NULL, &good, NULL, NULL), BRIM_ERROR_ARGUMENT,
                "null");
}

static void sizes_that_overflow(void) {
    const int64_t *labels = INT64S(0, 1), *huge = INT64S(1LL << 40, 1LL << 40);
    brim_operand scalar = {.layout = SCALAR(BRIM_F64)}, a = matrix(huge, NULL, labels);
    CHECK_ERROR(plan_only(&a, NULL, NULL, &scalar), BRIM_ERROR_TOO_LARGE, "A", "overflows");
    a = matrix(huge, INT64S(0, 0), labels);
    CHECK_ERROR(plan_only(&a, NULL, NULL, &scalar), BRIM_ERROR_TOO_LARGE, "overflows");
    a = matrix(INT64S(2, 2), INT64S(1, INT64_MAX), labels);
    CHECK_ERROR(plan_only(&scalar, &a, NULL, &scalar), BRIM_ERROR_TOO_LARGE, "B", "overflows");
    a = matrix(INT64S(2, 2), INT64S(INT64_MIN, INT64_MIN), INT64S(0, 0));
    CHECK_ERROR(plan_only(&a, NULL, NULL, &scalar), BRIM_ERROR_TOO_LARGE, "A", "overflows");
    /* A stride that is never stepped, and the extents of an empty tensor, may be anything. */
    a = matrix(INT64S(1, 1), INT64S(INT64_MAX, INT64_MAX), INT64S(0, 0));
    CHECK_OK(plan_only(&a, NULL, NULL, &scalar));
    a = matrix(INT64S(0, INT64_MAX), NULL, labels);
    CHECK_OK(plan_only(&a, NULL, NULL, &a));
}

static void bad_pointers_and_options(void) {
    fill_array();
    brim_layout square = DENSE(BRIM_F64, 2, 2);
    const brim_tensor a = {square, at(0)}, d = {square, at(8)}, null = {.layout = square};
    const brim_tensor odd = {square, {.pointer = (char *)at(16).pointer + 4}};
    CHECK_ERROR(einsum("ik,kj->ij", null, a, d, NULL), BRIM_ERROR_ARGUMENT, "to A", "null");
    CHECK_ERROR(einsum("ik,kj->ij", a, null, d, NULL), BRIM_ERROR_ARGUMENT, "to B", "null");
    CHECK_ERROR(einsum("ik,kj->ij", a, a, null, NULL), BRIM_ERROR_ARGUMENT, "to D", "null");
    CHECK_ERROR(einsum("ik,kj->ij", a, odd, d, NULL), BRIM_ERROR_ARGUMENT, "to B", "aligned", "8");
    brim_run_options run = {.size = sizeof run, .alpha = &(brim_scalar){1, 2}};
    CHECK_ERROR(einsum("ik,kj->ij", a, a, d, &run), BRIM_ERROR_ARGUMENT, "alpha", "imaginary");
    const size_t wrong_sizes[] = {0, sizeof(void *), offsetof(brim_run_options, alpha) + 4};
    for (int i = 0; i < 3; i++) {
        run.size = wrong_sizes[i];
        CHECK_ERROR(einsum("ik,kj->ij", a, a, d, &run), BRIM_ERROR_ARGUMENT, "sizeof");
    }
    CHECK_ERROR(brim_plan_run(NULL, &a.data, d.data, NULL), BRIM_ERROR_ARGUMENT, "plan", "null");

    brim_plan_options options = target_options(-1);
    options.strategy = "wishful";
    CHECK_ERROR(brim_einsum("ij->ji", 1, &a, &d, &options, NULL), BRIM_ERROR_ARGUMENT, "wishful");
    brim_plan *plan;
    options = target_options(-1);
    CHECK_OK(brim_plan_einsum("ij->ji", 1, &square, &square, &options, &plan));
    CHECK_ERROR(brim_plan_run(plan, NULL, d.data, NULL), BRIM_ERROR_ARGUMENT, "inputs", "null");
    brim_plan_destroy(plan);
    CHECK_HOLDS(array, initial);
}

static void an_output_that_overlaps(void) {
    fill_array();
    brim_layout square = DENSE(BRIM_F64, 4, 4);
    const brim_tensor a = {square, at(16)}, b = {square, at(64)};
    CHECK_ERROR(einsum("ik,kj->ij", a, b, a, NULL), BRIM_ERROR_OVERLAP, "D", "overlaps A");
    CHECK_ERROR(einsum("ik,kj->ij", a, b, (brim_tensor){square, at(79)}, NULL), BRIM_ERROR_OVERLAP,
                "overlaps B");
    CHECK_ERROR(einsum("ik,kj->ij", a, b, (brim_tensor){square, at(1)}, NULL), BRIM_ERROR_OVERLAP,
                "overlaps A");
    CHECK_ERROR(einsum("ij->ji", a, a, a, NULL), BRIM_ERROR_OVERLAP, "overlaps A");
    brim_tensor backwards = {{BRIM_F64, 2, INT64S(4, 4), INT64S(-4, -1)}, at(46)};
    CHECK_ERROR(einsum("ik,kj->ij", a, b, backwards, NULL), BRIM_ERROR_OVERLAP, "overlaps A");
    brim_tensor half_element = {SCALAR(BRIM_F32), {.pointer = (char *)at(31).pointer + 4}};
    CHECK_ERROR(einsum("ij->", a, a, half_element, NULL), BRIM_ERROR_OVERLAP, "overlaps A");

    brim_run_options run = {.size = sizeof run, .beta = &(brim_scalar){1, 0}, .addend = at(129)};
    CHECK_ERROR(einsum("ik,kj->ij", a, b, (brim_tensor){square, at(128)}, &run), BRIM_ERROR_OVERLAP,
                "overlaps C");
    const int64_t clashing[][2] = {{0, 1}, {1, 1}, {3, 1}, {-2, 3}, {6, 4}};
    for (size_t i = 0; i < sizeof clashing / sizeof *clashing; i++) {
        brim_tensor d = {{BRIM_F64, 2, square.extents, clashing[i]}, at(128)};
        CHECK_ERROR(einsum("ik,kj->ij", a, b, d, NULL), BRIM_ERROR_OVERLAP, "D overlaps itself");
    }
    CHECK_HOLDS(array, initial);
}

/* Copies between two random views of the array. Counting their elements says whether they meet. */
static bool check_two_views(test_random *random) {
    int64_t extents[2], strides[2][2], origins[2];
    for (int i = 0; i < 2; i++) {
        extents[i] = test_random_between(random, 2, 4);
        origins[i] = ARRAY_LENGTH / 2 + test_random_between(random, -12, 12);
        strides[i][0] = test_random_between(random, -16, 16);
        strides[i][1] = test_random_between(random, -16, 16);
    }
    double expected[ARRAY_LENGTH];
    int reads[ARRAY_LENGTH] = {0}, writes[ARRAY_LENGTH] = {0};
    memcpy(expected, initial, sizeof expected);
    for (int i = 0; i < extents[0]; i++) {
        for (int j = 0; j < extents[1]; j++) {
            int64_t from = origins[0] + i * strides[0][0] + j * strides[0][1];
            int64_t to = origins[1] + i * strides[1][0] + j * strides[1][1];
            expected[to] = initial[from];
            reads[from]++;
            writes[to]++;
        }
    }
    bool meet = false;
    for (int i = 0; i < ARRAY_LENGTH; i++)
        meet |= writes[i] > 1 || (writes[i] && reads[i]);
    brim_tensor a = {{BRIM_F64, 2, extents, strides[0]}, at(origins[0])};
    brim_tensor d = {{BRIM_F64, 2, extents, strides[1]}, at(origins[1])};
    fill_array();
    CHECK_EQUAL(einsum("ij->ij", a, a, d, NULL), meet ? BRIM_ERROR_OVERLAP : BRIM_OK);
    CHECK_HOLDS(array, meet ? initial : expected);
    return meet;
}

static void views_of_one_array_are_refused_only_if_they_meet(void) {
    enum { PAIRS = 400 };
    test_random random = test_random_start(1);
    int met = 0;
    fill_array();
    for (int i = 0; i < PAIRS; i++)
        met += check_two_views(&random);
    CHECK(met > PAIRS / 10 && met < PAIRS * 9 / 10);
}

static void blocks_of_one_matrix_may_be_multiplied(void) {
    enum { SIDE = 16, HALF = 8 };
    /* Quadrants, then the even and odd rows and columns: A, B and D start at these places. */
    const int64_t strides[][2] = {{SIDE, 1}, {2LL * SIDE, 2}};
    const int64_t origins[][3] = {{0, (int64_t)HALF * SIDE, HALF}, {0, SIDE, 1}};
    for (int kind = 0; kind < 2; kind++) {
        const int64_t *step = strides[kind], *origin = origins[kind];
        brim_layout block = {BRIM_F64, 2, INT64S(HALF, HALF), step};
        fill_array();
        double expected[ARRAY_LENGTH];
        memcpy(expected, initial, sizeof expected);
        for (int i = 0; i < HALF; i++)
            for (int j = 0; j < HALF; j++)
                for (int k = 0; k < HALF; k++)
                    expected[origin[2] + i * step[0] + j * step[1]] +=
                        initial[origin[0] + i * step[0] + k * step[1]] *
                        initial[origin[1] + k * step[0] + j * step[1]];
        brim_run_options run = {.size = sizeof run, .beta = &(brim_scalar){1, 0}};
        CHECK_OK(einsum("ik,kj->ij", (brim_tensor){block, at(origin[0])},
                        (brim_tensor){block, at(origin[1])}, (brim_tensor){block, at(origin[2])},
                        &run));
        CHECK_HOLDS(array, expected);
    }
}

/* Conway and Guy's numbers have distinct subset sums, and lie too close for a short search to show
 * it. As strides, they make a D that does not overlap itself, but not provably so. */
static void check_undecided_overlap(bool output_on_gpu) {
    enum { RANK = 15 };
    int64_t extents[RANK], sequence[RANK + 1] = {0, 1};
    for (int n = 1; n < RANK; n++)
        sequence[n + 1] = 2 * sequence[n] - sequence[n - lround(sqrt(2.0 * n))];
    for (int mode = 0; mode < RANK; mode++)
        extents[mode] = 2;
    trial self;
    trial_from_equation("abcdefgh,ijklmno->abcdefghijklmno", BRIM_F64, extents, &self);
    for (int mode = 0; mode < RANK; mode++)
        self.operands[TRIAL_D].strides[mode] = sequence[RANK] - sequence[mode];
    self.operands[TRIAL_D].row_major = false;
    self.operands[TRIAL_C] = self.operands[TRIAL_D];
    self.in_place = true;
    self.beta.real = 2;
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = !target_is("cpu") && (output_on_gpu || which < TRIAL_C);
    trial_prepare(&self, target_device(), brim_stream_default(target_device()));
    brim_plan *plan;
    char *explanation;
    CHECK_OK(trial_plan(&self, target_device(), NULL, &plan));
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
    CHECK(strstr(explanation, "temporary: D"));
    CHECK_OK(trial_run(&self, plan));
    if (trial_verify(&self))
        trial_fail(&self, plan, trial_verify(&self));
    free(explanation);
    brim_plan_destroy(plan);
    trial_release(&self);
}

static void an_undecided_overlap_goes_through_a_temporary(void) {
    check_undecided_overlap(true);
    check_undecided_overlap(false);
}

static void a_host_operand_is_refused_in_a_capture(void) {
    if (target_is("cpu")) {
        printf("  skipped: the CPU has no graphs\n");
        return;
    }
    fill_array();
    brim_device *device = target_device();
    brim_tensor on_host = {DENSE(BRIM_F64, 2, 2), {.pointer = initial}};
    brim_run_options run = {.size = sizeof run};
    CUcontext previous;
    CUgraph graph;
    CHECK_OK(brim_stream_create(device, &run.stream));
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(
        DRIVER(device, cuStreamBeginCapture, run.stream->handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_ERROR(einsum("ij->ji", on_host, on_host, (brim_tensor){on_host.layout, at(8)}, &run),
                BRIM_ERROR_UNSUPPORTED, "captured");
    CHECK_OK(DRIVER(device, cuStreamEndCapture, run.stream->handle, &graph));
    CHECK_OK(DRIVER(device, cuGraphDestroy, graph));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    CHECK_OK(brim_stream_destroy(run.stream));
    CHECK_HOLDS(array, initial);
}

TEST_MAIN(TEST_CASE(extents_that_disagree), TEST_CASE(malformed_operands),
          TEST_CASE(sizes_that_overflow), TEST_CASE(bad_pointers_and_options),
          TEST_CASE(an_output_that_overlaps),
          TEST_CASE(views_of_one_array_are_refused_only_if_they_meet),
          TEST_CASE(blocks_of_one_matrix_may_be_multiplied),
          TEST_CASE(an_undecided_overlap_goes_through_a_temporary),
          TEST_CASE(a_host_operand_is_refused_in_a_capture))
