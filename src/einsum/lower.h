/* From a network to a plan: one node for one or two inputs, and else one for each step of an order.
 */
#ifndef BRIM_EINSUM_LOWER_H
#define BRIM_EINSUM_LOWER_H

#include "base/progress.h"
#include "device/device_set.h"
#include "einsum/network.h"

/* The options have been read, and `listener` may be NULL. Release the program after a failure too.
 */
brim_status lower_network(const network *labelled, const brim_plan_options *options,
                          progress *listener, program *out);

/* These lower it, and make a plan of that. */
brim_status plan_network(device_set *devices, const network *labelled,
                         const brim_plan_options *options, brim_plan **plan);
brim_status plan_operands(device_set *devices, const labelled_operands *given,
                          const brim_plan_options *options, brim_plan **plan);

#endif
