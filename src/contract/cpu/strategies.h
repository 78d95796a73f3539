/* The CPU's strategies, each in the file of its name. */
#ifndef BRIM_CONTRACT_CPU_STRATEGIES_H
#define BRIM_CONTRACT_CPU_STRATEGIES_H

#include "contract/strategy.h"

extern const strategy cpu_tiny, cpu_outer, cpu_lanes, cpu_dot, cpu_plain;

/* Whether a kernel can read C with D's type and offsets. */
bool c_is_like_d(const problem *p);

#endif
