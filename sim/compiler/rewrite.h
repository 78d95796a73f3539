/* Turns preprocessed CUDA C++ into plain C++, keeping every line where it was. */
#ifndef BRIM_SIM_COMPILER_REWRITE_H
#define BRIM_SIM_COMPILER_REWRITE_H

#include <stdio.h>

/* The loader learns from these names in the symbol table: one starts each static shared variable,
 * and the size of the other is the kernel's launch bound. */
#define SHARED_VARIABLE_PREFIX "brim_sim_shared_storage_"
#define LAUNCH_BOUND_NAME "brim_sim_launch_bound"

/* The name of something that is declared between the built-ins and the user's code. */
#define USER_CODE_MARKER "brim_sim_user_code"

void rewrite_cuda(const char *source, FILE *out);

#endif
