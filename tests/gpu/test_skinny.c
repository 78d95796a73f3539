/* The skinny kernels, on random contractions with random held modes. */
#include "base/integer.h"
#include "contract/gpu/skinny/skinny.h"
#include "contract/target.h"
#include "gpu/choices.h"
#include "tensor/type.h"

#include <stdatomic.h>
#include <stdio.h>

enum { TYPES = BRIM_C128 - BRIM_F16 + 1 };

/* How many of the choices that ran had each thing that is easy to get wrong. */
static struct { atomic_int choices, short_tiles, several_held, adjacent, apart; } seen;

typedef struct wanted {
    brim_type type;
    const skinny_kernel *kernel;
    bool short_rows;
} wanted;

/* Whether a tile's rows could span two modes, which is rare. */
static bool has_short_rows(const skinny_problem *oriented, const skinny_kernel *kernel) {
    return oriented->side_rank[0] == 2 &&
           2 * oriented->problem.modes[oriented->side_modes[0][0]].extent <= kernel->lines[0];
}

static bool suits(const problem *p, const void *kernel) {
    skinny_problem oriented;
    problem aligned = *p;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        aligned.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
    int64_t shift[OPERAND_COUNT];
    problem_normalize(&aligned, shift);
    const wanted *want = kernel;
    return p->type[OPERAND_D] == want->type && problem_elements(p, OPERAND_D) > SKINNY_THREADS &&
           skinny_problem_init(&oriented, target_device(), &aligned, false) &&
           (!want->short_rows || has_short_rows(&oriented, want->kernel));
}

static void offer(test_random *random, const problem *p, const void *kernel, solution **offered) {
    const int *lines = ((const wanted *)kernel)->kernel->lines;
    skinny_choice choice = {.swap = test_random_chance(random, 0.5), .lines = {lines[0], lines[1]}};
    skinny_problem oriented;
    skinny_geometry geometry;
    if (!skinny_problem_init(&oriented, target_device(), p, choice.swap))
        return;
    for (int side = 0; side < 2; side++)
        choice.first_held[side] =
            (int)test_random_between(random, 0, max_i64(0, oriented.side_rank[side] - 1));
    CHECK(skinny_geometry_init(&oriented, &choice, &geometry));

    seen.choices++;
    for (int side = 0; side < 2; side++) {
        int mode = geometry.cut_mode[side];
        if (mode < 0)
            continue;
        const skinny_division *cut = &geometry.modes[mode];
        seen.short_tiles += (int64_t)cut->digits * cut->lines > p->modes[mode].extent;
        seen.several_held += geometry.lines[side] > cut->lines;
        seen.adjacent += cut->digits > 1 && cut->digit_step > 1;
        seen.apart += cut->line_step > 1;
    }
    CHECK_OK(skinny_offer(target_device(), p, &choice, offered));
}

/* On the simulator, where a compile is dear, the types take turns. */
static void check_part(int number) {
    bool simulated = target_is("sim");
    int type = simulated ? number % TYPES : number / skinny_kernel_count;
    wanted want = {BRIM_F16 + type, &skinny_kernels[number % skinny_kernel_count], false};
    if (type_size(want.type) > want.kernel->largest_size)
        want.type = BRIM_F32;
    const choice_source source = {
        suits, offer, &want, {simulated ? 2e5 : 2e6, simulated ? 3e4 : 3e5, 0, 1}, .trials = 8};
    check_choices(number, &source);
    want.short_rows = want.kernel->lines[0] >= 8;
    if (want.short_rows)
        check_choices(number, &source);
}

static void the_kernels_are_right_for_any_tile(void) {
    check_in_parallel(skinny_kernel_count * (target_is("sim") ? 1 : TYPES), check_part);
    printf("  %d choices: %d sides with short tiles, %d that hold several modes, %d with adjacent "
           "lines and %d with lines apart\n",
           seen.choices, seen.short_tiles, seen.several_held, seen.adjacent, seen.apart);
    CHECK(seen.short_tiles && seen.several_held && seen.adjacent && seen.apart);
}

TEST_MAIN(TEST_CASE(the_kernels_are_right_for_any_tile))
