/* `gpu_measure FOLDER SEED [GROUP...]` times the GPU's kernels on random cases, and writes the
 * tables that sample.h describes. A case's samples are what the searches find with other seeds and
 * randomly perturbed weights, since those are the choices that a model has to tell apart. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/gpu/cublas/gemm.h"
#include "contract/gpu/machine.h"
#include "contract/planner.h"
#include "sample.h"
#include "tensor/type.h"
#include "training.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SAMPLES = 18, TIMED_RUNS = 2, PATTERN_HALVES = 1 << 20, THREADS = 12 };
static const size_t OPERAND_BYTES = (size_t)2 << 30;
static const double SECONDS_PER_CASE = 0.015, SHORT_SECONDS = 1e-4, LONG_SECONDS = 1.5e-3;
/* A sample is skipped if it is predicted to be this much slower than the planner's choice, and
 * where samples are dear or cuBLAS is the subject, unless it is close. A kind is dropped if its
 * first few samples were all measured to be this much slower than the best. */
static const double HOPELESS_PREDICTION = 2, CLOSE_PREDICTION = 1.2, HOPELESS_TIME = 1.4;

static bool is_gemm(const brim_device *device, const problem *p) {
    return !isinf(gemm_predict(device, p));
}

static bool is_wide(const brim_device *device, const problem *p) {
    (void)device;
    return !type_is_16_bit(p->type[OPERAND_A]);
}

static bool suits_gett(const brim_device *device, const problem *p) {
    gett_choice choice;
    return is_wide(device, p) && gpu_products_per_element(p) > 2 &&
           gett_search(&gett_fitted_weights, device, p, GETT_FAVOUR_NONE, SIZE_MAX, &choice) <
               4 * gpu_least_seconds(device, p);
}

static bool suits_wgmma(const brim_device *device, const problem *p) {
    wgmma_choice choice;
    return wgmma_search(&wgmma_fitted_weights, device, p, SIZE_MAX, &choice) <
           4 * gpu_least_seconds(device, p);
}

static bool is_skinny(const brim_device *device, const problem *p) {
    skinny_problem oriented;
    return skinny_problem_init(&oriented, device, p, false) && gpu_products_per_element(p) < 24;
}

static bool is_narrow(const brim_device *device, const problem *p) {
    return !is_wide(device, p) && p->input_count == 2;
}

/* cuBLAS is erratic, so it needs many cases, with few rivals each. */
static const struct case_group {
    const char *name;
    bool (*draw)(int count, uint32_t seed, double scale, case_list *cases);
    double scale;
    int count, samples;                                         /* of cases, and for each at most */
    bool (*keeps)(const brim_device *device, const problem *p); /* NULL keeps all */
} GROUPS[] = {{"any", draw_training_cases, 0.5, 300, MOST_SAMPLES, NULL},
              {"any", draw_training_cases, 0.05, 90, 12, NULL},
              {"any", draw_matrix_products, 0.5, 300, 4, NULL},
              {"any", draw_regular_cases, 1, 600, 14, NULL},
              {"any", draw_lopsided_cases, 1, 1000, MOST_SAMPLES, NULL},
              {"heavy", draw_heavy_cases, 1, 140, 5, NULL},
              {"tensor-core", draw_tensor_core_cases, 1, 2000, 12, NULL},
              {"16-bit", draw_16_bit_cases, 0.5, 800, 14, NULL},
              {"16-bit", draw_16_bit_matrices, 0.5, 400, 14, NULL},
              {"16-bit", draw_regular_cases, 0.6, 750, 12, is_narrow},
              {"16-bit", draw_lopsided_cases, 0.6, 300, 12, is_narrow},
              {"gemm", draw_matrix_products, 0.5, 1200, 4, is_gemm},
              {"gemm", draw_regular_cases, 0.7, 2400, 4, is_gemm},
              {"gemm", draw_tensor_core_cases, 0.7, 2000, 4, is_gemm},
              {"gemm", draw_lopsided_cases, 1, 5000, 4, is_gemm},
              {"wgmma", draw_tensor_core_cases, 0.8, 1100, 12, suits_wgmma},
              {"wgmma", draw_16_bit_matrices, 0.5, 500, 12, suits_wgmma},
              {"wgmma", draw_regular_cases, 0.7, 3500, 12, suits_wgmma},
              {"wgmma", draw_lopsided_cases, 0.9, 3500, 12, suits_wgmma},
              {"wide", draw_training_cases, 0.5, 900, 14, is_wide},
              {"wide", draw_rearranged_cases, 0.5, 600, 12, is_wide},
              {"wide", draw_regular_cases, 0.6, 450, 14, is_wide},
              {"wide", draw_lopsided_cases, 0.8, 400, 14, is_wide},
              {"skinny", draw_training_cases, 0.4, 1500, 14, is_skinny},
              {"skinny", draw_regular_cases, 0.5, 700, 14, is_skinny},
              {"skinny", draw_cases_in_output_order, 0.4, 2500, 14, is_skinny},
              {"gett", draw_training_cases, 0.4, 900, 11, suits_gett},
              {"gett", draw_rearranged_cases, 0.4, 900, 11, suits_gett},
              {"gett", draw_regular_cases, 0.5, 700, 11, suits_gett},
              {"gett", draw_lopsided_cases, 0.6, 400, 11, suits_gett}};

