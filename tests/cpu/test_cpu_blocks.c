/* The blocked strategies on each instruction set and several numbers of threads. The cache is made
 * to look tiny, so that small trials have many blocks, ragged edges, split sums and streamed
 * outputs. BRIM_TEST_SCALE=10 runs ten times the trials. */
#include "base/integer.h"
#include "base/workers.h"
#include "contract/cpu/cpu.h"
#include "contract/cpu/machine.h"
#include "contract/trial.h"
#include "cpu/child.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 120 };

static const char *const strategies[] = {"outer", "elementwise", "dot", "tiny"};

/* Phrases of the plans' descriptions, each of which some trial must meet. */
static const char *const features[] = {"packs A", "packs B",   "packs D",       "keeps A",
                                       "keeps B", "keeps D",   "streams D",     "follows D",
                                       "spreads", "reloads D", "splits the sum"};
static int times_met[COUNT_OF(features)];

static void pretend_cache(int64_t bytes) {
    const machine *found;
    CHECK_OK(machine_get(&found));
    ((machine *)found)->cache_bytes = bytes;
}

static void pretend_costs(const blocking_weights *weights) {
    static blocking_weights kept;
    const machine *found;
    CHECK_OK(machine_get(&found));
    kept = *weights;
    ((machine *)found)->weights = &kept;
}

/* A wrong cost model leads to blockings that the fitted one seldom picks. */
static void pretend_random_costs(test_random *random, int doublings) {
    union {
        blocking_weights named;
        double values[sizeof(blocking_weights) / sizeof(double)];
    } wrong = {fitted_blocking_weights};
    for (int i = 0; i < COUNT_OF(wrong.values); i++)
        wrong.values[i] *= exp2((double)test_random_between(random, -doublings, doublings));
    pretend_costs(&wrong.named);
}

static void run_and_verify(trial *self, brim_plan *plan) {
    trial_reset(self);
    const char *fault = trial_run(self, plan) == BRIM_OK ? trial_verify(self) : brim_last_error();
    if (fault)
        trial_fail(self, plan, fault);
}

static brim_device *cpu_device(void) {
    brim_device *cpu;
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    return cpu;
}

static void check_with_each_strategy(trial *self) {
    trial_prepare(self, NULL, NULL);
    for (int i = 0; i < COUNT_OF(strategies); i++) {
        brim_plan *plan;
        char *explanation = NULL;
        CHECK_OK(trial_plan(self, cpu_device(), strategies[i], &plan));
        brim_run_options options = trial_run_options(self);
        brim_status status = brim_plan_explain(plan, NULL, (brim_data){0}, &options, &explanation);
        if (status != BRIM_ERROR_UNSUPPORTED) {
            CHECK_OK(status);
            for (int j = 0; j < COUNT_OF(features); j++)
                times_met[j] += strstr(explanation, features[j]) != NULL;
            run_and_verify(self, plan);
        }
        free(explanation);
        brim_plan_destroy(plan);
    }
    trial_release(self);
}

/* Dense and aligned, with rows of whole cache lines, which random trials seldom are. */
static void check_aligned_shapes(test_random *random) {
    static const char *const equations[] = {"ik,kj->ij",  "ijk,ijk->ik", "kij,lk->lij",
                                            "ij,kj->ikj", "ijk->kji",    "ikl,lkj->ij"};
    for (int i = 0; i < COUNT_OF(equations); i++) {
        for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
            int64_t extents[4];
            for (int label = 0; label < 4; label++)
                extents[label] = 16 * test_random_between(random, 1, 2);
            trial dense;
            trial_from_equation(equations[i], type, extents, &dense);
            if (test_random_chance(random, 0.3))
                dense.operands[TRIAL_D].misalignment = 16;
            pretend_cache(256 << test_random_between(random, 0, 4));
            check_with_each_strategy(&dense);
        }
    }
}

/* Outer products whose rows in D are shorter than those of the inputs, and no whole vectors. */
static void check_ragged_shapes(test_random *random) {
    for (brim_type type = BRIM_F32; type <= BRIM_C128; type++) {
        int64_t extents[] = {5, 2 * test_random_between(random, 4, 12) + 1, 3,
                             2 * test_random_between(random, 3, 15) + 1};
        trial dense;
        trial_from_equation("ia,jb->ijab", type, extents, &dense);
        pretend_cache(1 << 20);
        check_with_each_strategy(&dense);
    }
}

