/* What the passes make of a program, and what the planner remembers. */
#include "program/nodes/contraction.h"
#include "program/plan.h"
#include "support/check.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static brim_status plan_squares(const char *equation, int count, int output_rank, int64_t side,
                                brim_plan_options options, brim_plan **plan) {
    brim_layout inputs[8], output = {BRIM_F64, output_rank, (int64_t[]){side, side}, NULL};
    for (int i = 0; i < count; i++)
        inputs[i] = (brim_layout){BRIM_F64, 2, output.extents, NULL};
    options.size = sizeof options;
    CHECK_OK(brim_device_get(NULL, "cpu", &options.device));
    return brim_plan_einsum(equation, count, inputs, &output, &options, plan);
}

static void check_printed(const program *whole, const char *expected) {
    text out = {0};
    program_print(whole, &out);
    if (out.failed || strcmp(out.characters, expected) != 0)
        FAIL("the program is\n%sand not\n%s", out.characters, expected);
    free(out.characters);
}

static void one_contraction_is_one_node(void) {
    brim_plan *plan;
    CHECK_OK(plan_squares("ii,ij->j", 2, 1, 3, (brim_plan_options){0}, &plan));
    check_printed(&plan->usual->program,
                  "  %0: f64[i0=3*4], input 0\n"
                  "  %1: f64[i0=3*3, i1=3*1], input 1\n"
                  "  %2: f64[i1=3*1], the output\n"
                  "  %3: f64[i1=3*1], the addend\n"
                  "  node 0: %2 = alpha * contraction(%0, %1) + beta * %3\n");
    brim_plan_destroy(plan);
}

/* The temporary's summed modes follow the third input, which has i0 innermost. */
static void a_cut_sum_gets_an_accumulator_and_an_epilogue(void) {
    brim_plan *plan;
    brim_plan_options options = {.memory_limit = sizeof(double[16]), .order = (int[]){0, 1, 3, 2}};
    CHECK_OK(plan_squares("ij,jk,ki->", 3, 0, 5, options, &plan));
    check_printed(&plan->usual->program,
                  "  %0: f64[i0=3*5, i1=5*1], input 0\n"
                  "  %1: f64[i1=5*5, i2=5*1], input 1\n"
                  "  %2: f64[i2=5*5, i0=3*1], input 2\n"
                  "  %3: f64[], the output\n"
                  "  %4: f64[], the addend\n"
                  "  %5: f64[i0=3*1, i2=5*3], temporary of 120 bytes, live in nodes 0 to 1\n"
                  "  %6: f64[], temporary of 8 bytes, live in nodes 0 to 2\n"
                  "  cut i0: 2 parts of 3, the last of 2\n"
                  "  node 0: %5 = contraction(%0, %1)\n"
                  "  node 1: %6 += contraction(%5, %2), from zero every 2 slices\n"
                  "  node 2: %3 = alpha * contraction(%6) + beta * %4, every 2 slices\n");
    CHECK_EQUAL(plan->source.loop_count, 0);
    brim_plan_destroy(plan);
}

/* Each of the six labels has to be cut, and 3 has no equal parts but single indices. */
static void few_cuts_have_a_short_part(void) {
    brim_layout cube = {BRIM_F64, 3, (int64_t[]){3, 3, 3}, NULL}, scalar = {.type = BRIM_F64};
    brim_layout whole = {BRIM_F64, 6, (int64_t[]){3, 3, 3, 3, 3, 3}, NULL};
    for (size_t limit = 24; limit < sizeof(double[729]); limit += 8) {
        brim_plan_options options = {sizeof options, .memory_limit = limit,
                                     .order = (int[]){0, 1, 3, 2}};
        brim_plan *plan;
        CHECK_OK(brim_plan_einsum("abc,def,abcdef->", 3, (brim_layout[]){cube, cube, whole},
                                  &scalar, &options, &plan));
        const program *sliced = &plan->usual->program;
        CHECK(sliced->peak_bytes <= limit &&
              __builtin_popcountll(network_loop(sliced)->short_cuts) <= 4);
        brim_plan_destroy(plan);
    }
}

