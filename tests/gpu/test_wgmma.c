/* The wgmma kernel, on random contractions that TMA can describe, with random tiles and stores. */
#include "base/integer.h"
#include "contract/gpu/wgmma/wgmma.h"
#include "contract/target.h"
#include "gpu/choices.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Each of these is a compile, so the simulator runs every width only for one type. */
static const struct wanted {
    brim_type type;
    int columns;
} KERNELS[] = {{BRIM_BF16, 64},  {BRIM_F16, 64},   {BRIM_F32, 64},  {BRIM_BF16, 256},
               {BRIM_BF16, 128}, {BRIM_BF16, 192}, {BRIM_F16, 128}, {BRIM_F16, 192},
               {BRIM_F16, 256},  {BRIM_F32, 128},  {BRIM_F32, 192}, {BRIM_F32, 256}};
enum { SIMULATED_KERNELS = 6 };

/* How many of the choices that ran had each thing that is easy to get wrong. */
static struct {
    atomic_int choices, laps, several_jobs, splits, strips, entries, outer_terms, outer_lines,
        shifted, transposed, dynamic;
    atomic_int orders[2][2], buffers[2], widths[9];
} seen;

/* Writes the labels of some roles in a random order, with one of the roles `last` at the end. */
static void draw_labels(test_random *random, const char *labels, const char *last, char *out) {
    int count = (int)strlen(labels);
    memcpy(out, labels, (size_t)count + 1);
    do
        test_random_shuffle(random, out);
    while (!strchr(last, out[count - 1]));
}

/* Rows start on 16 bytes, whatever their length. */
static void pad_rows(trial_operand *operand) {
    int64_t stride = 1;
    for (int mode = operand->rank - 1; mode >= 0; mode--) {
        operand->strides[mode] = stride;
        stride = round_up(stride * operand->extents[mode], 8);
    }
    operand->row_major = false;
}

/* The labels are m and n for rows, p and q for columns, k and l for terms, and b and c for the
 * batch. A label that is not wanted has extent 1. */
static void draw(uint64_t number, const choice_source *source, trial *out) {
    const struct wanted *want = source->kernel;
    test_random random = test_random_start(number);
    const bool is_tf32 = want->type == BRIM_F32;
    char a[8], b[8], d[8], equation[32];
    draw_labels(&random, "mnklbc", is_tf32 ? "k" : "mk", a);
    draw_labels(&random, "pqklbc", is_tf32 ? "k" : "pk", b);
    const bool has_many_entries = want->columns == 64 && test_random_chance(&random, 0.2);
    draw_labels(&random, "mnpqbc",
                has_many_entries                   ? "b"
                : test_random_chance(&random, 0.5) ? "p"
                                                   : "mnqb",
                d);
    snprintf(equation, sizeof equation, "%s,%s->%s", a, b, d);
    int64_t extent_of[128];
    for (double terms = INFINITY; terms > source->limits.terms;) {
        terms = 1;
        for (const char *label = "mpknqlbc"; *label; label++) {
            int most = *label == 'p' ? want->columns + 40 : strchr("mk", *label) ? 150 : 12;
            int64_t extent = between(&random, 2, most);
            if (*label == 'b' && has_many_entries)
                extent = 8 * (int64_t)between(&random, 1, 3);
            else if (most == 12 && test_random_chance(&random, 0.6))
                extent = 1;
            else if (test_random_chance(&random, 0.5))
                extent = round_up(extent, 2 << between(&random, 0, 2));
            terms *= (double)(extent_of[(int)*label] = extent);
        }
    }
    trial_from_labels(equation, want->type, extent_of, out);
    pad_rows(&out->operands[TRIAL_A]);
    pad_rows(&out->operands[TRIAL_B]);
    if (test_random_chance(&random, 0.2))
        pad_rows(&out->operands[TRIAL_D]);
    if (test_random_chance(&random, 0.2))
        out->operands[TRIAL_D].type = BRIM_F32;
    out->operands[TRIAL_C] = out->operands[TRIAL_D];
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        out->operands[which].on_gpu = true;
    out->number = number;
    out->precision = is_tf32 ? BRIM_PRECISION_TF32 : BRIM_PRECISION_DEFAULT;
    out->exact = test_random_chance(&random, 0.5);
    out->in_place = test_random_chance(&random, 0.5);
    out->alpha.real = test_random_chance(&random, 0.5) ? 1 : -0.5;
    out->beta.real = test_random_chance(&random, 0.7) ? 0 : 1.5;
}

