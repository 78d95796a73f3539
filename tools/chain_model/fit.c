/* `chain_fit < timings.tsv` fits the weights of src/chain/gpu/cost.h to the rows that chain_measure
 * printed, and prints them. BRIM_DEVICE must be like the GPU that was timed; for an H100 that is
 * sim with BRIM_SIM_MULTIPROCESSORS=132. */
#include "base/integer.h"
#include "chain/gpu/cost.h"

#include <brim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 8192, NUMBERS = sizeof(workload) / sizeof(double) };

/* What the hardware's rates suggest. A weight that the timings say little about stays near it. */
static const double PRIOR[CHAIN_WEIGHT_COUNT] = {
    [CHAIN_WEIGHT_MEMORY] = 1,        [CHAIN_WEIGHT_RUN] = 16,
    [CHAIN_WEIGHT_EDGE] = 128,        [CHAIN_WEIGHT_PARTIAL] = 16,
    [CHAIN_WEIGHT_CACHE] = 0.03,      [CHAIN_WEIGHT_INSTRUCTION] = 0.3,
    [CHAIN_WEIGHT_WAVEFRONT] = 1,     [CHAIN_WEIGHT_ARITHMETIC] = 1.1,
    [CHAIN_WEIGHT_CONVERSION] = 2,    [CHAIN_WEIGHT_STORE] = 2,
    [CHAIN_WEIGHT_PATH] = 0.5,        [CHAIN_WEIGHT_PATH_WAVEFRONT] = 0.5,
    [CHAIN_WEIGHT_PATH_MEMORY] = 0.5, [CHAIN_WEIGHT_LATENCY] = 1200,
    [CHAIN_WEIGHT_ARRIVAL] = 0.02,    [CHAIN_WEIGHT_SPILL] = 0.02,
    [CHAIN_WEIGHT_OVERLAP] = 2.5,     [CHAIN_WEIGHT_MEMORY_OVERLAP] = 4};

typedef struct timings {
    brim_device *device;
    int count;
    struct row {
        char name[64];
        double seconds, error;
        workload load;
    } rows[MOST_ROWS];
} timings;

static void read_rows(timings *self) {
    char line[2048], *at;
    while (self->count < MOST_ROWS && fgets(line, sizeof line, stdin) &&
           (at = strchr(line, '\t'))) {
        struct row *own = &self->rows[self->count++];
        double numbers[3 + NUMBERS]; /* the attempt, the time and the prediction come first */
        snprintf(own->name, sizeof own->name, "%.*s", (int)(at - line), line);
        for (int i = 0; i < COUNT_OF(numbers); i++)
            numbers[i] = strtod(at, &at);
        own->seconds = numbers[1] * 1e-6;
        memcpy(&own->load, numbers + 3, sizeof own->load);
    }
}

/* Small errors count as squares, and large ones less. */
static double softened(double error) {
    return hypot(error, 0.1) - 0.1;
}

/* The order of one chain's designs counts for more than their level. */
static double loss(timings *self, const double *weights) {
    double sum = 0, score;
    for (int i = 0; i < CHAIN_WEIGHT_COUNT; i++)
        sum += 0.25 * pow(log(weights[i] / PRIOR[i]), 2);
    for (struct row *first = self->rows, *end = first; first < self->rows + self->count;
         first = end) {
        double mean = 0;
        for (; end < self->rows + self->count && strcmp(end->name, first->name) == 0; end++)
            mean += end->error =
                log(workload_seconds(self->device, &end->load, weights, &score) / end->seconds);
        mean /= (double)(end - first);
        for (const struct row *own = first; own < end; own++)
            sum += softened(own->error) + softened(1.5 * (own->error - mean));
    }
    return sum;
}

/* Changes one weight at a time, and is false if none gains. */
static bool improve(timings *self, double *weights, double factor) {
    double least = loss(self, weights), start = least;
    for (int i = 0; i < 2 * CHAIN_WEIGHT_COUNT; i++) {
        double before = weights[i / 2];
        weights[i / 2] *= i % 2 ? factor : 1 / factor;
        double changed = loss(self, weights);
        weights[i / 2] = changed < least ? weights[i / 2] : before;
        least = fmin(least, changed);
    }
    return least < 0.9999 * start;
}

int main(void) {
    static timings self;
    if (brim_device_get(NULL, getenv("BRIM_DEVICE") ? getenv("BRIM_DEVICE") : "cuda",
                        &self.device) != BRIM_OK) {
        fprintf(stderr, "%s\n", brim_last_error());
        return 1;
    }
    read_rows(&self);
    double weights[CHAIN_WEIGHT_COUNT], squares = 0;
    memcpy(weights, PRIOR, sizeof weights);
    for (int halvings = 0; halvings < 6;)
        halvings += !improve(&self, weights, 1 + ldexp(0.3, -halvings));
    for (int i = 0; i < CHAIN_WEIGHT_COUNT; i++)
        printf("%.3g%s", weights[i], i + 1 < CHAIN_WEIGHT_COUNT ? ", " : "\n");
    loss(&self, weights);
    for (int i = 0; i < self.count; i++)
        squares += pow(self.rows[i].error, 2);
    fprintf(stderr, "%d timings, with a root mean square error of %.1f%%\n", self.count,
            100 * sqrt(squares / self.count));
    return 0;
}
