/* Faults that users have met in other libraries, each by default and with every strategy forced. */
#include "contract/target.h"
#include "contract/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static brim_tensor counting(brim_layout layout) {
    return target_series(layout, 1, 1);
}

/* Checks an einsum with every strategy, on an output that starts as NaN. Frees the inputs. */
static void check_einsum(const char *equation, int count, const brim_tensor *inputs,
                         brim_layout layout, const double *expected) {
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        brim_plan_options options = target_options(strategy);
        brim_tensor output = target_series(layout, NAN, 0);
        if (served(brim_einsum(equation, count, inputs, &output, &options, NULL), strategy))
            CHECK_HOLDS(output, expected);
        target_free(output.data.pointer);
    }
    for (int i = 0; i < count; i++)
        target_free(inputs[i].data.pointer);
}

static void check_trial(trial *self) {
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self->operands[which].on_gpu = !target_is("cpu");
    trial_prepare(self, target_device(), brim_stream_default(target_device()));
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        brim_plan *plan;
        CHECK_OK(trial_plan(self, target_device(), target_strategy(strategy), &plan));
        trial_reset(self);
        const char *problem = served(trial_run(self, plan), strategy) ? trial_verify(self) : NULL;
        if (problem)
            trial_fail(self, plan, problem);
        brim_plan_destroy(plan);
    }
    trial_release(self);
}

static void an_empty_sum_still_applies_beta(void) {
    brim_tensor inputs[] = {{.layout = DENSE(BRIM_F64, 2, 0)}, {.layout = DENSE(BRIM_F64, 0, 2)}};
    brim_run_options run = {.size = sizeof run, .beta = &(brim_scalar){3, 0}};
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        brim_plan_options options = target_options(strategy);
        brim_tensor output = counting(DENSE(BRIM_F64, 2, 2));
        if (served(brim_einsum("ik,kj->ij", 2, inputs, &output, &options, &run), strategy))
            CHECK_HOLDS(output, DOUBLES(3, 6, 9, 12));
        target_free(output.data.pointer);
    }
}

static void beta_zero_does_not_read_the_addend(void) {
    brim_tensor inputs[] = {counting(DENSE(BRIM_F64, 2, 0)), counting(DENSE(BRIM_F64, 0, 2))};
    check_einsum("ik,kj->ij", 2, inputs, DENSE(BRIM_F64, 2, 2), DOUBLES(0, 0, 0, 0));
}

static void a_label_in_one_operand_is_summed(void) {
    brim_tensor inputs[] = {counting(DENSE(BRIM_F64, 2, 3)), counting(DENSE(BRIM_F64, 3, 2))};
    check_einsum("ij,jk->k", 2, inputs, DENSE(BRIM_F64, 2), DOUBLES(71, 92));
}

static void check_labelled(brim_tensor input, const int64_t *labels, const int64_t *kept,
                           brim_layout layout, const double *expected) {
    brim_tensor output = target_series(layout, NAN, 0);
    brim_operand a = {.layout = input.layout, .labels = labels};
    brim_operand d = {.layout = layout, .labels = kept};
    brim_plan_options options = target_options(-1);
    brim_plan *plan;
    CHECK_OK(brim_plan_contraction(&a, &a, NULL, &d, &options, &plan));
    CHECK_OK(brim_plan_run(plan, (brim_data[]){input.data, input.data}, output.data, NULL));
    CHECK_HOLDS(output, expected);
    brim_plan_destroy(plan);
    target_free(output.data.pointer);
}

static void label_values_do_not_matter(void) {
    const int64_t pairs[][2] = {{0, 256}, {1LL << 40, 1LL << 41}, {INT64_MAX, INT64_MIN}, {-1, -2}};
    brim_tensor input = counting(DENSE(BRIM_F64, 2, 3));
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        check_labelled(input, pairs[i], pairs[i], DENSE(BRIM_F64, 2), DOUBLES(14, 77));
    target_free(input.data.pointer);
}

