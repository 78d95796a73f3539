/* `gpu_measure FOLDER SEED` times the GPU's kernels on random cases, and writes the tables that
 * sample.h describes. A case's samples are what the searches find with randomly perturbed weights,
 * since those are the choices that a model has to tell apart. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/gpu/cublas/gemm.h"
#include "contract/planner.h"
#include "sample.h"
#include "training.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 18, TIMED_RUNS = 2, PATTERN_HALVES = 1 << 20 };
static const size_t OPERAND_BYTES = (size_t)2 << 30;
static const double SECONDS_PER_CASE = 0.025, LONG_SECONDS = 1.5e-3;
/* A sample is skipped if it is predicted to be this much slower than the planner's choice, and
 * where samples are dear or cuBLAS is the subject, unless it is close. A kind is dropped if its
 * first few samples were all measured to be this much slower than the best. */
static const double HOPELESS_PREDICTION = 2, CLOSE_PREDICTION = 1.2, HOPELESS_TIME = 1.4;

static const struct case_group {
    bool (*draw)(int count, uint32_t seed, double scale, case_list *cases);
    int count;
    double scale;
    int samples;     /* for each case, at most */
    bool only_gemms; /* cuBLAS is erratic, so it needs many cases, with few rivals each */
} GROUPS[] = {
    {.draw = draw_training_cases, .count = 300, .scale = 0.5, .samples = MOST_SAMPLES},
    {.draw = draw_training_cases, .count = 90, .scale = 0.05, .samples = 12},
    {.draw = draw_matrix_products, .count = 300, .scale = 0.5, .samples = 4},
    {.draw = draw_regular_cases, .count = 600, .scale = 1, .samples = 14},
    {.draw = draw_heavy_cases, .count = 140, .scale = 1, .samples = 5},
    {.draw = draw_tensor_core_cases, .count = 300, .scale = 0.7, .samples = 12},
    {draw_matrix_products, .count = 1200, .scale = 0.5, .samples = 4, .only_gemms = true},
    {draw_regular_cases, .count = 2400, .scale = 0.7, .samples = 4, .only_gemms = true},
    {draw_tensor_core_cases, .count = 2000, .scale = 0.7, .samples = 4, .only_gemms = true},
    {draw_lopsided_cases, .count = 1000, .scale = 1, .samples = MOST_SAMPLES}};

typedef struct recorder {
    brim_device *device;
    run_arguments arguments;
    brim_event *marks[TIMED_RUNS + 1];
    unsigned short random[3];
    FILE *timings;
    case_list timed; /* the cases that have samples */
} recorder;

/* The fastest of a few runs, after one that warms the caches and hides the next launch. */
static brim_status time_solution(recorder *self, const problem *p, planned *work, double *seconds) {
    run_arguments arguments = self->arguments;
    if (p->input_count == 1)
        arguments.data[OPERAND_B] = NULL;
    TRY(planned_prepare(work));
    for (int run = 0; run <= TIMED_RUNS; run++) {
        TRY(planned_run(work, &arguments));
        TRY(brim_event_record(self->marks[run], arguments.stream));
    }
    *seconds = INFINITY;
    for (int run = 0; run < TIMED_RUNS; run++) {
        double elapsed;
        TRY(brim_event_elapsed(self->marks[run], self->marks[run + 1], &elapsed));
        *seconds = fmin(*seconds, elapsed);
    }
    return BRIM_OK;
}

static brim_status draw_box(recorder *self, const problem *p, unsigned attempt, sample *out,
                            solution **offer) {
    box_problem orientations[2];
    box_weights weights = box_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    const box_search_request search = {.weights = &weights,
                                       .kind = (box_kind)out->kind,
                                       .tries = BOX_MOST_TRIES,
                                       .seed = (unsigned)nrand48(self->random),
                                       .seconds_to_beat = INFINITY};
    if (!box_orientations_init(orientations, self->device, p, search.kind) ||
        isinf(box_search(&search, orientations, &out->box)))
        return BRIM_OK;
    return box_offer(self->device, p, &out->box, offer);
}

