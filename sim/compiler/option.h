/* NVRTC's options, in terms of the host's compiler. */
#ifndef BRIM_SIM_COMPILER_OPTION_H
#define BRIM_SIM_COMPILER_OPTION_H

#include <stdbool.h>
#include <stdio.h>

/* Writes a directive to `source`, or sets a folder to include from, or the compiler's -std flag, or
 * does nothing. False for an option that is unknown or malformed. */
bool option_translate(const char *option, FILE *source, const char **folder, const char **dialect);

#endif
