#include "contract/accumulator.h"

#include "base/error.h"
#include "contract/long_sum.h"

/* The problem that reads the D of `sums`, adds the C of `whole`, and writes its D. */
static void epilogue_problem(const problem *sums, const problem *whole, problem *out) {
    problem_copy(sums, OPERAND_D, whole, OPERAND_D, out);
    out->compute = out->type[OPERAND_B] = whole->compute;
    out->addend = whole->addend;
    out->type[OPERAND_C] = whole->type[OPERAND_C];
    out->conjugate[OPERAND_C] = whole->conjugate[OPERAND_C];
    out->alignment[OPERAND_C] = whole->alignment[OPERAND_C];
    for (int i = 0, kept = 0; i < whole->mode_count; i++)
        if (whole->modes[i].role != MODE_K)
            out->modes[kept++].stride[OPERAND_C] = whole->modes[i].stride[OPERAND_C];
}

brim_status accumulator_plan(accumulator *self, const planning *request, const problem *whole,
                             const problem *sums) {
    problem p;
    self->holds_scaled = sums->type[OPERAND_D] != whole->compute;
    epilogue_problem(sums, whole, &p);
    if (self->splits > 1)
        p.modes[p.mode_count++] =
            (problem_mode){self->splits, {problem_elements(sums, OPERAND_D)}, MODE_K};
    TRY(planner_solve(request, &p, &self->epilogue));
    if (!sum_is_long(self->terms))
        return BRIM_OK;
    planning without_scratch = *request;
    without_scratch.scratch_limit = 0;
    problem_copy(sums, OPERAND_D, sums, OPERAND_D, &p);
    p.addend = ADDEND_IN_PLACE;
    return planner_solve(&without_scratch, &p, &self->add_group);
}

brim_status accumulator_prepare(accumulator *self) {
    TRY(planned_prepare(&self->epilogue));
    return planned_prepare(&self->add_group);
}

void accumulator_destroy(accumulator *self) {
    planned_destroy(&self->epilogue);
    planned_destroy(&self->add_group);
}

run_arguments accumulator_begin_term(const accumulator *self, void *block, int64_t term,
                                     const run_arguments *whole) {
    bool adds = term % sum_group_terms(self->terms) > 0;
    run_arguments own = *whole;
    own.data[OPERAND_C] = adds ? block : NULL;
    own.data[OPERAND_D] = block;
    own.beta = (brim_scalar){adds, 0};
    if (!self->holds_scaled)
        own.alpha = (brim_scalar){1, 0};
    return own;
}

brim_status accumulator_end_term(const accumulator *self, void *block, int64_t term,
                                 const run_arguments *whole) {
    char *total = (char *)block + (sum_is_long(self->terms) ? self->total_offset : 0);
    if (sum_ends_group(term, self->terms)) {
        bool adds = term >= sum_group_terms(self->terms);
        TRY(planned_run(&self->add_group,
                        &(run_arguments){.data = {block, NULL, adds ? total : NULL, total},
                                         .alpha = {1, 0},
                                         .beta = {adds, 0},
                                         .stream = whole->stream}));
    }
    if (term + 1 < self->terms)
        return BRIM_OK;
    run_arguments last = *whole;
    last.data[OPERAND_A] = total;
    last.data[OPERAND_B] = NULL;
    if (self->holds_scaled)
        last.alpha = (brim_scalar){1, 0};
    return planned_run(&self->epilogue, &last);
}
