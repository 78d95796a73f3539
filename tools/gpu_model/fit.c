/* Levenberg-Marquardt on the logarithms of the weights and of the times. What matters is the order
 * of a case's good boxes, so slow ones count less, and so does an error that a whole case shares.
 */
#include "contract/planner.h"
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 12, MOST_CASES = 4096 };
static const double SHARED_ERROR_COUNTED = 0.6, PULL_TO_OLD_WEIGHTS = 0.02, BAD_PICK = 0.75;

typedef struct loaded_case {
    sampled_case header;
    box_problem orientations[2];
    sample samples[MOST_SAMPLES];
    box_geometry geometries[MOST_SAMPLES];
    gett_problem flats[2][OPERAND_COUNT];
    gett_geometry tiles[MOST_SAMPLES];
    double importance[MOST_SAMPLES]; /* high for a box that is fast, or was thought to be */
    double fastest;
    bool trains;
} loaded_case;

static brim_device device;
static loaded_case *cases[MOST_CASES];
static int case_count;

static double predict(const weight_array *weights, const loaded_case *self, int i) {
    const box_choice *choice = &self->samples[i].choice;
    const gett_choice *tile = &self->samples[i].tile;
    if (self->samples[i].gathers)
        return gett_predict(&weights->named, &self->flats[tile->swap][tile->favoured], tile,
                            &self->tiles[i]);
    return box_predict(&weights->named, &self->orientations[choice->swap], choice,
                       &self->geometries[i]);
}

static bool measure_sample(loaded_case *self, int i) {
    const sample *each = &self->samples[i];
    const problem *p = &self->header.problem;
    gett_problem *flat = &self->flats[each->tile.swap][each->tile.favoured];
    if (each->gathers)
        return gett_problem_init(flat, &device, p, each->tile.swap, each->tile.favoured) &&
               gett_geometry_init(flat, &each->tile, &self->tiles[i]);
    return box_orientations_init(self->orientations, &device, p, each->choice.kind) &&
           box_geometry_init(&self->orientations[each->choice.swap], &each->choice,
                             &self->geometries[i]);
}

/* A choice that the kernels no longer take is dropped. */
static bool read_samples(FILE *file, loaded_case *self) {
    int stored = self->header.sample_count, *count = &self->header.sample_count;
    *count = 0;
    self->fastest = INFINITY;
    for (int i = 0; i < stored && i < MOST_SAMPLES; i++) {
        sample *next = &self->samples[*count];
        if (fread(next, sizeof *next, 1, file) != 1)
            return false;
        if (measure_sample(self, *count)) {
            self->fastest = fmin(self->fastest, next->seconds);
            ++*count;
        }
    }
    for (int i = 0; i < *count; i++) {
        double thought = predict(&(weight_array){fitted_weights}, self, i);
        self->importance[i] = fmin(1, self->fastest / fmin(self->samples[i].seconds, thought));
    }
    self->trains = strncmp(self->header.name, "random", strlen("random")) == 0;
    return *count > 0;
}

static bool load(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return complain("cannot read %s", path);
    bool fine = fread(&device.properties, sizeof device.properties, 1, file) == 1 ||
                complain("%s is empty", path);
    sampled_case header;
    while (fine && case_count < MOST_CASES && fread(&header, sizeof header, 1, file) == 1) {
        loaded_case *next = allocate(1, sizeof *next);
        fine = next != NULL;
        if (fine)
            next->header = header;
        if (fine && read_samples(file, next))
            cases[case_count++] = next;
        else
            free(next);
    }
    fclose(file);
    return fine;
}