static void draw_cut(test_random *random, const wgmma_side *side, int least, int most,
                     int *panel_lines, int *panels) {
    int slots = between(random, least, most);
    *panel_lines = side->along_lines ? 16 << between(random, 0, 2)
                                     : (int)ceil_div(slots, between(random, 1, 4));
    if (test_random_chance(random, 0.6))
        *panel_lines = (int)round_up(*panel_lines, 8);
    *panels = (int)max_i64(1, slots / round_up(*panel_lines, 8));
}

static void offer(test_random *random, const problem *p, const void *kernel, solution **offered) {
    const struct wanted *want = kernel;
    wgmma_choice choice = {
        .grouping = {test_random_chance(random, 0.3),
                     {test_random_chance(random, 0.3), test_random_chance(random, 0.3)}},
        .step_products = 1 << between(random, 0, 2),
        .buffers = between(random, 1, 2),
        .inner_batch = test_random_chance(random, 0.5),
        .evicts = test_random_chance(random, 0.5),
        .is_dynamic = test_random_chance(random, 0.5),
        .stores = (wgmma_stores)between(random, 0, WGMMA_STORES_COUNT - 1),
        .splits = test_random_chance(random, 0.7) ? 1 : between(random, 2, 3),
        .stages = between(random, 2, 4),
        .strip_width = between(random, 0, 2),
        .blocks = between(random, 0, 2)};
    wgmma_problem flat;
    wgmma_geometry g;
    if (!wgmma_problem_init(&flat, target_device(), p, choice.grouping))
        return;
    choice.entries = flat.has_entries ? between(random, 1, 5) : 1;
    if (flat.has_entries && p->modes[0].extent % 8 == 0)
        choice.entries = 8 * between(random, 1, 2);
    for (int side = 0; side < 2; side++)
        draw_cut(random, &flat.sides[side], side ? want->columns - 56 : 8,
                 side ? want->columns : WGMMA_MAX_ROWS, &choice.panel_lines[side],
                 &choice.panels[side]);
    if (!wgmma_geometry_init(&flat, &choice, &g) || g.columns != want->columns ||
        (target_is("sim") && g.jobs * g.k_steps_per_split * choice.entries > 48))
        return;

    seen.choices++;
    seen.laps += g.k_steps_per_split > g.stages;
    seen.several_jobs += g.jobs > 2 * (int64_t)g.blocks;
    seen.dynamic += choice.is_dynamic && g.jobs > (int64_t)RING_MAX_STAGES * g.blocks;
    seen.splits += g.splits > 1;
    seen.strips += g.strip_width < g.tiles[1];
    seen.entries += choice.entries > 1;
    seen.outer_terms += flat.outer_terms.count > 0;
    seen.outer_lines += flat.sides[0].outer.count + flat.sides[1].outer.count > 0;
    seen.orders[flat.sides[0].along_lines][flat.sides[1].along_lines]++;
    seen.transposed += g.transposes;
    seen.shifted += choice.stores == WGMMA_SHIFTED;
    seen.buffers[g.buffer.holds_sums]++;
    seen.widths[g.width]++;
    CHECK_OK(wgmma_offer(target_device(), p, &choice, offered));
}

static void check_kernel(int number) {
    bool simulated = target_is("sim");
    check_choices(number, &(choice_source){NULL,
                                           offer,
                                           &KERNELS[number],
                                           {.terms = simulated ? 1.5e6 : 2e7},
                                           !simulated                      ? 40
                                           : KERNELS[number].columns == 64 ? 30
                                                                           : 6,
                                           draw});
}

static void the_kernel_is_right_for_any_tile(void) {
    if (target_device()->properties.architecture != 90)
        test_skip("the wgmma kernel needs sm_90");
    check_in_parallel(target_is("sim") ? SIMULATED_KERNELS : COUNT_OF(KERNELS), check_kernel);
    printf(
        "  %d choices: %d that lap the ring, %d of several jobs, %d split, %d in strips, %d with "
        "entries, %d and %d with outer terms and lines, %d shifted; pieces of 1, 2, 4, 8: %d, %d, "
        "%d, %d\n",
        seen.choices, seen.laps, seen.several_jobs, seen.splits, seen.strips, seen.entries,
        seen.outer_terms, seen.outer_lines, seen.shifted, seen.widths[1], seen.widths[2],
        seen.widths[4], seen.widths[8]);
    CHECK(seen.laps && seen.several_jobs && seen.splits && seen.strips && seen.entries &&
          seen.outer_terms && seen.outer_lines && seen.shifted && seen.transposed && seen.dynamic);
    CHECK(seen.orders[0][0] && seen.orders[0][1] && seen.orders[1][0] && seen.orders[1][1]);
    CHECK(seen.buffers[0] && seen.buffers[1] && seen.widths[1] && seen.widths[4] && seen.widths[8]);
}

TEST_MAIN(TEST_CASE(the_kernel_is_right_for_any_tile))
