/* Which device computes a call. */
#include "base/error.h"
#include "program/call.h"
#include "staging/tiling.h"

/* Starting CUDA takes about this long, so shorter work on host data never looks for a GPU. */
static const double WORTH_A_GPU_SECONDS = 0.4;

brim_status plan_gpu_for_host_data(const brim_plan *plan, double cpu_seconds, brim_device **gpu) {
    *gpu = NULL;
    if (cpu_seconds < WORTH_A_GPU_SECONDS)
        return BRIM_OK;
    brim_device *best;
    const cuda_compiler *compiler;
    brim_status status = device_set_get(plan->devices, "auto", &best);
    if (status == BRIM_OK && device_is_gpu(best) &&
        (status = device_compiler(best, &compiler)) == BRIM_OK)
        *gpu = best;
    return status == BRIM_ERROR_UNAVAILABLE || plan_may_stay_on_cpu(status) ? BRIM_OK : status;
}

/* Chooses the first GPU if that should finish in under `cpu_seconds`, transfers included. */
static brim_status consider_gpu(const brim_plan *plan, placement where, double cpu_seconds,
                                brim_device **chosen) {
    const problem *p = &plan->contraction.problem;
    if (cpu_seconds < problem_bytes(p) / tiling_link_rate())
        return BRIM_OK;
    TRY(plan_gpu_for_host_data(plan, cpu_seconds, &where.device));
    if (!where.device)
        return BRIM_OK;
    variant *on_gpu;
    brim_status status = placement_set_limit(&where, where.limit);
    if (status == BRIM_OK)
        status = variant_create(p, &where, NULL, &on_gpu);
    if (status != BRIM_OK)
        return plan_may_stay_on_cpu(status) ? BRIM_OK : status;
    if (on_gpu->seconds < cpu_seconds)
        *chosen = where.device;
    variant_destroy(on_gpu);
    return BRIM_OK;
}

static brim_status choose_for_host_data(brim_plan *plan, plan_call *c) {
    c->where.device = device_set_cpu(plan->devices);
    if (plan->strategy || !c->where.home[OPERAND_A])
        return BRIM_OK;
    brim_device *chosen = atomic_load(&plan->device_for_host_data);
    if (!chosen) {
        const variant *on_cpu;
        chosen = c->where.device;
        TRY(placement_set_limit(&c->where, c->limit));
        TRY(plan_variant(plan, &c->where, NULL, &on_cpu));
        TRY(consider_gpu(plan, c->where, on_cpu->seconds, &chosen));
        atomic_store(&plan->device_for_host_data, chosen);
    }
    c->where.device = chosen;
    c->gpu_is_optional = device_is_gpu(chosen);
    return BRIM_OK;
}

brim_status plan_named_device(const brim_plan *plan, brim_stream *stream, brim_device **device) {
    *device = plan->device || !stream ? plan->device : stream->device;
    if (!*device)
        return device_set_preferred(plan->devices, device);
    if (stream && stream->device != *device && device_is_gpu(*device))
        return fail(BRIM_ERROR_ARGUMENT, "the plan is for %s, but the stream is on %s",
                    (*device)->name, stream->device->name);
    return BRIM_OK;
}

brim_status call_choose_device(brim_plan *plan, plan_call *c) {
    placement *where = &c->where;
    TRY(plan_named_device(plan, c->options.stream, &where->device));
    if (!where->device)
        where->device = placement_gpu_with_an_operand(where);
    if (!where->device)
        return choose_for_host_data(plan, c);
    for (int operand = 0; operand < OPERAND_COUNT && device_is_gpu(where->device); operand++) {
        brim_device *home = where->home[operand];
        if (home && device_is_gpu(home) && home->driver != where->device->driver)
            return fail(BRIM_ERROR_ARGUMENT, "%s is on %s, which %s cannot reach",
                        operand_name(operand), home->name, where->device->name);
    }
    return BRIM_OK;
}
