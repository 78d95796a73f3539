/* The cpu_measure program, which prints a table of timings. For each random case it times the
 * planner's own blocking, those that the search finds with randomly wrong weights, and some near
 * them. Those are the blockings that the model must tell apart. */
#include "base/error.h"
#include "cases.h"
#include "timing/timeline.h"
#include "timings.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { DRAWS = 80, FEWEST_SAMPLES = 8, FEWEST_ROUNDS = 3, MOST_ROUNDS = 12, HUGE_PAGE = 2 << 20 };

static const double SECONDS_A_CASE = 0.15, LONGEST_RUN_SECONDS = 0.05;

/* A blocking is not timed if the model expects it to be this many times slower than the best. */
static const double SLOWEST_SAMPLE = 1.8;

static unsigned short random_state[3] = {1};

/* A, B and D each have `side_bytes` of this. */
static char *memory;
static size_t side_bytes;

static bool search_with(const blocking_weights *weights, timed_case *self, int method,
                        sample *found) {
    const machine cpu = {self->cpu.isa, self->cpu.cache_bytes, weights, self->cpu.is_amd};
    const block_method *kind = blocked_methods[method].method;
    blocking plan;
    if ((kind == &outer_method && self->problem.input_count < 2) ||
        !blocking_search(&cpu, kind, &self->problem, INFINITY, &plan))
        return false;
    self->threads = plan.threads;
    *found = (sample){method, plan.swapped, plan.stationary, plan.in_tables, plan.choice, INFINITY};
    return true;
}

static void mutate(const timed_case *self, sample *one) {
    blocking plan;
    timed_case_blocking(self, one, &plan);
    int mode = (int)(nrand48(random_state) % plan.p.mode_count);
    int side = (int)(nrand48(random_state) % SIDE_COUNT);
    if (erand48(random_state) < 0.7)
        one->choice.extent[mode] =
            blocking_resized(&plan, mode, exp(3 * erand48(random_state) - 1.5));
    else if (!plan.must_pack[side] && plan.bytes[side] > 0)
        one->choice.packed[side] ^= true;
}

static bool is_known(const timed_case *self, const sample *one) {
    for (const sample *known = self->samples; known < self->samples + self->count; known++) {
        const block_choice *first = &known->choice, *second = &one->choice;
        if (known->method == one->method && known->swapped == one->swapped &&
            known->stationary == one->stationary &&
            memcmp(known->order.mode, one->order.mode, (size_t)one->order.count) == 0 &&
            first->streams == second->streams && first->follows_d == second->follows_d &&
            memcmp(first->packed, second->packed, sizeof first->packed) == 0 &&
            memcmp(first->extent, second->extent, self->problem.mode_count * sizeof(int64_t)) == 0)
            return true;
    }
    return false;
}

static double predicted_seconds(const timed_case *self, const sample *one) {
    blocking plan;
    timed_case_blocking(self, one, &plan);
    return plan.schedule.runnable ? plan.schedule.cycles / CYCLES_A_SECOND : INFINITY;
}

/* The first sample is the planner's own choice. A case that would run too long gets no others. */
static void draw_samples(timed_case *self) {
    double best = INFINITY;
    sample next;
    for (int method = 0; method < METHOD_COUNT; method++) {
        if (search_with(self->cpu.weights, self, method, &next) &&
            predicted_seconds(self, &next) < best) {
            best = predicted_seconds(self, &next);
            self->samples[0] = next;
            self->count = 1;
        }
    }
    double wanted = fmin(fmax(SECONDS_A_CASE / best / 3, FEWEST_SAMPLES), MOST_SAMPLES);
    for (int draw = 0; draw < DRAWS && best < LONGEST_RUN_SECONDS && self->count < wanted; draw++) {
        weight_array wrong = {*self->cpu.weights};
        double spread = 3 * erand48(random_state);
        for (int i = 0; i < WEIGHT_COUNT; i++)
            wrong.values[i] *= exp(spread * (erand48(random_state) - erand48(random_state)));
        int method = draw % 2 ? draw / 2 % METHOD_COUNT : self->samples[0].method;
        if (!search_with(&wrong.named, self, method, &next))
            continue;
        for (int tries = 0; tries < 3 && is_known(self, &next); tries++)
            mutate(self, &next);
        if (!is_known(self, &next) && predicted_seconds(self, &next) < SLOWEST_SAMPLE * best)
            self->samples[self->count++] = next;
    }
}