/* A large matrix, contiguous along the sum, times a narrow one. */
static void check_skinny_shapes(test_random *random) {
    for (brim_type type = BRIM_F32; type <= BRIM_C128; type++) {
        int64_t extents[] = {test_random_between(random, 700, 900),
                             test_random_between(random, 70, 90), type == BRIM_C128 ? 4 : 8};
        trial dense;
        trial_from_equation("ik,kj->ij", type, extents, &dense);
        pretend_cache(1 << 18);
        check_with_each_strategy(&dense);
    }
}

/* Inputs that are costly to pack, so that one is kept while D's short rows come and go. */
static void check_short_rows(test_random *random) {
    blocking_weights costs = fitted_blocking_weights;
    costs.copy_by_units = costs.spilled_adding = 1000;
    pretend_costs(&costs);
    for (int i = 0; i < 8; i++) {
        int64_t extents[] = {test_random_between(random, 30, 40),
                             test_random_between(random, 60, 70), 3,
                             test_random_between(random, 90, 110)};
        trial spaced;
        trial_from_equation("bka,jk->bja", BRIM_F32 + i / 2, extents, &spaced);
        for (trial_operand *input = spaced.operands; input <= spaced.operands + TRIAL_B; input++) {
            input->row_major = false;
            for (int mode = 0; mode < input->rank; mode++)
                input->strides[mode] *= 2;
        }
        spaced.beta.real = i % 2 * 0.5;
        pretend_cache(1024);
        check_with_each_strategy(&spaced);
    }
    pretend_costs(&fitted_blocking_weights);
}

/* Between short records and long rows, both ways. */
static void check_records(test_random *random) {
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
        for (int i = 0; i < 8; i++) {
            int64_t extents[2];
            extents[i % 2] = 2 + i / 2;
            extents[1 - i % 2] = test_random_between(random, 300, 400);
            trial dense;
            trial_from_equation("ij->ji", type, extents, &dense);
            pretend_cache(1 << 20);
            check_with_each_strategy(&dense);
        }
    }
}

static uint64_t first_trial;

static void check_trials(void) {
    printf("  %s on %d threads\n", cpu_instruction_set(), workers_count());
    const char *wanted = getenv("BRIM_CPU_ISA");
    CHECK(wanted != NULL);
    if (strcmp(cpu_instruction_set(), wanted) != 0) {
        printf("  skipped: this processor lacks %s\n", wanted);
        return;
    }
    const char *scale = getenv("BRIM_TEST_SCALE");
    int count = (int)(TRIALS * (scale ? strtod(scale, NULL) : 1));
    test_random random = test_random_start(first_trial);
    for (int i = 0; i < count; i++) {
        trial drawn;
        trial_draw(first_trial + i, &(trial_limits){1e6, 6e4, 0.25, 0}, &drawn);
        pretend_cache(1024 << test_random_between(&random, 0, 8));
        pretend_random_costs(&random, i % 4);
        check_with_each_strategy(&drawn);
    }
    pretend_costs(&fitted_blocking_weights);
    check_aligned_shapes(&random);
    check_ragged_shapes(&random);
    check_short_rows(&random);
    check_records(&random);
    check_skinny_shapes(&random);
    for (int j = 0; j < COUNT_OF(features); j++)
        if (times_met[j] == 0)
            FAIL("no plan said \"%s\"", features[j]);
}

static void every_instruction_set_agrees_with_the_reference(void) {
    static const char *const sets[] = {"portable", "avx2", "avx512"}, *const threads[] = {"1", "3",
                                                                                          "8"};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        for (int j = 0; j < COUNT_OF(threads); j++) {
            first_trial += 1000000;
            in_child(check_trials,
                     SETTINGS("BRIM_CPU_ISA", sets[i], "BRIM_NUM_THREADS", threads[j]));
        }
    }
}

typedef struct rerun {
    trial *subject;
    brim_plan *plan;
} rerun;

