/* Lets the simulator pose as the NVIDIA driver, NVRTC and cuBLAS, so that the code which loads and
 * calls those is swept on any machine. */
#ifndef BRIM_TESTS_FAULTS_STAND_IN_H
#define BRIM_TESTS_FAULTS_STAND_IN_H

/* Also makes Brim forget that it has loaded the simulator. */
void stand_in_begin(void);

/* The file to open in the place of `file`, which may be the same. */
const char *stand_in_file(const char *file);

/* NULL for a function that has no stand-in. */
void *stand_in_symbol(const char *name);

#endif
