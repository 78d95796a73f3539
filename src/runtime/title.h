/* Gives a new plan the title by which its user knows it in timings. One that is too long ends in
 * "...". */
#ifndef BRIM_RUNTIME_TITLE_H
#define BRIM_RUNTIME_TITLE_H

#include "einsum/network.h"

/* The operands have been checked. A label that is no ASCII letter gets an unused one, or '?'. */
void title_by_equation(brim_plan *plan, const labelled_operands *given);

/* For a program, from the name of its first output. */
void title_by_output(brim_plan *plan, const char *name);

#endif
