#include "contract/gpu/cost/correction.h"

#include "contract/gpu/machine.h"

double correction_floor(const brim_device *device, const problem *p) {
    if (!device->properties.is_measured || gpu_is_small(p))
        return 0;
    gpu_unit unit = gpu_gemm_unit(device, gpu_common_input_type(p), p->allow_tf32);
    return GPU_LAUNCH_SECONDS +
           larger(problem_bytes(p) / (0.95 * device->properties.memory_bytes_per_second),
                  problem_flops(p) / gpu_peak_rate(device, unit));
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
static inline __attribute__((always_inline)) double evaluate(const correction *network,
                                                             const features *given) {
    float first[FIRST_WIDTH], second[SECOND_WIDTH], sum = network->last_bias;
    memcpy(first, network->first_bias, sizeof first);
    memcpy(second, network->second_bias, sizeof second);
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

#ifdef __x86_64__
/* Twice as fast, with the same bits, since it fuses no multiply with an add. */
__attribute__((target("avx2"))) static double evaluate_with_avx2(const correction *network,
                                                                 const features *given) {
    return evaluate(network, given);
}
#endif

static double factor_of(const correction *network, const features *given) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return evaluate_with_avx2(network, given);
#endif
    return evaluate(network, given);
}

double corrected(const correction *network, const features *given, double seconds) {
    if (given->floor_seconds == 0)
        return seconds;
    return seconds + excess_over(given->floor_seconds, seconds) * (factor_of(network, given) - 1);
}
