#include "contract/gpu/cost/correction.h"

#include "contract/gpu/machine.h"

bool is_corrected(const brim_device *device, const problem *p) {
    return device->properties.is_measured && !gpu_is_small(p);
}

void add_terms(features *self, const double *terms, int count, double total,
               const brim_device *device, const double bytes[OPERAND_COUNT]) {
    double copying = (bytes[OPERAND_A] + bytes[OPERAND_B] + bytes[OPERAND_D]) /
                     gpu_copy_rate(device) * device->properties.clock_hz;
    double share = 1 / total;
    for (int i = 0; i < count; i++)
        add_feature(self, terms[i] * share);
    add_feature(self, copying * share);
    add_logarithm(self, total);
}

/* Every sum is taken in one order, so that a plan is the same on every host. */
double correction_factor(cost_model model, const features *given) {
    if (given->count == 0)
        return 1;
    const correction *network = &fitted_corrections[model];
    float first[FIRST_WIDTH], second[SECOND_WIDTH], sum = network->last[SECOND_WIDTH];
    memcpy(first, network->first[MOST_FEATURES], sizeof first);
    memcpy(second, network->second[FIRST_WIDTH], sizeof second);
    for (int i = 0; i < given->count; i++) {
        float value = given->values[i] < network->least[i] ? network->least[i] : given->values[i];
        value = value > network->most[i] ? network->most[i] : value;
#pragma GCC unroll 32
        for (int j = 0; j < FIRST_WIDTH; j++)
            first[j] += value * network->first[i][j];
    }
    for (int i = 0; i < FIRST_WIDTH; i++) {
        float value = first[i] > 0 ? first[i] : 0;
#pragma GCC unroll 16
        for (int j = 0; j < SECOND_WIDTH; j++)
            second[j] += value * network->second[i][j];
    }
    for (int i = 0; i < SECOND_WIDTH; i++)
        sum += (second[i] > 0 ? second[i] : 0) * network->last[i];
    return pow(LEAST_CORRECTION, -sum / (1 + fabsf(sum)));
}
