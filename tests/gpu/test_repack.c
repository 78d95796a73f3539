/* The repack kernels, on random 16-bit contractions of any layout, with random boxes. */
#include "base/integer.h"
#include "contract/gpu/repack/repack.h"
#include "contract/planner.h"
#include "contract/target.h"
#include "gpu/choices.h"
#include "tensor/type.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Each of these is a compile, so the simulator runs only the first few. */
static const struct wanted {
    brim_type type;
    int least_columns, columns;
} KERNELS[] = {{BRIM_BF16, 1, 32},   {BRIM_F16, 193, 256},  {BRIM_F16, 33, 64},
               {BRIM_BF16, 65, 128}, {BRIM_BF16, 129, 192}, {BRIM_F16, 1, 32},
               {BRIM_BF16, 33, 64},  {BRIM_F16, 65, 128},   {BRIM_F16, 129, 192},
               {BRIM_BF16, 193, 256}};
enum { SIMULATED_KERNELS = 2 };

/* How many of the choices that ran had each thing that is easy to get wrong. */
static struct {
    atomic_int choices, laps, several_jobs, splits, entries, overlaps_terms, overlaps_in_place;
    atomic_int packs[2][2], holds[2], images[3], aligned, paired, dynamic;
} seen;

/* Leaves gaps after some of the modes. */
static void spread(test_random *random, trial_operand *operand) {
    int64_t stride = test_random_chance(random, 0.1) ? 2 : 1;
    for (int mode = operand->rank - 1; mode >= 0; mode--) {
        operand->strides[mode] = stride;
        stride = stride * operand->extents[mode] + between(random, 0, 3);
    }
    operand->row_major = false;
}

/* The labels are m and n for rows, p and q for columns, k and l for terms, and b and c for the
 * batch. A label that is not wanted has extent 1. */
static void draw(uint64_t number, const choice_source *source, trial *out) {
    const struct wanted *want = source->kernel;
    test_random random = test_random_start(number);
    char a[] = "mnklbc", b[] = "pqklbc", d[] = "mnpqbc", equation[32];
    test_random_shuffle(&random, a);
    test_random_shuffle(&random, b);
    test_random_shuffle(&random, d);
    snprintf(equation, sizeof equation, "%s,%s->%s", a, b, d);
    const int multiple = test_random_chance(&random, 0.25) ? 8 : 1;
    int64_t extent_of[128];
    for (double terms = INFINITY; terms > source->limits.terms;) {
        terms = 1;
        for (const char *label = "mpknqlbc"; *label; label++) {
            int most = *label == 'p' ? want->columns + 40 : strchr("mk", *label) ? 150 : 9;
            int64_t extent = round_up(between(&random, 2, most), multiple);
            if (most == 9 && test_random_chance(&random, 0.5))
                extent = 1;
            terms *= (double)(extent_of[(int)*label] = extent);
        }
    }
    trial_from_labels(equation, want->type, extent_of, out);
    if (test_random_chance(&random, 0.15))
        out->operands[TRIAL_D].type = BRIM_F32;
    for (int which = 0; which < TRIAL_OPERANDS; which++) {
        out->operands[which].on_gpu = true;
        if (multiple == 1 && test_random_chance(&random, 0.2))
            spread(&random, &out->operands[which]);
        if (multiple == 1)
            out->operands[which].misalignment =
                between(&random, 0, 63) * type_size(out->operands[which].type);
    }
    out->operands[TRIAL_C] = out->operands[TRIAL_D];
    out->number = number;
    out->exact = test_random_chance(&random, 0.5);
    out->in_place = test_random_chance(&random, 0.5);
    out->alpha.real = test_random_chance(&random, 0.5) ? 1 : -0.5;
    out->beta.real = test_random_chance(&random, 0.75) ? 0 : 1.5;
}

/* Gives a role's modes, in a random order, up to `most` values in all. Returns how many. */
static int draw_tiles(test_random *random, const repack_problem *facts, mode_role role, int most,
                      repack_choice *choice) {
    const repack_modes *all = &facts->of_role[0][role];
    int values = 1;
    for (int i = 0, first = between(random, 0, 3); i < all->count; i++) {
        int mode = all->modes[(first + i) % all->count];
        int tile = (int)min_i64(facts->extent[mode], most / values);
        values *= choice->tile[mode] =
            test_random_chance(random, 0.6) ? tile : between(random, 1, tile);
    }
    return values;
}

