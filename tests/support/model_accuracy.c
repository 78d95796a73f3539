#include "support/model_accuracy.h"

#include "cost_models/model.h"
#include "support/check.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *left, const void *right) {
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static double median_error(const double *measured, const double *predicted, int count) {
    double *errors = calloc((size_t)count, sizeof *errors);
    CHECK(errors != NULL);
    for (int i = 0; i < count; i++)
        errors[i] = fabs(predicted[i] / measured[i] - 1);
    qsort(errors, (size_t)count, sizeof *errors, by_value);
    double median = errors[count / 2];
    free(errors);
    return median;
}

/* The geometric mean, over the cases, of the predicted best sample's speed over the fastest's. */
static double speed_of_picks(const int *cases, const double *measured, const double *predicted,
                             int count) {
    double sum = 0;
    for (int next = 0; next < count;) {
        int picked = next, fastest = next;
        for (; next < count && cases[next] == cases[picked]; next++) {
            picked = predicted[next] < predicted[picked] ? next : picked;
            fastest = measured[next] < measured[fastest] ? next : fastest;
        }
        sum += log(measured[fastest] / measured[picked]);
    }
    return exp(sum / (cases[count - 1] + 1));
}

void check_model_accuracy(const char *timings, double most_median_error,
                          double least_speed_of_picks) {
    int count = model_load(timings);
    CHECK(count > 10000);
    int *cases = calloc((size_t)count, sizeof *cases);
    double *measured = calloc(2 * (size_t)count, sizeof *measured);
    CHECK(cases && measured);
    double *predicted = measured + count;
    model_samples(cases, measured);
    model_predict(NULL, predicted);
    double error = median_error(measured, predicted, count);
    double speed = speed_of_picks(cases, measured, predicted, count);
    if (!(error <= most_median_error && speed >= least_speed_of_picks))
        FAIL("the median error is %.4f, and picks reach %.4f of the fastest", error, speed);
    free(cases);
    free(measured);
}
