/* `BRIM_NUM_THREADS=1 chain_measure_cpu ATTEMPTS < CASES` times the CPU's designs for chains, for
 * cost_models/fit_cpu_chains.py. The cases are those of cases.py.
 *
 * A chain's first row has the time of its steps as separate contractions, and their prediction. A
 * design's row has its time, its prediction, and how much of each weight that contains. Times are
 * of the thread, in microseconds. */
#include "notation.h"

#include "base/error.h"
#include "chain/cpu/solution.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TIMED_RUNS = 4, MOST_ATTEMPTS = 64 };

static const size_t MEMORY_BYTES = (size_t)1 << 30;

typedef struct recorder {
    brim_device *device;
    char *memory;
    size_t filled;
    char name[64], type[8], steps[1024], extents[512];
    written_chain chain;
    void *data[CHAIN_MAX_TENSORS]; /* inner tensors have theirs too, for the separate steps */
    char *seen[MOST_ATTEMPTS];     /* each attempt's description */
} recorder;

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The inputs are zeros, which take as long as other numbers. False if the tensors do not fit. */
static bool place_tensors(recorder *self) {
    const chain_problem *p = &self->chain.p;
    size_t used = 0;
    for (int tensor = 0; tensor < chain_tensor_of(p, p->step_count - 1); tensor++) {
        const chain_tensor *own = &p->tensors[tensor];
        self->data[tensor] = tensor == CHAIN_ADDEND ? NULL : self->memory + used;
        if (tensor != CHAIN_ADDEND)
            used += align_size((size_t)(chain_elements(own) * type_size(own->type)), PAGE) + 320;
        if (used > MEMORY_BYTES)
            return false;
    }
    memset(self->memory + self->filled, 0, used - min_size(used, self->filled));
    self->filled = max_size(used, self->filled);
    return true;
}

static brim_status time_step(const recorder *self, int step, double *seconds, double *predicted) {
    const chain_problem *p = &self->chain.p;
    const chain_operand *read = &p->operands[p->steps[step].first_operand];
    int tensors[] = {read[0].tensor, read[1].tensor,
                     step == p->step_count - 1 ? CHAIN_RESULT : chain_tensor_of(p, step)};
    brim_layout layouts[3];
    brim_data data[3] = {0};
    char equation[3 * PROBLEM_MAX_MODES + 4], *next = equation, *explanation;
    for (int i = 0; i < 3; i++) {
        const chain_tensor *own = &p->tensors[tensors[i]];
        layouts[i] = (brim_layout){own->type, own->rank, own->extents, NULL};
        data[i].pointer = self->data[tensors[i]];
        for (int mode = 0; mode < own->rank; mode++)
            *next++ = (char)('a' + (i < 2 ? read[i].labels[mode] : mode));
        next = stpcpy(next, i == 0 ? "," : i == 1 ? "->" : "");
    }
    brim_plan *plan;
    brim_plan_options options = {sizeof options, .device = self->device};
    TRY(brim_plan_einsum(equation, 2, layouts, &layouts[2], &options, &plan));
    brim_status status = brim_plan_explain(plan, data, data[2], NULL, &explanation);
    if (status == BRIM_OK) {
        *predicted += 1e-6 * strtod(strstr(explanation, "predicted:") + strlen("predicted:"), NULL);
        free(explanation);
    }
    double least = INFINITY;
    for (int run = 0; run < TIMED_RUNS && status == BRIM_OK; run++) {
        double start = thread_seconds();
        status = brim_plan_run(plan, data, data[2], NULL);
        least = fmin(least, thread_seconds() - start);
    }
    *seconds += least;
    brim_plan_destroy(plan);
    return status;
}

/* The cycles of arithmetic and of waiting, for the solution's tiling and its survey's weights. */
static brim_status weigh(const cpu_chain *solved, double cycles[2]) {
    static step_layout layouts[CHAIN_MAX_STEPS];
    chain_tiling tiling = solved->tiling;
    (void)tiling_weigh(solved->survey, &tiling);
    TRY(chain_choose_layouts(solved->survey, &tiling, layouts, &cycles[0]));
    cycles[0] = cycles[0] * tiling.short_tile_factor + tiling.cache_cycles;
    cycles[1] = tiling.memory_cycles;
    return BRIM_OK;
}

