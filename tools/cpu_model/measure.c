/* Times the blockings that the search finds under many wrong models, and some near them. */
#include "base/error.h"
#include "base/workers.h"
#include "timings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { DRAWS = 80, FEWEST_TIMINGS = 8, FEWEST_ROUNDS = 4, MOST_ROUNDS = 12, HUGE_PAGE = 2 << 20 };
static const size_t OPERAND_BYTES = (size_t)512 << 20;
static const double SECONDS_A_CASE = 0.15, LONGEST_RANDOM_SECONDS = 0.05;

const block_method *const blocked_methods[METHOD_COUNT] = {&outer_method, &elementwise_method,
                                                           &dot_method};
static unsigned short random_state[3] = {1, 2, 3};

void restore_blocking(const machine *cpu, const timed_case *from, const timing *one,
                      blocking *plan) {
    blocking_start(plan, cpu, blocked_methods[one->method], &from->problem, from->threads);
    blocking_assign_inputs(plan, one->swapped);
    blocking_order_within(plan, one->lead);
    blocking_order_blocks(plan, one->stationary);
    plan->choice = one->choice;
    blocking_estimate(plan, NULL);
}

static bool search_with(const machine *cpu, timed_case *self, int method, timing *found) {
    blocking plan;
    if ((blocked_methods[method] == &outer_method && self->problem.input_count < 2) ||
        !blocking_search(cpu, blocked_methods[method], &self->problem, INFINITY, &plan))
        return false;
    self->threads = plan.threads;
    *found = (timing){method, plan.swapped, plan.lead, plan.stationary, plan.choice, INFINITY};
    return true;
}

static void mutate(const machine *cpu, const timed_case *self, timing *one) {
    blocking plan;
    restore_blocking(cpu, self, one, &plan);
    int mode = (int)(nrand48(random_state) % plan.p.mode_count);
    int side = (int)(nrand48(random_state) % SIDE_COUNT);
    if (erand48(random_state) < 0.7)
        one->choice.extent[mode] =
            blocking_resized(&plan, mode, exp(3 * erand48(random_state) - 1.5));
    else if (!plan.must_pack[side] && plan.bytes[side] > 0)
        one->choice.packed[side] ^= true;
}

static bool is_known(const timed_case *self, const timing *one) {
    for (const timing *known = self->timings; known < self->timings + self->count; known++) {
        const block_choice *first = &known->choice, *second = &one->choice;
        if (known->method == one->method && known->swapped == one->swapped &&
            known->lead == one->lead && known->stationary == one->stationary &&
            first->streams == second->streams && first->follows_d == second->follows_d &&
            memcmp(first->packed, second->packed, sizeof first->packed) == 0 &&
            memcmp(first->extent, second->extent, self->problem.mode_count * sizeof(int64_t)) == 0)
            return true;
    }
    return false;
}

static double predicted_seconds(const machine *cpu, const timed_case *self, const timing *one) {
    blocking plan;
    restore_blocking(cpu, self, one, &plan);
    return plan.schedule.runnable ? plan.schedule.cycles / CYCLES_A_SECOND : INFINITY;
}

/* Returns the predicted time of the planner's own choice. */
static double draw_blockings(const machine *cpu, timed_case *self) {
    double best = INFINITY;
    timing next;
    for (int method = 0; method < METHOD_COUNT; method++) {
        if (search_with(cpu, self, method, &next) && predicted_seconds(cpu, self, &next) < best) {
            best = predicted_seconds(cpu, self, &next);
            self->timings[0] = next;
            self->count = 1;
        }
    }
    double wanted = fmin(fmax(SECONDS_A_CASE / best / 3, FEWEST_TIMINGS), MOST_TIMINGS);
    for (int draw = 0; draw < DRAWS && self->count > 0 && self->count < wanted; draw++) {
        weight_array wrong = {fitted_blocking_weights};
        double spread = 3 * erand48(random_state);
        for (int i = 0; i < WEIGHT_COUNT; i++)
            wrong.values[i] *= exp(spread * (erand48(random_state) - erand48(random_state)));
        int method = draw % 2 ? draw / 2 % METHOD_COUNT : self->timings[0].method;
        if (!search_with(&(machine){cpu->isa, cpu->cache_bytes, &wrong.named}, self, method, &next))
            continue;
        for (int tries = 0; tries < 3 && is_known(self, &next); tries++)
            mutate(cpu, self, &next);
        if (!is_known(self, &next) && predicted_seconds(cpu, self, &next) < 1.8 * best)
            self->timings[self->count++] = next;
    }
    return best;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The blockings take turns, so that a busy spell of the host slows them alike. A short run is
 * repeated, since it finds its operands in the cache when it is timed alone. */
static brim_status time_blockings(const machine *cpu, timed_case *self, char *memory) {
    run_arguments arguments = {.alpha = {1, 0}};
    for (int side = 0; side < SIDE_COUNT; side++)
        if (side == SIDE_D || side < self->problem.input_count)
            arguments.data[operand_of(side)] =
                memory + side * OPERAND_BYTES + self->problem.alignment[operand_of(side)] % 32;
    double end = now() + SECONDS_A_CASE;
    for (int round = 0; round < MOST_ROUNDS && (round < FEWEST_ROUNDS || now() < end); round++) {
        for (timing *one = self->timings; one < self->timings + self->count; one++) {
            blocked_solution work;
            restore_blocking(cpu, self, one, &work.plan);
            for (int run = 0; run < (one->seconds < 3e-4 ? 3 : 1); run++) {
                double start = now();
                TRY(blocked_run(&work.base, &arguments));
                one->seconds = fmin(one->seconds, now() - start);
            }
        }
    }
    return BRIM_OK;
}

static brim_status time_case(const bench_case *each, char *memory, FILE *file) {
    const machine *cpu;
    timed_case self = {.mark = TIMINGS_MARK};
    TRY(machine_get(&cpu));
    TRY(case_problem(each, &self.problem));
    if (problem_bytes(&self.problem) >= (double)OPERAND_BYTES)
        return BRIM_OK; /* too large to time */
    memcpy(self.name, each->name, sizeof self.name);
    /* malloc() aligns to 16 bytes. */
    int alignment = erand48(random_state) < 0.6 ? 16 : PROBLEM_MAX_ALIGNMENT;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        self.problem.alignment[operand] = alignment;
    double seconds = draw_blockings(cpu, &self);
    if (self.count < 2 || (seconds > LONGEST_RANDOM_SECONDS && is_fitted(&self)))
        return BRIM_OK;
    TRY(time_blockings(cpu, &self, memory));
    fwrite(&self, sizeof self, 1, file);
    return BRIM_OK;
}

bool time_cases(const case_list *cases, const char *path) {
    size_t bytes = SIDE_COUNT * OPERAND_BYTES;
    char *memory = aligned_alloc(HUGE_PAGE, bytes);
    FILE *file = memory ? fopen(path, "ab") : NULL;
    if (!file) {
        free(memory);
        return complain("cannot take %zu bytes and write %s", bytes, path);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    memset(memory, 0x3f, bytes); /* an ordinary number in every type */
    bool fine = true;
    for (int i = 0; fine && i < cases->count; i++)
        fine = succeeded(time_case(&cases->cases[i], memory, file));
    free(memory);
    bool written = !ferror(file);
    return fclose(file) == 0 && written ? fine : complain("cannot write %s", path);
}
