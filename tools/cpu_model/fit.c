/* Changes one weight at a time, by ever smaller factors, while the predictions improve. What
 * matters is the order of a case's blockings, so an error that they all share counts little. */
#include "timings.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 8, MOST_CASES = 4096 };
static const double SHARED_ERROR_FORGIVEN = 0.8, PULL_TO_OLD_WEIGHTS = 0.03, BAD_PICK = 0.85;

typedef struct loaded_case {
    timed_case timed;
    blocking plans[MOST_TIMINGS];
    int fastest;
} loaded_case;

static weight_array weights;
static machine cpu;
static loaded_case *cases[MOST_CASES];
static int case_count;

static bool add_case(const timed_case *timed, const char *path) {
    if (memcmp(timed->mark, TIMINGS_MARK, sizeof timed->mark) != 0)
        return complain("%s was not written by this build's `cpu_model measure`", path);
    if (case_count == MOST_CASES)
        return complain("%s has over %d cases", path, MOST_CASES);
    loaded_case *next = allocate(1, sizeof *next);
    if (!next)
        return false;
    cases[case_count++] = next;
    next->timed = *timed;
    for (int i = 0; i < timed->count; i++) {
        restore_blocking(&cpu, timed, &timed->timings[i], &next->plans[i]);
        if (timed->timings[i].seconds < timed->timings[next->fastest].seconds)
            next->fastest = i;
    }
    return true;
}

static bool load(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return complain("cannot read %s: %s", path, strerror(errno));
    timed_case timed;
    bool fine = true, has_fitted = false;
    for (size_t bytes; fine && (bytes = fread(&timed, 1, sizeof timed, file)) > 0;) {
        fine = bytes == sizeof timed ? add_case(&timed, path)
                                     : complain("%s ends in the midst of a case", path);
        has_fitted |= fine && is_fitted(&timed);
    }
    fclose(file);
    return fine && (has_fitted || complain("%s has no random cases to fit", path));
}

static double predict(blocking *plan) {
    blocking_estimate(plan, NULL);
    return plan->schedule.cycles / CYCLES_A_SECOND;
}

/* Large errors count as if linear, since the host is sometimes busy. */
static double case_loss(loaded_case *self) {
    const timed_case *timed = &self->timed;
    double errors[MOST_TIMINGS], shared = 0, sum = 0;
    for (int i = 0; i < timed->count; i++)
        shared += errors[i] = log(predict(&self->plans[i]) / timed->timings[i].seconds);
    for (int i = 0; i < timed->count; i++) {
        double error = errors[i] - SHARED_ERROR_FORGIVEN * shared / timed->count;
        sum += error * error / sqrt(1 + 100 * error * error);
    }
    return sum * MOST_TIMINGS / timed->count;
}

static double loss(void) {
    double sum = 0;
    for (int i = 0; i < case_count; i++)
        sum += is_fitted(&cases[i]->timed) ? case_loss(cases[i]) : 0;
    for (int i = 0; i < WEIGHT_COUNT; i++)
        sum += PULL_TO_OLD_WEIGHTS *
               pow(log(weights.values[i] / (weight_array){fitted_blocking_weights}.values[i]), 2);
    return sum;
}

static void print_timing(loaded_case *self, int i) {
    blocked_solution work = {.plan = self->plans[i]};
    text description = {0};
    blocked_describe(&work.base, &description);
    fprintf(stderr, "  %.0f us, predicted %.0f: method %d, %s\n",
            self->timed.timings[i].seconds * 1e6, predict(&work.plan) * 1e6,
            self->timed.timings[i].method, description.failed ? "" : description.characters);
    free(description.characters);
}

/* The speed of the blocking that the model would pick, as a share of the fastest one timed. */
static void report(bool lists_bad_picks) {
    double log_share[2] = {0}, count[2] = {0};
    for (int c = 0; c < case_count; c++) {
        loaded_case *each = cases[c];
        int picked = 0;
        for (int i = 1; i < each->timed.count; i++)
            picked = predict(&each->plans[i]) < predict(&each->plans[picked]) ? i : picked;
        double share =
            each->timed.timings[each->fastest].seconds / each->timed.timings[picked].seconds;
        log_share[is_fitted(&each->timed)] += log(share);
        count[is_fitted(&each->timed)]++;
        if (lists_bad_picks && share < BAD_PICK) {
            fprintf(stderr, "%s\n", each->timed.name);
            print_timing(each, picked);
            print_timing(each, each->fastest);
        }
    }
    fprintf(stderr, "loss %.2f; picks reach %.3f on %.0f fitted cases", loss(),
            exp(log_share[1] / count[1]), count[1]);
    if (count[0] > 0)
        fprintf(stderr, ", and %.3f on %.0f others", exp(log_share[0] / count[0]), count[0]);
    fputc('\n', stderr);
}

static bool scaling_helps(double *weight, double factor, double *lowest) {
    double old = *weight;
    *weight *= factor;
    double next = loss();
    if (next < *lowest) {
        *lowest = next;
        return true;
    }
    *weight = old;
    return false;
}

#define PRINT_WEIGHT(name) printf("    .%s = %.3g,\n", #name, weights.named.name);

bool fit_timings(const char *path) {
    const machine *own;
    if (!succeeded(machine_get(&own)))
        return false;
    weights.named = fitted_blocking_weights;
    cpu = (machine){own->isa, own->cache_bytes, &weights.named};
    if (!load(path))
        return false;
    report(false);
    double lowest = loss();
    for (int round = 0; round < ROUNDS; round++) {
        double factor = 1 + pow(0.7, round) * 0.6;
        for (double *weight = weights.values; weight < weights.values + WEIGHT_COUNT; weight++)
            if (!scaling_helps(weight, factor, &lowest))
                scaling_helps(weight, 1 / factor, &lowest);
    }
    report(true);
    printf("/* Written by `cpu_model fit`. */\n#include \"contract/cpu/cost/weights.h\"\n\n"
           "const blocking_weights fitted_blocking_weights = {\n");
    BLOCKING_WEIGHTS(PRINT_WEIGHT)
    printf("};\n");
    return fflush(stdout) == 0 || complain("cannot write the weights: %s", strerror(errno));
}
