/* Chooses a tiling that leaves memory for its solutions' scratch, and plans each shape of tile. */
#include "staging/staging.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Enough for cuBLAS's workspace or the parts of a split sum. */
static const double USUAL_SCRATCH_BYTES = 40 << 20;

static const mode_order *order_of(const staging *self, int operand) {
    return &self->order.of[operand == OPERAND_C && self->addend_shares_slots ? OPERAND_D : operand];
}

/* The whole problem as one tile sees it, with every operand where it lives. */
static void tile_at_home(const staging *self, const tiling *cuts, unsigned shape, problem *out) {
    *out = self->p;
    for (int i = 0; i < cuts->loop_count; i++) {
        problem_mode *mode = &out->modes[cuts->loops[i]];
        int64_t tile = cuts->tile[cuts->loops[i]], rest = mode->extent % tile;
        mode->extent = rest && shape >> mode->role & 1 ? rest : tile;
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            int64_t bits = out->alignment[operand] |
                           tile * mode->stride[operand] * type_size(out->type[operand]);
            out->alignment[operand] = (int)lowest_bit(bits);
        }
    }
}

/* The same with the staged operands in their slots. */
static void tile_on_device(const staging *self, const tiling *cuts, unsigned shape, problem *out) {
    tile_at_home(self, cuts, shape, out);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (self->home[operand])
            mode_order_apply(order_of(self, operand), out, operand);
    if (out->addend == ADDEND_UNUSED)
        problem_drop_addend(out);
    else if (self->home[OPERAND_C] || self->home[OPERAND_D])
        out->addend = self->addend_shares_slots ? ADDEND_IN_PLACE : ADDEND_APART;
}

static brim_status plan_tile(const staging *self, const tiling *cuts, unsigned shape,
                             const char *forced, size_t scratch_limit, tile_shape *out) {
    problem tile;
    tile_on_device(self, cuts, shape, &tile);
    planning request = planning_on(self->planner, self->device);
    request.scratch_limit = scratch_limit;
    if (cuts->sums_bytes > 0) {
        const problem whole = tile;
        tile.type[OPERAND_D] = tile.compute;
        mode_order_apply(&self->order.of_sums, &tile, OPERAND_D);
        out->sums =
            (accumulator){.terms = cuts->terms, .total_offset = (size_t)cuts->sums_bytes / 2};
        TRY(accumulator_plan(&out->sums, &request, &whole, &tile));
    }
    if (cuts->terms > 1) {
        problem_drop_addend(&tile);
        tile.addend = ADDEND_IN_PLACE;
    }
    request.forced = forced;
    return planner_solve(&request, &tile, &out->compute);
}

/* Finds what a full tile's best solution costs within a limit on its scratch. */
static brim_status probe(const staging *self, const tiling *cuts, size_t scratch_limit,
                         solution *cost) {
    tile_shape full = {0};
    brim_status status = plan_tile(self, cuts, 0, NULL, scratch_limit, &full);
    if (status == BRIM_OK)
        *cost = *full.compute.solution;
    planned_destroy(&full.compute);
    accumulator_destroy(&full.sums);
    return status;
}

static brim_status predict_closely(const staging *self, const tiling_request *request,
                                   tiling *cuts) {
    solution cost;
    TRY(probe(self, cuts, request->limit - (size_t)cuts->bytes, &cost));
    cuts->seconds = tiling_predict(request, cuts, cost.seconds);
    return BRIM_OK;
}

/* A solution that permutes its operands needs scratch in proportion to the tile. This searches
 * again with that much set aside, and keeps the quicker tiling. */
static brim_status set_scratch_aside(staging *self, tiling_request *request) {
    solution cost;
    TRY(probe(self, &self->tiling, SIZE_MAX, &cost));
    if ((double)cost.scratch_bytes <= USUAL_SCRATCH_BYTES)
        return BRIM_OK;
    double operand_bytes = tiling_operand_bytes(&self->p, &self->tiling);
    request->scratch_share = ((double)cost.scratch_bytes - request->scratch_bytes) / operand_bytes;
    tiling other;
    if (!tiling_search(request, &other))
        return BRIM_OK;
    TRY(predict_closely(self, request, &self->tiling));
    TRY(predict_closely(self, request, &other));
    if (other.seconds < self->tiling.seconds)
        self->tiling = other;
    return BRIM_OK;
}

