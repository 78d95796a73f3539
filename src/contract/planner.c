#include "contract/planner.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/presum.h"

#include <math.h>
#include <string.h>

/* The device's own strategies, then those that only delegate. */
static const strategy *strategy_at(const brim_device *device, int index) {
    const strategy *const *own = device_is_gpu(device) ? gpu_strategies : cpu_strategies;
    for (; *own; own++, index--)
        if (index == 0)
            return *own;
    return index == 0 ? &presum_strategy : NULL;
}

const char *planner_strategy_name(const brim_device *device, int index) {
    const strategy *found = strategy_at(device, index);
    return found ? found->name : NULL;
}

static void step_destroy(step *self) {
    if (self && self->strategy->destroy)
        self->strategy->destroy(self);
    free(self);
}

brim_status planned_create(brim_device *device, const problem *p, const char *forced,
                           planned *out) {
    return planned_create_within(device, p, forced, SIZE_MAX, out);
}

brim_status planned_create_within(brim_device *device, const problem *p, const char *forced,
                                  size_t scratch_limit, planned *out) {
    return planned_attempt(device, p, forced, scratch_limit, 0, out);
}

brim_status planned_attempt(brim_device *device, const problem *p, const char *forced,
                            size_t scratch_limit, unsigned attempt, planned *out) {
    problem canonical = *p;
    out->step = NULL;
    problem_normalize(&canonical, out->shift);
    planning request = {device, forced != NULL, INFINITY, scratch_limit, attempt};
    bool asked = false;
    const strategy *candidate;
    for (int i = 0; (candidate = strategy_at(device, i)); i++) {
        if (forced && strcmp(forced, candidate->name) != 0)
            continue;
        asked = true;
        step *offer = NULL;
        brim_status status = candidate->plan(&request, &canonical, &offer);
        if (status != BRIM_OK) {
            planned_destroy(out);
            return status;
        }
        if (offer && offer->scratch_bytes <= scratch_limit &&
            (!out->step || offer->seconds < out->step->seconds)) {
            step_destroy(out->step);
            out->step = offer;
            request.seconds_to_beat = offer->seconds;
        } else {
            step_destroy(offer);
        }
    }
    if (forced && !asked)
        return fail(BRIM_ERROR_ARGUMENT, "%s has no strategy named \"%s\"", device->name, forced);
    if (!out->step)
        return fail(BRIM_ERROR_UNSUPPORTED, "on %s, strategy \"%s\" cannot do this contraction%s",
                    device->name, forced ? forced : "plain",
                    scratch_limit < SIZE_MAX / 2 ? " within the memory limit" : "");
    return BRIM_OK;
}

brim_status planned_prepare(planned *self) {
    step *chosen = self->step;
    return chosen && chosen->strategy->prepare ? chosen->strategy->prepare(chosen) : BRIM_OK;
}

brim_status planned_specialize(planned *self) {
    step *chosen = self->step;
    return chosen && chosen->strategy->specialize ? chosen->strategy->specialize(chosen) : BRIM_OK;
}

brim_status planned_run(const planned *self, const step_arguments *arguments) {
    step_arguments shifted = *arguments;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (shifted.data[operand])
            shifted.data[operand] = (char *)shifted.data[operand] + self->shift[operand];
    return self->step->strategy->run(self->step, &shifted);
}

brim_status planned_copy(const planned *self, void *to, void *from, brim_stream *stream) {
    return planned_run(
        self, &(step_arguments){.data = {from, NULL, NULL, to}, .alpha = {1, 0}, .stream = stream});
}

brim_status planned_deliver(const planned *self, void *sums, const step_arguments *whole) {
    step_arguments arguments = *whole;
    arguments.data[OPERAND_A] = sums;
    arguments.data[OPERAND_B] = NULL;
    return planned_run(self, &arguments);
}

void planned_describe(const planned *self, text *out) {
    const strategy *chosen = self->step->strategy;
    text_append(out, "%s", chosen->name);
    if (chosen->describe) {
        text_append(out, " ");
        chosen->describe(self->step, out);
    }
}

void planned_destroy(planned *self) {
    step_destroy(self->step);
    self->step = NULL;
}
