/* Plans a staged pass: its cuts, and the pass and the transfers of each shape of tile. */
#include "elementwise/strategy.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/long_sum.h"
#include "elementwise/staged/solution.h"
#include "staging/tiling.h"
#include "tensor/type.h"

#include <inttypes.h>

static const double SECONDS_OF_A_TRANSFER = 5e-6;

typedef struct staged_plan {
    staged_pass *pass;
    const elementwise_problem *p;
    size_t scratch_limit; /* of a tile's pass */
    int64_t width[PROBLEM_MAX_MODES];
    unsigned shape_bit[PROBLEM_MAX_MODES], ragged;
} staged_plan;

static void add_cut(staged_plan *self, int number) {
    const elementwise_mode *mode = &self->p->modes[number];
    staged_cut *cut = &self->pass->cuts[self->pass->cut_count++];
    int64_t width = self->width[number];
    cut->parts = ceil_div(mode->extent, width);
    if (mode->extent % width)
        self->ragged |= self->shape_bit[number] = cut->shape_bit = self->ragged + 1;
    for (int operand = 0; operand < self->p->operand_count; operand++)
        cut->stride[operand] = width * mode->stride[operand] * type_size(self->p->type[operand]);
}

static brim_status list_cuts(staged_plan *self) {
    const elementwise_problem *p = self->p;
    if (!(self->pass->cuts = host_calloc((size_t)p->mode_count, sizeof(staged_cut))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int summed = 1; summed >= 0; summed--)
        for (int i = 0; i < p->mode_count; i++)
            if (mode_is_summed(&p->modes[i]) == summed && self->width[i] < p->modes[i].extent)
                add_cut(self, i);
    return BRIM_OK;
}

static brim_status find_reach(staged_pass *self, const elementwise_problem *p) {
    if (!(self->reach = host_calloc((size_t)p->operand_count, sizeof *self->reach)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int operand = 0; operand < p->operand_count; operand++) {
        footprint own;
        footprint_start(&own, type_size(p->type[operand]));
        for (const elementwise_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++)
            if (mode->stride[operand])
                footprint_add_mode(&own, mode->extent, mode->stride[operand]);
        self->reach[operand] = (byte_range){own.low, own.high};
    }
    return BRIM_OK;
}

/* Turns a copy of the whole problem into one tile, with every operand where it lives. */
static void narrow_to_tile(const staged_plan *self, unsigned shape, elementwise_problem *tile) {
    for (int i = 0; i < tile->mode_count; i++) {
        int64_t *extent = &tile->modes[i].extent;
        *extent = shape & self->shape_bit[i] ? *extent % self->width[i] : self->width[i];
    }
    for (int operand = 0; operand < tile->operand_count; operand++) {
        int64_t bits = tile->alignment[operand];
        for (int i = 0; i < self->pass->cut_count; i++)
            bits |= self->pass->cuts[i].stride[operand];
        tile->alignment[operand] = (int)lowest_bit(bits);
    }
}

/* Plans an operand's transfer, and then moves it to its slot in `tile`. A transfer takes the
 * operand of a contraction, and goes home if that is D. */
static brim_status stage_operand(brim_device *home, elementwise_problem *tile, int operand,
                                 transfer *out) {
    int role = operand == ELEMENTWISE_RESULT ? OPERAND_D : OPERAND_A;
    problem alone = {.mode_count = tile->mode_count};
    alone.type[role] = tile->type[operand];
    alone.alignment[role] = tile->alignment[operand];
    for (int i = 0; i < tile->mode_count; i++) {
        alone.modes[i].extent = tile->modes[i].extent;
        alone.modes[i].stride[role] = tile->modes[i].stride[operand];
    }
    mode_order order = pass_memory_order(tile, operand);
    pass_pack_operand(tile, operand, &order);
    tile->alignment[operand] = SLOT_ALIGNMENT;
    return transfer_plan(home, &alone, role, &order, out);
}

static brim_status plan_shape(const staged_plan *self, elementwise_problem *tile,
                              staged_shape *out) {
    const staged_pass *pass = self->pass;
    if (!(out->transfers = host_calloc((size_t)tile->operand_count, sizeof(transfer))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int operand = 0; operand < tile->operand_count; operand++)
        if (pass->home[operand])
            TRY(stage_operand(pass->home[operand], tile, operand, &out->transfers[operand]));
    for (int i = 0; tile->addend == ADDEND_UNUSED && i < tile->mode_count; i++)
        tile->modes[i].stride[ELEMENTWISE_ADDEND] = tile->modes[i].stride[ELEMENTWISE_RESULT];
    if (pass->terms > 1) {
        TRY(elementwise_plan_epilogue(pass->device, tile, 1, &out->epilogue));
        pass_write_to_sums(tile);
        tile->addend = ADDEND_IN_PLACE;
    }
    if (sum_is_long(pass->terms))
        TRY(elementwise_plan_epilogue(pass->device, tile, 1, &out->add_group));
    planning request = planning_on(NULL, pass->device);
    request.scratch_limit = self->scratch_limit;
    return elementwise_plan(&request, NULL, tile, &out->compute);
}

/* Every tile is taken to cost as much as a full one. */
static double predict(const staged_pass *self) {
    double seconds = self->shapes[0].compute->seconds;
    for (int operand = 0; operand < self->operand_count; operand++)
        if (self->home[operand])
            seconds += (SECONDS_OF_A_TRANSFER +
                        (double)self->shapes[0].transfers[operand].bytes / tiling_link_rate()) /
                       (double)(operand < ELEMENTWISE_FIRST_INPUT ? self->terms : 1);
    return seconds * (double)self->base.tiles;
}

static brim_status fill(staged_pass *self, const elementwise_problem *p, size_t limit) {
    staged_plan plan = {.pass = self, .p = p};
    TRY(staged_pass_choose_widths(self, p, limit, plan.width));
    plan.scratch_limit = limit - self->block_bytes;
    TRY(list_cuts(&plan));
    TRY(find_reach(self, p));
    self->base.host_bytes = sizeof *self + (size_t)p->mode_count * sizeof(staged_cut);
    for (unsigned shape = 0; shape <= plan.ragged; shape++) {
        elementwise_problem *tile = pass_duplicate(p);
        if (!tile)
            return BRIM_ERROR_OUT_OF_MEMORY;
        narrow_to_tile(&plan, shape, tile);
        brim_status status = plan_shape(&plan, tile, &self->shapes[shape]);
        free(tile);
        TRY(status);
        const elementwise_solution *own = self->shapes[shape].compute;
        self->base.peak_bytes =
            max_size(self->base.peak_bytes, self->block_bytes + own->peak_bytes);
        self->base.host_bytes += own->host_bytes + (size_t)p->operand_count * sizeof(transfer);
    }
    self->base.seconds = predict(self);
    return BRIM_OK;
}

static brim_status prepare(elementwise_solution *base) {
    staged_pass *self = (staged_pass *)base;
    for (int shape = 0; shape < MOST_SHAPES && self->shapes[shape].compute; shape++) {
        const staged_shape *own = &self->shapes[shape];
        elementwise_solution *passes[] = {own->compute, own->add_group, own->epilogue};
        for (int i = 0; i < COUNT_OF(passes); i++)
            if (passes[i])
                TRY(elementwise_prepare(passes[i]));
        for (int operand = 0; operand < self->operand_count; operand++)
            TRY(transfer_prepare(&own->transfers[operand]));
    }
    return BRIM_OK;
}

static void describe(const elementwise_solution *base, text *out) {
    const staged_pass *self = (const staged_pass *)base;
    text_append(out, "in %" PRId64 " tile%s through %zu bytes, by ", base->tiles,
                base->tiles == 1 ? "" : "s", self->block_bytes);
    elementwise_describe(self->shapes[0].compute, out);
}

static void destroy(elementwise_solution *base) {
    staged_pass *self = (staged_pass *)base;
    for (staged_shape *own = self->shapes; own < self->shapes + MOST_SHAPES; own++) {
        elementwise_destroy(own->compute);
        elementwise_destroy(own->add_group);
        elementwise_destroy(own->epilogue);
        for (int operand = 0; own->transfers && operand < self->operand_count; operand++)
            transfer_destroy(&own->transfers[operand]);
        free(own->transfers);
    }
    free(self->cuts);
    free(self->reach);
}

static const elementwise_strategy STAGED_STRATEGY = {prepare, staged_pass_run, describe, destroy};

brim_status staged_pass_plan(const planning *request, brim_device *const *home,
                             const elementwise_problem *p, elementwise_solution **made) {
    staged_pass *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base = (elementwise_solution){.strategy = &STAGED_STRATEGY, .name = "staged"};
    *made = &self->base;
    self->device = request->device;
    self->operand_count = p->operand_count;
    for (int operand = 0; operand < p->operand_count; operand++)
        self->home[operand] = home[operand] == self->device ? NULL : home[operand];
    return fill(self, p, request->scratch_limit);
}
