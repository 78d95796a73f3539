/* Timings of many boxes for each of many contractions. The file is these structs as they lie in
 * memory: a device_properties, then each case followed by its samples. */
#ifndef BRIM_TOOLS_SAMPLES_H
#define BRIM_TOOLS_SAMPLES_H

#include "contract/gpu/box/box.h"
#include "contract/gpu/gett/gett.h"
#include "training.h"

enum { WEIGHT_COUNT = sizeof(gpu_weights) / sizeof(double), MOST_SAMPLES = 256 };

typedef struct sampled_case {
    char name[CASE_MAX_NAME + 1];
    problem problem; /* canonical */
    int sample_count;
} sampled_case;

typedef struct sample {
    bool gathers;
    box_choice choice;
    gett_choice tile;
    double seconds;
} sample;

static inline brim_status sample_offer(const sample *self, brim_device *device, const problem *p,
                                       solution **offer) {
    return self->gathers ? gett_offer(device, p, &self->tile, offer)
                         : box_offer(device, p, &self->choice, offer);
}

typedef union weight_array {
    gpu_weights named;
    double values[WEIGHT_COUNT];
} weight_array;

/* Times up to `boxes` boxes for each case, and prints how the other strategies compare. */
bool measure_cases(const case_list *cases, int boxes, const char *path);

/* Prints weights.c, fitted to the cases whose names start with "random". The others only check
 * the fit, so that the model never learns a benchmark's own shapes. */
bool fit_weights(char **paths, int path_count);

#endif
