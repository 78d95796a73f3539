#include "program/nodes/sparse.h"

#include "base/error.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "sparse/solve.h"

typedef struct sparse_instance {
    node_instance base;
    planned chosen; /* has no solution if D has no blocks to write */
    /* The node's, but without the operands that this placement does not read. It owns `sums` if
     * it has dropped the pairs. */
    sparse_problem problem;
    bool owns_sums, conjugates_scalars;
} sparse_instance;

static brim_status check(const program *whole, const node *self, double *flops) {
    (void)whole;
    *flops = sparse_problem_flops(self->sparse);
    return BRIM_OK;
}

static void destroy(node_instance *base) {
    sparse_instance *self = (sparse_instance *)base;
    planned_destroy(&self->chosen);
    if (self->owns_sums)
        free(self->problem.sums);
    free(self);
}

static brim_status drop_inputs(sparse_instance *self) {
    sparse_problem *p = &self->problem;
    sparse_sum *sums = host_calloc(p->operands[OPERAND_D].count, sizeof *sums);
    if (!sums)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int64_t i = 0; i < p->operands[OPERAND_D].count; i++)
        sums[i] = (sparse_sum){0, 0, p->sums[i].c, p->sums[i].c_coefficient};
    self->owns_sums = true;
    p->sums = sums;
    p->input_count = 0;
    p->pair_count = p->operands[OPERAND_A].count = p->operands[OPERAND_B].count = 0;
    return BRIM_OK;
}

static brim_status solve(sparse_instance *self, const node_request *request) {
    const placement *where = request->where;
    const sparse_problem *p = &self->problem;
    planning question = planning_on(request->planner, where->device);
    question.forced = request->forced;
    question.scratch_limit = where->limit;
    if (p->input_count > 0 && (p->pair_count == 0 || !where->operands[NODE_FIRST_INPUT].home))
        TRY(drop_inputs(self));
    sparse_request asked = {.planning = &question, .problem = p};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        bool is_used = p->operands[operand].count > 0;
        struct operand_place place = is_used ? where->operands[NODE_OPERAND[operand]]
                                             : (struct operand_place){NULL, PROBLEM_MAX_ALIGNMENT};
        asked.home[operand] = place.home;
        asked.alignment[operand] = place.alignment;
    }
    return sparse_solve(&asked, &self->chosen.solution);
}

static brim_status plan(const node_request *request, node_instance **made) {
    sparse_instance *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->problem = *request->node->sparse;
    self->conjugates_scalars = request->node->conjugate[NODE_RESULT];
    self->base = (node_instance){.strategy = "none", .tiles = 1, .host_bytes = sizeof *self};
    brim_status status = self->problem.operands[OPERAND_D].count ? solve(self, request) : BRIM_OK;
    if (status != BRIM_OK) {
        destroy(&self->base);
        return status;
    }
    const solution *chosen = self->chosen.solution;
    if (chosen) {
        self->base.strategy = chosen->strategy->name;
        self->base.seconds = chosen->seconds;
        self->base.peak_bytes = chosen->scratch_bytes;
        self->base.table_bytes = chosen->table_bytes;
        /* An engine's tables are taken to be as large as its problem. */
        self->base.host_bytes += sparse_problem_host_bytes(&self->problem);
    }
    *made = &self->base;
    return BRIM_OK;
}

static brim_status prepare(node_instance *base) {
    return planned_prepare(&((sparse_instance *)base)->chosen);
}

static brim_status run(const node_instance *base, const node_arguments *given) {
    const sparse_instance *self = (const sparse_instance *)base;
    const sparse_problem *p = &self->problem;
    if (!self->chosen.solution)
        return BRIM_OK;
    run_arguments arguments = {
        .alpha = self->conjugates_scalars ? scalar_conjugate(given->alpha) : given->alpha,
        .beta = self->conjugates_scalars ? scalar_conjugate(given->beta) : given->beta,
        .stream = given->stream,
        .progress = given->progress};
    bool is_staged = false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (p->operands[operand].count == 0 || !given->data[NODE_OPERAND[operand]])
            continue;
        arguments.data[operand] = given->data[NODE_OPERAND[operand]];
        is_staged |= base->placement.operands[NODE_OPERAND[operand]].home != base->placement.device;
    }
    if (!arguments.data[OPERAND_C])
        arguments.beta = (brim_scalar){0, 0};
    brim_stream *own = stream_on_device(given->stream, base->placement.device);
    arguments.stream = is_staged ? given->stream : own;
    TRY(commit_before_writing(base, given, own));
    return planned_run(&self->chosen, &arguments);
}

static void describe(const node_instance *base, text *out) {
    const sparse_instance *self = (const sparse_instance *)base;
    text_append(out, "block-sparse, ");
    if (self->chosen.solution)
        planned_describe(&self->chosen, out);
    else
        text_append(out, "with no block to write");
}

static brim_status describe_fully(const node_instance *base, const node_request *request,
                                  text *out) {
    (void)request;
    sparse_problem_describe(&((const sparse_instance *)base)->problem, out);
    return BRIM_OK;
}

const node_kind sparse_kind = {.name = "sparse",
                               .check = check,
                               .plan = plan,
                               .prepare = prepare,
                               .run = run,
                               .describe = describe,
                               .describe_fully = describe_fully,
                               .destroy = destroy};