/* Only the whole of a summed label saves its accumulator, which a search by halves would miss. */
static void no_cut_is_kept_that_could_go(void) {
    for (int trial = 0; trial < 400; trial++) {
        test_random random = test_random_start(trial);
        int64_t n[8];
        for (int i = 0; i < 8; i++)
            n[i] = test_random_between(&random, 2, 40);
        brim_layout inputs[] = {{BRIM_F32, 3, (int64_t[]){n[0], n[4], n[5]}, NULL},
                                {BRIM_F32, 3, (int64_t[]){n[3], n[4], n[6]}, NULL},
                                {BRIM_F32, 4, (int64_t[]){n[1], n[5], n[0], n[4]}, NULL},
                                {BRIM_F32, 2, (int64_t[]){n[2], n[1]}, NULL}};
        brim_layout output = {BRIM_F32, 3, (int64_t[]){n[2], n[3], n[6]}, NULL};
        size_t limit = (size_t)256 << test_random_between(&random, 0, 8);
        brim_plan *plan;
        CHECK_OK(brim_plan_einsum(
            "aef,deg,bfae,cb->cdg", 4, inputs, &output,
            &(brim_plan_options){sizeof(brim_plan_options), .memory_limit = limit}, &plan));
        const program *sliced = &plan->usual->program;
        CHECK(sliced->peak_bytes <= limit);
        /* Widening one cut can free memory for another, so only an ample margin is a fault. */
        int removable = 0;
        for (int i = 0; i < network_loop(sliced)->cut_count; i++) {
            program wider;
            CHECK_OK(program_copy(&plan->source, &wider));
            for (int other = 0; other < network_loop(sliced)->cut_count; other++) {
                int label = sliced->loops->cuts[other].label;
                wider.labels[label].width =
                    other == i ? wider.labels[label].extent : sliced->labels[label].width;
            }
            CHECK_OK(program_add_loop(&wider, 0, wider.node_count));
            for (int other = 0; other < network_loop(sliced)->cut_count; other++)
                if (other != i && !(sliced->nodes[sliced->node_count - 1].cuts >> other & 1))
                    wider.loops->block_slices *= sliced->loops->cuts[other].parts;
            pass_context context = {.limit = SIZE_MAX};
            CHECK_OK(pass_accumulate(&wider, &context));
            CHECK_OK(pass_lay_out(&wider, &context));
            CHECK_OK(pass_find_lifetimes(&wider, &context));
            removable += wider.peak_bytes <= temporaries_share(limit) / 2;
            program_release(&wider);
        }
        CHECK_EQUAL(removable, 0);
        brim_plan_destroy(plan);
    }
}

static void a_diagonal_counts_its_label_once(void) {
    int64_t extents[] = {3000000, 3000000, 3000000};
    brim_layout cube = {BRIM_F64, 3, extents, (int64_t[]){1, 0, 0}},
                vector = {BRIM_F64, 1, extents, NULL};
    brim_plan *plan;
    CHECK_OK(brim_plan_einsum("iii->i", 1, &cube, &vector, NULL, &plan));
    brim_plan_destroy(plan);
}

/* The temporary varies along k although no input does, so the last step would sum in place. */
static void a_network_that_sums_a_constant_label_is_not_run_in_place(void) {
    double x[3] = {1, 2, 3}, y[3] = {1, 1, 1};
    brim_layout repeated = {BRIM_F64, 2, (int64_t[]){3, 5}, (int64_t[]){1, 0}};
    brim_tensor inputs[] = {
        {repeated, {.pointer = x}}, {repeated, {.pointer = y}}, {repeated, {.pointer = y}}};
    brim_tensor output = {{BRIM_F64, 1, repeated.extents, NULL}, {.pointer = x}};
    CHECK_ERROR(brim_einsum("ik,ik,ik->i", 3, inputs, &output, NULL, NULL), BRIM_ERROR_OVERLAP,
                "input 0");
    CHECK_OK(brim_einsum("ik,ik->i", 2, inputs, &output, NULL, NULL));
    CHECK(x[0] == 5 && x[1] == 10 && x[2] == 15);
}

static void a_stand_in_is_sliced_to_the_limit_too(void) {
    brim_plan *plan;
    variant *guarded;
    for (size_t limit = 256; limit < 1 << 16; limit *= 2) {
        CHECK_OK(plan_squares("ij,jk,kl->il", 3, 2, 50, (brim_plan_options){.memory_limit = limit},
                              &plan));
        CHECK_OK(plan_variant(plan, (situation){limit, .stand_in = STAND_IN_ON_DEVICE}, NULL, NULL,
                              &guarded));
        CHECK(guarded->program.stand_in != NONE && guarded->program.peak_bytes <= limit);
        brim_plan_destroy(plan);
    }
}

static void the_setting_prints_every_pass(void) {
    char printed[4096] = {0};
    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    brim_plan *plan;
    CHECK(log && saved >= 0 && dup2(fileno(log), STDERR_FILENO) >= 0);
    brim_status quiet = plan_squares("ij->ji", 1, 2, 2, (brim_plan_options){0}, &plan);
    off_t quiet_bytes = lseek(STDERR_FILENO, 0, SEEK_CUR);
    brim_plan_destroy(plan);
    setenv("BRIM_PRINT_PASSES", "1", 1);
    brim_status asked = plan_squares("ij->ji", 1, 2, 2, (brim_plan_options){0}, &plan);
    CHECK(dup2(saved, STDERR_FILENO) >= 0 && close(saved) == 0);
    CHECK(quiet == BRIM_OK && quiet_bytes == 0 && asked == BRIM_OK);
    CHECK(pread(fileno(log), printed, sizeof printed - 1, 0) > 0 && fclose(log) == 0);
    CHECK(strstr(printed, "after lowering:\n  %0: ") && strstr(printed, "after lay_out:\n  %0: "));
    brim_plan_destroy(plan);
    setenv("BRIM_PRINT_PASSES", "yes", 1);
    CHECK_ERROR(plan_squares("ij->ji", 1, 2, 2, (brim_plan_options){0}, &plan), BRIM_ERROR_ARGUMENT,
                "BRIM_PRINT_PASSES", "0 or 1");
    unsetenv("BRIM_PRINT_PASSES");
}

