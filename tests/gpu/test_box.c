/* Every box kernel, on random contractions cut into random boxes. The search picks few of the valid
 * boxes, and other ones whenever the model changes, so all of them must be right. */
#include "contract/gpu/box/box.h"
#include "contract/target.h"
#include "gpu/choices.h"

#include <stdatomic.h>
#include <stdio.h>

enum { TYPES = BRIM_C128 };

typedef struct kernel_instance {
    const box_kernel *kernel;
    brim_type type;
    int inputs;
} kernel_instance;

/* How many of the boxes that ran had each thing that is easy to get wrong. */
static struct {
    atomic_int boxes, several_k_steps, several_jobs, splits, direct, paired, grouped, converted,
        shifted, packed;
} seen;

static void draw_choice(test_random *random, const problem *p, const box_kernel *kernel,
                        box_choice *choice) {
    bool is_elementwise = kernel->kind == BOX_ELEMENTWISE, is_ws = kernel->kind == BOX_MMA_WS;
    *choice = (box_choice){
        .kind = kernel->kind,
        .kernel_index = is_elementwise ? 0 : (int)(kernel - box_kernels),
        .threads = BOX_MAX_THREADS >> (is_ws ? 0 : test_random_between(random, 0, 2)),
        .stages = (int)test_random_between(random, is_ws ? 2 : 1, is_ws ? RING_MAX_STAGES : 3),
        .jobs_per_block = (int)test_random_between(random, 0, 3),
        .split_waves = (int)test_random_between(random, 0, 1),
        .direct = !is_elementwise && test_random_chance(random, 0.6),
        .hints = true,
        .shifted = test_random_chance(random, 0.6),
        .swap = !is_elementwise && test_random_chance(random, 0.5)};
    choice->packed = !is_elementwise && !choice->direct && test_random_chance(random, 0.7);
    for (int i = 0; i < p->mode_count; i++) {
        int64_t extent = p->modes[i].extent, tile = test_random_between(random, 1, extent);
        if (test_random_chance(random, 0.5) && tile > 8)
            tile -= tile % 8;
        choice->tile[i] = (int)(test_random_chance(random, 0.4) ? extent : tile);
    }
}

static void count_features(const box_geometry *geometry, const box_choice *choice) {
    seen.boxes++;
    seen.several_k_steps += geometry->k_steps_per_split > choice->stages;
    seen.several_jobs += geometry->jobs_per_block > 1;
    seen.splits += geometry->splits > 1;
    seen.shifted += geometry->shape[OPERAND_A].chunks > 0;
    seen.packed += choice->packed;
    seen.direct += choice->direct;
    seen.paired += geometry->paired_columns;
    seen.grouped += geometry->shape[OPERAND_A].vector_modes > 1;
    seen.converted += geometry->shape[OPERAND_A].vector == 0;
}

static void offer(test_random *random, const problem *p, const void *instance, solution **offered) {
    const box_kernel *kernel = ((const kernel_instance *)instance)->kernel;
    box_problem orientations[2];
    box_choice choice;
    box_geometry geometry;
    draw_choice(random, p, kernel, &choice);
    if (!box_orientations_init(orientations, target_device(), p, kernel->kind) ||
        !box_geometry_init(&orientations[choice.swap], &choice, &geometry) ||
        geometry.kernel != kernel ||
        geometry.output_boxes * geometry.k_steps > (target_is("sim") ? 24 : 20000))
        return;
    count_features(&geometry, &choice);
    CHECK_OK(box_offer(target_device(), p, &choice, offered));
}

static bool suits(const problem *p, const void *instance) {
    const kernel_instance *want = instance;
    box_problem box;
    return p->input_count == want->inputs && problem_flops(p) >= 2000 &&
           box_problem_init(&box, target_device(), p, want->kernel->kind) &&
           box.stored == want->type;
}

static void check_instance(int number) {
    const kernel_instance want = {&box_kernels[number / (TYPES * 2)], BRIM_F16 + number / 2 % TYPES,
                                  1 + number % 2};
    bool simulated = target_is("sim");
    if ((want.kernel->types >> want.type & 1) &&
        (want.inputs == 2 || want.kernel->kind == BOX_ELEMENTWISE))
        check_choices(number,
                      &(choice_source){suits,
                                       offer,
                                       &want,
                                       {simulated ? 1e5 : 3e6, simulated ? 1e4 : 3e5, 0.15, 1},
                                       .trials = simulated ? 3 : 16});
}

static void every_kernel_is_right_for_any_box(void) {
    check_in_parallel(box_kernel_count * TYPES * 2, check_instance);
    printf("  %d boxes: %d of several k steps, %d of several jobs, %d split, %d direct, %d paired, "
           "%d grouped, %d converted, %d shifted, %d packed\n",
           seen.boxes, seen.several_k_steps, seen.several_jobs, seen.splits, seen.direct,
           seen.paired, seen.grouped, seen.converted, seen.shifted, seen.packed);
    CHECK(seen.several_k_steps && seen.several_jobs && seen.splits && seen.direct && seen.paired &&
          seen.grouped && seen.converted && seen.shifted && seen.packed);
}

TEST_MAIN(TEST_CASE(every_kernel_is_right_for_any_box))