static void no_conjugate_is_lost(void) {
    const char *const equations[] = {"ik,kj->ij", "ki,jk->ji", "ikj->ji", "ikj->jki"};
    for (int i = 0; i < (target_is("sim") ? 1 : 4); i++) {
        for (brim_type type = target_is("sim") ? BRIM_C128 : BRIM_C64; type <= BRIM_C128; type++) {
            for (int which = 0; which < TRIAL_OPERANDS; which++) {
                trial self;
                trial_from_equation(equations[i], type, INT64S(19, 13, 17), &self);
                self.operands[which].conjugate = true;
                self.alpha = (brim_scalar){0.5, 2};
                self.beta = (brim_scalar){-1, 0.25};
                check_trial(&self);
            }
        }
    }
}

static void a_plan_keeps_no_pointer_to_its_description(void) {
    brim_tensor input = counting(DENSE(BRIM_F64, 2, 2));
    int64_t kept[] = {'i'};
    check_labelled(input, INT64S('i', 'j'), kept, DENSE(BRIM_F64, 2), DOUBLES(5, 25));
    kept[0] = 'j';
    check_labelled(input, INT64S('i', 'j'), kept, DENSE(BRIM_F64, 2), DOUBLES(10, 20));

    int64_t extents[] = {2, 2};
    brim_operand a = {.layout = {BRIM_F64, 2, extents, NULL}, .labels = INT64S('i', 'j')};
    brim_operand d = {.layout = {BRIM_F64, 1, extents, NULL}, .labels = kept};
    brim_plan_options options = target_options(-1);
    brim_plan *plan;
    CHECK_OK(brim_plan_contraction(&a, NULL, NULL, &d, &options, &plan));
    kept[0] = 'i';
    extents[0] = extents[1] = 1000;
    brim_tensor output = target_series(DENSE(BRIM_F64, 2), NAN, 0);
    CHECK_OK(brim_plan_run(plan, &input.data, output.data, NULL));
    CHECK_HOLDS(output, DOUBLES(4, 6));
    brim_plan_destroy(plan);
    target_free(input.data.pointer);
    target_free(output.data.pointer);
}

static void f32_is_not_rounded_to_tf32(void) {
    enum { SIDE = 64 };
    static double expected[SIDE * SIDE];
    static float identity[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        expected[i] = 1.000244140625;
        identity[i] = i / SIDE == i % SIDE ? 1 : 0;
    }
    brim_layout square = DENSE(BRIM_F32, SIDE, SIDE);
    brim_tensor inputs[] = {target_series(square, 1 + 0x1p-12, 0),
                            {square, {.pointer = target_alloc(identity, sizeof identity)}}};
    check_einsum("ik,kj->ij", 2, inputs, square, expected);
}

static void sums_of_16_bit_values_do_not_stall(void) {
    for (brim_type type = BRIM_F16; type <= BRIM_BF16; type++) {
        brim_tensor inputs[2] = {target_series(DENSE(type, 4096, 2), 1, 0)};
        check_einsum("ij->j", 1, inputs, DENSE(type, 2), DOUBLES(4096, 4096));
        inputs[0] = target_series(DENSE(type, 4096, 2), 1, 0);
        inputs[1] = target_series(DENSE(type, 4096, 2), 1, 0);
        check_einsum("ki,kj->ij", 2, inputs, DENSE(type, 2, 2), DOUBLES(4096, 4096, 4096, 4096));
    }
}

