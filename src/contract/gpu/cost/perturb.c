#include "contract/gpu/cost/weights.h"

#include <math.h>
#include <stdlib.h>

const gpu_weights *gpu_weights_for_attempt(unsigned attempt, gpu_weights *perturbed) {
    if (attempt == 0)
        return &gpu_fitted_weights;
    unsigned mixed = attempt * 0x9e3779b9u;
    unsigned short random[3] = {1, (unsigned short)mixed, (unsigned short)(mixed >> 16)};
    /* Most attempts stay near the fit, and a few stray far from it. */
    double spread = 0.3 + 2.7 * pow(erand48(random), 2);
    gpu_weight_array all = {gpu_fitted_weights};
    for (int i = 0; i < GPU_WEIGHT_COUNT; i++) {
        double up = erand48(random), down = erand48(random);
        all.values[i] *= exp(spread * (up - down));
    }
    *perturbed = all.named;
    return perturbed;
}
