#include "contract/gpu/cost/weights.h"

#include <math.h>
#include <stdlib.h>

#define DISTURB_WEIGHT(name) out->name *= exp(spread * (erand48(random) - erand48(random)));

const gpu_weights *weights_for_attempt(unsigned attempt, gpu_weights *out) {
    if (attempt == 0)
        return &fitted_weights;
    unsigned mixed = attempt * 0x9e3779b9u;
    unsigned short random[3] = {1, (unsigned short)mixed, (unsigned short)(mixed >> 16)};
    double spread = 0.3 + 2.7 * pow(erand48(random), 2);
    *out = fitted_weights;
    GPU_WEIGHTS(DISTURB_WEIGHT)
    return out;
}
