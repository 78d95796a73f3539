/* Times the boxes that the search finds under many wrong models, which covers the plausible ones.
 */
#include "base/error.h"
#include "contract/gpu/machine.h"
#include "contract/planner.h"
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIES = 500, PATTERN_HALVES = 1 << 20 };
static const size_t OPERAND_BYTES = (size_t)4 << 30;
static const double SECONDS_PER_CASE = 0.12;

typedef struct bench {
    brim_device *device;
    run_arguments arguments;
    brim_event *events[2];
    unsigned short random[3];
    sampled_case current;
    sample samples[MOST_SAMPLES];
    double predicted[MOST_SAMPLES];
} bench;

/* The second of two runs, whose launch is hidden behind the first. */
static brim_status time_step(bench *self, planned *work, double *seconds) {
    run_arguments arguments = self->arguments;
    if (self->current.problem.input_count == 1)
        arguments.data[OPERAND_B] = NULL;
    TRY(planned_prepare(work));
    for (int run = 0; run < 2; run++) {
        TRY(planned_run(work, &arguments));
        TRY(brim_event_record(self->events[run], arguments.stream));
    }
    return brim_event_elapsed(self->events[0], self->events[1], seconds);
}

/* The last family is the GETT kernel. Returns false if nothing fits. */
static bool draw_sample(bench *self, int family, sample *out) {
    const problem *p = &self->current.problem;
    gpu_weights wrong;
    weights_for_attempt(1 + (unsigned)nrand48(self->random), &wrong);
    *out = (sample){.gathers = family == BOX_KIND_COUNT};
    if (!out->gathers) {
        box_problem orientations[2];
        return box_orientations_init(orientations, self->device, p, family) &&
               !isinf(box_search(&wrong, orientations, family, TRIES,
                                 (unsigned)nrand48(self->random), &out->choice));
    }
    int favoured =
        erand48(self->random) < 0.5 ? OPERAND_C : (int)(nrand48(self->random) % OPERAND_COUNT);
    if (isinf(gett_search(&wrong, self->device, p, favoured, &out->tile)))
        return false;
    if (erand48(self->random) < 0.3)
        out->tile.pattern[nrand48(self->random) % 2] = nrand48(self->random) % PATTERN_COUNT;
    if (erand48(self->random) < 0.3)
        out->tile.stages = 2 + (int)(nrand48(self->random) % 5);
    return true;
}

static void print_step(const char *role, const planned *work, double seconds, double least) {
    text description = {0};
    planned_describe(work, &description);
    printf("  %-8s %.2f %8.1f us (predicted %8.1f) %s\n", role, least / seconds, seconds * 1e6,
           work->solution->seconds * 1e6, description.failed ? "" : description.characters);
    free(description.characters);
}

/* Two samples with the same prediction are the same. */
static bool is_new(const bench *self, double predicted) {
    for (int i = 0; i < self->current.sample_count; i++)
        if (self->predicted[i] == predicted)
            return false;
    return true;
}

/* A family is dropped once its best is far behind. */
static brim_status sample_kernels(bench *self, int boxes, double least, double chosen_seconds) {
    enum { FAMILIES = BOX_KIND_COUNT + 1 };
    double family_best[FAMILIES] = {INFINITY, INFINITY, INFINITY, INFINITY}, best = INFINITY,
           spent = 0;
    planned fastest[FAMILIES] = {{0}};
    brim_status status = BRIM_OK;
    for (int draw = 0; draw < 4 * boxes && status == BRIM_OK; draw++) {
        int family = draw % FAMILIES, *count = &self->current.sample_count;
        sample *next = &self->samples[*count];
        if (*count == boxes || spent > SECONDS_PER_CASE)
            break;
        planned work = {0};
        if ((draw < 3 * FAMILIES || family_best[family] < 1.4 * best) &&
            draw_sample(self, family, next))
            status = sample_offer(next, self->device, &self->current.problem, &work.solution);
        if (work.solution && work.solution->seconds < 3 * chosen_seconds &&
            is_new(self, work.solution->seconds)) {
            self->predicted[(*count)++] = work.solution->seconds;
            status = time_step(self, &work, &next->seconds);
            spent += 2 * next->seconds;
            best = fmin(best, next->seconds);
            if (next->seconds < family_best[family]) {
                family_best[family] = next->seconds;
                planned beaten = fastest[family];
                fastest[family] = work;
                work = beaten;
            }
        }
        planned_destroy(&work);
    }
    for (int family = 0; family < FAMILIES; family++) {
        if (fastest[family].solution)
            print_step("best", &fastest[family], family_best[family], least);
        planned_destroy(&fastest[family]);
    }
    return status;
}

