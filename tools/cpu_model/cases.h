/* The random contractions that the CPU's cost model is fitted on. None is from a benchmark. */
#ifndef BRIM_TOOLS_CPU_MODEL_CASES_H
#define BRIM_TOOLS_CPU_MODEL_CASES_H

#include "training.h"

/* Draws a few dozen cases of every kind into an empty list, in random order. Each has at most about
 * `bytes` in all. `state` is for erand48(). */
bool draw_cpu_cases(unsigned short *state, double bytes, case_list *cases);

#endif
