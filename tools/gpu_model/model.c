/* The GPU's cost models, as ../cost_models/model.h asks. model_load() takes the timings' folder. */
#include "cost_models/model.h"

#include "base/integer.h"
#include "contract/gpu/cublas/gemm.h"
#include "files/lines.h"
#include "sample.h"
#include "training.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* All of these are kept, since a fit predicts every sample some thousands of times. */
typedef struct loaded_case {
    problem problem;
    box_problem box[2];                  /* by `swap` */
    gett_problem gett[2][OPERAND_COUNT]; /* by `swap` and `favoured` */
} loaded_case;

typedef struct loaded_sample {
    sample given;
    union {
        box_geometry box;
        gett_geometry gett;
        wgmma_geometry wgmma;
        gemm_shape gemm;
    } geometry;
    wgmma_problem *grouped; /* for SAMPLE_WGMMA */
} loaded_sample;

static brim_device device;
static loaded_case *loaded_cases;
static loaded_sample *samples;
static int case_count, sample_count, sample_capacity;

static bool load_cases(const char *path) {
    case_list list = {0};
    bool fine =
        read_case_table(path, &list) && (loaded_cases = allocate(list.count, sizeof *loaded_cases));
    for (; fine && case_count < list.count; case_count++)
        fine = succeeded(case_problem(&list.cases[case_count], &loaded_cases[case_count].problem));
    free(list.cases);
    return fine;
}

/* False if the strategy does not take the sample's choice. */
static bool find_geometry(loaded_sample *self) {
    loaded_case *own = &loaded_cases[self->given.case_number];
    const problem *p = &own->problem;
    if (self->given.kind == SAMPLE_GEMM)
        return gemm_match(&device, p, &self->geometry.gemm);
    if (self->given.kind == SAMPLE_GETT) {
        const gett_choice *choice = &self->given.gett;
        gett_problem *flat = &own->gett[choice->swap][choice->favoured];
        return gett_problem_init(flat, &device, p, choice->swap, choice->favoured) &&
               gett_geometry_init(flat, choice, &self->geometry.gett);
    }
    if (self->given.kind == SAMPLE_WGMMA)
        return (self->grouped = allocate(1, sizeof *self->grouped)) &&
               wgmma_problem_init(self->grouped, &device, p, self->given.wgmma.grouping) &&
               wgmma_geometry_init(self->grouped, &self->given.wgmma, &self->geometry.wgmma);
    const box_choice *choice = &self->given.box;
    for (int i = 0; i < p->mode_count; i++)
        if (choice->tile[i] < 1 || choice->tile[i] > p->modes[i].extent)
            return false;
    return box_orientations_init(own->box, &device, p, choice->kind) &&
           box_geometry_init(&own->box[choice->swap], choice, &self->geometry.box);
}

static void add_sample(lines *reader, const char *line) {
    if (sample_count == sample_capacity) {
        loaded_sample *grown = reallocarray(samples, 2 * sample_capacity + 1024, sizeof *grown);
        if (!grown) {
            lines_fail(reader, "out of memory");
            return;
        }
        samples = grown;
        sample_capacity = 2 * sample_capacity + 1024;
    }
    loaded_sample *next = &samples[sample_count];
    const int *number = &next->given.case_number;
    int previous = sample_count ? next[-1].given.case_number : -1;
    if (!sample_parse(line, &next->given))
        lines_fail(reader, "this is not a sample");
    else if (*number < 0 || *number < previous || *number > previous + 1 || *number >= case_count)
        lines_fail(reader, "case %d is out of order, or not in cases.tsv", *number);
    else if (!find_geometry(next))
        lines_fail(reader, "the kernels do not take this choice; measure again");
    else
        sample_count++;
}

int model_load(const char *path) {
    char file[PATH_MAX];
    lines reader;
    snprintf(file, sizeof file, "%s/cases.tsv", path);
    if (!load_cases(file))
        return -1;
    snprintf(file, sizeof file, "%s/timings.tsv", path);
    if (!lines_open(&reader, file))
        return -1;
    const char *line = lines_next(&reader);
    if (!line || !timings_parse_device(line, &device.properties))
        lines_fail(&reader, "this does not describe a GPU");
    while ((line = lines_next(&reader)))
        add_sample(&reader, line);
    return lines_close(&reader) ? sample_count : -1;
}