static void count(const repack_problem *facts, const repack_choice *choice,
                  const repack_geometry *g) {
    bool overlaps[2] = {false, false};
    for (int i = 0; i < facts->problem.mode_count; i++)
        overlaps[facts->problem.modes[i].role == MODE_K] |=
            g->boxes[i] * choice->tile[i] > facts->extent[i];
    seen.choices++;
    seen.laps += g->k_steps_per_split > g->stages;
    seen.several_jobs += g->jobs > 2 * (int64_t)g->blocks;
    seen.dynamic += choice->is_dynamic && g->jobs > 2 * (int64_t)g->blocks;
    seen.splits += g->splits > 1;
    seen.entries += g->extent[MODE_BATCH] > 1;
    seen.overlaps_terms += overlaps[true];
    seen.overlaps_in_place += overlaps[false] && facts->problem.addend == ADDEND_IN_PLACE;
    seen.packs[choice->packs[0]][choice->packs[1]]++;
    seen.holds[choice->packs[1]] += choice->holds_b && g->jobs > g->blocks;
    seen.images[g->images]++;
    seen.paired += g->is_paired;
    seen.aligned += g->images && g->layout[REPACK_D].is_aligned;
}

static void offer(test_random *random, const problem *p, const void *kernel, solution **offered) {
    const struct wanted *want = kernel;
    repack_choice choice = {
        .swap = test_random_chance(random, 0.3),
        .packs = {test_random_chance(random, 0.4), test_random_chance(random, 0.5)},
        .bulk = {test_random_chance(random, 0.5), test_random_chance(random, 0.5)},
        .prefetches = test_random_chance(random, 0.5),
        .holds_b = test_random_chance(random, 0.5),
        .images = test_random_chance(random, 0.15) ? 0 : between(random, 1, 2),
        .split_waves = test_random_chance(random, 0.7) ? 0 : between(random, 2, 6),
        .stages = between(random, 2, 4),
        .blocks = between(random, 0, 3)};
    repack_problem facts;
    repack_geometry g;
    CHECK(repack_problem_init(&facts, target_device(), p, choice.swap));
    const int units = repack_kernel_for(want->columns)->units;
    const int entries = draw_tiles(random, &facts, MODE_BATCH, between(random, 1, units), &choice);
    draw_tiles(random, &facts, MODE_M, units / entries * REPACK_UNIT_ROWS, &choice);
    draw_tiles(random, &facts, MODE_K, between(random, 8, 200), &choice);
    if (draw_tiles(random, &facts, MODE_N, want->columns, &choice) < want->least_columns ||
        !repack_geometry_init(&facts, &choice, true, &g) ||
        (target_is("sim") && g.jobs * g.k_steps_per_split > 16))
        return;
    choice.is_dynamic =
        test_random_chance(random, 0.5) && (!choice.holds_b || g.input_boxes[1] == 1);
    count(&facts, &choice, &g);
    CHECK_OK(repack_offer(target_device(), p, &choice, offered));
}

static void check_kernel(int number) {
    bool simulated = target_is("sim");
    check_choices(number, &(choice_source){NULL,
                                           offer,
                                           &KERNELS[number],
                                           {.terms = simulated ? 6e5 : 2e7},
                                           simulated && number > 0 ? 12 : 60,
                                           draw});
}

