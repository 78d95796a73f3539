/* The CPU's cost model, as cost_models/fit.py calls it. */
#include "cost_models/model.h"
#include "timings.h"

#define WEIGHT_NAME(name) #name,

static const char *const weight_names[] = {BLOCKING_WEIGHTS(WEIGHT_NAME) NULL};

static weight_array current_weights;
static timed_case *loaded;
static int case_count, sample_count;
static blocking *blockings; /* one for each sample */

int model_load(const char *path) {
    if (!timings_read(path, &loaded, &case_count))
        return -1;
    for (int i = 0; i < case_count; i++) {
        if (loaded[i].count == 0) {
            print_error("case %d of %s has no samples", i + 1, path);
            return -1;
        }
        sample_count += loaded[i].count;
    }
    blocking *next = blockings = allocate(sample_count, sizeof *blockings);
    if (!blockings)
        return -1;
    current_weights.named = fitted_blocking_weights;
    for (timed_case *each = loaded; each < loaded + case_count; each++) {
        each->cpu.weights = &current_weights.named;
        for (int i = 0; i < each->count; i++, next++) {
            timed_case_blocking(each, &each->samples[i], next);
            if (!next->schedule.runnable) {
                print_error("case %td of %s has a blocking that can no longer run; gather again",
                            each - loaded + 1, path);
                return -1;
            }
        }
    }
    return sample_count;
}

void model_samples(int *cases, double *seconds) {
    for (int i = 0; i < case_count; i++) {
        for (int j = 0; j < loaded[i].count; j++) {
            *cases++ = i;
            *seconds++ = loaded[i].samples[j].seconds;
        }
    }
}

const char *model_weight_name(int index) {
    return index >= 0 && index < WEIGHT_COUNT ? weight_names[index] : NULL;
}

void model_predict(const double *weights, double *seconds) {
    current_weights.named = fitted_blocking_weights;
    if (weights)
        memcpy(current_weights.values, weights, sizeof current_weights.values);
    for (int i = 0; i < sample_count; i++) {
        blocking_estimate(&blockings[i], NULL);
        seconds[i] = blockings[i].schedule.cycles / CYCLES_A_SECOND;
    }
}
