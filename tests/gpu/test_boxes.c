/* Every box kernel, on random contractions cut into random boxes. The search picks few of the valid
 * boxes, and other ones whenever the model changes, so all of them must be right. */
#include "contract/gpu/box_cost.h"
#include "contract/plan.h"
#include "contract/target.h"
#include "contract/trial.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TYPES = BRIM_C128, MOST_THREADS = 16, MOST_DRAWS = 100000, MOST_BOX_DRAWS = 40 };

/* How many of the boxes that ran had each thing that is easy to get wrong. */
static struct {
    atomic_int boxes, several_steps, several_jobs, splits, direct, paired, grouped, converted,
        shifted, packed;
} seen;

static void draw_choice(test_random *random, const problem *p, const box_kernel *kernel,
                        box_choice *choice) {
    bool lanes = kernel->family == BOX_LANES, fed = kernel->family == BOX_FED;
    *choice = (box_choice){
        .family = kernel->family,
        .fragments = lanes ? 0 : (int)(kernel - box_kernels),
        .threads = BOX_MAX_THREADS >> (fed ? 0 : test_random_between(random, 0, 2)),
        .stages = (int)test_random_between(random, fed ? 2 : 1, fed ? BOX_MAX_STAGES : 3),
        .jobs_per_block = (int)test_random_between(random, 0, 3),
        .split_waves = (int)test_random_between(random, 0, 1),
        .direct = !lanes && test_random_chance(random, 0.6),
        .shifted = test_random_chance(random, 0.6),
        .swap = !lanes && test_random_chance(random, 0.5)};
    choice->packed = !lanes && !choice->direct && test_random_chance(random, 0.7);
    for (int i = 0; i < p->mode_count; i++) {
        int64_t extent = p->modes[i].extent, tile = test_random_between(random, 1, extent);
        if (test_random_chance(random, 0.5) && tile > 8)
            tile -= tile % 8;
        choice->tile[i] = (int)(test_random_chance(random, 0.4) ? extent : tile);
    }
}

static void count_features(const box_geometry *geometry, const box_choice *choice) {
    seen.boxes++;
    seen.several_steps += geometry->steps_per_split > choice->stages;
    seen.several_jobs += geometry->jobs_per_block > 1;
    seen.splits += geometry->splits > 1;
    seen.shifted += geometry->shape[OPERAND_A].chunks > 0;
    seen.packed += choice->packed;
    seen.direct += choice->direct;
    seen.paired += geometry->paired_columns;
    seen.grouped += geometry->shape[OPERAND_A].group > 1;
    seen.converted += geometry->shape[OPERAND_A].vector == 0;
}

/* Puts a random box for the kernel in place of the variant's step. */
static bool replace_step(test_random *random, const brim_plan *plan, const box_kernel *kernel,
                         variant *replaced) {
    problem p;
    box_problem views[2];
    variant_problem(&plan->contraction.problem, &replaced->placement, &p);
    problem_normalize(&p, replaced->compute.shift);
    if (!box_views_init(views, target_device(), &p, kernel->family))
        return false;
    for (int i = 0; i < MOST_BOX_DRAWS; i++) {
        box_choice choice;
        box_geometry geometry;
        draw_choice(random, &p, kernel, &choice);
        if (!box_measure(&views[choice.swap], &choice, &geometry) || geometry.kernel != kernel ||
            geometry.output_boxes * geometry.steps > (target_is("sim") ? 24 : 20000))
            continue;
        count_features(&geometry, &choice);
        planned_destroy(&replaced->compute);
        CHECK_OK(box_offer(target_device(), &p, &choice, &replaced->compute.step));
        CHECK_OK(planned_prepare(&replaced->compute));
        return true;
    }
    return false;
}

/* Asks before making any data. */
static bool suits(const brim_plan *plan, const box_kernel *kernel, brim_type type, int inputs) {
    const problem *p = &plan->contraction.problem;
    box_problem view;
    return !plan->contraction.output_is_empty && p->input_count == inputs &&
           problem_flops(p) >= 2000 &&
           box_problem_init(&view, target_device(), p, kernel->family) && view.stored == type;
}

static bool check_trial(trial *self, brim_plan *plan, const box_kernel *kernel,
                        brim_stream *stream) {
    trial_prepare(self, target_device(), stream);
    CHECK_OK(trial_run(self, plan));
    test_random random = test_random_start(self->number);
    int boxes = 0;
    for (; boxes < 3 && replace_step(&random, plan, kernel, plan->variants); boxes++) {
        trial_reset(self);
        brim_status status = trial_run(self, plan);
        const char *wrong = status == BRIM_OK ? trial_verify(self) : brim_last_error();
        if (wrong) {
            text box = {0};
            planned_describe(&((variant *)plan->variants)->compute, &box);
            printf("with %s\n", box.characters);
            trial_fail(self, plan, wrong);
        }
    }
    trial_release(self);
    return boxes > 0;
}

static void check_kernel(int number, const box_kernel *kernel, brim_type type, int inputs,
                         brim_stream *stream) {
    bool simulated = target_is("sim");
    trial_limits limits = {simulated ? 1e5 : 3e6, simulated ? 1e4 : 3e5, 0.15, 1};
    const char *scale = getenv("BRIM_TEST_SCALE");
    int wanted = (int)((simulated ? 3 : 16) * (scale ? strtod(scale, NULL) : 1));
    for (int draw = 0; wanted > 0; draw++) {
        CHECK(draw < MOST_DRAWS);
        trial drawn;
        brim_plan *plan;
        trial_draw((uint64_t)number * MOST_DRAWS + (uint64_t)draw, &limits, &drawn);
        CHECK_OK(trial_plan(&drawn, target_device(), "plain", &plan));
        if (suits(plan, kernel, type, inputs) && check_trial(&drawn, plan, kernel, stream))
            wanted--;
        brim_plan_destroy(plan);
    }
}

static void *check_kernels(void *next) {
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    for (int number; (number = (*(atomic_int *)next)++) < box_kernel_count * TYPES * 2;) {
        const box_kernel *kernel = &box_kernels[number / (TYPES * 2)];
        brim_type type = BRIM_F16 + number / 2 % TYPES;
        int inputs = 1 + number % 2;
        if ((kernel->types >> type & 1) && (inputs == 2 || kernel->family == BOX_LANES))
            check_kernel(number, kernel, type, inputs, stream);
    }
    CHECK_OK(brim_stream_destroy(stream));
    return NULL;
}

static void every_kernel_is_right_for_any_box(void) {
    pthread_t threads[MOST_THREADS];
    atomic_int next = 0;
    int count = 0;
    for (; count < MOST_THREADS && count < sysconf(_SC_NPROCESSORS_ONLN); count++)
        CHECK_EQUAL(pthread_create(&threads[count], NULL, check_kernels, &next), 0);
    while (count > 0)
        CHECK_EQUAL(pthread_join(threads[--count], NULL), 0);
    printf("  %d boxes: %d of several steps, %d of several jobs, %d split, %d direct, %d paired, "
           "%d grouped, %d converted, %d shifted, %d packed\n",
           seen.boxes, seen.several_steps, seen.several_jobs, seen.splits, seen.direct, seen.paired,
           seen.grouped, seen.converted, seen.shifted, seen.packed);
    CHECK(seen.several_steps && seen.several_jobs && seen.splits && seen.direct && seen.paired &&
          seen.grouped && seen.converted && seen.shifted && seen.packed);
}

TEST_MAIN(TEST_CASE(every_kernel_is_right_for_any_box))