static brim_status draw_skinny(recorder *self, const problem *p, unsigned attempt, sample *out,
                               solution **offer) {
    skinny_weights weights = skinny_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    if (isinf(skinny_search(&weights, self->device, p, &out->skinny)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.4)
        memcpy(out->skinny.lines, skinny_kernels[nrand48(self->random) % skinny_kernel_count].lines,
               sizeof out->skinny.lines);
    return skinny_offer(self->device, p, &out->skinny, offer);
}

/* GETT's search has few choices, so after attempt 0 some of them are drawn outright. */
static brim_status draw_gett(recorder *self, const problem *p, unsigned attempt, sample *out,
                             solution **offer) {
    gett_weights weights = gett_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    int favoured = GETT_FAVOUR_NONE;
    if (attempt && erand48(self->random) < 0.5)
        favoured = (int)(nrand48(self->random) % OPERAND_COUNT);
    if (isinf(gett_search(&weights, self->device, p, favoured, &out->gett)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.3) {
        long side = nrand48(self->random) % 2;
        out->gett.pattern[side] = nrand48(self->random) % PATTERN_COUNT;
    }
    if (attempt && erand48(self->random) < 0.3)
        out->gett.stages = 2 + (int)(nrand48(self->random) % 5);
    return gett_offer(self->device, p, &out->gett, offer);
}

/* The same for the wgmma kernel. */
static brim_status draw_wgmma(recorder *self, const problem *p, unsigned attempt, sample *out,
                              solution **offer) {
    wgmma_weights weights = wgmma_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    wgmma_choice *choice = &out->wgmma;
    if (isinf(wgmma_search(&weights, self->device, p, SIZE_MAX, choice)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.25)
        choice->buffers = 3 - choice->buffers;
    if (attempt && erand48(self->random) < 0.25)
        choice->inner_batch = !choice->inner_batch && problem_extent(p, MODE_BATCH) > 1;
    if (attempt && erand48(self->random) < 0.2)
        choice->stores = nrand48(self->random) % WGMMA_STORES_COUNT;
    return wgmma_offer(self->device, p, choice, offer);
}

/* Fills in a choice for out->kind. Round 0 has the fitted weights. It may leave no solution. */
static brim_status draw_sample(recorder *self, const problem *p, int round, sample *out,
                               planned *work) {
    unsigned attempt = round ? 1 + (unsigned)nrand48(self->random) : 0;
    if (out->kind == SAMPLE_SKINNY)
        return draw_skinny(self, p, attempt, out, &work->solution);
    if (out->kind == SAMPLE_GETT)
        return draw_gett(self, p, attempt, out, &work->solution);
    if (out->kind == SAMPLE_WGMMA)
        return draw_wgmma(self, p, attempt, out, &work->solution);
    if (out->kind != SAMPLE_GEMM)
        return draw_box(self, p, attempt, out, &work->solution);
    planning request = planning_on(NULL, self->device);
    request.forced = "gemm";
    bool is_gemm = !isinf(gemm_predict(self->device, p));
    return round == 0 && is_gemm ? planner_solve(&request, p, work) : BRIM_OK;
}

/* One case's samples so far. */
typedef struct tally {
    int count;
    double predictions[MOST_SAMPLES], slowest_wanted;
    double fastest_of_kind[SAMPLE_KIND_COUNT], fastest, spent;
} tally;

/* Two samples with the same prediction are taken to be the same. cuBLAS is always timed. */
static bool is_worth_timing(const tally *seen, int kind, double predicted) {
    for (int i = 0; i < seen->count; i++)
        if (seen->predictions[i] == predicted)
            return false;
    return kind == SAMPLE_GEMM || predicted < seen->slowest_wanted;
}

static brim_status try_sample(recorder *self, const problem *p, int kind, int round, tally *seen) {
    sample next = {.case_number = self->timed.count, .kind = kind};
    planned work = {0};
    brim_status status = draw_sample(self, p, round, &next, &work);
    if (work.solution && is_worth_timing(seen, kind, work.solution->seconds) &&
        (status = time_solution(self, p, &work, &next.seconds)) == BRIM_OK) {
        sample_print(&next, self->timings);
        seen->predictions[seen->count++] = work.solution->seconds;
        seen->fastest_of_kind[kind] = fmin(seen->fastest_of_kind[kind], next.seconds);
        seen->fastest = fmin(seen->fastest, next.seconds);
        seen->spent += (TIMED_RUNS + 1) * next.seconds;
    }
    planned_destroy(&work);
    return status;
}

/* A case that is too large for the operands gets no samples. */
static brim_status measure_case(recorder *self, const bench_case *each,
                                const struct case_group *group, tally *seen) {
    problem p;
    planned chosen;
    TRY(case_problem(each, &p));
    if (problem_bytes(&p) > (double)OPERAND_BYTES ||
        (group->only_gemms && isinf(gemm_predict(self->device, &p))))
        return BRIM_OK;
    const planning request = planning_on(NULL, self->device);
    TRY(planner_solve(&request, &p, &chosen));
    double predicted = chosen.solution->seconds;
    double tolerance =
        predicted > LONG_SECONDS || group->only_gemms ? CLOSE_PREDICTION : HOPELESS_PREDICTION;
    *seen = (tally){.slowest_wanted = tolerance * predicted, .fastest = INFINITY};
    planned_destroy(&chosen);
    for (int kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
        seen->fastest_of_kind[kind] = INFINITY;
    int most = group->samples, rounds = group->only_gemms ? 1 : most;
    for (int round = 0; round < rounds && seen->spent < SECONDS_PER_CASE; round++)
        for (int kind = 0; kind < SAMPLE_KIND_COUNT && (round == 0 || seen->count < most); kind++)
            if (round < 2 || seen->fastest_of_kind[kind] < HOPELESS_TIME * seen->fastest)
                TRY(try_sample(self, &p, kind, round, seen));
    return BRIM_OK;
}

static bool measure_group(recorder *self, const struct case_group *group, uint32_t seed) {
    case_list drawn = {0};
    bool fine = group->draw(group->count, seed, group->scale, &drawn);
    for (int i = 0; fine && i < drawn.count; i++) {
        tally seen = {0};
        bench_case *each = &drawn.cases[i];
        snprintf(each->name, sizeof each->name, "%d", self->timed.count);
        fine = succeeded(measure_case(self, each, group, &seen)) &&
               (seen.count == 0 || case_list_add(&self->timed, each));
    }
    free(drawn.cases);
    return fine;
}

/* 16-bit words near 1, with random signs and fractions, make ordinary numbers of every type. */
static brim_status make_operands(recorder *self) {
    static uint16_t pattern[PATTERN_HALVES];
    for (int i = 0; i < PATTERN_HALVES; i++)
        pattern[i] = (uint16_t)(0x3c00 | (nrand48(self->random) & 0x83ff));
    brim_stream *stream = self->arguments.stream = brim_stream_default(self->device);
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        void **operand = &self->arguments.data[MATRICES[i]];
        TRY(brim_alloc(self->device->pool, OPERAND_BYTES, stream, operand));
        TRY(brim_copy(*operand, pattern, sizeof pattern, stream));
        for (size_t filled = sizeof pattern; filled < OPERAND_BYTES; filled *= 2)
            TRY(brim_copy((char *)*operand + filled, *operand, filled, stream));
    }
    for (int run = 0; run <= TIMED_RUNS; run++)
        TRY(brim_event_create(self->device, &self->marks[run]));
    return brim_stream_synchronize(stream);
}

static FILE *create_table(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    if (!file)
        print_error("cannot write %s: %s", path, strerror(errno));
    return file;
}

static bool close_table(FILE *file) {
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || complain("cannot write a table: %s", strerror(errno));
}

static bool measure(recorder *self, const char *folder, uint32_t seed) {
    CUcontext previous;
    if (!succeeded(brim_device_get(NULL, "cuda", &self->device)) ||
        !succeeded(device_enter(self->device, &previous)) || !succeeded(make_operands(self)) ||
        !(self->timings = create_table(folder, "timings.tsv")))
        return false;
    timings_print_opening(&self->device->properties, self->timings);
    bool fine = true;
    for (int i = 0; fine && i < COUNT_OF(GROUPS); i++)
        fine = measure_group(self, &GROUPS[i], seed * COUNT_OF(GROUPS) + i);
    fine &= close_table(self->timings);
    FILE *cases = create_table(folder, "cases.tsv");
    if (cases)
        case_list_print(&self->timed, cases);
    return cases && close_table(cases) && fine;
}

int main(int argc, char **argv) {
    static recorder self = {.arguments.alpha = {1, 0}, .random = {1, 2, 3}};
    int64_t seed;
    if (argc != 3 || !parse_integer_option("SEED", argv[2], 0, INT32_MAX, &seed)) {
        print_error("usage: gpu_measure FOLDER SEED");
        return EXIT_USAGE;
    }
    return !measure(&self, argv[1], (uint32_t)seed);
}
