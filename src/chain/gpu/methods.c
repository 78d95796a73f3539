/* Chooses each stage's unit and register tile, and counts its work. */
#include "chain/gpu/design.h"

#include "base/hash.h"
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

enum { BASE_REGISTERS = 30, LEAST_STAGE_REGISTERS = 56, MOST_SPAN = 40, MOST_BATCH = 8 };

static const double ROUND_CYCLES = 70, BARRIER_CYCLES = 40;

/* Of the path: the least that a step in K takes, since it waits for the sums of the one before. */
static const double STEP_CYCLES[] = {
    [UNIT_FMA] = 0, [UNIT_MMA_F64] = 140, [UNIT_MMA_TF32] = 70, [UNIT_MMA_16_BIT] = 70};

/* The search for one stage's method. */
typedef struct contest {
    design *design;
    stage *stage;
    double resident;
    int free_registers, others_need; /* the second is the most that another stage works in */
    method best;
    double best_cost;
} contest;

static int parts_of(brim_type type) {
    return type_is_complex(type) ? 2 : 1;
}

static int sum_parts(const stage *own) {
    return stage_is_complex(own) ? 2 : 1;
}

/* A thread's sums for one item. */
static int sums_of(const method *m) {
    return m->batch * m->spans[0] * m->spans[1] / method_lanes(m);
}

/* A thread's elements of one side, for one of its steps in K. */
static int elements_of(const method *m, int axis) {
    return m->batch * m->spans[axis] * m->depth / method_lanes(m);
}

/* The times in a tile that a warp does an item's work. */
static double turns_of(const method *m) {
    int threads = m->items * m->sharers * method_lanes(m);
    return (threads + WARP - 1) / WARP; // NOLINT(bugprone-integer-division)
}

/* The last instruction of an f64 sum may be half as deep. */
static double k_steps_of(const stage *own) {
    const method *m = &own->method;
    bool is_short = m->unit == UNIT_MMA_F64 && m->sharers == 1 && (own->sizes[GROUP_K] - 1) % 8 < 4;
    return m->k_steps - 0.5 * is_short;
}

void access_counts(const design *self, const box_access *access, double *moves, double *addresses) {
    const stage *own = &self->stages[access->stage];
    const method *m = &own->method;
    double turns = turns_of(m);
    if (access->place == SUMS) {
        turns *= stage_stores(self, own);
        *moves = turns * sums_of(m);
        *addresses = turns * (m->unit == UNIT_FMA ? 1 : m->spans[0] / 8.0 + m->spans[1] / 4.0);
        return;
    }
    int axis = axis_of(m, access->place);
    turns *= m->held != axis;
    *moves = turns * k_steps_of(own) * elements_of(m, axis);
    *addresses = turns * (m->unit == UNIT_FMA ? 1 : m->spans[axis] / 8.0);
}

/* The instructions and the cycles of arithmetic in one turn. */
static tally turn_tally(const design *self, const stage *own) {
    const brim_device *device = self->request->device;
    const method *m = &own->method;
    bool is_double = type_is_double(tensor_of(self, own)->type);
    double k_steps = k_steps_of(own), sums = sums_of(m), scalar = 0, conversions = 0;
    double products = k_steps * sums * parts_of(own->side_types[LEFT]) *
                      parts_of(own->side_count == 2 ? own->side_types[RIGHT] : BRIM_F32);
    for (int side = 0; side < own->side_count; side++) {
        int axis = axis_of(m, side);
        double elements = m->held == axis ? 0 : k_steps * elements_of(m, axis);
        scalar += elements * own->side_work[side];
        if (!type_is_double(own->side_types[side]))
            conversions += elements * parts_of(own->side_types[side]);
    }
    double results = is_double ? 0 : sums * sum_parts(own);
    double scalar_cycles = is_double ? 0.5 * gpu_slowdown(device, GPU_UNIT_F64)
                                     : 0.25 * gpu_slowdown(device, GPU_UNIT_F32);
    tally turn = {.instructions = 8 + scalar, .arithmetic = scalar * scalar_cycles};
    if (m->unit == UNIT_FMA) {
        products *= own->side_count == 2 || own->sizes[GROUP_K] > 1;
        turn.instructions +=
            products + 3 * sums * ceil_log2(m->sharers) * !stage_accumulates(self, own);
        turn.arithmetic += products * scalar_cycles;
        turn.conversions = stage_accumulates(self, own) ? results : 0;
    } else if (m->unit == UNIT_MMA_F64) {
        turn.conversions = conversions + results * stage_stores(self, own);
        turn.instructions += products / 2 + sums;
        turn.arithmetic += 2 * gpu_slowdown(device, GPU_UNIT_TENSOR_F64) * products;
    } else {
        turn.instructions +=
            products / 4 + conversions * (m->unit == UNIT_MMA_TF32 ? 2 : 0.5) + sums;
        turn.arithmetic += products / 3 *
                           gpu_slowdown(device, m->unit == UNIT_MMA_TF32 ? GPU_UNIT_TENSOR_TF32
                                                                         : GPU_UNIT_TENSOR_16_BIT);
    }
    turn.instructions += turn.conversions;
    return turn;
}

