/* Levenberg-Marquardt on the logarithms of the weights and of the times. What matters is the order
 * of a case's good boxes, so slow ones count less, and so does an error that a whole case shares.
 */
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 25, MOST_CASES = 4096 };
static const double SHARED_ERROR_FORGIVEN = 0.65, PULL_TO_OLD_WEIGHTS = 0.02;

typedef struct loaded_case {
    sampled_case header;
    box_problem views[2];
    sample samples[MOST_SAMPLES];
    box_geometry geometries[MOST_SAMPLES];
    double fastest;
    bool trains;
} loaded_case;

static brim_device device;
static loaded_case *cases[MOST_CASES];
static int case_count;

/* A box that the kernels no longer take is dropped. */
static bool read_samples(FILE *file, loaded_case *self) {
    int stored = self->header.sample_count, *count = &self->header.sample_count;
    *count = 0;
    self->fastest = INFINITY;
    for (int i = 0; i < stored && i < MOST_SAMPLES; i++) {
        sample *next = &self->samples[*count];
        if (fread(next, sizeof *next, 1, file) != 1)
            return false;
        if (box_views_init(self->views, &device, &self->header.problem, next->choice.family) &&
            box_measure(&self->views[next->choice.swap], &next->choice,
                        &self->geometries[*count])) {
            self->fastest = fmin(self->fastest, next->seconds);
            ++*count;
        }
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

static double predict(const weight_array *weights, const loaded_case *self, int i) {
    const box_choice *choice = &self->samples[i].choice;
    return box_predict(&weights->named, &self->views[choice->swap], choice, &self->geometries[i]);
}

/* Large errors count as if linear, since some boxes are slow for reasons that the model lacks. */
static void case_residuals(const weight_array *weights, const loaded_case *self,
                           double *residuals) {
    double importance[MOST_SAMPLES], shared = 0, total = 0;
    for (int i = 0; i < self->header.sample_count; i++) {
        double predicted = predict(weights, self, i), measured = self->samples[i].seconds;
        residuals[i] = log(predicted / measured);
        importance[i] = self->fastest / measured;
        shared += residuals[i] * importance[i];
        total += importance[i];
    }
    for (int i = 0; i < self->header.sample_count; i++) {
        double error = residuals[i] - SHARED_ERROR_FORGIVEN * shared / total;
        residuals[i] = error * importance[i] / sqrt(sqrt(1 + error * error * 100));
    }
}

static double pull(const weight_array *weights, int i) {
    return log(weights->values[i] / (weight_array){box_fitted_weights}.values[i]);
}

static double loss(const weight_array *weights) {
    double sum = 0, residuals[MOST_SAMPLES];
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

/* The speed of the box that the model would pick, as a share of the fastest one measured. */
static void report(const char *when, const weight_array *weights) {
    double log_share[2] = {0}, count[2] = {0};
    for (int c = 0; c < case_count; c++) {
        const loaded_case *each = cases[c];
        int picked = 0;
        for (int i = 1; i < each->header.sample_count; i++)
            if (predict(weights, each, i) < predict(weights, each, picked))
                picked = i;
        log_share[each->trains] += log(each->fastest / each->samples[picked].seconds);
        count[each->trains]++;
    }
    fprintf(stderr,
            "%s: loss %.2f; picks reach %.3f on %.0f fitted cases, and %.3f on %.0f others\n", when,
            loss(weights), exp(log_share[1] / count[1]), count[1], exp(log_share[0] / count[0]),
            count[0]);
}

#define PRINT_WEIGHT(name) printf("    .%s = %.4g,\n", #name, weights.named.name);

bool fit_weights(char **paths, int path_count) {
    for (int i = 0; i < path_count; i++)
        if (!load(paths[i]))
            return false;
    weight_array weights = {box_fitted_weights};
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
    printf("/* Written by `box_model fit`, from timings on an %s. */\n", device.properties.model);
    printf("#include \"contract/gpu/box_cost.h\"\n\nconst box_weights box_fitted_weights = {\n");
    BOX_WEIGHTS(PRINT_WEIGHT)
    printf("};\n");
    return true;
}
