/* The copies that TTGT makes: matrices for cuBLAS, and small inputs in D's order. */
#include "contract/gpu/strategies.h"
#include "contract/planner.h"
#include "contract/target.h"
#include "contract/trial.h"
#include "device/device.h"
#include "gpu/choices.h"

#include <stdlib.h>
#include <string.h>

/* Temporaries then start as NaNs, in every type. */
static void spoil_the_pool(void) {
    enum { BLOCKS = 8, BYTES = 1 << 18 };
    static char ones[BYTES];
    memset(ones, 0xff, sizeof ones);
    brim_pool *pool = brim_device_pool(target_device());
    void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        CHECK_OK(brim_alloc(pool, BYTES, NULL, &blocks[i]));
        CHECK_OK(brim_copy(blocks[i], ones, BYTES, brim_stream_default(target_device())));
    }
    for (int i = 0; i < BLOCKS; i++)
        CHECK_OK(brim_free(pool, blocks[i], NULL));
}

/* With a very slow clock even a small product is heavy, so the planner gives it to cuBLAS. */
static void check_padded(const char *equation, brim_type type, const char *sizes) {
    device_properties *gpu = &target_device()->properties;
    const double clock_hz = gpu->clock_hz;
    gpu->clock_hz /= 1e6;
    trial drawn;
    brim_plan *plan;
    trial_from_equation(equation, type, (const int64_t[]){7, 5, 9, 7, 5, 7, 2}, &drawn);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        drawn.operands[which].on_gpu = true;
    trial_prepare(&drawn, target_device(), brim_stream_default(target_device()));
    CHECK_OK(trial_plan(&drawn, target_device(), "ttgt", &plan));
    spoil_the_pool();
    CHECK_OK(trial_run(&drawn, plan));
    const char *wrong = trial_verify(&drawn);
    char *explanation;
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
    if (wrong || !strstr(explanation, sizes))
        trial_fail(&drawn, plan, wrong ? wrong : "it is not padded as expected");
    free(explanation);
    brim_plan_destroy(plan);
    trial_release(&drawn);
    gpu->clock_hz = clock_hz;
}

static void ragged_rows_are_padded_with_zeros(void) {
    check_padded("akbl,clzdk->zbdac", BRIM_F16, "k=40");
}

static void the_matrices_suit_cublas_in_every_type(void) {
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++)
        check_padded("akbl,clzdk->zbdac", type, "ttgt [gemm");
}

static bool has_small_input(const problem *p, const void *kernel) {
    (void)kernel;
    return p->input_count == 2 && p->compute == BRIM_C64 &&
           4 * problem_elements(p, OPERAND_A) < problem_elements(p, OPERAND_D);
}

/* The attempt's number names the set of copies. They are dense, and count against a limit. */
static void offer_in_output_order(test_random *random, const problem *p, const void *kernel,
                                  solution **offer) {
    (void)random, (void)kernel;
    planning request = planning_on(NULL, target_device());
    request.forced = "ttgt";
    request.attempt = 8;
    CHECK_OK(ttgt_strategy.plan(&request, p, offer));
    if (!*offer)
        return;
    size_t dense_bytes = 0;
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        if (4 * problem_elements(p, input) < problem_elements(p, OPERAND_D))
            dense_bytes += (size_t)problem_elements(p, input) * brim_type_size(p->type[input]);
    CHECK((*offer)->scratch_bytes >= dense_bytes);
    solution *starved = NULL;
    request.scratch_limit = dense_bytes - 1;
    CHECK_OK(ttgt_strategy.plan(&request, p, &starved));
    CHECK(!starved);
}

static void small_inputs_take_the_order_of_the_output(void) {
    check_choices(0, &(choice_source){has_small_input, offer_in_output_order,
                                      .limits = {2e4, 5e3, 0, 1}, .trials = 12});
}

TEST_MAIN(TEST_CASE(ragged_rows_are_padded_with_zeros),
          TEST_CASE(the_matrices_suit_cublas_in_every_type),
          TEST_CASE(small_inputs_take_the_order_of_the_output))
