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
    skinny_problem skinny[2];            /* likewise */
    gett_problem gett[2][OPERAND_COUNT]; /* by `swap` and `favoured` */
    repack_problem *repack[2];           /* by `swap`, once a sample needs it */
} loaded_case;

typedef struct loaded_sample {
    sample given;
    double present_seconds; /* by the weights and the correction that were compiled in */
    union {
        box_geometry box;
        skinny_geometry skinny;
        gett_geometry gett;
        wgmma_geometry wgmma;
        gemm_shape gemm;
        repack_geometry *repack;
    } geometry;
    wgmma_problem *grouped; /* for SAMPLE_WGMMA */
} loaded_sample;

static brim_device device;
static loaded_case *loaded_cases;
static loaded_sample *samples;
static int case_count, sample_count, sample_capacity;

static const problem *problem_of(const loaded_sample *self) {
    return &loaded_cases[self->given.case_number].problem;
}

static double box_formulas(const void *weights, const loaded_sample *self, features *told) {
    const box_choice *choice = &self->given.box;
    const box_problem *box = &loaded_cases[self->given.case_number].box[choice->swap];
    return box_model(weights, box, choice, &self->geometry.box, told);
}

static double skinny_formulas(const void *weights, const loaded_sample *self, features *told) {
    const skinny_problem *oriented =
        &loaded_cases[self->given.case_number].skinny[self->given.skinny.swap];
    return skinny_model(weights, oriented, &self->geometry.skinny, told);
}

static double gett_formulas(const void *weights, const loaded_sample *self, features *told) {
    const gett_choice *choice = &self->given.gett;
    const gett_problem *flat =
        &loaded_cases[self->given.case_number].gett[choice->swap][choice->favoured];
    return gett_model(weights, flat, choice, &self->geometry.gett, told);
}

static double wgmma_formulas(const void *weights, const loaded_sample *self, features *told) {
    return wgmma_model(weights, self->grouped, &self->given.wgmma, &self->geometry.wgmma, told);
}

static double repack_formulas(const void *weights, const loaded_sample *self, features *told) {
    const repack_choice *choice = &self->given.repack;
    const repack_problem *facts = loaded_cases[self->given.case_number].repack[choice->swap];
    return repack_model(weights, facts, choice, self->geometry.repack, told);
}

static double gemm_formulas(const void *weights, const loaded_sample *self, features *told) {
    return gemm_model(weights, &device, problem_of(self), &self->geometry.gemm, told);
}

typedef struct fitted_model {
    const char *name;
    const void *present_weights;
    const correction *correction;
    double (*formulas)(const void *weights, const loaded_sample *self, features *told);
    const char *const *weight_names; /* up to a NULL */
    int number, first_weight;        /* among those of the chosen models; -1 if it is not one */
} fitted_model;

#define NAME(name) #name,
#define HALF_NAME(name) "half." #name,
#define F32_NAME(name) "f32." #name,
#define F64_NAME(name) "f64." #name,
#define C64_NAME(name) "c64." #name,
#define C128_NAME(name) "c128." #name,
// clang-format off
#define MODEL(model, ...) \
    {#model, &model##_fitted_weights, &model##_correction, model##_formulas, \
     (const char *const[]){__VA_ARGS__ NULL}, -1, -1}

/* In the order of the kinds of sample, of which the box kernels' share the first. */
static fitted_model models[] = {
    MODEL(box, BOX_WEIGHTS(NAME)),
    MODEL(skinny, SKINNY_WEIGHTS(NAME)),
    MODEL(gett, GETT_WEIGHTS(NAME)),
    MODEL(wgmma, WGMMA_WEIGHTS(NAME)),
    MODEL(repack, REPACK_WEIGHTS(NAME)),
    MODEL(gemm, GEMM_WEIGHTS(HALF_NAME) GEMM_WEIGHTS(F32_NAME) GEMM_WEIGHTS(F64_NAME)
                GEMM_WEIGHTS(C64_NAME) GEMM_WEIGHTS(C128_NAME))};
// clang-format on
_Static_assert(COUNT_OF(models) == SAMPLE_KIND_COUNT - BOX_KIND_COUNT + 1, "each kind has a model");

static const fitted_model *model_of(const loaded_sample *self) {
    return &models[max_i64(0, self->given.kind - BOX_KIND_COUNT + 1)];
}

static double predict_as_compiled(const loaded_sample *self) {
    const fitted_model *own = model_of(self);
    features told;
    features *wanted = start_features(&told, correction_floor(&device, problem_of(self)));
    return corrected(own->correction, &told, own->formulas(own->present_weights, self, wanted));
}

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
    if (self->given.kind == SAMPLE_SKINNY) {
        const skinny_choice *choice = &self->given.skinny;
        return skinny_problem_init(&own->skinny[choice->swap], &device, p, choice->swap) &&
               skinny_geometry_init(&own->skinny[choice->swap], choice, &self->geometry.skinny);
    }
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
    if (self->given.kind == SAMPLE_REPACK) {
        const repack_choice *choice = &self->given.repack;
        repack_problem **facts = &own->repack[choice->swap];
        return (*facts || (*facts = allocate(1, sizeof **facts))) &&
               (self->geometry.repack = allocate(1, sizeof *self->geometry.repack)) &&
               repack_problem_init(*facts, &device, p, choice->swap) &&
               repack_geometry_init(*facts, choice, true, self->geometry.repack);
    }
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
        samples[sample_count++].present_seconds = predict_as_compiled(next);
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

bool model_choose(const char *name) {
    static int chosen_models, chosen_weights;
    for (fitted_model *each = models; each < models + COUNT_OF(models); each++) {
        if (strcmp(each->name, name) != 0)
            continue;
        each->number = chosen_models++;
        each->first_weight = chosen_weights;
        for (int i = 0; each->weight_names[i]; i++)
            chosen_weights++;
        return true;
    }
    return false;
}

const char *model_weight_name(int index) {
    static char name[128];
    for (const fitted_model *each = models; each < models + COUNT_OF(models); each++) {
        for (int i = 0; each->number >= 0 && each->weight_names[i]; i++) {
            if (each->first_weight + i == index) {
                snprintf(name, sizeof name, "%s.%s", each->name, each->weight_names[i]);
                return name;
            }
        }
    }
    return NULL;
}

/* Only the weights that were compiled in have a correction. */
void model_predict(const double *weights, double *seconds) {
    for (int i = 0; i < sample_count; i++) {
        const fitted_model *own = model_of(&samples[i]);
        seconds[i] = weights && own->number >= 0
                         ? own->formulas(weights + own->first_weight, &samples[i], NULL)
                         : samples[i].present_seconds;
    }
}

int model_features(const double *weights, int *numbers, double *excesses, float *values) {
    for (int i = 0; values && i < sample_count; i++) {
        const fitted_model *own = model_of(&samples[i]);
        features told = {.floor_seconds = correction_floor(&device, problem_of(&samples[i]))};
        numbers[i] = told.floor_seconds > 0 ? own->number : -1;
        excesses[i] = 0;
        if (numbers[i] >= 0)
            excesses[i] = excess_over(
                told.floor_seconds, own->formulas(weights + own->first_weight, &samples[i], &told));
        memcpy(values + (size_t)i * MOST_FEATURES, told.values, sizeof told.values);
    }
    return MOST_FEATURES;
}