void stage_tally(const design *self, const stage *own, tally moves, tally *sum) {
    double turns = turns_of(&own->method);
    tally turn = turn_tally(self, own);
    moves.instructions += turns * turn.instructions;
    moves.arithmetic = turns * turn.arithmetic;
    moves.conversions = turns * turn.conversions;
    double alone =
        1.5 * moves.instructions + 3 * moves.arithmetic + 3 * moves.conversions + moves.wavefronts;
    double waiting = (own->method.k_steps - 1) * STEP_CYCLES[own->method.unit];
    moves.path =
        BARRIER_CYCLES + own->method.rounds * (ROUND_CYCLES + fmax(alone / turns, waiting));
    moves.instructions += 6.0 * self->choice.threads / WARP;
    tally_add(sum, moves);
}

tally access_guess(const design *self, const box_access *access) {
    const stage *own = &self->stages[access->stage];
    const method *m = &own->method;
    double moves, addresses, size = type_size(self->boxes[access->box].type);
    access_counts(self, access, &moves, &addresses);
    if (m->unit == UNIT_FMA && access->place != SUMS && own->side_count == 2 && m->sharers == 1) {
        int own_blocks = m->blocks[access->place], other_blocks = m->blocks[!access->place];
        bool is_unbatched = own->sizes[GROUP_BATCH] == m->batch;
        if (other_blocks > own_blocks && (other_blocks >= WARP / 2 || is_unbatched))
            return (tally){moves * size / 16 + 2 * addresses, .wavefronts = moves * size / 8};
    }
    if (m->width > 1)
        return (tally){moves / m->width + 5 * addresses, .wavefronts = moves * size / 4};
    if (m->unit == UNIT_MMA_16_BIT && access->place != SUMS && size == 2)
        moves *= 0.75; /* some move in pairs */
    return (tally){moves + 5 * addresses, .wavefronts = moves * (size < 4 ? 1 : size / 4)};
}

static void count_registers(const design *self, const stage *own, method *m) {
    bool is_wide = m->unit == UNIT_MMA_F64 || type_is_double(tensor_of(self, own)->type);
    int words = is_wide ? 2 : 1, sums = sums_of(m) * sum_parts(own);
    m->registers = BASE_REGISTERS + sums * words;
    m->held_registers = 0;
    if (stage_accumulates(self, own)) {
        m->held_registers = (totals_are_double(m) ? 2 : 1) * sums * m->rounds;
        m->registers -= is_wide ? sums * words : 0;
    }
    for (int side = 0; side < own->side_count; side++) {
        int axis = axis_of(m, side);
        int each = elements_of(m, axis) * parts_of(own->side_types[side]) * words /
                   (m->unit == UNIT_MMA_16_BIT ? 2 : 1);
        if (m->held == axis)
            m->held_registers += each * m->k_steps;
        else
            m->registers +=
                m->unit == UNIT_FMA ? each : each * (m->k_steps > 1 ? 2 : 1) + m->spans[axis] / 8;
    }
}

static void consider(contest *c, method m) {
    const design *self = c->design;
    stage *own = c->stage;
    int slots = self->choice.threads / method_lanes(&m) / m.sharers;
    m.rounds = (m.items + slots - 1) / slots;
    m.k_steps = (own->sizes[GROUP_K] + m.depth * m.sharers - 1) / (m.depth * m.sharers);
    count_registers(self, own, &m);
    int excess = m.held_registers + (int)max_i64(m.registers, c->others_need) - c->free_registers;
    if (excess > 0 &&
        (m.held >= 0 || (excess > 16 && c->best_cost < INFINITY && m.spans[0] * m.spans[1] > 1)))
        return;
    own->method = m;
    double least_cycles = turns_of(&m) * m.k_steps * sums_of(&m) / 4;
    if (least_cycles > c->best_cost && !self->request->attempt)
        return;
    tally moves = {0}, sum = {0};
    for (int i = own->first_access; i < own->end_access; i++)
        tally_add(&moves, access_guess(self, &self->accesses[i]));
    stage_tally(self, own, moves, &sum);
    double cost = sum.instructions / 4 + sum.wavefronts + 0.7 * sum.arithmetic + sum.conversions +
                  sum.path / c->resident;
    cost *= excess > 0 ? 1.2 + excess / 8.0 : 1;
    if (self->request->attempt)
        cost *= attempt_noise(self, hash_bytes((uint64_t)own->step, &m, sizeof m));
    if (cost < c->best_cost) {
        c->best = m;
        c->best_cost = cost;
    }
}

