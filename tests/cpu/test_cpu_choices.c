/* Any blocking that the cost model calls runnable must be right, since another fit or processor may
 * pick it. So these are drawn at random, with no search. Each operand touches a forbidden page, for
 * a sanitizer does not see masked vectors. BRIM_TEST_SCALE=10 runs ten times the problems. */
#include "base/workers.h"
#include "contract/cpu/blocked.h"
#include "contract/cpu/cpu.h"
#include "contract/cpu/kernels/element.h"
#include "cpu/child.h"
#include "support/check.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PROBLEMS = 300, CHOICES = 24, MOST_TERMS = 60000 };

typedef struct array {
    char *mapping, *lowest;
    size_t mapped_bytes;
    int64_t count;
} array;

/* Its values are small integers, so that every order of summation gives the same result. */
typedef struct subject {
    problem p;
    run_arguments arguments;
    array arrays[OPERAND_COUNT];
    size_t d_bytes;
    char *before, *wanted; /* what D's array holds */
} subject;

static test_random source;

static int64_t between(int64_t low, int64_t high) {
    return test_random_between(&source, low, high);
}

static bool chance(double probability) {
    return test_random_chance(&source, probability);
}

static void draw_strides(problem *p, int operand, bool tidy) {
    static const bool has[MODE_ROLE_COUNT][OPERAND_COUNT] = {[MODE_BATCH] = {1, 1, 1, 1},
                                                             [MODE_M] = {1, 0, 1, 1},
                                                             [MODE_N] = {0, 1, 1, 1},
                                                             [MODE_K] = {1, 1, 0, 0}};
    int order[PROBLEM_MAX_MODES] = {0};
    bool shuffles = chance(0.6);
    for (int i = 0; i < p->mode_count; i++) {
        int place = shuffles ? (int)between(0, i) : i;
        order[i] = order[place];
        order[place] = i;
    }
    int64_t stride = 1;
    for (int i = 0; i < p->mode_count; i++) {
        problem_mode *mode = &p->modes[order[i]];
        if (!has[mode->role][operand] || (operand < OPERAND_C && operand >= p->input_count))
            continue;
        if (!tidy && operand != OPERAND_D && chance(0.1)) {
            mode->stride[operand] = between(0, 4); /* a broadcast, or a sliding window */
            continue;
        }
        stride += !tidy && chance(0.15);
        mode->stride[operand] = !tidy && chance(0.1) ? -stride : stride;
        stride *= mode->extent;
    }
}

static void draw_problem(problem *p) {
    *p = (problem){.input_count = chance(0.7) ? 2 : chance(0.9), .compute = BRIM_F32};
    bool tidy = chance(0.4), mixed = chance(0.3);
    for (int64_t terms = 1, left = between(1, 7); left > 0; left--) {
        int64_t extent = chance(0.6)           ? between(2, 7)
                         : tidy && chance(0.6) ? 16 * between(1, 3)
                                               : between(2, chance(0.9) ? 70 : 9000);
        mode_role role = (mode_role)between(MODE_BATCH, p->input_count ? MODE_K : MODE_N);
        if (terms * extent <= MOST_TERMS) {
            terms *= extent;
            p->modes[p->mode_count++] = (problem_mode){.extent = extent, .role = role};
        }
    }
    brim_type common = (brim_type)between(BRIM_F16, BRIM_C128);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        brim_type type = mixed && chance(0.5) ? (brim_type)between(BRIM_F16, BRIM_C128) : common;
        p->type[operand] = type;
        p->compute = problem_compute_type(p->compute, type);
        p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        if (operand != OPERAND_D)
            p->conjugate[operand] = type_is_complex(type) && chance(0.3);
        draw_strides(p, operand, tidy);
    }
    for (int absent = p->input_count; absent <= OPERAND_B; absent++) {
        p->type[absent] = p->compute;
        p->conjugate[absent] = false;
    }
    if (chance(0.8))
        problem_drop_addend(p);
    int64_t shift[OPERAND_COUNT];
    problem_normalize(p, shift);
}

