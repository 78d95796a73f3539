/* The CPU's strategies. Those that most often win come first, since a strategy that cannot beat an
 * earlier offer skips its search. */
#include "contract/cpu/strategies.h"

const strategy *const cpu_strategies[] = {&cpu_tiny, &cpu_outer, &cpu_elementwise,
                                          &cpu_dot,  &cpu_plain, NULL};
