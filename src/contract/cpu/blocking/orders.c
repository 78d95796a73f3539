/* The orders of a blocking's modes: in each operand, within a block, and from block to block. */
#include "contract/cpu/blocking/blocking.h"

#include <math.h>

enum { LONG_SUM = 1 << 18 };

/* A stable sort of the modes in `mask`. */
static void order_modes(mode_sequence *order, const problem *p, uint64_t mask, const double *key) {
    order->count = 0;
    for (int mode = 0; mode < p->mode_count; mode++) {
        if (!(mask >> mode & 1))
            continue;
        int at = order->count++;
        for (; at > 0 && key[order->mode[at - 1]] > key[mode]; at--)
            order->mode[at] = order->mode[at - 1];
        order->mode[at] = (uint8_t)mode;
    }
}

/* Moves the modes in `mask` to the front, and keeps the order otherwise. */
static void put_first(mode_sequence *order, uint64_t mask) {
    mode_sequence old = *order;
    int at = 0;
    for (int wanted = 1; wanted >= 0; wanted--)
        for (int i = 0; i < old.count; i++)
            if ((int)(mask >> old.mode[i] & 1) == wanted)
                order->mode[at++] = old.mode[i];
}

static uint64_t modes_in_role(const problem *p, mode_role role) {
    uint64_t mask = 0;
    for (int i = 0; i < p->mode_count; i++)
        mask |= (uint64_t)(p->modes[i].role == role) << i;
    return mask;
}

/* A sort key: the size of the stride, with modes that the side lacks last. */
static double stride_key(const problem *p, int mode, int side) {
    int64_t stride = p->modes[mode].stride[operand_of(side)];
    return stride ? (double)abs_i64(stride) : INFINITY;
}

/* The same key, from the largest side that has the mode, other than `ignored`. */
static double main_stride_key(const blocking *plan, int mode, int ignored) {
    double key = INFINITY, largest = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (side != ignored && plan->modes_of[side] >> mode & 1 && plan->bytes[side] > largest) {
            largest = plan->bytes[side];
            key = stride_key(&plan->p, mode, side);
        }
    }
    return key;
}

void blocking_start(blocking *plan, const machine *cpu, const block_method *method,
                    const problem *p, int threads) {
    int size = type_size(p->compute);
    *plan = (blocking){.cpu = cpu,
                       .method = method,
                       .p = *p,
                       .permutes = p->input_count == 1 && problem_extent(p, MODE_K) == 1 &&
                                   !p->conjugate[OPERAND_A],
                       .threads = threads,
                       .size = size,
                       .lanes = cpu->isa->vector_bytes / size};
    /* With one input there is no M or N to tell apart, so any mode of D can lie along a vector. */
    for (int i = 0; p->input_count < 2 && method->lane_role == MODE_BATCH && i < p->mode_count; i++)
        if (p->modes[i].role != MODE_K)
            plan->p.modes[i].role = MODE_BATCH;
}

void blocking_assign_inputs(blocking *plan, bool swapped) {
    if (swapped != plan->swapped)
        problem_swap_inputs(&plan->p);
    plan->swapped = swapped;
    const problem *p = &plan->p;
    uint64_t lane_modes = modes_in_role(p, plan->method->lane_role);
    for (int side = 0; side < SIDE_COUNT; side++) {
        bool present = side == SIDE_D || side < p->input_count;
        int operand = operand_of(side);
        double key[PROBLEM_MAX_MODES];
        plan->modes_of[side] = present && plan->method->has_lanes[side] ? lane_modes : 0;
        for (int mode = 0; mode < p->mode_count; mode++) {
            key[mode] = stride_key(p, mode, side);
            plan->modes_of[side] |= (uint64_t)(key[mode] < INFINITY) << mode;
        }
        order_modes(&plan->by_stride[side], p, plan->modes_of[side], key);
        plan->bytes[side] =
            present ? (double)problem_elements(p, operand) * type_size(p->type[operand]) : 0;
    }
    double cache = (double)plan->cpu->cache_bytes;
    double all = plan->bytes[SIDE_A] + plan->bytes[SIDE_B] + plan->bytes[SIDE_D];
    for (int side = 0; side < SIDE_COUNT; side++)
        plan->misses_cache[side] = plan->bytes[side] > cache / 8 && all > cache * 0.75;
    double *least = plan->least_stride;
    for (int mode = 0; mode < p->mode_count; mode++)
        least[mode] = fmin(fmin(stride_key(p, mode, SIDE_A), stride_key(p, mode, SIDE_B)),
                           stride_key(p, mode, SIDE_D));
    order_modes(&plan->by_least_stride, p, UINT64_MAX, least);
}

