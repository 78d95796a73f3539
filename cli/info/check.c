#include "info/check.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { TIMED_RUNS = 5, MOST_LABELS = 7, MOST_CHECKS = 64, TYPE_LIMIT = BRIM_C128 + 1 };

typedef enum device_kind { ON_GPU, ON_CPU, ON_SIMULATOR, DEVICE_KINDS } device_kind;

typedef struct shape {
    const char *name;
    const char *inputs[4], *output;
    const char *labels;
    int64_t extents[DEVICE_KINDS][MOST_LABELS]; /* of those labels */
    enum { FLOPS, BYTES } rated_in;
} shape;

/* Few extents are round, so that the edges of tiles are checked too. */
// clang-format off
static const shape
    MATRICES = {"matrices", {"ik", "kj"}, "ij", "ijk",
                {{2056, 2040, 2048}, {392, 376, 384}, {40, 24, 32}}, FLOPS},
    PERMUTED = {"permuted", {"akbl", "ljkc"}, "ajbc", "abcjkl",
                {{45, 46, 44, 47, 38, 40}, {18, 19, 17, 20, 14, 16}, {5, 6, 4, 7, 6, 4}}, FLOPS},
    SKINNY = {"skinny", {"akb", "kj"}, "ajb", "abjk",
              {{501, 520, 20, 24}, {101, 120, 20, 24}, {5, 24, 20, 24}}, BYTES},
    GATE = {"gate", {"akb", "kj"}, "ajb", "abjk",
            {{501, 5200, 3, 4}, {101, 1200, 3, 4}, {5, 70, 3, 4}}, BYTES},
    BATCH = {"batch", {"bik", "bkj"}, "bij", "bijk",
             {{2001, 23, 21, 19}, {51, 23, 21, 19}, {3, 7, 6, 5}}, FLOPS},
    TRANSPOSE = {"transpose", {"abc"}, "cba", "abc",
                 {{201, 250, 260}, {81, 90, 100}, {9, 10, 33}}, BYTES},
    VECTOR = {"vector", {"ik", "k"}, "i", "ik", {{3001, 4100}, {701, 1100}, {21, 70}}, BYTES},
    SMALL = {"small", {"ik", "kj"}, "ij", "ijk", {{5, 6, 4}, {5, 6, 4}, {5, 6, 4}}, FLOPS},
    LONE_SUM = {"lone sum", {"ikl", "kj"}, "ij", "ijkl",
                {{501, 90, 250, 100}, {101, 30, 70, 100}, {11, 9, 10, 12}}, BYTES},
    CHAIN = {"chain", {"eijk", "ai", "bj", "ck"}, "eabc", "eabcijk",
             {{50001, 6, 6, 6, 6, 6, 6}, {2001, 6, 6, 6, 6, 6, 6}, {11, 6, 6, 6, 6, 6, 6}}, BYTES},
    EXPRESSION = {"expression", {"ij", "ji", "j"}, "ij", "ij",
                  {{3001, 2500}, {601, 500}, {41, 50}}, BYTES},
    BLOCKS = {"block-sparse", {"ik", "kj"}, "ij", "ijk",
              {{2100, 2000, 1900}, {420, 400, 380}, {70, 66, 60}}, FLOPS},
    FROM_HOST = {"from the host", {"ik", "kj"}, "ij", "ijk",
                 {{2056, 2040, 2048}, {0}, {40, 24, 32}}, FLOPS};
// clang-format on

typedef struct check {
    const shape *shape;
    const char *strategy; /* NULL leaves the choice to the planner */
    bool (*measure)(const bench_case *, const bench_settings *, measurement *);
} check;

static const shape *shape_that_suits(const char *strategy) {
    static const struct {
        const shape *shape;
        const char *strategy;
    } suited[] = {{&MATRICES, "gemm"},
                  {&MATRICES, "wgmma"},
                  {&MATRICES, "split-f32"},
                  {&PERMUTED, "repack"},
                  {&PERMUTED, "outer"},
                  {&PERMUTED, "gett"},
                  {&PERMUTED, "ttgt"},
                  {&SKINNY, "mma"},
                  {&SKINNY, "mma-ws"},
                  {&VECTOR, "dot"},
                  {&SMALL, "tiny"},
                  {&LONE_SUM, "presum"},
                  {&TRANSPOSE, "elementwise"},
                  {&GATE, "skinny"}};
    for (size_t i = 0; i < sizeof suited / sizeof *suited; i++)
        if (strcmp(suited[i].strategy, strategy) == 0)
            return suited[i].shape;
    return &BATCH;
}

typedef struct checklist {
    brim_device *device, *cpu;
    device_kind kind;
    check checks[MOST_CHECKS];
    int count;
} checklist;