/* Each value is a hair from a tie, which a stop in f32 would turn into that tie. */
static void doubles_are_rounded_to_16_bits_once(void) {
    for (brim_type type = BRIM_F16; type <= BRIM_BF16; type++) {
        double step = type == BRIM_F16 ? 0x1p-10 : 0x1p-7, hair = 0x1p-40;
        double above = 1 + step / 2 + hair, below = 1 + 3 * step / 2 - hair;
        const double values[] = {above, below, -above, -below};
        const double *rounded = DOUBLES(1 + step, 1 + step, -1 - step, -1 - step);
        brim_tensor inputs[] = {{.layout = DENSE(BRIM_F64, 2, 2)},
                                {.layout = DENSE(BRIM_F64, 2, 2)}};
        inputs[0].data.pointer = target_alloc(values, sizeof values);
        check_einsum("ij->ij", 1, inputs, DENSE(type, 2, 2), rounded);
        inputs[0].data.pointer = target_alloc(values, sizeof values);
        inputs[1].data.pointer = target_alloc(DOUBLES(1, 0, 0, 1), sizeof values);
        check_einsum("ik,kj->ij", 2, inputs, DENSE(type, 2, 2), rounded);
    }
}

static void one_plan_runs_at_any_offset(void) {
    trial self;
    trial_from_equation("ik,kj->ij", BRIM_F32, INT64S(32, 32, 32), &self);
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        brim_plan *plan;
        CHECK_OK(trial_plan(&self, target_device(), target_strategy(strategy), &plan));
        for (int turn = 0; turn < 3; turn++) {
            trial moved = self;
            for (int which = 0; which < TRIAL_OPERANDS; which++) {
                moved.operands[which].misalignment = turn % 2 * (int)sizeof(float);
                moved.operands[which].on_gpu = !target_is("cpu");
            }
            trial_prepare(&moved, target_device(), brim_stream_default(target_device()));
            if (served(trial_run(&moved, plan), strategy) && trial_verify(&moved))
                trial_fail(&moved, plan, trial_verify(&moved));
            trial_release(&moved);
        }
        brim_plan_destroy(plan);
    }
}

static void an_extent_of_one_broadcasts(void) {
    brim_tensor inputs[] = {counting(DENSE(BRIM_F64, 3, 2)), counting(DENSE(BRIM_F64, 1, 2))};
    check_einsum("ti,ti->t", 2, inputs, DENSE(BRIM_F64, 3), DOUBLES(5, 11, 17));
}

static uint32_t reverse_bits(uint32_t bits, int count) {
    uint32_t reversed = 0;
    for (int i = 0; i < count; i++)
        reversed |= (bits >> i & 1) << (count - 1 - i);
    return reversed;
}

/* The elements are finite f16 values that hash their own index. */
static uint16_t element_at(uint32_t index) {
    return (uint16_t)((uint64_t)index * 0x9e3779b97f4a7c15u >> 50) + 0x0400;
}

static void a_tensor_of_rank_26_is_reversed(void) {
    /* The simulator would take minutes over 2^26 elements, so ten of its modes have extent 1. */
    enum { RANK = 26 };
    int bits = target_is("sim") ? 16 : RANK;
    int64_t extents[RANK], reversed[RANK];
    for (int mode = 0; mode < RANK; mode++)
        extents[mode] = reversed[RANK - 1 - mode] = mode < bits ? 2 : 1;
    uint32_t count = 1u << bits;
    uint16_t *values = malloc(count * sizeof *values);
    CHECK(values != NULL);
    for (uint32_t i = 0; i < count; i++)
        values[i] = element_at(i);
    brim_tensor input = {{BRIM_F16, RANK, extents, NULL},
                         {.pointer = target_alloc(values, count * sizeof *values)}};
    brim_tensor output = {{BRIM_F16, RANK, reversed, NULL},
                          {.pointer = target_alloc(values, count * sizeof *values)}};
    brim_plan_options options = target_options(-1);
    CHECK_OK(brim_einsum("abcdefghijklmnopqrstuvwxyz->zyxwvutsrqponmlkjihgfedcba", 1, &input,
                         &output, &options, NULL));
    target_copy(values, output.data.pointer, count * sizeof *values);
    uint32_t lows[256];
    for (uint32_t low = 0; low < 256; low++)
        lows[low] = reverse_bits(low, bits);
    for (uint32_t high = 0; high < count; high += 256)
        for (uint32_t low = 0, rest = reverse_bits(high, bits); low < 256; low++)
            CHECK_EQUAL(values[high | low], element_at(rest | lows[low]));
    free(values);
    target_free(input.data.pointer);
    target_free(output.data.pointer);
}