void model_samples(int *cases, double *seconds) {
    for (int i = 0; i < sample_count; i++) {
        cases[i] = samples[i].given.case_number;
        seconds[i] = samples[i].given.seconds;
    }
}

#define BOX_NAME(name) "box." #name,
#define GETT_NAME(name) "gett." #name,
#define WGMMA_NAME(name) "wgmma." #name,
#define GEMM_16_BIT_NAME(name) "gemm_16_bit." #name,
#define GEMM_F32_NAME(name) "gemm_f32." #name,
#define GEMM_F64_NAME(name) "gemm_f64." #name,
#define GEMM_C64_NAME(name) "gemm_c64." #name,
#define GEMM_C128_NAME(name) "gemm_c128." #name,

const char *model_weight_name(int index) {
    // clang-format off
    static const char *const names[] = {
        BOX_WEIGHTS(BOX_NAME) GETT_WEIGHTS(GETT_NAME) WGMMA_WEIGHTS(WGMMA_NAME)
        GEMM_WEIGHTS(GEMM_16_BIT_NAME) GEMM_WEIGHTS(GEMM_F32_NAME) GEMM_WEIGHTS(GEMM_F64_NAME) GEMM_WEIGHTS(GEMM_C64_NAME)
        GEMM_WEIGHTS(GEMM_C128_NAME)};
    // clang-format on
    _Static_assert(COUNT_OF(names) == GPU_WEIGHT_COUNT, "every weight has a name, in order");
    return index < GPU_WEIGHT_COUNT ? names[index] : NULL;
}

static cost_model model_of(const loaded_sample *self) {
    return self->given.kind == SAMPLE_GEMM    ? MODEL_GEMM
           : self->given.kind == SAMPLE_GETT  ? MODEL_GETT
           : self->given.kind == SAMPLE_WGMMA ? MODEL_WGMMA
                                              : MODEL_BOX;
}

/* Without the correction. */
static double predict(const gpu_weights *weights, const loaded_sample *self, features *told) {
    const loaded_case *own = &loaded_cases[self->given.case_number];
    const box_choice *box = &self->given.box;
    const gett_choice *gett = &self->given.gett;
    switch (model_of(self)) {
    case MODEL_GEMM:
        return gemm_model(weights, &device, &own->problem, &self->geometry.gemm, told);
    case MODEL_GETT:
        return gett_model(&weights->gett, &own->gett[gett->swap][gett->favoured], gett,
                          &self->geometry.gett, told);
    case MODEL_WGMMA:
        return wgmma_model(&weights->wgmma, self->grouped, &self->given.wgmma,
                           &self->geometry.wgmma, told);
    default:
        return box_model(&weights->box, &own->box[box->swap], box, &self->geometry.box, told);
    }
}

static double floor_of(const loaded_sample *self) {
    return correction_floor(&device, &loaded_cases[self->given.case_number].problem);
}

static gpu_weights weights_from(const double *values) {
    gpu_weight_array given;
    memcpy(given.values, values, sizeof given.values);
    return given.named;
}

/* Only the weights that were compiled in have a correction. */
void model_predict(const double *weights, double *seconds) {
    const gpu_weights used = weights ? weights_from(weights) : gpu_fitted_weights;
    for (int i = 0; i < sample_count; i++) {
        features told;
        told.count = 0;
        seconds[i] = predict(&used, &samples[i], weights ? NULL : &told);
        if (!weights)
            seconds[i] = corrected(model_of(&samples[i]), &told, floor_of(&samples[i]), seconds[i]);
    }
}

int model_features(const double *weights, int *models, double *excesses, float *values) {
    const gpu_weights used = weights_from(weights);
    for (int i = 0; values && i < sample_count; i++) {
        features told = {0};
        double floor_seconds = floor_of(&samples[i]);
        excesses[i] = excess_over(floor_seconds, predict(&used, &samples[i], &told));
        models[i] = floor_seconds > 0 ? (int)model_of(&samples[i]) : -1;
        memcpy(values + (size_t)i * MOST_FEATURES, told.values, sizeof told.values);
    }
    return MOST_FEATURES;
}