/* Large errors count as if linear, since some boxes are slow for reasons that the model lacks. */
static void case_residuals(const weight_array *weights, const loaded_case *self,
                           double *residuals) {
    const double *importance = self->importance;
    double shared = 0, total = 0;
    for (int i = 0; i < self->header.sample_count; i++) {
        double predicted = predict(weights, self, i), measured = self->samples[i].seconds;
        residuals[i] = log(predicted / measured);

        shared += residuals[i] * importance[i];
        total += importance[i];
    }
    for (int i = 0; i < self->header.sample_count; i++) {
        /* The search finds whatever the model is too hopeful of, so that is the worse error. */
        double own = residuals[i] - shared / total;
        own *= own < 0 ? 1.5 / sqrt(sqrt(1 + own * own * 4)) : 1 / sqrt(sqrt(1 + own * own * 25));
        residuals[i] = importance[i] * (own + SHARED_ERROR_COUNTED * shared / total);
    }
}

static double pull(const weight_array *weights, int i) {
    return log(weights->values[i] / (weight_array){fitted_weights}.values[i]);
}

static double loss(const weight_array *weights) {
    double sum = 0, residuals[MOST_SAMPLES] = {0};
    for (int c = 0; c < case_count; c++) {
        if (!cases[c]->trains)
            continue;
        case_residuals(weights, cases[c], residuals);
        for (int i = 0; i < cases[c]->header.sample_count; i++)
            sum += residuals[i] * residuals[i];
    }
    for (int i = 0; i < WEIGHT_COUNT; i++)
        sum += PULL_TO_OLD_WEIGHTS * pull(weights, i) * pull(weights, i);
    return sum;
}

/* The normal equations, with their right-hand side as the last column. */
typedef struct equations {
    double rows[WEIGHT_COUNT][WEIGHT_COUNT + 1];
} equations;

static void linearize(const weight_array *weights, equations *out) {
    static double slopes[WEIGHT_COUNT + 1][MOST_SAMPLES];
    const double nudge = 1e-4, *residuals = slopes[WEIGHT_COUNT];
    *out = (equations){{{0}}};
    for (int c = 0; c < case_count; c++) {
        int count = cases[c]->trains ? cases[c]->header.sample_count : 0;
        for (int w = WEIGHT_COUNT; count > 0 && w >= 0; w--) {
            weight_array nudged = *weights;
            if (w < WEIGHT_COUNT)
                nudged.values[w] *= 1 + nudge;
            case_residuals(&nudged, cases[c], slopes[w]);
            for (int i = 0; w < WEIGHT_COUNT && i < count; i++)
                slopes[w][i] = (slopes[w][i] - residuals[i]) / nudge;
        }
        for (int row = 0; row < WEIGHT_COUNT; row++)
            for (int column = 0; column <= WEIGHT_COUNT; column++)
                for (int i = 0; i < count; i++)
                    out->rows[row][column] += slopes[row][i] * slopes[column][i];
    }
    for (int w = 0; w < WEIGHT_COUNT; w++) {
        out->rows[w][w] += PULL_TO_OLD_WEIGHTS;
        out->rows[w][WEIGHT_COUNT] += PULL_TO_OLD_WEIGHTS * pull(weights, w);
    }
}

/* The matrix is positive definite, so elimination needs no pivots. */
static weight_array take_step(weight_array weights, equations system, double damping) {
    for (int w = 0; w < WEIGHT_COUNT; w++)
        system.rows[w][w] += damping;
    for (int pivot = 0; pivot < WEIGHT_COUNT; pivot++) {
        for (int row = 0; row < WEIGHT_COUNT; row++) {
            double factor = system.rows[row][pivot] / system.rows[pivot][pivot];
            for (int column = 0; row != pivot && column <= WEIGHT_COUNT; column++)
                system.rows[row][column] -= factor * system.rows[pivot][column];
        }
    }
    for (int w = 0; w < WEIGHT_COUNT; w++)
        weights.values[w] *= exp(-system.rows[w][WEIGHT_COUNT] / system.rows[w][w]);
    return weights;
}

static int pick(const weight_array *weights, const loaded_case *self) {
    int picked = 0;
    for (int i = 1; i < self->header.sample_count; i++)
        if (predict(weights, self, i) < predict(weights, self, picked))
            picked = i;
    return picked;
}

