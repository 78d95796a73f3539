/* Finds the context that a new plan belongs to. */
#include "contract/plan.h"
#include "base/error.h"
#include "base/options.h"
#include "runtime/context.h"

brim_status brim_plan_contraction(const brim_operand *a, const brim_operand *b,
                                  const brim_operand *c, const brim_operand *d,
                                  const brim_plan_options *options, brim_plan **plan) {
    if (!plan)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the new plan is null");
    brim_plan_options read;
    TRY(options_read(&read, sizeof read, options, "brim_plan_options"));
    device_set *devices = read.device ? read.device->set : NULL;
    if (!devices || read.context)
        TRY(context_devices(read.context, &devices));
    if (read.device && read.device->set != devices)
        return fail(BRIM_ERROR_ARGUMENT, "%s belongs to another context than the one given",
                    read.device->name);
    return plan_create(devices, (const brim_operand *const[]){a, b, c, d}, &read, plan);
}