/* Tries a method as it is, and with its sums divided among the threads that it leaves idle. Sharers
 * in different warps each write partial sums of their own. */
static void consider_sharers(contest *c, method m) {
    const design *self = c->design;
    int most = self->choice.threads / method_lanes(&m) / m.items;
    double result_bytes = (double)self->kept_tiles * self->boxes[CHAIN_RESULT].elements * 16;
    if (!stage_accumulates(self, c->stage) ||
        result_bytes * self->choice.threads / WARP > (double)self->request->scratch_limit)
        most = (int)min_i64(most, WARP / method_lanes(&m));
    m.sharers = 1;
    consider(c, m);
    while (2 * m.sharers <= most && 2 * m.sharers * m.depth <= c->stage->sizes[GROUP_K])
        m.sharers *= 2;
    if (m.sharers > 1)
        consider(c, m);
}

static int list_divisors(int size, int most, int *divisors) {
    int count = 0;
    for (int divisor = 1; divisor <= most && divisor <= size; divisor++)
        if (size % divisor == 0)
            divisors[count++] = divisor;
    return count;
}

/* Whether a thread's elements of the result can all differ in its outermost modes, which leaves
 * whole runs to the lanes. */
static bool keeps_runs(const design *self, int elements, int width) {
    const box *result = &self->boxes[CHAIN_RESULT];
    if (elements % width)
        return false;
    elements /= width;
    for (int mode = result->rank - 1; mode > 0 && result->modes[mode].extent % elements; mode--) {
        if (elements % result->modes[mode].extent)
            return false;
        elements /= result->modes[mode].extent;
    }
    return true;
}

/* A copy reads up to 16 bytes of the result's innermost mode at once. */
static int copy_width(const design *self, const stage *own) {
    const box *result = &self->boxes[CHAIN_RESULT];
    const box_mode *first = result->modes;
    if (result->rank < 2 || first->stride != 1)
        return 1;
    int64_t multiples = 16 / max_i64(type_size(own->side_types[LEFT]), type_size(result->type)) |
                        first->extent | self->p->classes[first->class].extent;
    multiples |= max_i64(self->p->tensors[CHAIN_RESULT].alignment / type_size(result->type), 1);
    for (int mode = 1; mode < result->rank; mode++)
        multiples |= result->modes[mode].stride;
    return (int)lowest_bit(multiples);
}

static void consider_fma(contest *c) {
    const int *sizes = c->stage->sizes,
              width = c->stage->is_copy ? copy_width(c->design, c->stage) : 0;
    int batches[MOST_BATCH], rows[MOST_SPAN], columns[MOST_SPAN];
    int batch_count = list_divisors(sizes[GROUP_BATCH], MOST_BATCH, batches);
    int row_count = list_divisors(sizes[GROUP_M], c->stage->side_count == 2 ? MOST_SPAN : 16, rows);
    int column_count = list_divisors(sizes[GROUP_N], MOST_SPAN, columns);
    for (int i = 0; i < row_count; i++)
        for (int j = 0; j < column_count && rows[i] * columns[j] <= 64; j++)
            for (int z = 0; z < batch_count; z++) {
                if (z > 0 && batches[z] * rows[i] * columns[j] > 16)
                    break;
                if (c->stage->is_copy && !keeps_runs(c->design, rows[i], width))
                    break;
                method m = {UNIT_FMA,
                            LEFT,
                            batches[z],
                            {rows[i], columns[j]},
                            {sizes[GROUP_M] / rows[i], sizes[GROUP_N] / columns[j]},
                            .depth = 1,
                            .held = -1,
                            .width = width};
                m.items = sizes[GROUP_BATCH] / m.batch * m.blocks[0] * m.blocks[1];
                consider_sharers(c, m);
            }
}

/* Whether a side is the same in every tile and every batch, and is read straight from an input. */
static bool can_hold(const design *self, const stage *own, int side) {
    for (int i = own->first_access; i < own->end_access; i++) {
        const box *read = &self->boxes[self->accesses[i].box];
        if ((int)self->accesses[i].place == side && (read->is_inner || read->is_cut))
            return false;
    }
    for (int label = tensor_of(self, own)->rank; label < step_of(self, own)->label_count; label++)
        if (class_is_cut(self, step_of(self, own)->classes[label]))
            return false;
    return own->sizes[GROUP_BATCH] == 1;
}

