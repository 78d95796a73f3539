/* The GETT kernel, on random contractions with random tiles, orders and copies. */
#include "contract/gpu/gett/gett.h"
#include "contract/target.h"
#include "gpu/choices.h"

#include <stdatomic.h>
#include <stdio.h>

enum { TYPES = BRIM_C128 - BRIM_F32 + 1, SHAPES = 3 };

/* How many of the choices that ran had each thing that is easy to get wrong. */
static struct {
    atomic_int choices, laps, several_tables, several_jobs, rotated, splits, strips, inner_batches,
        factored, tails, remainders, several_remainders, vectors[PATTERN_COUNT];
} seen;

typedef struct wanted {
    brim_type type;
    enum { MANY_K_STEPS, MANY_TILES, INNER_BATCHES } shape;
} wanted;

static bool suits(const problem *p, const void *kernel) {
    const wanted *want = kernel;
    gett_problem flat;
    problem aligned = *p;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        aligned.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
    int64_t shift[OPERAND_COUNT];
    problem_normalize(&aligned, shift);
    if (p->compute != want->type ||
        !gett_problem_init(&flat, target_device(), &aligned, false, GETT_FAVOUR_NONE))
        return false;
    int rows = flat.extent[MODE_M], columns = flat.extent[MODE_N];
    return want->shape == MANY_K_STEPS
               ? flat.extent[MODE_K] > (want->type == BRIM_F64 ? 2 * GETT_TABLE_TERMS : 32) &&
                     rows * columns > 16
           : want->shape == MANY_TILES
               ? rows > 16 && columns > 16
               : flat.inner_batches > 1 && flat.extent[MODE_BATCH] <= 24 && rows > 4 && columns > 4;
}

static void offer(test_random *random, const problem *p, const void *kernel, solution **offered) {
    (void)kernel;
    gett_choice choice = {.swap = test_random_chance(random, 0.5),
                          .favoured = (int)test_random_between(random, 0, OPERAND_D),
                          .row_warps = 1 << test_random_between(random, 0, 3),
                          .stages = (int)test_random_between(random, 2, 4),
                          .splits = (int)test_random_between(random, 1, 3),
                          .strip_width = (int)test_random_between(random, 0, 3),
                          .blocks = (int)test_random_between(random, 0, 3)};
    choice.prefetches = test_random_chance(random, 0.5);
    choice.has_tail = test_random_chance(random, 0.5);
    if (choice.has_tail) {
        choice.splits = 1;
        choice.blocks = (int)test_random_between(random, 2, 7);
    }
    gett_problem flat;
    gett_geometry geometry;
    if (!gett_problem_init(&flat, target_device(), p, choice.swap, choice.favoured))
        return;
    for (int side = 0; side < 2; side++) {
        int most =
            gett_most_fragments(&flat, side) * (side ? 8 / choice.row_warps : choice.row_warps);
        choice.fragments[side] =
            (int)test_random_between(random, 1, test_random_chance(random, 0.3) ? 2 : most);
        choice.through_l1[side] = test_random_chance(random, 0.3);
        choice.pattern[side] = (gett_pattern)test_random_between(random, 0, PATTERN_COUNT - 1);
    }
    if (!gett_geometry_init(&flat, &choice, &geometry) || (target_is("sim") && geometry.jobs > 24))
        return;

    seen.choices++;
    seen.laps += geometry.terms_per_split > geometry.stages * GETT_K_STEP_TERMS;
    seen.several_tables += geometry.terms_per_split > GETT_TABLE_TERMS;
    seen.several_jobs += geometry.jobs > geometry.blocks;
    seen.rotated += geometry.rotation > 0;
    seen.splits += geometry.splits > 1;
    seen.tails += geometry.tail.jobs > 0 && geometry.jobs > geometry.blocks;
    seen.remainders += geometry.tail.remainders_per_block > 0;
    seen.several_remainders += geometry.tail.remainders_per_block > 1;
    seen.strips += geometry.strip_width < geometry.tiles[1];
    seen.inner_batches += flat.inner_batches > 1;
    seen.factored += flat.digit_count > p->mode_count;
    for (int side = 0; side < 2; side++)
        seen.vectors[choice.pattern[side]] += geometry.vector[side] > 1;
    CHECK_OK(gett_offer(target_device(), p, &choice, offered));
}

static void check_part(int number) {
    bool simulated = target_is("sim");
    const wanted want = {BRIM_F32 + number % TYPES, number / TYPES};
    check_choices(number, &(choice_source){suits,
                                           offer,
                                           &want,
                                           {simulated ? 2e5 : 6e6, simulated ? 3e4 : 6e5, 0, 1},
                                           .trials = simulated ? 4 : 16});
}

static void the_kernel_is_right_for_any_tile(void) {
    if (target_device()->properties.architecture != 90)
        test_skip("the GETT kernel needs sm_90");
    check_in_parallel(TYPES * SHAPES, check_part);
    printf(
        "  %d choices: %d that lap the ring, %d of several jobs, %d split, %d in strips, %d with "
        "inner batches, %d factored, %d and %d with vectors\n",
        seen.choices, seen.laps, seen.several_jobs, seen.splits, seen.strips, seen.inner_batches,
        seen.factored, seen.vectors[PATTERN_ALONG_TERMS], seen.vectors[PATTERN_ALONG_LINES]);
    CHECK(seen.tails && seen.remainders && seen.several_remainders);
    CHECK(seen.laps && seen.several_tables && seen.several_jobs && seen.rotated && seen.splits &&
          seen.strips && seen.inner_batches && seen.factored && seen.vectors[PATTERN_ALONG_TERMS] &&
          seen.vectors[PATTERN_ALONG_LINES]);
}

TEST_MAIN(TEST_CASE(the_kernel_is_right_for_any_tile))