static void list_checks(checklist *self) {
    static const check others[] = {{&MATRICES, NULL, measure_case},
                                   {&CHAIN, "fused", measure_case},
                                   {&EXPRESSION, NULL, measure_expression},
                                   {&BLOCKS, NULL, measure_blocks},
                                   {&FROM_HOST, NULL, measure_case}};
    const int other_count = sizeof others / sizeof *others;
    for (const char *name; self->count + other_count < MOST_CHECKS &&
                           (name = brim_device_strategy(self->device, self->count));)
        self->checks[self->count++] = (check){shape_that_suits(name), name, measure_case};
    for (int i = 0; i < other_count; i++)
        if (others[i].shape != &FROM_HOST || self->kind != ON_CPU)
            self->checks[self->count++] = others[i];
}

static bool run_check(const checklist *self, const check *own, brim_type type, int runs,
                      measurement *out) {
    const shape *form = own->shape;
    bench_case description = {.type = type};
    snprintf(description.name, sizeof description.name, "%s in %s%s%s", form->name,
             brim_type_name(type), own->strategy ? " by " : "", own->strategy ? own->strategy : "");
    for (int i = 0; i < 4 && form->inputs[i]; i++, description.input_count++)
        snprintf(description.labels[operand_of_input(i)], CASE_MAX_RANK + 1, "%s", form->inputs[i]);
    snprintf(description.labels[CASE_OUTPUT], CASE_MAX_RANK + 1, "%s", form->output);
    for (int i = 0; form->labels[i]; i++)
        description.extents[(unsigned char)form->labels[i]] = form->extents[self->kind][i];
    bench_settings settings = {.device = self->device,
                               .home = form == &FROM_HOST ? self->cpu : NULL,
                               .strategy = own->strategy,
                               .runs = runs};
    return own->measure(&description, &settings, out);
}

typedef struct rehearsal {
    const checklist *checklist;
    pthread_t thread;
    brim_type type;
    bool has_thread, has_failed[MOST_CHECKS];
} rehearsal;

static void *rehearse(void *argument) {
    rehearsal *self = argument;
    for (int i = 0; i < self->checklist->count; i++)
        self->has_failed[i] = !run_check(self->checklist, &self->checklist->checks[i], self->type,
                                         1, &(measurement){0});
    return NULL;
}

/* Runs every check once, with a thread for each type, so that kernels compile side by side. A type
 * whose thread does not start compiles them later. */
static void compile_kernels(const checklist *self, unsigned types,
                            rehearsal rehearsals[TYPE_LIMIT]) {
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++) {
        rehearsal *own = &rehearsals[type];
        *own = (rehearsal){self, .type = type};
        own->has_thread =
            types >> type & 1 && pthread_create(&own->thread, NULL, rehearse, own) == 0;
    }
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++)
        if (rehearsals[type].has_thread)
            pthread_join(rehearsals[type].thread, NULL);
}

static void print_row(const check *own, brim_type type, bool passed, const measurement *seen) {
    const char *strategy = own->strategy ? own->strategy : "-";
    bool has_run = passed && seen->seconds > 0;
    printf("  %-5s %-14s %-12s ", brim_type_name(type), own->shape->name,
           has_run ? seen->strategy : strategy);
    if (!has_run) {
        printf("%s\n", passed ? "declines" : "FAILED");
        return;
    }
    bool in_bytes = own->shape->rated_in == BYTES;
    double billions = (in_bytes ? seen->bytes : seen->flops) * 1e-9;
    double measured = billions / seen->seconds, predicted = billions / (seen->predicted_us * 1e-6);
    printf("%-8s %10.1f %10.2f %10.2f %-7s %5.2f\n", "ok", seen->seconds * 1e6, measured, predicted,
           in_bytes ? "GB/s" : "GFLOP/s", measured / predicted);
}

void check_device(brim_device *device, unsigned types, check_counts *counts) {
    checklist self = {.device = device};
    brim_device_info info = {.size = sizeof info};
    if (!succeeded(brim_device_query(device, &info)) ||
        !succeeded(brim_device_get(NULL, "cpu", &self.cpu))) {
        counts->failed++;
        return;
    }
    self.kind = device == self.cpu ? ON_CPU : strncmp(info.name, "sim", 3) ? ON_GPU : ON_SIMULATOR;
    list_checks(&self);
    rehearsal rehearsals[TYPE_LIMIT] = {0};
    printf("\nchecking %s\n", info.name);
    if (self.kind != ON_CPU) {
        printf(
            "  compiling the kernels that are not in the cache, which may take a minute or two\n");
        fflush(stdout);
        compile_kernels(&self, types, rehearsals);
    }
    printf("  %-5s %-14s %-12s %-8s %10s %10s %10s %-7s %5s\n", "type", "case", "strategy",
           "result", "time_us", "measured", "predicted", "unit", "ratio");
    for (brim_type type = BRIM_F16; type <= BRIM_C128; type++)
        for (int i = 0; i < self.count && types >> type & 1; i++) {
            measurement seen = {0};
            bool passed = !rehearsals[type].has_failed[i] &&
                          run_check(&self, &self.checks[i], type, TIMED_RUNS, &seen);
            print_row(&self.checks[i], type, passed, &seen);
            fflush(stdout);
            counts->passed += passed && seen.seconds > 0;
            counts->failed += !passed;
        }
}