/* Keeps each sample's best time. The samples take turns, so that a busy spell of the host slows
 * them alike. A short run is repeated at once, so that it finds its operands in the cache. */
static brim_status time_samples(timed_case *self) {
    run_arguments arguments = {.alpha = {1, 0}};
    for (int side = 0; side < SIDE_COUNT; side++)
        if (side == SIDE_D || side < self->problem.input_count)
            arguments.data[operand_of(side)] =
                memory + side * side_bytes + self->alignment % PROBLEM_MAX_ALIGNMENT;
    double end = timeline_now() + SECONDS_A_CASE;
    for (int round = 0; round < MOST_ROUNDS && (round < FEWEST_ROUNDS || timeline_now() < end);
         round++) {
        for (sample *one = self->samples; one < self->samples + self->count; one++) {
            blocked_solution work;
            timed_case_blocking(self, one, &work.plan);
            for (int run = 0; run < (one->seconds < 3e-4 ? 3 : 1); run++) {
                double start = timeline_now();
                TRY(blocked_run(&work.base, &arguments));
                one->seconds = fmin(one->seconds, timeline_now() - start);
            }
        }
    }
    return BRIM_OK;
}

static brim_status time_case(const machine *cpu, const bench_case *shape) {
    /* malloc() aligns to 16 bytes. */
    timed_case self = {.cpu = *cpu,
                       .shape = *shape,
                       .alignment = erand48(random_state) < 0.6 ? 16 : PROBLEM_MAX_ALIGNMENT};
    for (int operand = 0; operand < CASE_OPERANDS; operand++)
        if (case_elements(shape, operand) * type_size(shape->type) + PAGE > (double)side_bytes)
            return BRIM_OK;
    TRY(timed_case_set_problem(&self));
    draw_samples(&self);
    if (self.count < 2)
        return BRIM_OK;
    TRY(time_samples(&self));
    timings_print_case(&self, stdout);
    return BRIM_OK;
}

/* Sizes are drawn between the two bounds, evenly in their logarithm. */
static bool time_cases(const machine *cpu, double seconds, double least_bytes, double most_bytes) {
    enum { CASES_A_SIZE = 4 };
    bool fine = true;
    for (double end = timeline_now() + seconds; fine && timeline_now() < end;) {
        case_list cases = {0};
        double bytes = least_bytes * pow(most_bytes / least_bytes, erand48(random_state));
        fine = draw_cpu_cases(random_state, bytes, &cases);
        for (int i = 0; fine && i < CASES_A_SIZE && timeline_now() < end; i++)
            fine = succeeded(time_case(cpu, &cases.cases[i]));
        free(cases.cases);
    }
    return fine;
}

int main(int argc, char **argv) {
    int64_t seed, seconds, least, most;
    if (argc != 5) {
        print_error("usage: cpu_measure SEED SECONDS LEAST_KB MOST_KB");
        return EXIT_USAGE;
    }
    if (!parse_integer_option("SEED", argv[1], 0, UINT16_MAX, &seed) ||
        !parse_integer_option("SECONDS", argv[2], 1, 100000, &seconds) ||
        !parse_integer_option("LEAST_KB", argv[3], 100, 2000000, &least) ||
        !parse_integer_option("MOST_KB", argv[4], least, 2000000, &most))
        return EXIT_USAGE;
    random_state[1] = (unsigned short)seed;
    const machine *cpu;
    if (!succeeded(machine_get(&cpu)))
        return EXIT_FAILURE;
    side_bytes = (size_t)round_up(most * 1000, HUGE_PAGE);
    memory = aligned_alloc(HUGE_PAGE, SIDE_COUNT * side_bytes);
    if (!memory) {
        print_error("cannot allocate %zu bytes", SIDE_COUNT * side_bytes);
        return EXIT_FAILURE;
    }
    madvise(memory, SIDE_COUNT * side_bytes, MADV_HUGEPAGE);
    memset(memory, 0x3f, SIDE_COUNT * side_bytes); /* a normal number in every type */
    timings_print_machine(cpu, stdout);
    bool fine = time_cases(cpu, (double)seconds, (double)least * 1e3, (double)most * 1e3);
    free(memory);
    if (fflush(stdout) != 0 || ferror(stdout))
        fine = complain("cannot write the timings");
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}
