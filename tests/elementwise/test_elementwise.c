/* Element-wise passes on operands that are all on the device. */
#include "base/integer.h"
#include "contract/target.h"
#include "cpu/child.h"
#include "elements.h"
#include "elementwise/sample.h"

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

TEST_MAIN(TEST_CASE(random_passes_agree_with_the_reference),
          TEST_CASE(usual_shapes_agree_with_the_reference))
