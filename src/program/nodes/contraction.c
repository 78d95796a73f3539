/* Planning and running a contraction node: directly, or through staging if an operand lives on
 * another device. */
#include "program/nodes/contraction.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/tuning.h"
#include "staging/staging.h"

/* The solution of the whole problem, or of a full tile. */
static const planned *main_solution(const contraction_instance *self) {
    return self->staged ? &self->staged->shapes[0].compute : &self->direct;
}

static void destroy(node_instance *base) {
    contraction_instance *self = (contraction_instance *)base;
    planned_destroy(&self->direct);
    staging_destroy(self->staged);
    free(self);
}

static brim_status solve(contraction_instance *self, const node_request *request,
                         const problem *p) {
    const placement *where = request->where;
    brim_device *home[OPERAND_COUNT] = {[OPERAND_C] = where->operands[NODE_ADDEND].home,
                                        [OPERAND_D] = where->operands[NODE_RESULT].home};
    for (int input = 0; input < p->input_count; input++)
        home[input] = where->operands[NODE_FIRST_INPUT + input].home;
    bool is_staged = false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        is_staged |= home[operand] && home[operand] != where->device;

    planning question = planning_on(request->planner, where->device);
    question.forced = request->forced;
    question.scratch_limit = where->limit;
    node_instance *base = &self->base;
    if (is_staged) {
        TRY(staging_create(&question, home, p, &self->staged));
        base->tiles = self->staged->tiling.tiles;
        base->seconds = self->staged->tiling.seconds;
        base->peak_bytes = self->staged->peak_bytes;
        base->host_bytes = sizeof *self + staging_host_bytes(self->staged);
    } else {
        TRY(planner_solve(&question, p, &self->direct));
        base->tiles = 1;
        base->seconds = self->direct.solution->seconds;
        base->peak_bytes = self->direct.solution->scratch_bytes;
        base->host_bytes = sizeof *self + planned_host_bytes(&self->direct);
    }
    base->strategy = main_solution(self)->solution->strategy->name;
    return BRIM_OK;
}

static brim_status plan(const node_request *request, node_instance **made) {
    node_problem placed;
    TRY(contraction_placed_problem(request, &placed));
    contraction_instance *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->repeats = placed.repeats;
    self->conjugates_scalars = request->node->conjugate[NODE_RESULT];
    self->input_count = placed.problem.input_count;
    brim_status status = solve(self, request, &placed.problem);
    if (status == BRIM_OK)
        *made = &self->base;
    else
        destroy(&self->base);
    return status;
}

static brim_status prepare(node_instance *base) {
    contraction_instance *self = (contraction_instance *)base;
    return self->staged ? staging_prepare(self->staged) : planned_prepare(&self->direct);
}

static inline run_arguments arguments_of(const contraction_instance *self,
                                         const node_arguments *given) {
    run_arguments own = {
        .data = {[OPERAND_A] = self->input_count > 0 ? given->data[NODE_FIRST_INPUT] : NULL,
                 [OPERAND_B] = self->input_count > 1 ? given->data[NODE_FIRST_INPUT + 1] : NULL,
                 [OPERAND_C] = given->data[NODE_ADDEND],
                 [OPERAND_D] = given->data[NODE_RESULT]},
        .alpha = {given->alpha.real * self->repeats, given->alpha.imag * self->repeats},
        .beta = given->beta,
        .stream = given->stream,
        .progress = given->progress};
    if (self->conjugates_scalars) {
        own.alpha = scalar_conjugate(own.alpha);
        own.beta = scalar_conjugate(own.beta);
    }
    return own;
}

static brim_status tune_instance(node_instance *base, const node_request *request,
                                 brim_tuning tuning, const node_arguments *given) {
    contraction_instance *self = (contraction_instance *)base;
    if (self->staged)
        return BRIM_OK;
    node_problem placed;
    TRY(contraction_placed_problem(request, &placed));
    run_arguments arguments = arguments_of(self, given);
    brim_status status = tune(&(tuning_request){tuning, &placed.problem, request->forced,
                                                request->where->limit, &arguments},
                              &self->direct);
    base->strategy = self->direct.solution->strategy->name;
    base->peak_bytes = self->direct.solution->scratch_bytes;
    return status;
}

static brim_status run(const node_instance *base, const node_arguments *given) {
    const contraction_instance *self = (const contraction_instance *)base;
    run_arguments arguments = arguments_of(self, given);
    if (self->staged)
        return staging_run(self->staged, &arguments, given->committed);
    brim_device *device = base->placement.device;
    arguments.stream = stream_on_device(given->stream, device);
    TRY(commit_before_writing(base, given, arguments.stream));
    return planned_run(&self->direct, &arguments);
}

static void describe(const node_instance *base, text *out) {
    planned_describe(main_solution((const contraction_instance *)base), out);
}

static brim_status describe_fully(const node_instance *base, const node_request *request,
                                  text *out) {
    const contraction_instance *self = (const contraction_instance *)base;
    node_problem placed;
    int64_t shift[OPERAND_COUNT];
    TRY(contraction_placed_problem(request, &placed));
    problem_normalize(&placed.problem, shift);
    if (self->staged)
        staging_describe(self->staged, out);
    problem_describe(&placed.problem, out);
    return BRIM_OK;
}

const node_kind contraction_kind = {.name = "contraction",
                                    .check = contraction_check,
                                    .order_modes = contraction_order_modes,
                                    .plan = plan,
                                    .prepare = prepare,
                                    .tune = tune_instance,
                                    .run = run,
                                    .describe = describe,
                                    .describe_fully = describe_fully,
                                    .destroy = destroy};