static void a_rank_of_hundreds_is_no_limit(void) {
    enum { RANK = 500 };
    int64_t extents[RANK], labels[RANK];
    for (int mode = 0; mode < RANK; mode++) {
        extents[mode] = mode == 100 ? 2 : mode == 400 ? 3 : 1;
        labels[mode] = mode;
    }
    brim_tensor input = counting((brim_layout){BRIM_F64, RANK, extents, NULL});
    check_labelled(input, labels, INT64S(100), DENSE(BRIM_F64, 2), DOUBLES(14, 77));
    target_free(input.data.pointer);
}

static void a_sum_passes_2_to_the_31_terms(void) {
    brim_tensor input = counting(DENSE(BRIM_F64, 1));
    input.layout = (brim_layout){BRIM_F64, 1, INT64S((1LL << 31) + 1), INT64S(0)};
    check_einsum("i->", 1, &input, SCALAR(BRIM_F64), DOUBLES(2147483649));
}

static void a_permutation_keeps_infinities(void) {
    for (brim_type type = BRIM_F32; type <= BRIM_C128; type++) {
        brim_tensor input = target_series(DENSE(type, 2, 2), INFINITY, 0);
        check_einsum("ij->ji", 1, &input, DENSE(type, 2, 2),
                     DOUBLES(INFINITY, INFINITY, INFINITY, INFINITY));
    }
}

static void a_gpu_computes_on_another_gpus_operands(void) {
    char name[16];
    snprintf(name, sizeof name, "%s:1", test_device_name());
    brim_plan_options options = {.size = sizeof options};
    if (brim_device_get(NULL, name, &options.device) != BRIM_OK) {
        CHECK(!target_is("sim"));
        printf("  skipped: there is no %s\n", name);
        return;
    }
    brim_tensor input = counting(DENSE(BRIM_F64, 3, 2)), output = counting(DENSE(BRIM_F64, 4));
    input.layout = (brim_layout){BRIM_F64, 2, INT64S(2, 2), INT64S(4, 1)};
    brim_tensor alternate = {{BRIM_F64, 1, INT64S(2), INT64S(2)}, output.data};
    CHECK_OK(brim_einsum("ij,ij->i", 2, (brim_tensor[]){input, input}, &alternate, &options, NULL));
    CHECK_HOLDS(output, DOUBLES(5, 2, 61, 4));
    target_free(input.data.pointer);
    target_free(output.data.pointer);
}

TEST_MAIN(TEST_CASE(an_empty_sum_still_applies_beta), TEST_CASE(beta_zero_does_not_read_the_addend),
          TEST_CASE(a_label_in_one_operand_is_summed), TEST_CASE(label_values_do_not_matter),
          TEST_CASE(no_conjugate_is_lost), TEST_CASE(a_plan_keeps_no_pointer_to_its_description),
          TEST_CASE(f32_is_not_rounded_to_tf32), TEST_CASE(sums_of_16_bit_values_do_not_stall),
          TEST_CASE(doubles_are_rounded_to_16_bits_once), TEST_CASE(one_plan_runs_at_any_offset),
          TEST_CASE(an_extent_of_one_broadcasts), TEST_CASE(a_tensor_of_rank_26_is_reversed),
          TEST_CASE(a_rank_of_hundreds_is_no_limit), TEST_CASE(a_sum_passes_2_to_the_31_terms),
          TEST_CASE(a_permutation_keeps_infinities),
          TEST_CASE(a_gpu_computes_on_another_gpus_operands))
