/* Plans that specialize or measure. */
#include "contract/target.h"
#include "contract/trial.h"
#include "program/nodes/contraction.h"
#include "program/plan.h"

#include <stdlib.h>
#include <string.h>

static void prepare(trial *self, const char *equation, brim_type type, const int64_t *extents) {
    trial_from_equation(equation, type, extents, self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self->operands[which].on_gpu = true;
    self->in_place = true;
    self->alpha.real = 0.75;
    self->beta.real = type % 2 ? 0 : -0.5;
    trial_prepare(self, target_device(), brim_stream_default(target_device()));
}

static brim_status plan_with(const trial *self, const char *forced, brim_tuning tuning,
                             brim_plan **plan) {
    brim_operand a = trial_view(self, TRIAL_A), b = trial_view(self, TRIAL_B),
                 d = trial_view(self, TRIAL_D);
    brim_plan_options options = {.size = sizeof options,
                                 .device = target_device(),
                                 .tuning = tuning,
                                 .strategy = forced,
                                 .memory_limit = self->memory_limit};
    return brim_plan_contraction(&a, self->operands[TRIAL_B].present ? &b : NULL, NULL, &d,
                                 &options, plan);
}

static void run_and_verify(trial *self, brim_plan *plan) {
    trial_reset(self);
    brim_status status = trial_run(self, plan);
    const char *wrong = status == BRIM_OK ? trial_verify(self) : brim_last_error();
    if (wrong)
        trial_fail(self, plan, wrong);
}

static bool is_specialized(const trial *self, brim_plan *plan) {
    const brim_data inputs[] = {trial_data(self, TRIAL_A), trial_data(self, TRIAL_B)};
    brim_run_options options = trial_run_options(self);
    char *explanation;
    CHECK_OK(brim_plan_explain(plan, inputs, trial_data(self, TRIAL_D), &options, &explanation));
    bool found = strstr(explanation, "specialized");
    free(explanation);
    return found;
}

static void specializing_keeps_the_bits(void) {
    static const struct {
        const char *equation, *strategy;
        brim_type type;
        int64_t extents[5];
    } cases[] = {{"abcd->dbac", "elementwise", BRIM_F16, {9, 14, 11, 23}},
                 {"akb,kb->ba", "elementwise", BRIM_C128, {7, 301, 5}},
                 {"akb,bc->ca", "presum", BRIM_F32, {7, 9001, 5, 3}},
                 {"akbl,lck->bca", "mma", BRIM_F64, {13, 9, 6, 31, 10}},
                 {"akbl,lck->cab", "mma", BRIM_BF16, {13, 10, 6, 7, 19}},
                 {"akbl,lck->bca", "mma-ws", BRIM_F32, {21, 9, 6, 31, 18}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        trial drawn;
        brim_plan *general, *special;
        prepare(&drawn, cases[i].equation, cases[i].type, cases[i].extents);
        CHECK_OK(plan_with(&drawn, cases[i].strategy, BRIM_TUNING_NONE, &general));
        CHECK_OK(plan_with(&drawn, cases[i].strategy, BRIM_TUNING_SPECIALIZE, &special));
        run_and_verify(&drawn, general);
        size_t bytes = drawn.operands[TRIAL_D].bytes;
        char *expected = malloc(bytes);
        CHECK(expected);
        memcpy(expected, drawn.result, bytes);
        run_and_verify(&drawn, special);
        CHECK(memcmp(expected, drawn.result, bytes) == 0);
        CHECK(is_specialized(&drawn, special) && !is_specialized(&drawn, general));
        free(expected);
        brim_plan_destroy(general);
        brim_plan_destroy(special);
        trial_release(&drawn);
    }
}

static void a_plan_that_has_run_long_compiles_nothing(void) {
    trial drawn;
    brim_plan *plan;
    prepare(&drawn, "abcd->dbac", BRIM_F16, (const int64_t[]){9, 14, 11, 23});
    CHECK_OK(plan_with(&drawn, "elementwise", BRIM_TUNING_NONE, &plan));
    run_and_verify(&drawn, plan);
    contraction_instance *instance = (contraction_instance *)plan->usual->instances[0];
    instance->base.seconds = instance->direct.solution->seconds = 3600;
    for (int run = 0; run < 3; run++)
        run_and_verify(&drawn, plan);
    CHECK(!is_specialized(&drawn, plan));
    brim_plan_destroy(plan);
    trial_release(&drawn);
}

/* f64 adds into D, which the timed runs must therefore leave alone. */
static void measuring_gives_the_right_result(void) {
    for (brim_type type = BRIM_F32; type <= BRIM_F64; type++) {
        trial drawn;
        brim_plan *plan;
        prepare(&drawn, "akb,ck->bca", type, (const int64_t[]){5, 40, 6, 7});
        CHECK_OK(plan_with(&drawn, NULL, BRIM_TUNING_MEASURE, &plan));
        run_and_verify(&drawn, plan);
        run_and_verify(&drawn, plan);
        CHECK(plan->usual->instances[0]->next == NULL);
        brim_plan_destroy(plan);
        trial_release(&drawn);
    }
}

static void measuring_keeps_to_the_memory_limit(void) {
    trial drawn;
    brim_plan *plan;
    prepare(&drawn, "akb,ck->bca", BRIM_F64, (const int64_t[]){5, 40, 6, 7});
    drawn.memory_limit = 1000;
    CHECK_OK(plan_with(&drawn, NULL, BRIM_TUNING_MEASURE, &plan));
    CHECK_ERROR(trial_run(&drawn, plan), BRIM_ERROR_OUT_OF_MEMORY, "leaves 1000 bytes",
                "needs 1712");
    brim_plan_destroy(plan);
    trial_release(&drawn);
}

static void an_unknown_tuning_is_refused(void) {
    trial drawn;
    brim_plan *plan;
    trial_from_equation("ab->ba", BRIM_F32, (const int64_t[]){2, 3}, &drawn);
    CHECK_ERROR(plan_with(&drawn, NULL, (brim_tuning)3, &plan), BRIM_ERROR_ARGUMENT, "tuning is 3");
}

TEST_MAIN(TEST_CASE(specializing_keeps_the_bits),
          TEST_CASE(a_plan_that_has_run_long_compiles_nothing),
          TEST_CASE(measuring_gives_the_right_result),
          TEST_CASE(measuring_keeps_to_the_memory_limit), TEST_CASE(an_unknown_tuning_is_refused))
