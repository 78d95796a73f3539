/* A GPU whose cuBLAS is missing. The linker sends the library's requests for it here. */
#include "base/error.h"
#include "contract/target.h"
#include "contract/trial.h"
#include "device/loader/platform.h"

#include <stdlib.h>
#include <string.h>

static int requests;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's name
__typeof__(platform_gemm) __wrap_platform_gemm;

brim_status __wrap_platform_gemm(platform *self, const cuda_gemm **gemm) {
    (void)self;
    *gemm = NULL;
    requests++;
    return fail(BRIM_ERROR_UNAVAILABLE, "the test has hidden it");
}
// NOLINTEND(bugprone-reserved-identifier)

static void heavy_products_are_planned_on_our_own_kernels(void) {
    brim_plan_options options = target_options(-1);
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
        brim_layout cube = DENSE(type, 64, 4096, 64), matrix = DENSE(type, 4096, 4096);
        brim_plan *plan;
        char *explanation;
        CHECK_OK(brim_plan_einsum("akb,bja->kj", 2, (brim_layout[]){cube, cube}, &matrix, &options,
                                  &plan));
        CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &explanation));
        CHECK(!strstr(explanation, "gemm") && !strstr(explanation, "strategy: plain"));
        free(explanation);
        brim_plan_destroy(plan);
    }
    CHECK(requests > 0);
}

static brim_status run_product(const char *forced, brim_tuning tuning) {
    trial drawn;
    trial_from_equation("ak,kb->ab", BRIM_F32, (const int64_t[]){9, 40, 7}, &drawn);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        drawn.operands[which].on_gpu = true;
    trial_prepare(&drawn, target_device(), brim_stream_default(target_device()));
    brim_operand a = trial_view(&drawn, TRIAL_A), b = trial_view(&drawn, TRIAL_B),
                 d = trial_view(&drawn, TRIAL_D);
    brim_plan_options options = target_options(-1);
    options.strategy = forced;
    options.tuning = tuning;
    brim_plan *plan;
    CHECK_OK(brim_plan_contraction(&a, &b, NULL, &d, &options, &plan));
    trial_reset(&drawn);
    brim_status status = trial_run(&drawn, plan);
    const char *wrong = status == BRIM_OK ? trial_verify(&drawn) : NULL;
    if (wrong)
        trial_fail(&drawn, plan, wrong);
    brim_plan_destroy(plan);
    trial_release(&drawn);
    return status;
}

static void measuring_passes_over_it(void) {
    CHECK_OK(run_product(NULL, BRIM_TUNING_MEASURE));
}

static void forcing_it_says_what_is_missing(void) {
    CHECK_ERROR(run_product("gemm", BRIM_TUNING_NONE), BRIM_ERROR_UNSUPPORTED, "needs cuBLAS",
                "the test has hidden it");
}

TEST_MAIN(TEST_CASE(heavy_products_are_planned_on_our_own_kernels),
          TEST_CASE(measuring_passes_over_it), TEST_CASE(forcing_it_says_what_is_missing))