/* Lays the slots out as matrices if a tile then computes faster. That shortens the contiguous runs,
 * which slows the transfers a little, so it is only for a problem that is bound by compute. */
static brim_status choose_order(staging *self, tiling_request *request) {
    solution given, matrices;
    TRY(probe(self, &self->tiling, SIZE_MAX, &given));
    request->whole_seconds = given.seconds;
    if (self->p.input_count < 2 || !device_is_gpu(self->device) ||
        4 * given.seconds < tiling_predict(request, &self->tiling, 0))
        return BRIM_OK;
    slot_order_as_matrices(&self->p, request->staged, &self->order);
    TRY(probe(self, &self->tiling, SIZE_MAX, &matrices));
    if (matrices.seconds < given.seconds) {
        request->whole_seconds = matrices.seconds;
        request->sums_apart |= self->order.sums_differ;
    } else {
        slot_order_as_given(&self->p, &self->order);
    }
    return BRIM_OK;
}

static brim_status choose_tiling(staging *self, tiling_request *request) {
    tiling_whole(request, &self->tiling);
    if (tiling_whole_will_do(request, &self->tiling))
        return BRIM_OK;
    TRY(choose_order(self, request));
    request->scratch_bytes = fmin(USUAL_SCRATCH_BYTES, (double)request->limit / 4);
    if (tiling_search(request, &self->tiling))
        return set_scratch_aside(self, request);
    request->scratch_bytes = 0;
    if (tiling_search(request, &self->tiling))
        return BRIM_OK;
    return fail(BRIM_ERROR_OUT_OF_MEMORY,
                "the memory limit leaves %zu bytes on %s, but even the smallest tiles of this "
                "contraction need %.0f",
                request->limit, self->device->name, self->tiling.bytes);
}

static unsigned find_ragged_roles(staging *self) {
    unsigned all = 0;
    for (int i = 0; i < self->p.mode_count; i++) {
        const problem_mode *mode = &self->p.modes[i];
        if (mode->extent % self->tiling.tile[i] == 0)
            continue;
        all |= 1u << mode->role;
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            if (mode->stride[operand])
                self->ragged_roles[operand] |= 1u << mode->role;
    }
    return all;
}

static brim_status plan_transfers(staging *self, unsigned shape) {
    problem tile;
    tile_at_home(self, &self->tiling, shape, &tile);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!self->home[operand] || shape & ~self->ragged_roles[operand])
            continue;
        transfer *way = self->shapes[shape].transfers[operand] = host_calloc(1, sizeof *way);
        if (!way)
            return BRIM_ERROR_OUT_OF_MEMORY;
        TRY(transfer_plan(self->home[operand], &tile, operand, order_of(self, operand), way));
    }
    return BRIM_OK;
}

static brim_status fill(staging *self, const char *forced, size_t limit) {
    const problem *p = &self->p;
    self->addend_shares_slots =
        self->home[OPERAND_C] && self->home[OPERAND_D] && problem_is_like_output(p, OPERAND_C);
    bool adds_in_place = self->home[OPERAND_C] || self->home[OPERAND_D]
                             ? self->addend_shares_slots
                             : p->addend == ADDEND_IN_PLACE;
    tiling_request request = {
        .device = self->device,
        .p = p,
        .addend_shares_slots = self->addend_shares_slots,
        .sums_apart = p->type[OPERAND_D] != p->compute ||
                      (p->addend != ADDEND_UNUSED && (!adds_in_place || p->conjugate[OPERAND_C])),
        .limit = limit};
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        request.staged[operand] = self->home[operand] != NULL;
    TRY(choose_tiling(self, &request));

    size_t slots = (size_t)self->tiling.bytes;
    unsigned ragged = find_ragged_roles(self);
    for (unsigned shape = 0; shape < TILING_MAX_SHAPES; shape++) {
        if (shape & ~ragged)
            continue;
        tile_shape *own = &self->shapes[shape];
        TRY(plan_tile(self, &self->tiling, shape, forced, limit - slots, own));
        TRY(plan_transfers(self, shape));
        size_t scratch = own->compute.solution->scratch_bytes;
        const solution *epilogue = own->sums.epilogue.solution;
        if (epilogue && epilogue->scratch_bytes > scratch)
            scratch = epilogue->scratch_bytes;
        if (slots + scratch > self->peak_bytes)
            self->peak_bytes = slots + scratch;
    }
    self->tiling.seconds =
        tiling_predict(&request, &self->tiling, self->shapes[0].compute.solution->seconds);
    return BRIM_OK;
}