/* Returns the place of the element at index 0. */
static char *map_operand(const problem *p, int operand, array *out) {
    int64_t low = 0, high = 0, size = type_size(p->type[operand]), page = sysconf(_SC_PAGESIZE);
    for (const problem_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++)
        *(mode->stride[operand] < 0 ? &low : &high) += mode->stride[operand] * (mode->extent - 1);
    out->count = high - low + 1;
    int64_t usable = round_up(out->count * size, page);
    out->mapped_bytes = (size_t)(usable + 2 * page);
    out->mapping = mmap(NULL, out->mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(out->mapping != MAP_FAILED);
    CHECK_EQUAL(mprotect(out->mapping + page, (size_t)usable, PROT_READ | PROT_WRITE), 0);
    out->lowest = out->mapping + page + (chance(0.7) ? usable - out->count * size : 0);
    for (int64_t i = 0; i < out->count; i++)
        element_store(out->lowest, i, p->type[operand],
                      (brim_scalar){(double)between(-1, 1), (double)between(-1, 1)});
    return out->lowest - low * size;
}

static brim_scalar draw_scalar(const problem *p) {
    if (chance(0.5))
        return (brim_scalar){1, 0};
    return (brim_scalar){chance(0.5) ? 2 : -1, type_is_complex(p->compute) && chance(0.5)};
}

static char *copy_of_d(const subject *self) {
    char *copy = malloc(self->d_bytes);
    CHECK(copy != NULL);
    return memcpy(copy, self->arrays[OPERAND_D].lowest, self->d_bytes);
}

/* The reference is `plain`, which other tests compare with loops of their own. */
static void prepare(subject *self, bool adds) {
    const problem *p = &self->p;
    void **data = self->arguments.data;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        data[operand] = map_operand(p, operand, &self->arrays[operand]);
    for (int absent = p->input_count; absent <= OPERAND_B; absent++)
        data[absent] = NULL;
    if (!adds)
        data[OPERAND_C] = NULL;
    else if (p->addend == ADDEND_UNUSED && chance(0.6))
        data[OPERAND_C] = data[OPERAND_D];
    self->arguments.alpha = draw_scalar(p);
    self->arguments.beta = adds ? draw_scalar(p) : (brim_scalar){0, 0};
    self->d_bytes = (size_t)(self->arrays[OPERAND_D].count * type_size(p->type[OPERAND_D]));
    self->before = copy_of_d(self);
    solution *plain;
    CHECK_OK(cpu_plain.plan(&(planning){.seconds_to_beat = INFINITY}, p, &plain));
    CHECK_OK(cpu_plain.run(plain, &self->arguments));
    free(plain);
    self->wanted = copy_of_d(self);
}

static void release(subject *self) {
    for (const array *each = self->arrays; each < self->arrays + OPERAND_COUNT; each++)
        CHECK_EQUAL(munmap(each->mapping, each->mapped_bytes), 0);
    free(self->before);
    free(self->wanted);
}

static _Noreturn void fail_blocking(const blocked_solution *work, const char *fault) {
    text description = {0};
    problem_describe(&work->plan.p, &description);
    blocked_describe(&work->base, &description);
    FAIL("%s\n%s", fault, description.characters);
}

/* Leaves bits that are a signalling NaN in either precision where the next call has its stack. */
static __attribute__((noinline)) void litter_the_stack(void) {
    volatile uint64_t words[8192];
    for (int i = 0; i < COUNT_OF(words); i++)
        words[i] = 0x7ff400007fa00000;
}

/* Returns whether it is runnable. */
static bool check_blocking(const subject *self, blocked_solution *work) {
    const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    feclearexcept(traps);
    blocking_estimate(&work->plan, NULL);
    if (!work->plan.schedule.runnable)
        return false;
    const array *d = &self->arrays[OPERAND_D];
    memcpy(d->lowest, self->before, self->d_bytes);
    litter_the_stack();
    CHECK_OK(blocked_run(&work->base, &self->arguments));
    if (fetestexcept(traps))
        fail_blocking(work, "a program that traps floating-point exceptions would have died");
    for (int64_t i = 0; i < d->count; i++) {
        brim_scalar actual = element_load(d->lowest, i, self->p.type[OPERAND_D], false);
        brim_scalar wanted = element_load(self->wanted, i, self->p.type[OPERAND_D], false);
        if (actual.real != wanted.real || actual.imag != wanted.imag)
            fail_blocking(work, "the result is wrong");
    }
    return true;
}

/* Exchanges modes of one role, so the lane role's stay first. */
static void shuffle_within(blocking *plan) {
    mode_sequence order = plan->in_tables;
    for (int i = 1; i < order.count; i++) {
        uint8_t *other = &order.mode[between(0, i)], mode = order.mode[i];
        if (plan->p.modes[*other].role == plan->p.modes[mode].role) {
            order.mode[i] = *other;
            *other = mode;
        }
    }
    blocking_reorder(plan, &order);
}

/* Returns whether the method suits the problem. */
static bool draw_orders(const machine *cpu, const problem *p, const block_method *method,
                        blocking *plan) {
    bool is_outer = method == &outer_method;
    int lead = (int)between(SIDE_A, SIDE_D), stationary = (int)between(SIDE_A, SIDE_D);
    if (is_outer && p->input_count < 2)
        return false;
    blocking_start(plan, cpu, method, p, (int)between(1, 5));
    blocking_assign_inputs(plan, is_outer && chance(0.5));
    blocking_order_within(plan, method->has_lanes[lead] ? lead : SIDE_A);
    if (chance(0.4))
        shuffle_within(plan);
    blocking_order_blocks(plan, stationary < p->input_count ? stationary : SIDE_D);
    return plan->p.mode_count > 0 &&
           plan->p.modes[plan->in_tables.mode[0]].role == method->lane_role;
}

static void draw_choice(blocking *plan) {
    block_choice *choice = &plan->choice;
    for (int mode = 0; mode < plan->p.mode_count; mode++) {
        int64_t extent = plan->p.modes[mode].extent, in_block = between(1, extent);
        choice->extent[mode] = chance(0.4)   ? extent
                               : chance(0.3) ? min_i64(round_up(in_block, 16), extent)
                                             : in_block;
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        choice->packed[side] = plan->must_pack[side] || (plan->bytes[side] > 0 && chance(0.4));
    choice->follows_d = plan->method == &outer_method && chance(0.4);
    choice->streams = chance(0.35);
}

static uint64_t first_problem;

static void check_random_choices(void) {
    static const block_method *const methods[] = {&outer_method, &elementwise_method, &dot_method};
    const char *scale = getenv("BRIM_TEST_SCALE");
    int count = (int)(PROBLEMS * (scale ? strtod(scale, NULL) : 1)), checked = 0;
    const machine *own;
    CHECK_OK(machine_get(&own));
    for (int i = 0; i < count; i++) {
        source = test_random_start(first_problem + (uint64_t)i);
        /* Only what misses the cache is fetched or spread. */
        const machine cpu = {own->isa, 4096 << between(0, 9), own->weights, own->is_amd};
        subject drawn = {0};
        draw_problem(&drawn.p);
        prepare(&drawn, chance(0.4));
        for (int j = 0; j < CHOICES; j++) {
            blocked_solution work;
            if (draw_orders(&cpu, &drawn.p, methods[j % COUNT_OF(methods)], &work.plan)) {
                draw_choice(&work.plan);
                checked += check_blocking(&drawn, &work);
            }
        }
        release(&drawn);
    }
    printf("  %d blockings on %s\n", checked, cpu_instruction_set());
    CHECK(checked > count);
}

/* An f32 problem, with each mode's strides in the order A, B, C, D. */
typedef struct known_case {
    int input_count, mode_count;
    problem_mode modes[4];
    const block_method *method;
    int stationary;
    block_choice choice;
} known_case;

static void check_rare_choices(void) {
    static const known_case cases[] = {
        /* Full blocks of these windows join into one run, but those at the edge do not. */
        {1, 2, {{5, {1}, MODE_K}, {5000, {3}, MODE_K}}, &dot_method, SIDE_D, {.extent = {3, 5000}}},
        /* A task starts at an edge, where its vectors are whole, and keeps A once they are not. */
        {2,
         4,
         {{2, {1, 0, 2, 2}, MODE_M},
          {3, {0, 1, 4, 4}, MODE_N},
          {8, {2, 0, 12, 12}, MODE_M},
          {3, {0, 3, 96, 96}, MODE_N}},
         &outer_method,
         SIDE_A,
         {.extent = {2, 2, 8, 1}, .packed = {true}, .follows_d = true, .streams = true}}};
    const machine *cpu;
    CHECK_OK(machine_get(&cpu));
    source = test_random_start(0);
    for (const known_case *each = cases; each < cases + COUNT_OF(cases); each++) {
        subject known = {.p = {.input_count = each->input_count,
                               .type = {BRIM_F32, BRIM_F32, BRIM_F32, BRIM_F32},
                               .compute = BRIM_F32,
                               .mode_count = each->mode_count}};
        memcpy(known.p.modes, each->modes, sizeof each->modes);
        prepare(&known, false);
        blocked_solution work;
        blocking_start(&work.plan, cpu, each->method, &known.p, 2);
        blocking_assign_inputs(&work.plan, false);
        blocking_order_within(&work.plan, SIDE_A);
        blocking_order_blocks(&work.plan, each->stationary);
        work.plan.choice = each->choice;
        check_blocking(&known, &work);
        release(&known);
    }
}

static void on_each_instruction_set(void (*body)(void)) {
    static const char *const sets[] = {"portable", "avx2", "avx512"};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        first_problem += 1000000000;
        in_child(body, SETTINGS("BRIM_CPU_ISA", sets[i], "BRIM_NUM_THREADS", i == 1 ? "3" : "1"));
    }
}

static void every_runnable_blocking_is_right(void) {
    on_each_instruction_set(check_random_choices);
}

static void a_block_at_the_edge_may_differ_in_kind(void) {
    on_each_instruction_set(check_rare_choices);
}

TEST_MAIN(TEST_CASE(every_runnable_blocking_is_right),
          TEST_CASE(a_block_at_the_edge_may_differ_in_kind))
