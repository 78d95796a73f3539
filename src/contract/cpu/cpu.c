/* The CPU's strategies. An early offer spares the later ones their search. */
#include "contract/cpu/strategies.h"

const strategy *const cpu_strategies[] = {&cpu_tiny, &cpu_outer, &cpu_elementwise,
                                          &cpu_dot,  &cpu_plain, NULL};
