/* The CPU's strategies, each in the file of its name. */
#ifndef BRIM_CONTRACT_CPU_STRATEGIES_H
#define BRIM_CONTRACT_CPU_STRATEGIES_H

#include "contract/strategy.h"

extern const strategy cpu_plain;

#endif
