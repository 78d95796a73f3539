/* The one way in which any kernel is launched, and the check of its configuration. */
#ifndef BRIM_KERNEL_LAUNCH_LAUNCH_H
#define BRIM_KERNEL_LAUNCH_LAUNCH_H

#include "kernel/function.h"

/* Fails if there is no configuration at all, which can be said before anything is compiled. */
brim_status launch_require_config(const char *title, const brim_launch_config *config);

/* Checks the configuration and queues the kernel. The context must be current. */
brim_status launch_function(kernel_function *function, const brim_launch_config *config,
                            void **parameters, brim_stream *stream);

/* A configuration of at least n threads, by occupancy. The context must be current. */
brim_status launch_config_for_all(kernel_function *function, int64_t n, brim_launch_config *config);

#endif
