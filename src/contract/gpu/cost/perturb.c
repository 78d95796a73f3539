#include "contract/gpu/cost/weights.h"

#include "contract/perturb.h"

void gpu_perturb_weights(void *weights, size_t bytes, unsigned attempt) {
    perturb_weights(weights, (int)(bytes / sizeof(double)), attempt);
}