static void the_kernel_is_right_for_any_box(void) {
    if (target_device()->properties.architecture != 90)
        test_skip("the repack kernel needs sm_90");
    check_in_parallel(target_is("sim") && !test_is_thorough() ? SIMULATED_KERNELS
                                                              : COUNT_OF(KERNELS),
                      check_kernel);
    printf("  %d choices: %d that lap the ring, %d of several jobs, %d split, %d with entries, %d "
           "and %d that overlap in terms and in place, %d and %d that hold a raw and a packed B; "
           "with 0, 1 and 2 images: %d, %d, %d, of which %d are aligned\n",
           seen.choices, seen.laps, seen.several_jobs, seen.splits, seen.entries,
           seen.overlaps_terms, seen.overlaps_in_place, seen.holds[0], seen.holds[1],
           seen.images[0], seen.images[1], seen.images[2], seen.aligned);
    CHECK(seen.laps && seen.several_jobs && seen.splits && seen.entries && seen.overlaps_terms &&
          seen.overlaps_in_place && seen.holds[0] && seen.holds[1]);
    CHECK(seen.packs[0][0] && seen.packs[0][1] && seen.packs[1][0] && seen.packs[1][1]);
    CHECK(seen.images[0] && seen.images[1] && seen.images[2] && seen.aligned && seen.paired);
    CHECK(seen.dynamic);
}

/* Empty slots repeat the last terms, and two boxes share term 18. If only one input were masked, an
 * infinity in the other would meet a zero there. The run must also keep to its scratch. */
static void check_infinity(int side, int term, bool packs, bool splits) {
    enum { LINES = 5, TERMS = 37, ONE = 0x3f80, SUM = 0x4214, INFINITE = 0x7f80 };
    const problem p = {.input_count = 2,
                       .type = {BRIM_BF16, BRIM_BF16, BRIM_BF16, BRIM_BF16},
                       .compute = BRIM_F32,
                       .addend = ADDEND_UNUSED,
                       .alignment = {32, 32, 32, 32},
                       .mode_count = 3,
                       .modes = {{LINES, {0, TERMS, 1, 1}, MODE_N},
                                 {LINES, {TERMS, 0, LINES, LINES}, MODE_M},
                                 {TERMS, {1, 1, 0, 0}, MODE_K}}};
    const repack_choice choice = {{LINES, LINES, 19},
                                  .packs = {packs, packs},
                                  .images = 1,
                                  .split_waves = splits,
                                  .blocks = 2};
    brim_device *device = target_device();
    run_arguments arguments = {.alpha = {1, 0}, .stream = brim_stream_default(device)};
    uint16_t values[LINES * TERMS];
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        for (int at = 0; at < COUNT_OF(values); at++)
            values[at] = i == side && at == term ? INFINITE : ONE;
        void **data = &arguments.data[MATRICES[i]];
        CHECK_OK(brim_alloc(brim_device_pool(device), sizeof values, arguments.stream, data));
        CHECK_OK(brim_copy(*data, values, sizeof values, arguments.stream));
        CHECK_OK(brim_stream_synchronize(arguments.stream));
    }
    planned work = {0};
    CUcontext previous;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(repack_offer(device, &p, &choice, &work.solution));
    CHECK_OK(planned_prepare(&work));
    brim_pool *pool = brim_device_pool(device);
    brim_pool_statistics stats = {.size = sizeof stats};
    CHECK_OK(brim_pool_reset_peaks(pool));
    CHECK_OK(planned_run(&work, &arguments));
    CHECK_OK(brim_pool_query(pool, &stats));
    CHECK(stats.peak_live - stats.live <= work.solution->scratch_bytes);
    CHECK((stats.peak_live > stats.live) == (packs || splits));
    CHECK_OK(brim_copy(values, arguments.data[OPERAND_D], sizeof values, arguments.stream));
    CHECK_OK(brim_stream_synchronize(arguments.stream));
    for (int at = 0; at < LINES * LINES; at++)
        CHECK_EQUAL(values[at], (side ? at % LINES : at / LINES) == 0 ? INFINITE : SUM);
    planned_destroy(&work);
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        CHECK_OK(
            brim_free(brim_device_pool(device), arguments.data[MATRICES[i]], arguments.stream));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
}

static void masked_terms_leave_infinities_alone(void) {
    if (target_device()->properties.architecture != 90)
        test_skip("the repack kernel needs sm_90");
    for (int variant = 0; variant < 16; variant++)
        check_infinity(variant % 2, variant / 2 % 2 ? 18 : 36, variant / 4 % 2, variant / 8);
}

TEST_MAIN(TEST_CASE(the_kernel_is_right_for_any_box),
          TEST_CASE(masked_terms_leave_infinities_alone))