/* Several threads search, each for a case of its own, and take turns on the GPU. */
static struct {
    brim_device *device;
    run_arguments arguments;
    brim_event *marks[TIMED_RUNS + 1];
    pthread_mutex_t turn;
} gpu = {.arguments.alpha = {1, 0}, .turn = PTHREAD_MUTEX_INITIALIZER};

/* One case's samples so far. */
typedef struct recorder {
    unsigned short random[3];
    int count;
    sample samples[MOST_SAMPLES];
    double predictions[MOST_SAMPLES], slowest_wanted;
    double fastest_of_kind[SAMPLE_KIND_COUNT], fastest, spent;
} recorder;

/* The fastest of a few runs, after one that warms the caches and hides the next launch. */
static brim_status time_runs(const problem *p, planned *work, double *seconds) {
    run_arguments arguments = gpu.arguments;
    if (p->input_count == 1)
        arguments.data[OPERAND_B] = NULL;
    int runs = work->solution->seconds < SHORT_SECONDS ? TIMED_RUNS : 1;
    for (int run = 0; run <= runs; run++) {
        TRY(planned_run(work, &arguments));
        TRY(brim_event_record(gpu.marks[run], arguments.stream));
    }
    *seconds = INFINITY;
    for (int run = 0; run < runs; run++) {
        double elapsed;
        TRY(brim_event_elapsed(gpu.marks[run], gpu.marks[run + 1], &elapsed));
        *seconds = fmin(*seconds, elapsed);
    }
    /* Without rests from heavy products the card reaches its power limit, and its clock wanders. */
    gpu_unit unit = gpu_gemm_unit(gpu.device, p->type[OPERAND_A], false);
    double busy = problem_flops(p) / gpu_peak_rate(gpu.device, unit);
    if (busy > 0.3 * *seconds)
        usleep((useconds_t)(1e6 * runs * busy));
    return BRIM_OK;
}

static brim_status time_solution(const problem *p, planned *work, double *seconds) {
    TRY(planned_prepare(work));
    pthread_mutex_lock(&gpu.turn);
    brim_status status = time_runs(p, work, seconds);
    pthread_mutex_unlock(&gpu.turn);
    return status;
}

static brim_status draw_box(recorder *self, const problem *p, unsigned attempt, sample *out,
                            solution **offer) {
    box_problem orientations[2];
    box_weights weights = box_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt % 2 ? attempt : 0);
    const box_search_request search = {.weights = &weights,
                                       .kind = (box_kind)out->kind,
                                       .tries = BOX_MOST_TRIES,
                                       .seed = (unsigned)nrand48(self->random),
                                       .seconds_to_beat = INFINITY};
    if (!box_orientations_init(orientations, gpu.device, p, search.kind) ||
        isinf(box_search(&search, orientations, &out->box)))
        return BRIM_OK;
    return box_offer(gpu.device, p, &out->box, offer);
}