/* A kernel reads C with D's type and offsets. Any other C is first copied into the packed D. */
static bool kernel_can_read_c(const problem *p) {
    return problem_is_like_output(p, OPERAND_C) && !p->conjugate[OPERAND_C];
}

/* A very long sum into a small D is split into parts for accuracy, which needs a packed D. */
static bool has_long_sum(const blocking *plan) {
    return problem_extent(&plan->p, MODE_K) > LONG_SUM && plan->bytes[SIDE_D] < SMALL_OUTPUT_BYTES;
}

void blocking_reorder(blocking *plan, const mode_sequence *order) {
    const problem *p = &plan->p;
    uint64_t summed = modes_in_role(p, MODE_K), batch = modes_in_role(p, MODE_BATCH);
    uint64_t lane_modes = modes_in_role(p, plan->method->lane_role);
    plan->in_tables = *order;
    for (int side = 0; side < SIDE_COUNT; side++) {
        uint64_t inner = plan->method->has_lanes[side] ? lane_modes : summed;
        const uint64_t groups[] = {inner, ~(inner | batch), batch & ~inner};
        mode_sequence *packed = &plan->in_packs[side];
        packed->count = 0;
        for (int group = 0; group < COUNT_OF(groups); group++)
            for (int i = 0; i < order->count; i++)
                if ((groups[group] & plan->modes_of[side]) >> order->mode[i] & 1)
                    packed->mode[packed->count++] = order->mode[i];
        int operand = operand_of(side);
        bool strided = p->modes[order->mode[0]].stride[operand] != 1;
        plan->must_pack[side] =
            plan->bytes[side] > 0 &&
            (p->type[operand] != p->compute ||
             (side == SIDE_D && (!kernel_can_read_c(p) || has_long_sum(plan))) ||
             (plan->method->in_vectors[side] && strided));
    }
}

void blocking_order_within(blocking *plan, int lead) {
    const problem *p = &plan->p;
    uint64_t lane_modes = modes_in_role(p, plan->method->lane_role);
    double key[PROBLEM_MAX_MODES];
    /* The outer kernel reads B one element at a time, so unless B is much the smaller input, its
     * layout decides the order of the sum. */
    bool follows_b =
        !plan->method->has_lanes[SIDE_B] && 8 * plan->bytes[SIDE_B] > plan->bytes[SIDE_A];
    for (int mode = 0; mode < p->mode_count; mode++) {
        if (lane_modes >> mode & 1)
            key[mode] = stride_key(p, mode, lead);
        else if (follows_b && p->modes[mode].role == MODE_K)
            key[mode] = stride_key(p, mode, SIDE_B);
        else
            key[mode] = main_stride_key(plan, mode, -1);
    }
    mode_sequence order = {0};
    order_modes(&order, p, UINT64_MAX, key);
    put_first(&order, lane_modes);
    blocking_reorder(plan, &order);
}

void blocking_order_blocks(blocking *plan, int stationary) {
    const problem *p = &plan->p;
    double key[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < p->mode_count; mode++)
        key[mode] = main_stride_key(plan, mode, stationary);
    uint64_t summed = modes_in_role(p, MODE_K);
    order_modes(&plan->of_blocks, p, UINT64_MAX, key);
    put_first(&plan->of_blocks, ~plan->modes_of[stationary]);
    put_first(&plan->of_blocks, stationary == SIDE_D ? summed : ~summed);
    plan->stationary = stationary;
}
