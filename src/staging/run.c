/* Running a tiling: where each tile's operands are, and how it adds to its part of D. */
#include "base/error.h"
#include "staging/pipeline.h"
#include "staging/staging.h"
#include "tensor/type.h"

/* The sums come after the operands. */
enum { SLOT_OF_SUMS = OPERAND_COUNT };

/* Slots whose size is a multiple of 256 bytes come first, so that they keep that alignment. */
static char *first_slot(const tiling *cuts, char *slots, int wanted) {
    for (int round = 1; round >= 0; round--) {
        for (int operand = 0; operand <= SLOT_OF_SUMS; operand++) {
            bool is_sums = operand == SLOT_OF_SUMS;
            size_t bytes = (size_t)(is_sums ? cuts->sums_bytes : cuts->slots[operand].bytes);
            if ((bytes % 256 == 0) != round)
                continue;
            if (operand == wanted)
                return slots;
            slots += bytes * (size_t)(is_sums ? 1 : cuts->slots[operand].count);
        }
    }
    return slots;
}

static char *origin_of(const pipeline_job *job, int operand) {
    char *given = job->arguments->data[operand];
    return given ? given + ((const staging *)job->plan)->shift[operand] : NULL;
}

/* Gives a tile's index in each loop, and returns its shape. */
static unsigned find_index(const staging *plan, int64_t number, int64_t *index) {
    const tiling *cuts = &plan->tiling;
    unsigned shape = 0;
    for (int i = 0; i < cuts->loop_count; i++) {
        int mode = cuts->loops[i];
        const problem_mode *own = &plan->p.modes[mode];
        index[i] = number % cuts->count[mode];
        number /= cuts->count[mode];
        if (own->extent - index[i] * cuts->tile[mode] < cuts->tile[mode])
            shape |= 1u << own->role;
    }
    return shape;
}

/* False if an earlier tile has left the operand in its slot. */
static bool locate_operand(const pipeline_job *job, char *block, const int64_t *index, int operand,
                           tile_position *at) {
    const staging *plan = job->plan;
    const tiling *cuts = &plan->tiling;
    const tile_slots *slots = &cuts->slots[operand];
    int64_t offset = 0, load = 0, loads = 1;
    bool is_new = true;
    for (int i = 0; i < cuts->loop_count; i++) {
        int mode = cuts->loops[i];
        int64_t stride = plan->p.modes[mode].stride[operand];
        offset += index[i] * cuts->tile[mode] * stride;
        if (stride || i >= slots->depth) {
            load += index[i] * loads;
            loads *= cuts->count[mode];
        } else if (index[i] > 0) {
            is_new = false;
        }
    }
    at->on_device[operand] = at->at_home[operand] =
        origin_of(job, operand) + offset * type_size(plan->p.type[operand]);
    if (slots->count > 0)
        at->on_device[operand] =
            first_slot(cuts, block, operand) + (size_t)(load % slots->count) * (size_t)slots->bytes;
    return is_new;
}

static void locate(const pipeline_job *job, char *slots, tile_position *at) {
    const staging *plan = job->plan;
    int64_t index[PROBLEM_MAX_MODES], term = at->number % plan->tiling.terms;
    unsigned shape = find_index(plan, at->number, index);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!job->arguments->data[operand])
            continue;
        bool is_new = locate_operand(job, slots, index, operand, at);
        if (plan->home[operand] && (operand == OPERAND_D ? term + 1 == plan->tiling.terms : is_new))
            at->way[operand] = staging_transfer(plan, operand, shape);
    }
    if (plan->home[OPERAND_D] && term == 0)
        at->output_bytes = staging_transfer(plan, OPERAND_D, shape)->bytes;
    if (plan->addend_shares_slots)
        at->on_device[OPERAND_C] = at->on_device[OPERAND_D];
}

static brim_status compute(const pipeline_job *job, char *slots, const tile_position *at,
                           run_arguments *whole) {
    const staging *plan = job->plan;
    int64_t index[PROBLEM_MAX_MODES], term = at->number % plan->tiling.terms;
    const tile_shape *shape = &plan->shapes[find_index(plan, at->number, index)];
    if (accumulator_is_used(&shape->sums)) {
        char *sums = first_slot(&plan->tiling, slots, SLOT_OF_SUMS);
        run_arguments own = accumulator_begin_term(&shape->sums, sums, term, whole);
        TRY(planned_run(&shape->compute, &own));
        return accumulator_end_term(&shape->sums, sums, term, whole);
    }
    if (term > 0) {
        whole->beta = (brim_scalar){1, 0};
        whole->data[OPERAND_C] = whole->data[OPERAND_D];
    }
    return planned_run(&shape->compute, whole);
}

static const transfer *transfer_at(const void *plan, int operand, int64_t shape) {
    return staging_transfer(plan, operand, (unsigned)shape);
}

brim_status staging_run(const staging *plan, const run_arguments *arguments, bool *committed) {
    const tiling *cuts = &plan->tiling;
    /* Until the first sum is complete, the tiles may write only to slots. */
    bool sums_in_slots = plan->home[OPERAND_D] || cuts->sums_bytes > 0;
    pipeline_job job = {.plan = plan,
                        .arguments = arguments,
                        .device = plan->device,
                        .home = plan->home,
                        .tiles = cuts->tiles,
                        .first_write = sums_in_slots ? cuts->terms - 1 : 0,
                        .slot_bytes = (size_t)cuts->bytes,
                        .scratch_bytes = plan->peak_bytes - (size_t)cuts->bytes,
                        .transfer_count = TILING_MAX_SHAPES,
                        .transfer_at = transfer_at,
                        .locate = locate,
                        .compute = compute};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!plan->home[operand])
            continue;
        footprint reach;
        problem_footprint(&plan->p, operand, &reach);
        job.lowest[operand] = origin_of(&job, operand) + reach.low;
        job.reach[operand] = (size_t)(reach.high - reach.low);
    }
    return pipeline_run(&job, committed);
}
