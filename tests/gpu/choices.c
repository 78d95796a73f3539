#include "gpu/choices.h"

#include "contract/target.h"
#include "program/nodes/contraction.h"
#include "program/plan.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 16, MOST_DRAWS = 100000, MOST_CHOICE_DRAWS = 40, CHOICES_EACH = 3 };

static contraction_instance *last_instance(const brim_plan *plan) {
    return (contraction_instance *)plan->variants->instances[0];
}

static bool replace_solution(test_random *random, const brim_plan *plan,
                             const choice_source *source) {
    contraction_instance *replaced = last_instance(plan);
    const program *whole = &plan->variants->program;
    node_problem placed;
    CHECK_OK(contraction_placed_problem(
        &(node_request){.program = whole, .node = whole->nodes, .where = &replaced->base.placement},
        &placed));
    problem p = placed.problem;
    problem_normalize(&p, replaced->direct.shift);
    solution *offer = NULL;
    for (int i = 0; i < MOST_CHOICE_DRAWS && !offer; i++)
        source->offer(random, &p, source->kernel, &offer);
    if (!offer)
        return false;
    planned_destroy(&replaced->direct);
    replaced->direct.solution = offer;
    CHECK_OK(planned_prepare(&replaced->direct));
    return true;
}

static bool check_trial(trial *self, brim_plan *plan, const choice_source *source,
                        brim_stream *stream) {
    trial_prepare(self, target_device(), stream);
    CHECK_OK(trial_run(self, plan));
    test_random random = test_random_start(self->number);
    int checked = 0;
    for (; checked < CHOICES_EACH && replace_solution(&random, plan, source); checked++) {
        trial_reset(self);
        brim_status status = trial_run(self, plan);
        const char *wrong = status == BRIM_OK ? trial_verify(self) : brim_last_error();
        if (wrong) {
            text choice = {0};
            planned_describe(&last_instance(plan)->direct, &choice);
            printf("with %s\n", choice.characters);
            trial_fail(self, plan, wrong);
        }
    }
    trial_release(self);
    return checked > 0;
}

static bool suits(const brim_plan *plan, const choice_source *source) {
    node_problem whole;
    if (!plan->usual)
        return false;
    CHECK_OK(contraction_problem(&plan->source, plan->source.nodes, 0, &whole));
    return !source->suits || source->suits(&whole.problem, source->kernel);
}

void trial_from_labels(const char *equation, brim_type type, const int64_t *extent_of, trial *out) {
    int64_t extents[128] = {0};
    int count = 0;
    for (const char *label = equation; *label != '-'; label++)
        if (*label != ',' && strchr(equation, *label) == label)
            extents[count++] = extent_of[(int)*label];
    trial_from_equation(equation, type, extents, out);
}

void check_choices(int number, const choice_source *source) {
    brim_stream *stream;
    CHECK_OK(brim_stream_create(target_device(), &stream));
    const char *scale = getenv("BRIM_TEST_SCALE");
    int wanted = (int)(source->trials * (scale ? strtod(scale, NULL) : 1));
    for (int draw = 0; wanted > 0; draw++) {
        CHECK(draw < MOST_DRAWS);
        trial drawn;
        brim_plan *plan;
        uint64_t seed = (uint64_t)number * MOST_DRAWS + (uint64_t)draw;
        if (source->draw)
            source->draw(seed, source, &drawn);
        else
            trial_draw(seed, &source->limits, &drawn);
        CHECK_OK(trial_plan(&drawn, target_device(), "plain", &plan));
        if (suits(plan, source) && check_trial(&drawn, plan, source, stream))
            wanted--;
        brim_plan_destroy(plan);
    }
    CHECK_OK(brim_stream_destroy(stream));
}

typedef struct checks {
    atomic_int next;
    int count;
    void (*check)(int number);
} checks;

static void *take_checks(void *argument) {
    checks *self = argument;
    for (int number; (number = self->next++) < self->count;)
        self->check(number);
    return NULL;
}

void check_in_parallel(int count, void (*check)(int number)) {
    pthread_t threads[MOST_THREADS];
    checks all = {0, count, check};
    int started = 0;
    for (; started < MOST_THREADS && started < sysconf(_SC_NPROCESSORS_ONLN); started++)
        CHECK_EQUAL(pthread_create(&threads[started], NULL, take_checks, &all), 0);
    while (started > 0)
        CHECK_EQUAL(pthread_join(threads[--started], NULL), 0);
}