static const solution *solution_of(const brim_plan *plan, int number) {
    return ((const contraction_instance *)plan->usual->instances[number])->direct.solution;
}

static void equal_steps_share_one_solution(void) {
    enum { SIDE = 24 };
    _Alignas(64) static double matrix[SIDE * SIDE], product[SIDE * SIDE];
    brim_plan *plan;
    brim_plan_options options = {.order = (int[]){0, 1, 6, 2, 7, 3, 8, 4, 9, 5}};
    CHECK_OK(plan_squares("ab,bc,cd,de,ef,fg->ag", 6, 2, SIDE, options, &plan));
    brim_data each = {.pointer = matrix}, inputs[] = {each, each, each, each, each, each};
    CHECK_OK(brim_plan_run(plan, inputs, (brim_data){.pointer = product}, NULL));
    CHECK(solution_of(plan, 1) == solution_of(plan, 2) &&
          solution_of(plan, 2) == solution_of(plan, 3));
    brim_plan_destroy(plan);
}

#define CHECK_IS_IN_KEY(change)                                                                    \
    do {                                                                                           \
        planned first, again;                                                                      \
        size_t known = memory.answer_count;                                                        \
        change;                                                                                    \
        CHECK_OK(planner_solve(&request, &p, &first));                                             \
        CHECK(memory.answer_count > known);                                                        \
        known = memory.answer_count;                                                               \
        CHECK_OK(planner_solve(&request, &p, &again));                                             \
        CHECK(memory.answer_count == known && again.solution == first.solution);                   \
        planned_destroy(&first);                                                                   \
        planned_destroy(&again);                                                                   \
    } while (0)

static void an_answer_serves_only_its_own_question(void) {
    brim_plan *plan;
    node_problem lowered;
    CHECK_OK(plan_squares("ij,ij->ij", 2, 2, 8, (brim_plan_options){0}, &plan));
    CHECK_OK(contraction_problem(&plan->source, plan->source.nodes, 0, &lowered));
    problem p = lowered.problem;
    planner memory = {0};
    planning request = planning_on(&memory, plan->device);
    CHECK_IS_IN_KEY((void)0);
    CHECK_IS_IN_KEY(p.compute = BRIM_C128);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        CHECK_IS_IN_KEY(p.type[operand] = BRIM_C128);
        CHECK_IS_IN_KEY(p.alignment[operand] = 16);
        CHECK_IS_IN_KEY(p.modes[0].stride[operand] = 9);
    }
    for (int operand = 0; operand < OPERAND_D; operand++)
        CHECK_IS_IN_KEY(p.conjugate[operand] = true);
    CHECK_IS_IN_KEY(p.modes[1].extent = 7);
    CHECK_IS_IN_KEY(p.allow_tf32 = true);
    CHECK_IS_IN_KEY(p.allow_split = true);
    CHECK_IS_IN_KEY(p.adds_outside = true);
    CHECK_IS_IN_KEY(p.addend = ADDEND_IN_PLACE);
    CHECK_IS_IN_KEY(p.input_is_output = true);
    CHECK_IS_IN_KEY(request.scratch_limit = 1000);
    CHECK_IS_IN_KEY(request.attempt = 1);
    CHECK_IS_IN_KEY(request.forced = "plain");
    CHECK_IS_IN_KEY(request.seconds_to_beat = 1e-12);
    planned none;
    CHECK_OK(planner_solve(&request, &p, &none));
    CHECK(none.solution == NULL);
    planner_release(&memory);
    brim_plan_destroy(plan);
}

TEST_MAIN(TEST_CASE(one_contraction_is_one_node),
          TEST_CASE(a_cut_sum_gets_an_accumulator_and_an_epilogue),
          TEST_CASE(few_cuts_have_a_short_part), TEST_CASE(no_cut_is_kept_that_could_go),
          TEST_CASE(a_diagonal_counts_its_label_once),
          TEST_CASE(a_network_that_sums_a_constant_label_is_not_run_in_place),
          TEST_CASE(a_stand_in_is_sliced_to_the_limit_too),
          TEST_CASE(the_setting_prints_every_pass), TEST_CASE(equal_steps_share_one_solution),
          TEST_CASE(an_answer_serves_only_its_own_question))