/* So small a change of a weight changes no choice. No weight is part of both sums. */
static brim_status print_amounts(cpu_chain *solved) {
    const cpu_chain_weight_array given = {solved->survey->weights};
    double before[2], after[2];
    TRY(weigh(solved, before));
    for (int i = 0; i < CPU_CHAIN_WEIGHT_COUNT; i++) {
        cpu_chain_weight_array changed = given;
        double change = 1e-7 * given.values[i];
        changed.values[i] += change;
        solved->survey->weights = changed.named;
        TRY(weigh(solved, after));
        double amount = (after[0] - before[0] + after[1] - before[1]) / change;
        printf("%c%.3g", i ? ' ' : '\t', amount > 1e-6 * before[0] / given.values[i] ? amount : 0);
    }
    return BRIM_OK;
}

/* An attempt that repeats an earlier one's design is skipped. */
static brim_status measure(recorder *self, unsigned attempt, chain_solution *offer) {
    text out = {0};
    offer->strategy->describe(offer, &out);
    TRY(text_finish(&out, &self->seen[attempt]));
    for (unsigned i = 0; i < attempt; i++)
        if (self->seen[i] && strcmp(self->seen[i], self->seen[attempt]) == 0)
            return BRIM_OK;
    TRY(offer->strategy->prepare(offer));
    double least = INFINITY;
    for (int run = 0; run < TIMED_RUNS; run++) {
        double start = thread_seconds();
        TRY(offer->strategy->run(offer, &(chain_arguments){self->data, .alpha = {1, 0}}));
        least = fmin(least, thread_seconds() - start);
    }
    printf("%s\t%u\t%.0f\t%.0f", self->name, attempt, least * 1e6, offer->seconds * 1e6);
    TRY(print_amounts((cpu_chain *)offer));
    printf("\t%s\n", self->seen[attempt]);
    return BRIM_OK;
}

static brim_status try_case(recorder *self, unsigned attempts) {
    double seconds = 0, predicted = 0;
    for (int step = 0; step < self->chain.p.step_count; step++)
        TRY(time_step(self, step, &seconds, &predicted));
    printf("%s\tapart\t%.0f\t%.0f\n", self->name, seconds * 1e6, predicted * 1e6);
    planning request = planning_on(NULL, self->device);
    brim_status status = BRIM_OK;
    for (; request.attempt < attempts && status == BRIM_OK; request.attempt++) {
        chain_solution *offer;
        status = cpu_chain_strategy.plan(&request, &self->chain.p, &offer);
        if (status != BRIM_OK || !offer)
            continue;
        status = measure(self, request.attempt, offer);
        offer->strategy->destroy(offer);
    }
    for (unsigned i = 0; i < attempts; i++) {
        free(self->seen[i]);
        self->seen[i] = NULL;
    }
    return status;
}

static brim_status try_cases(recorder *self, unsigned attempts) {
    TRY(brim_device_get(NULL, "cpu", &self->device));
    TRY(brim_alloc(brim_device_pool(self->device), MEMORY_BYTES, NULL, (void **)&self->memory));
    while (scanf("%63s %7s %1023s %511s", self->name, self->type, self->steps, self->extents) ==
           4) {
        if (chain_from_text(self->steps, self->extents, chain_type_named(self->type),
                            &self->chain) &&
            place_tensors(self))
            TRY(try_case(self, attempts));
        fflush(stdout);
    }
    return BRIM_OK;
}

int main(int argc, char **argv) {
    static recorder self;
    long attempts = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    const char *threads = getenv("BRIM_NUM_THREADS");
    if (attempts < 1 || attempts > MOST_ATTEMPTS || !threads || strcmp(threads, "1") != 0) {
        fprintf(stderr, "usage: BRIM_NUM_THREADS=1 chain_measure_cpu ATTEMPTS < CASES\n");
        return 2;
    }
    brim_status status = try_cases(&self, (unsigned)attempts);
    if (status != BRIM_OK)
        fprintf(stderr, "%s: %s\n", self.name, brim_last_error());
    return status != BRIM_OK;
}