static brim_status draw_skinny(recorder *self, const problem *p, unsigned attempt, sample *out,
                               solution **offer) {
    skinny_weights weights = skinny_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    if (isinf(skinny_search(&weights, gpu.device, p, &out->skinny)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.4)
        memcpy(out->skinny.lines, skinny_kernels[nrand48(self->random) % skinny_kernel_count].lines,
               sizeof out->skinny.lines);
    return skinny_offer(gpu.device, p, &out->skinny, offer);
}

/* GETT's search has few choices, so after attempt 0 some of them are drawn outright. */
static brim_status draw_gett(recorder *self, const problem *p, unsigned attempt, sample *out,
                             solution **offer) {
    gett_weights weights = gett_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    int favoured = GETT_FAVOUR_NONE;
    if (attempt && erand48(self->random) < 0.5)
        favoured = (int)(nrand48(self->random) % OPERAND_COUNT);
    if (isinf(gett_search(&weights, gpu.device, p, favoured, SIZE_MAX, &out->gett)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.3) {
        long side = nrand48(self->random) % 2;
        out->gett.pattern[side] = nrand48(self->random) % PATTERN_COUNT;
    }
    gett_problem flat;
    gett_problem_init(&flat, gpu.device, p, out->gett.swap, out->gett.favoured);
    for (int side = 0; side < 2; side++)
        out->gett.through_l1[side] =
            gett_vector(&flat, side, out->gett.pattern[side]) * flat.size == 16 &&
            out->gett.through_l1[side] != (attempt && erand48(self->random) < 0.3);
    if (attempt && erand48(self->random) < 0.3)
        out->gett.stages = 2 + (int)(nrand48(self->random) % 5);
    if (attempt && erand48(self->random) < 0.35)
        out->gett.prefetches = !out->gett.prefetches;
    if (attempt && erand48(self->random) < 0.25)
        out->gett.has_tail = !out->gett.has_tail && out->gett.splits == 1;
    return gett_offer(gpu.device, p, &out->gett, offer);
}

/* The same for the wgmma kernel. */
static brim_status draw_wgmma(recorder *self, const problem *p, unsigned attempt, sample *out,
                              solution **offer) {
    wgmma_weights weights = wgmma_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt);
    wgmma_choice *choice = &out->wgmma;
    if (isinf(wgmma_search(&weights, gpu.device, p, SIZE_MAX, choice)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.25)
        choice->buffers = 3 - choice->buffers;
    if (attempt && erand48(self->random) < 0.25)
        choice->inner_batch = !choice->inner_batch && problem_extent(p, MODE_BATCH) > 1;
    if (attempt && erand48(self->random) < 0.2)
        choice->stores = nrand48(self->random) % WGMMA_STORES_COUNT;
    if (attempt && erand48(self->random) < 0.4)
        choice->evicts = !choice->evicts && gpu_may_evict_output(gpu.device, p);
    if (attempt && erand48(self->random) < 0.4)
        choice->is_dynamic = !choice->is_dynamic;
    return wgmma_offer(gpu.device, p, choice, offer);
}

static brim_status draw_repack(recorder *self, const problem *p, unsigned attempt, sample *out,
                               solution **offer) {
    repack_weights weights = repack_fitted_weights;
    gpu_perturb_weights(&weights, sizeof weights, attempt % 3 ? attempt : 0);
    const repack_search_request search = {&weights, gpu.device, SIZE_MAX, attempt, INFINITY};
    repack_choice *choice = &out->repack;
    if (isinf(repack_search(&search, p, choice)))
        return BRIM_OK;
    if (attempt && erand48(self->random) < 0.1)
        choice->images = (choice->images + 1) % 3;
    if (attempt && erand48(self->random) < 0.1)
        choice->packs[nrand48(self->random) % 2] ^= true;
    if (attempt && erand48(self->random) < 0.15)
        choice->bulk[nrand48(self->random) % 3 == 0] ^= true;
    if (attempt && erand48(self->random) < 0.3)
        choice->evicts = !choice->evicts;
    if (attempt && erand48(self->random) < 0.3)
        choice->prefetches = !choice->prefetches;
    return repack_offer(gpu.device, p, choice, offer);
}

/* Fills in a choice for out->kind. Round 0 has the fitted weights. It may leave no solution. */
static brim_status draw_sample(recorder *self, const problem *p, int round, sample *out,
                               planned *work) {
    unsigned attempt = round ? 1 + (unsigned)nrand48(self->random) : 0;
    if (out->kind == SAMPLE_SKINNY)
        return draw_skinny(self, p, attempt, out, &work->solution);
    if (out->kind == SAMPLE_GETT)
        return draw_gett(self, p, attempt, out, &work->solution);
    if (out->kind == SAMPLE_REPACK)
        return draw_repack(self, p, attempt, out, &work->solution);
    if (out->kind == SAMPLE_WGMMA)
        return draw_wgmma(self, p, attempt, out, &work->solution);
    if (out->kind != SAMPLE_GEMM)
        return draw_box(self, p, attempt, out, &work->solution);
    planning request = planning_on(NULL, gpu.device);
    request.forced = "gemm";
    return round == 0 && is_gemm(gpu.device, p) ? planner_solve(&request, p, work) : BRIM_OK;
}

/* Two samples with the same prediction are taken to be the same. cuBLAS is always timed. */
static bool is_worth_timing(const recorder *self, int kind, double predicted) {
    for (int i = 0; i < self->count; i++)
        if (self->predictions[i] == predicted)
            return false;
    return kind == SAMPLE_GEMM || predicted < self->slowest_wanted;
}

static brim_status try_sample(recorder *self, const problem *p, int kind, int round) {
    sample next = {.kind = kind};
    planned work = {0};
    brim_status status = draw_sample(self, p, round, &next, &work);
    if (work.solution && is_worth_timing(self, kind, work.solution->seconds) &&
        (status = time_solution(p, &work, &next.seconds)) == BRIM_OK) {
        self->samples[self->count] = next;
        self->predictions[self->count++] = work.solution->seconds;
        self->fastest_of_kind[kind] = fmin(self->fastest_of_kind[kind], next.seconds);
        self->fastest = fmin(self->fastest, next.seconds);
        self->spent += 2 * next.seconds;
    }
    planned_destroy(&work);
    return status;
}

static bool gets_turn(const recorder *self, const struct case_group *group, int kind, int round) {
    if (round > 0 && group->keeps == suits_gett)
        return kind == SAMPLE_GETT;
    if (round > 0 && group->keeps == suits_wgmma)
        return kind == SAMPLE_WGMMA;
    return round < 2 || self->fastest_of_kind[kind] < HOPELESS_TIME * self->fastest;
}

/* A case that is too large for the operands gets no samples. */
static brim_status measure_case(recorder *self, const bench_case *each,
                                const struct case_group *group) {
    problem p;
    planned chosen;
    TRY(case_problem(each, &p));
    if (problem_bytes(&p) > (double)OPERAND_BYTES ||
        (group->keeps && !group->keeps(gpu.device, &p)))
        return BRIM_OK;
    const planning request = planning_on(NULL, gpu.device);
    TRY(planner_solve(&request, &p, &chosen));
    double predicted = chosen.solution->seconds;
    bool only_gemms = group->keeps == is_gemm;
    self->slowest_wanted =
        predicted *
        (predicted > LONG_SECONDS || only_gemms ? CLOSE_PREDICTION : HOPELESS_PREDICTION);
    self->fastest = INFINITY;
    planned_destroy(&chosen);
    for (int kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
        self->fastest_of_kind[kind] = INFINITY;
    int most = group->samples, rounds = only_gemms ? 1 : most;
    for (int round = 0; round < rounds && self->spent < SECONDS_PER_CASE; round++)
        for (int kind = 0; kind < SAMPLE_KIND_COUNT && (round == 0 || self->count < most); kind++)
            if (gets_turn(self, group, kind, round))
                TRY(try_sample(self, &p, kind, round));
    return BRIM_OK;
}

typedef struct group_run {
    const struct case_group *group;
    case_list drawn;
    recorder *records; /* for each case */
    atomic_int next;
    atomic_bool failed;
} group_run;

static void *take_cases(void *argument) {
    group_run *self = argument;
    CUcontext previous;
    bool fine = succeeded(device_enter(gpu.device, &previous));
    for (int i; fine && !self->failed && (i = self->next++) < self->drawn.count;) {
        self->records[i] =
            (recorder){.random = {1, (unsigned short)i, (unsigned short)(40503u * (unsigned)i)}};
        fine = succeeded(measure_case(&self->records[i], &self->drawn.cases[i], self->group));
    }
    self->failed |= !fine;
    return NULL;
}

/* Adds the cases that get samples to `timed`. */
static bool measure_group(const struct case_group *group, uint32_t seed, case_list *timed,
                          FILE *timings) {
    group_run run = {.group = group};
    bool fine = group->draw(group->count, seed, group->scale, &run.drawn) &&
                (run.records = allocate(run.drawn.count, sizeof *run.records));
    pthread_t threads[THREADS];
    int started = 0;
    while (fine && started < THREADS &&
           pthread_create(&threads[started], NULL, take_cases, &run) == 0)
        started++;
    fine = fine && (started > 0 || complain("cannot start a thread"));
    while (started > 0)
        pthread_join(threads[--started], NULL);
    fine &= !run.failed;
    for (int i = 0; fine && run.records && i < run.drawn.count; i++) {
        recorder *record = &run.records[i];
        for (sample *each = record->samples; each < record->samples + record->count; each++) {
            each->case_number = timed->count;
            sample_print(each, timings);
        }
        snprintf(run.drawn.cases[i].name, sizeof run.drawn.cases[i].name, "%d", timed->count);
        fine = record->count == 0 || case_list_add(timed, &run.drawn.cases[i]);
    }
    free(run.records);
    free(run.drawn.cases);
    return fine;
}

/* 16-bit words near 1, with random signs and fractions, make ordinary numbers of every type. */
static brim_status make_operands(void) {
    unsigned short random[3] = {1, 2, 3};
    static uint16_t pattern[PATTERN_HALVES];
    for (int i = 0; i < PATTERN_HALVES; i++)
        pattern[i] = (uint16_t)(0x3c00 | (nrand48(random) & 0x83ff));
    brim_stream *stream = gpu.arguments.stream = brim_stream_default(gpu.device);
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        void **operand = &gpu.arguments.data[MATRICES[i]];
        TRY(brim_alloc(gpu.device->pool, OPERAND_BYTES, stream, operand));
        TRY(brim_copy(*operand, pattern, sizeof pattern, stream));
        for (size_t filled = sizeof pattern; filled < OPERAND_BYTES; filled *= 2)
            TRY(brim_copy((char *)*operand + filled, *operand, filled, stream));
    }
    for (int run = 0; run <= TIMED_RUNS; run++)
        TRY(brim_event_create(gpu.device, &gpu.marks[run]));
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

/* No names stand for all. */
static bool is_named(const struct case_group *group, char *const *names) {
    bool found = !*names;
    for (; *names; names++)
        found |= strcmp(*names, group->name) == 0;
    return found;
}

static bool is_group(const char *name) {
    for (int i = 0; i < COUNT_OF(GROUPS); i++)
        if (strcmp(name, GROUPS[i].name) == 0)
            return true;
    return complain("there is no group %s", name);
}

static bool measure(const char *folder, uint32_t seed, char *const *names) {
    CUcontext previous;
    FILE *timings;
    if (!succeeded(brim_device_get(NULL, "cuda", &gpu.device)) ||
        !succeeded(device_enter(gpu.device, &previous)) || !succeeded(make_operands()) ||
        !(timings = create_table(folder, "timings.tsv")))
        return false;
    timings_print_opening(&gpu.device->properties, timings);
    case_list timed = {0};
    bool fine = true;
    for (int i = 0; fine && i < COUNT_OF(GROUPS); i++)
        if (is_named(&GROUPS[i], names))
            fine = measure_group(&GROUPS[i], seed * COUNT_OF(GROUPS) + i, &timed, timings);
    fine &= close_table(timings);
    FILE *cases = create_table(folder, "cases.tsv");
    if (cases)
        case_list_print(&timed, cases);
    free(timed.cases);
    return cases && close_table(cases) && fine;
}

int main(int argc, char **argv) {
    int64_t seed;
    if (argc < 3 || !parse_integer_option("SEED", argv[2], 0, INT32_MAX, &seed)) {
        print_error("usage: gpu_measure FOLDER SEED [GROUP...]");
        return EXIT_USAGE;
    }
    for (int i = 3; i < argc; i++)
        if (!is_group(argv[i]))
            return EXIT_USAGE;
    return !measure(argv[1], (uint32_t)seed, argv + 3);
}
