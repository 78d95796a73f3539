#include "contract/rewrite.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/accumulator.h"
#include "pool/arena.h"
#include "tensor/type.h"

typedef struct rewrite_solution {
    solution base;
    size_t bytes[OPERAND_COUNT]; /* of each temporary; 0 for an operand that is not moved */
    planned moves[2];            /* of A and B into their temporaries */
    planned clears[2];           /* of the terms that padding adds, if any */
    accumulator output;
    planned inner;
} rewrite_solution;

/* Merges a role's modes into one, which is `padding` longer. */
static void pad_role(problem *padded, mode_role role, int64_t padding) {
    int64_t extent = problem_extent(padded, role);
    problem_mode *first = NULL;
    int operand = role == MODE_N ? OPERAND_B : OPERAND_A, kept = 0;
    for (int i = 0; i < padded->mode_count; i++) {
        const problem_mode mode = padded->modes[i];
        if (mode.role != role) {
            padded->modes[kept++] = mode;
            continue;
        }
        if (!first)
            *(first = &padded->modes[kept++]) = mode;
        else if (mode.stride[operand] < first->stride[operand])
            *first = mode;
        first->extent = extent + padding;
    }
    padded->mode_count = kept;
}

/* What the inner solution computes. The result is not canonical. */
static void padded_inner_problem(const rewriting *how, problem *padded) {
    const bool *moved = how->moved;
    *padded = how->inner;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        if (how->padding[role])
            pad_role(padded, role, how->padding[role]);
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        padded->conjugate[input] &= !moved[input];
    if (moved[OPERAND_D])
        problem_drop_addend(padded);
    /* A summed mode that neither temporary has was summed by a move. */
    for (int i = 0; i < padded->mode_count; i++) {
        problem_mode *mode = &padded->modes[i];
        if (mode->role == MODE_K && !mode->stride[OPERAND_A] && !mode->stride[OPERAND_B])
            mode->extent = 1;
    }
}

/* A temporary's strides are positive, and may leave gaps. */
static size_t span_in_bytes(const problem *p, int operand) {
    footprint reach;
    problem_footprint(p, operand, &reach);
    return (size_t)reach.high;
}

/* Plans the zeroing of an input's last `terms` terms. */
static brim_status plan_clear(const planning *child, const problem *padded, int input,
                              int64_t terms, planned *out) {
    problem added = *padded, clear;
    int64_t start = 0;
    for (problem_mode *mode = added.modes; mode < added.modes + added.mode_count; mode++) {
        if (mode->role == MODE_K) {
            start = (mode->extent - terms) * mode->stride[input] * type_size(padded->type[input]);
            mode->extent = terms;
        }
    }
    added.alignment[input] = type_size(padded->type[input]);
    problem_copy(&added, input, &added, input, &clear);
    problem_drop_inputs(&clear);
    TRY(planner_solve(child, &clear, out));
    out->shift[OPERAND_D] += start;
    return BRIM_OK;
}

/* Adds a child's cost. Children run in turn, so the largest scratch serves them all. */
static void count_child(rewrite_solution *self, const planned *child) {
    if (!child->solution)
        return;
    self->base.seconds += child->solution->seconds;
    if (child->solution->scratch_bytes > self->base.scratch_bytes)
        self->base.scratch_bytes = child->solution->scratch_bytes;
}

static brim_status plan_moves(rewrite_solution *self, const planning *child, const problem *outer,
                              const rewriting *how, const problem *padded) {
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        if (how->moved[input]) {
            problem move;
            problem_copy(outer, input, &how->inner, input, &move);
            move.conjugate[OPERAND_A] = outer->conjugate[input];
            TRY(planner_solve(child, &move, &self->moves[input]));
        }
        if (how->padding[MODE_K])
            TRY(plan_clear(child, padded, input, how->padding[MODE_K], &self->clears[input]));
        count_child(self, &self->moves[input]);
        count_child(self, &self->clears[input]);
    }
    self->output.terms = 1;
    if (how->moved[OPERAND_D])
        TRY(accumulator_plan(&self->output, child, outer, &how->inner));
    count_child(self, &self->output.epilogue);
    return BRIM_OK;
}

/* Fills in each temporary's size, and returns their sum. */
static size_t size_temporaries(const rewriting *how, const problem *padded,
                               size_t bytes[OPERAND_COUNT]) {
    size_t total = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        total += bytes[operand] = how->moved[operand] ? span_in_bytes(padded, operand) : 0;
    return total;
}

/* The children may use the scratch that the temporaries leave. */
static planning child_request(const strategy *owner, const planning *request,
                              size_t temporary_bytes) {
    planning child = planning_for_child(request, owner);
    if (request->scratch_limit != SIZE_MAX)
        child.scratch_limit = request->scratch_limit - temporary_bytes;
    return child;
}

brim_status rewrite_solve_inner(const strategy *owner, const planning *request,
                                const rewriting *how, double seconds_to_beat, planned *inner) {
    problem padded;
    padded_inner_problem(how, &padded);
    size_t bytes[OPERAND_COUNT], total = size_temporaries(how, &padded, bytes);
    inner->solution = NULL;
    if (total > request->scratch_limit)
        return BRIM_OK;
    planning child = child_request(owner, request, total);
    child.seconds_to_beat = seconds_to_beat;
    child.attempt = request->attempt;
    return planner_solve(&child, &padded, inner);
}