brim_status staging_create(const planning *request, brim_device *const home[OPERAND_COUNT],
                           const problem *p, staging **out) {
    staging *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->device = request->device;
    self->planner = request->planner;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        self->home[operand] = home[operand] == self->device ? NULL : home[operand];
    self->p = *p;
    problem_normalize(&self->p, self->shift);
    slot_order_as_given(&self->p, &self->order);
    brim_status status = fill(self, request->forced, request->scratch_limit);
    self->planner = NULL;
    if (status == BRIM_OK)
        *out = self;
    else
        staging_destroy(self);
    return status;
}

brim_status staging_prepare(staging *self) {
    for (tile_shape *shape = self->shapes; shape < self->shapes + TILING_MAX_SHAPES; shape++) {
        TRY(planned_prepare(&shape->compute));
        TRY(accumulator_prepare(&shape->sums));
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            if (shape->transfers[operand])
                TRY(transfer_prepare(shape->transfers[operand]));
    }
    return BRIM_OK;
}

size_t staging_host_bytes(const staging *self) {
    size_t bytes = sizeof *self;
    for (const tile_shape *shape = self->shapes; shape < self->shapes + TILING_MAX_SHAPES;
         shape++) {
        bytes += planned_host_bytes(&shape->compute);
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            bytes += shape->transfers[operand] ? sizeof(transfer) : 0;
    }
    return bytes;
}

static void describe_operand(const staging *self, int operand, text *out) {
    const tiling *cuts = &self->tiling;
    bool shares = operand == OPERAND_C && self->addend_shares_slots;
    const tile_slots *slots = &cuts->slots[shares ? OPERAND_D : operand];
    int64_t passes = 1;
    for (int i = slots->depth; i < cuts->loop_count; i++)
        if (!self->p.modes[cuts->loops[i]].stride[operand])
            passes *= cuts->count[cuts->loops[i]];
    text_append(out, "staged: %c, on %s, through ", 'A' + operand, self->home[operand]->name);
    if (shares)
        text_append(out, "the slots of D");
    else
        text_append(out, "%" PRId64 " slot%s of %.0f bytes", slots->count,
                    slots->count == 1 ? "" : "s", slots->bytes);
    int given[PROBLEM_MAX_MODES], count = problem_memory_order(&self->p, operand, given);
    if (memcmp(given, order_of(self, operand)->modes, (size_t)count * sizeof *given) != 0)
        text_append(out, ", as matrices");
    text_append(out, passes == 1 ? "\n" : ", %" PRId64 " times over\n", passes);
}

void staging_describe(const staging *self, text *out) {
    const tiling *cuts = &self->tiling;
    text_append(out, "tiles: %" PRId64 "\n", cuts->tiles);
    for (int i = cuts->loop_count - 1; i >= 0; i--)
        text_append(out, "cut: mode %d, into %" PRId64 " parts of %" PRId64 "\n", cuts->loops[i],
                    cuts->count[cuts->loops[i]], cuts->tile[cuts->loops[i]]);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (self->home[operand])
            describe_operand(self, operand, out);
    if (cuts->sums_bytes > 0)
        text_append(out, "sums: kept in %.0f bytes of %s\n", cuts->sums_bytes,
                    brim_type_name(self->p.compute));
}

void staging_destroy(staging *self) {
    if (!self)
        return;
    for (tile_shape *shape = self->shapes; shape < self->shapes + TILING_MAX_SHAPES; shape++) {
        planned_destroy(&shape->compute);
        accumulator_destroy(&shape->sums);
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            if (shape->transfers[operand])
                transfer_destroy(shape->transfers[operand]);
            free(shape->transfers[operand]);
        }
    }
    free(self);
}