static void *run_while_workers_are_taken(void *argument) {
    const rerun *again = argument;
    run_and_verify(again->subject, again->plan);
    return NULL;
}

static void hold_workers(const void *shared, int64_t task, void *scratch) {
    (void)scratch;
    if (task > 0)
        return;
    pthread_t caller;
    CHECK_EQUAL(pthread_create(&caller, NULL, run_while_workers_are_taken, (void *)shared), 0);
    CHECK_EQUAL(pthread_join(caller, NULL), 0);
}

static void compare_bits_alone_and_shared(void) {
    trial subject;
    trial_from_equation("ik,jk->ij", BRIM_F32, (const int64_t[]){5, 200003, 3}, &subject);
    trial_prepare(&subject, NULL, NULL);
    rerun again = {&subject, NULL};
    CHECK_OK(trial_plan(&subject, cpu_device(), NULL, &again.plan));
    char *explanation;
    CHECK_OK(brim_plan_explain(again.plan, NULL, (brim_data){0}, NULL, &explanation));
    CHECK(strstr(explanation, "splits the sum") != NULL);
    run_and_verify(&subject, again.plan);
    size_t bytes = subject.operands[TRIAL_D].bytes;
    char *shared = malloc(bytes);
    CHECK(shared != NULL);
    memcpy(shared, subject.result, bytes);
    CHECK_OK(workers_run(&(workers_job){hold_workers, &again, 2, 0, 2, NULL}));
    CHECK(memcmp(shared, subject.result, bytes) == 0);
    free(shared);
    free(explanation);
    brim_plan_destroy(again.plan);
    trial_release(&subject);
}

static void a_caller_left_alone_gets_the_same_bits(void) {
    in_child(compare_bits_alone_and_shared, SETTINGS("BRIM_NUM_THREADS", "4"));
}

static void sum_many_tenths(void) {
    float tenth = 0.1f, sum = 0;
    brim_plan *plan;
    brim_plan_options options = {.size = sizeof options, .device = cpu_device()};
    /* A window that slides over a short array: a long sum in little memory. */
    const int64_t extents[] = {1 << 13, 1 << 14}, strides[] = {1, 1}, labels[] = {0, 1};
    brim_operand a = {{BRIM_F32, 2, extents, strides}, labels, false};
    brim_operand d = {.layout = {.type = BRIM_F32}};
    float *values = malloc((size_t)(extents[0] + extents[1]) * sizeof *values);
    CHECK(values != NULL);
    for (int64_t i = 0; i < extents[0] + extents[1]; i++)
        values[i] = tenth;
    CHECK_OK(brim_plan_contraction(&a, NULL, NULL, &d, &options, &plan));
    CHECK_OK(
        brim_plan_run(plan, &(brim_data){.pointer = values}, (brim_data){.pointer = &sum}, NULL));
    double error = fabs(sum / ((double)tenth * (double)(extents[0] * extents[1])) - 1);
    if (error > 1e-5)
        FAIL("the sum is off by %g of itself", error);
    brim_plan_destroy(plan);
    free(values);
}

static void a_long_f32_sum_stays_accurate(void) {
    in_child(sum_many_tenths, SETTINGS("BRIM_NUM_THREADS", "1"));
}

static void plan_with_a_bad_setting(void) {
    trial subject;
    trial_from_equation("ik,kj->ij", BRIM_F64, (const int64_t[]){3, 4, 5}, &subject);
    trial_prepare(&subject, NULL, NULL);
    brim_plan *plan;
    CHECK_OK(trial_plan(&subject, cpu_device(), NULL, &plan));
    CHECK_ERROR(trial_run(&subject, plan), BRIM_ERROR_ARGUMENT, "BRIM_CPU_ISA", "sse9", "avx2");
}

static void an_unknown_instruction_set_is_refused(void) {
    in_child(plan_with_a_bad_setting, SETTINGS("BRIM_CPU_ISA", "sse9"));
}

TEST_MAIN(TEST_CASE(every_instruction_set_agrees_with_the_reference),
          TEST_CASE(a_caller_left_alone_gets_the_same_bits),
          TEST_CASE(a_long_f32_sum_stays_accurate),
          TEST_CASE(an_unknown_instruction_set_is_refused))
