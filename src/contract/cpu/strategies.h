/* The CPU's strategies, each in the file of its name. */
#ifndef BRIM_CONTRACT_CPU_STRATEGIES_H
#define BRIM_CONTRACT_CPU_STRATEGIES_H

#include "contract/strategy.h"

extern const strategy cpu_tiny, cpu_outer, cpu_elementwise, cpu_dot, cpu_plain;

#endif
