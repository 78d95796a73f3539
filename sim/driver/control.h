/* The driver's side of <brim/sim.h>. */
#ifndef BRIM_SIM_DRIVER_CONTROL_H
#define BRIM_SIM_DRIVER_CONTROL_H

/* Takes the options from the environment, unless they have been set. Nonzero if they are bad. */
int control_configure_once(void);

/* Returns the code that this call was planned to fail with, or 0. */
int control_count_call(const char *function);

void control_count_compilation(void);

#endif