brim_status rewrite_offer_solved(const strategy *owner, const planning *request,
                                 const problem *outer, const rewriting *how, planned *inner,
                                 solution **offer) {
    rewrite_solution *self = host_calloc(1, sizeof *self);
    if (!self) {
        planned_destroy(inner);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    self->base.strategy = owner;
    self->inner = *inner;
    inner->solution = NULL;
    problem padded;
    padded_inner_problem(how, &padded);
    size_t total = size_temporaries(how, &padded, self->bytes);
    const planning child = child_request(owner, request, total);
    brim_status status = plan_moves(self, &child, outer, how, &padded);
    count_child(self, &self->inner);
    self->base.scratch_bytes += total;
    if (status == BRIM_OK)
        *offer = &self->base;
    else
        solution_release(&self->base);
    return status;
}

brim_status rewrite_offer(const strategy *owner, const planning *request, const problem *outer,
                          const rewriting *how, solution **offer) {
    planned inner;
    TRY(rewrite_solve_inner(owner, request, how, request->seconds_to_beat, &inner));
    return inner.solution ? rewrite_offer_solved(owner, request, outer, how, &inner, offer)
                          : BRIM_OK;
}

brim_status rewrite_prepare(solution *self) {
    rewrite_solution *rewrite = (rewrite_solution *)self;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        TRY(planned_prepare(&rewrite->moves[input]));
        TRY(planned_prepare(&rewrite->clears[input]));
    }
    TRY(accumulator_prepare(&rewrite->output));
    return planned_prepare(&rewrite->inner);
}

brim_status rewrite_specialize(solution *self) {
    rewrite_solution *rewrite = (rewrite_solution *)self;
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        TRY(planned_specialize(&rewrite->moves[input]));
    TRY(planned_specialize(&rewrite->output.epilogue));
    return planned_specialize(&rewrite->inner);
}

/* A move that sums may be most of the work, so it reports progress. It adds its share of the
 * predicted time to *done. */
static brim_status move_input(const rewrite_solution *self, int input, const run_arguments *outer,
                              void *to, double *done) {
    double start = *done;
    *done += self->moves[input].solution->seconds / self->base.seconds;
    progress_set_part(outer->progress, start, *done);
    TRY(planned_run(&self->moves[input],
                    &(run_arguments){.data = {outer->data[input], NULL, NULL, to},
                                     .alpha = {1, 0},
                                     .stream = outer->stream,
                                     .progress = outer->progress}));
    return outer->progress ? progress_status(outer->progress) : BRIM_OK;
}

static brim_status move_inputs(const rewrite_solution *self, const run_arguments *outer,
                               void *temporaries[OPERAND_COUNT], run_arguments *inner) {
    double done = 0;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        if (!temporaries[input])
            continue;
        inner->data[input] = temporaries[input];
        TRY(move_input(self, input, outer, temporaries[input], &done));
        if (self->clears[input].solution)
            TRY(planned_copy(&self->clears[input], temporaries[input], NULL, outer->stream));
    }
    progress_set_part(outer->progress, done, 1);
    return BRIM_OK;
}

brim_status rewrite_run(const solution *base, const run_arguments *outer) {
    const rewrite_solution *self = (const rewrite_solution *)base;
    void *temporaries[OPERAND_COUNT] = {0};
    brim_stream *stream = outer->stream;
    brim_status status = BRIM_OK;
    for (int operand = 0; operand < OPERAND_COUNT && status == BRIM_OK; operand++)
        if (self->bytes[operand])
            status = scratch_alloc(stream, self->bytes[operand], &temporaries[operand]);
    void *sums = temporaries[OPERAND_D];
    run_arguments inner = sums ? accumulator_begin_term(&self->output, sums, 0, outer) : *outer;
    if (status == BRIM_OK)
        status = move_inputs(self, outer, temporaries, &inner);
    if (status == BRIM_OK)
        status = planned_run(&self->inner, &inner);
    if (status == BRIM_OK && sums)
        status = accumulator_end_term(&self->output, sums, 0, outer);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        CLEAN_UP(status, scratch_free(stream, temporaries[operand]));
    return status;
}

void rewrite_describe(const solution *self, text *out) {
    const rewrite_solution *rewrite = (const rewrite_solution *)self;
    text_append(out, "[");
    planned_describe(&rewrite->inner, out);
    text_append(out, "]");
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!rewrite->bytes[operand])
            continue;
        text_append(out, ", %c through %zu bytes by [", 'A' + operand, rewrite->bytes[operand]);
        planned_describe(
            operand <= OPERAND_B ? &rewrite->moves[operand] : &rewrite->output.epilogue, out);
        text_append(out, "]");
    }
}

void rewrite_destroy(solution *self) {
    rewrite_solution *rewrite = (rewrite_solution *)self;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        planned_destroy(&rewrite->moves[input]);
        planned_destroy(&rewrite->clears[input]);
    }
    accumulator_destroy(&rewrite->output);
    planned_destroy(&rewrite->inner);
}