/* The speed of the box that the model would pick, as a share of the fastest one measured. */
static void report(const char *when, const weight_array *weights) {
    double log_share[2] = {0}, count[2] = {0};
    for (int c = 0; c < case_count; c++) {
        const loaded_case *each = cases[c];
        int picked = pick(weights, each);
        log_share[each->trains] += log(each->fastest / each->samples[picked].seconds);
        count[each->trains]++;
    }
    fprintf(stderr,
            "%s: loss %.2f; picks reach %.3f on %.0f fitted cases, and %.3f on %.0f others\n", when,
            loss(weights), exp(log_share[1] / count[1]), count[1], exp(log_share[0] / count[0]),
            count[0]);
}

static void print_sample(const weight_array *weights, const loaded_case *self, int i) {
    planned offered = {0};
    text description = {0};
    if (sample_offer(&self->samples[i], &device, &self->header.problem, &offered.solution) ==
        BRIM_OK)
        planned_describe(&offered, &description);
    fprintf(stderr, "  %.0f us, predicted %.0f:", self->samples[i].seconds * 1e6,
            predict(weights, self, i) * 1e6);
    for (int operand = 0; operand < OPERAND_COUNT && !self->samples[i].gathers; operand++)
        if (operand == OPERAND_D || operand < self->header.problem.input_count)
            fprintf(stderr, " %c runs %ld/%d", 'A' + operand,
                    self->geometries[i].shape[operand].run_bytes,
                    self->geometries[i].shape[operand].run_alignment);
    fprintf(stderr, " %s\n", description.characters ? description.characters : "");
    free(description.characters);
    planned_destroy(&offered);
}

/* Shows what the model still lacks, and how near the search comes to the model's best known box. */
static void report_misses(const weight_array *weights) {
    double log_share = 0;
    clock_t searching = 0;
    for (int c = 0; c < case_count; c++) {
        loaded_case *each = cases[c];
        int picked = pick(weights, each), fastest = 0;
        while (each->samples[fastest].seconds != each->fastest)
            fastest++;
        if (each->fastest < BAD_PICK * each->samples[picked].seconds) {
            fprintf(stderr, "%s\n", each->header.name);
            print_sample(weights, each, picked);
            print_sample(weights, each, fastest);
        }
        sample found = each->samples[picked];
        searching -= clock();
        log_share +=
            log(predict(weights, each, picked) /
                (found.gathers ? gett_search(&weights->named, &device, &each->header.problem,
                                             OPERAND_C, &found.tile)
                               : box_search(&weights->named, each->orientations, found.choice.kind,
                                            BOX_MOST_TRIES, 0, &found.choice)));
        searching += clock();
    }
    fprintf(stderr,
            "a search takes %.0f us and reaches %.3f of the best prediction among the samples\n",
            (double)searching / CLOCKS_PER_SEC / case_count * 1e6, exp(log_share / case_count));
}

#define PRINT_WEIGHT(name) printf("    .%s = %.4g,\n", #name, weights.named.name);

bool fit_weights(char **paths, int path_count) {
    for (int i = 0; i < path_count; i++)
        if (!load(paths[i]))
            return false;
    weight_array weights = {fitted_weights};
    report("before", &weights);
    double damping = 10, lowest = loss(&weights);
    for (int round = 0; round < ROUNDS; round++) {
        static equations system;
        linearize(&weights, &system);
        while (damping < 1e6) {
            weight_array next = take_step(weights, system, damping);
            double next_loss = loss(&next);
            damping *= next_loss < lowest ? 0.3 : 4;
            if (next_loss < lowest) {
                weights = next;
                lowest = next_loss;
                break;
            }
        }
    }
    report("after", &weights);
    report_misses(&weights);
    printf("/* Written by `gpu_model fit`, from timings on an %s. */\n", device.properties.model);
    printf("#include \"contract/gpu/cost/weights.h\"\n\nconst gpu_weights fitted_weights = {\n");
    GPU_WEIGHTS(PRINT_WEIGHT)
    printf("};\n");
    return true;
}
