#include "program/nodes/chain.h"

#include "base/error.h"
#include "base/memory.h"

typedef struct chain_instance {
    node_instance base;
    chain_solution *solution;
} chain_instance;

static brim_status check(const program *whole, const node *self, double *flops) {
    *flops = 0;
    for (int i = 0; i < self->inner_count; i++)
        *flops += whole->inner[self->first_inner + i].flops;
    return BRIM_OK;
}

/* The pass has made sure that the strategy offers. */
static brim_status solve(const node_request *request, chain_problem *p, chain_solution **offer) {
    const placement *where = request->where;
    planning question = planning_on(request->planner, where->device);
    question.scratch_limit = where->limit;
    if (chain_node_problem(request->program, request->node,
                           request->program->inner + request->node->first_inner, where, p))
        TRY(chain_strategy_of(where->device)->plan(&question, p, offer));
    return *offer ? BRIM_OK
                  : fail(BRIM_ERROR_UNSUPPORTED, "%s cannot fuse these steps", where->device->name);
}

static brim_status plan(const node_request *request, node_instance **made) {
    chain_problem *p = host_alloc_aligned(sizeof *p);
    chain_instance *self = p ? host_calloc(1, sizeof *self) : NULL;
    brim_status status = self ? solve(request, p, &self->solution) : BRIM_ERROR_OUT_OF_MEMORY;
    free(p);
    if (status != BRIM_OK) {
        free(self);
        return status;
    }
    self->base.strategy = "fused";
    self->base.tiles = 1;
    self->base.seconds = self->solution->seconds;
    self->base.peak_bytes = self->solution->scratch_bytes;
    self->base.host_bytes = sizeof *self + self->solution->host_bytes;
    *made = &self->base;
    return BRIM_OK;
}

static chain_solution *solution_of(const node_instance *base) {
    return ((const chain_instance *)base)->solution;
}

static brim_status prepare(node_instance *base) {
    return solution_of(base)->strategy->prepare(solution_of(base));
}

static brim_status run(const node_instance *base, const node_arguments *given) {
    const chain_solution *own = solution_of(base);
    brim_stream *stream = stream_on_device(given->stream, base->placement.device);
    TRY(commit_before_writing(base, given, stream));
    return own->strategy->run(
        own, &(chain_arguments){given->data, given->alpha, given->beta, stream, given->progress});
}

static void describe(const node_instance *base, text *out) {
    text_append(out, "fused, ");
    solution_of(base)->strategy->describe(solution_of(base), out);
}

static void destroy(node_instance *base) {
    solution_of(base)->strategy->destroy(solution_of(base));
    free(base);
}

const node_kind chain_kind = {.name = "chain",
                              .check = check,
                              .plan = plan,
                              .prepare = prepare,
                              .run = run,
                              .describe = describe,
                              .destroy = destroy};
