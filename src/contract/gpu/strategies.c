#include "contract/strategy.h"

const strategy *const gpu_strategies[] = {NULL};