/* A warp that holds a side must meet the same block of it in each round. */
static void consider_holding(contest *c, method m, int axis) {
    int blocks = 1 << ceil_log2(m.blocks[axis]);
    if (blocks > c->design->choice.threads / WARP)
        return;
    m.held = axis;
    m.items = m.items / m.blocks[axis] * blocks;
    m.blocks[axis] = blocks;
    consider_sharers(c, m);
}

static void consider_mma(contest *c, unit kind, int row_side) {
    const stage *own = c->stage;
    int rows = (own->sizes[GROUP_M + row_side] + 15) / 16;
    int columns = (own->sizes[GROUP_N - row_side] + 7) / 8;
    bool holds[2] = {can_hold(c->design, own, row_side), can_hold(c->design, own, !row_side)};
    for (int i = 1; i <= 4 && i <= rows; i++)
        for (int j = 1; j <= 8 && j <= columns && i * j <= 16; j++) {
            method m = {kind,
                        row_side,
                        1,
                        {16 * i, 8 * j},
                        {(rows + i - 1) / i, (columns + j - 1) / j},
                        .depth = kind == UNIT_MMA_16_BIT ? 16 : 8,
                        .held = -1};
            if (m.blocks[0] * (i - 1) >= rows || m.blocks[1] * (j - 1) >= columns)
                continue;
            m.items = own->sizes[GROUP_BATCH] * m.blocks[0] * m.blocks[1];
            consider_sharers(c, m);
            for (int axis = 0; axis < 2; axis++)
                if (holds[axis])
                    consider_holding(c, m, axis);
        }
}

/* The quickest tensor cores that may take a product, or UNIT_FMA if there are none. */
static unit tensor_unit(const design *self, const stage *own) {
    const brim_device *device = self->request->device;
    bool is_f16 = true, is_bf16 = true, is_tf32 = self->p->rounding != ROUNDING_NONE;
    for (int side = LEFT; side <= RIGHT; side++) {
        brim_type type = own->side_types[side];
        is_f16 &= type == BRIM_F16;
        is_bf16 &= type == BRIM_BF16 || (type == BRIM_F32 && self->p->rounding == ROUNDING_BF16);
        is_tf32 &= type == BRIM_F32 || type_is_16_bit(type);
    }
    if (tensor_of(self, own)->type == BRIM_F32 && gpu_has_mma(device, GPU_UNIT_TENSOR_16_BIT) &&
        (is_f16 || is_bf16 || is_tf32))
        return is_f16 || is_bf16 ? UNIT_MMA_16_BIT : UNIT_MMA_TF32;
    return gpu_multiplies_in_f64(device, tensor_of(self, own)->type) ? UNIT_MMA_F64 : UNIT_FMA;
}

static void choose_method(contest *c) {
    const stage *own = c->stage;
    bool is_matrix = own->side_count == 2 && own->sizes[GROUP_K] > 2 &&
                     own->sizes[GROUP_M] * own->sizes[GROUP_N] >= 16;
    unit kind = is_matrix ? tensor_unit(c->design, own) : UNIT_FMA;
    c->best_cost = INFINITY;
    for (int side = LEFT; side <= RIGHT && kind != UNIT_FMA; side++)
        consider_mma(c, kind, side);
    consider_fma(c);
    c->stage->method = c->best;
}

void design_choose_methods(design *self, double resident) {
    contest c = {self, .resident = resident, .free_registers = self->choice.registers,
                 .others_need = self->stage_count > 1 ? LEAST_STAGE_REGISTERS : 0};
    /* A stage that accumulates needs its registers most, so it chooses first. */
    for (int i = 0; i < self->stage_count; i++) {
        c.stage = &self->stages[self->accumulates ? self->stage_count - 1 - i : i];
        choose_method(&c);
        c.free_registers -= c.best.held_registers;
        c.others_need = (int)max_i64(c.others_need, c.best.registers);
    }
    self->workload.spills = (double)max_i64(c.others_need - c.free_registers, 0);
    for (int i = 0; i < self->box_count; i++)
        self->boxes[i].is_shared = false;
    for (const box_access *a = self->accesses; a < self->accesses + self->access_count; a++)
        self->boxes[a->box].is_shared |= a->box >= CHAIN_FIRST_INPUT && !access_is_held(self, a);
}