/* A strategy that declines, or that has no hope, leaves *seconds as it was. */
static brim_status time_strategy(bench *self, const char *name, double least, double *seconds) {
    planned work;
    planning request = planning_on(NULL, self->device);
    request.forced = name;
    brim_status status = planner_solve(&request, &self->current.problem, &work);
    if (status != BRIM_OK)
        return status == BRIM_ERROR_UNSUPPORTED ? BRIM_OK : status;
    if (work.solution->seconds < 2.5 * *seconds &&
        (status = time_step(self, &work, seconds)) == BRIM_OK)
        print_step(name ? name : "chosen", &work, *seconds, least);
    planned_destroy(&work);
    return status;
}

static brim_status measure_case(bench *self, const bench_case *each, int boxes) {
    self->current = (sampled_case){.sample_count = 0};
    memcpy(self->current.name, each->name, sizeof each->name);
    const problem *p = &self->current.problem;
    TRY(case_problem(each, &self->current.problem));
    if (problem_bytes(p) > (double)OPERAND_BYTES)
        return fail(BRIM_ERROR_TOO_LARGE, "%s has over %zu bytes", each->name, OPERAND_BYTES);
    double least = fmax(problem_bytes(p) / gpu_copy_rate(self->device),
                        problem_flops(p) / gpu_gemm_rate(self->device, each->type, false));
    case_print(each, stdout);
    double chosen = INFINITY;
    TRY(time_strategy(self, NULL, least, &chosen));
    for (const char *const *name = (const char *const[]){"gemm", "ttgt", "plain", NULL}; *name;
         name++) {
        double seconds = chosen;
        TRY(time_strategy(self, *name, least, &seconds));
    }
    return sample_kernels(self, boxes, least, chosen);
}

/* Halves near 1 with random signs and fractions make ordinary numbers of every type. */
static brim_status make_operands(bench *self) {
    static uint16_t pattern[PATTERN_HALVES];
    for (int i = 0; i < PATTERN_HALVES; i++)
        pattern[i] = (uint16_t)(0x3c00 | (nrand48(self->random) & 0x83ff));
    brim_stream *stream = self->arguments.stream;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C)
            continue;
        TRY(brim_alloc(self->device->pool, OPERAND_BYTES, stream, &self->arguments.data[operand]));
        char *data = self->arguments.data[operand];
        TRY(brim_copy(data, pattern, sizeof pattern, stream));
        for (size_t filled = sizeof pattern; filled < OPERAND_BYTES; filled *= 2)
            TRY(brim_copy(data + filled, data, filled, stream));
    }
    for (int i = 0; i < 2; i++)
        TRY(brim_event_create(self->device, &self->events[i]));
    return brim_stream_synchronize(stream);
}

bool measure_cases(const case_list *cases, int boxes, const char *path) {
    static bench self = {.arguments.alpha = {1, 0}, .random = {1, 2, 3}};
    CUcontext previous;
    if (!succeeded(brim_device_get(NULL, "cuda", &self.device)) ||
        !succeeded(device_enter(self.device, &previous)))
        return false;
    self.arguments.stream = brim_stream_default(self.device);
    FILE *file = fopen(path, "wb");
    if (!file)
        return complain("cannot write %s", path);
    bool fine = succeeded(make_operands(&self));
    fwrite(&self.device->properties, sizeof self.device->properties, 1, file);
    for (int i = 0; fine && i < cases->count; i++) {
        fine = succeeded(measure_case(&self, &cases->cases[i], boxes));
        fwrite(&self.current, sizeof self.current, 1, file);
        fwrite(self.samples, sizeof(sample), (size_t)self.current.sample_count, file);
        fflush(NULL);
    }
    bool written = !ferror(file);
    return fclose(file) == 0 && written ? fine : complain("cannot write %s", path);
}
