/* The top of the cost model. It derives the blocks' shape and number from a choice, decides whether
 * they can run, and adds up the costs of the sides and of the kernel. */
#include "contract/cpu/cost/estimate.h"

#include <math.h>

enum { TERMS_THAT_NEED_L1 = 12 }; /* a kernel that sums this many reuses what is in L1 */
enum { TERMS_OF_A_LONG_BLOCK = 128, MOST_LONG_BLOCKS = 256 };

/* The average cost of a mode's `count` blocks, as a share of a full one's. An edge block saves less
 * than its size suggests, since the kernel pads it and its runs are short. */
static double mode_fullness(const blocking *plan, int mode, int64_t count) {
    int64_t in_block = plan->choice.extent[mode],
            last = plan->p.modes[mode].extent - (count - 1) * in_block;
    if (last == in_block)
        return 1;
    if (mode == plan->in_tables.mode[0])
        last = min_i64(round_up(last, plan->lanes), in_block);
    return 1 - fmin(1, plan->cpu->weights->edge_saving) * (double)(in_block - last) /
                   ((double)count * (double)in_block);
}

/* Finds each side's run along the lane role, and how many vectors cover the block. */
static void measure_lanes(const blocking *plan, block_shape *shape) {
    const block_method *method = plan->method;
    int64_t total = 1, run = INT64_MAX;
    /* In place, a run ends at the first mode that the block cuts. Sliding windows can make it seem
     * to go on, but not in an edge block, whose tables would then overflow. */
    bool is_cut = false;
    for (int side = 0; side < SIDE_COUNT; side++)
        shape->run[side] = 1;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        if (plan->p.modes[mode].role != method->lane_role)
            continue;
        int64_t in_block = plan->choice.extent[mode];
        for (int side = 0; side < SIDE_COUNT; side++)
            if (shape->run[side] == total &&
                (plan->choice.packed[side] ||
                 (!is_cut && plan->p.modes[mode].stride[operand_of(side)] == total)))
                shape->run[side] *= in_block;
        total *= in_block;
        is_cut |= in_block > 1 && in_block < plan->p.modes[mode].extent;
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        if (side == SIDE_D ? method->in_vectors[side] || plan->choice.follows_d
                           : method->in_vectors[side] && plan->bytes[side] > 0)
            run = min_i64(run, shape->run[side]);
    shape->vectors = (double)total / (double)run * (double)ceil_div(run, plan->lanes);
    shape->lane_run = run;
}

static double direct_copy_cycles(const blocking *plan) {
    int64_t stride[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < plan->p.mode_count; mode++)
        stride[mode] = byte_stride(&plan->p, mode, OPERAND_D);
    copy_request request;
    blocking_direct_copy(plan, plan->choice.extent, stride, &request);
    return copy_cycles(&request, plan->cpu->weights);
}

/* The share of blocks whose shape differs from the previous one's, so that tables are rebuilt. */
static double reshaping_rate(const blocking *plan, const int64_t *count) {
    double period = 1;
    for (int i = 0; i < plan->of_blocks.count; i++) {
        int mode = plan->of_blocks.mode[i];
        period *= (double)count[mode];
        if (count[mode] * plan->choice.extent[mode] != plan->p.modes[mode].extent)
            return 2 / period;
    }
    return fmin(1, plan->threads / period);
}

/* The share of D's runs that end where another thread's begin, and so share a cache line. */
static double false_sharing_share(const blocking *plan, const int64_t *count) {
    if (plan->threads == 1 || plan->schedule.output_blocks == 1)
        return 0;
    int cut = 0;
    while (plan->choice.extent[cut] == plan->p.modes[cut].extent)
        cut++;
    double apart = 1;
    for (const uint8_t *mode = plan->of_blocks.mode; *mode != cut; mode++)
        apart *= plan->p.modes[*mode].role == MODE_K ? 1 : (double)count[*mode];
    return fmin(1, apart * plan->threads / (double)plan->schedule.output_blocks) *
           (1 - 1 / (double)count[cut]);
}

/* Whether the blocking keeps the rounding error of a long sum small. A large matrix product may add
 * long blocks into D itself, as a BLAS does, since a stationary D would slow it. */
static bool sums_accurately(const blocking *plan, const block_shape *shape) {
    int64_t blocks = plan->schedule.sum_blocks;
    if (blocks <= MOST_RUNNING_BLOCKS)
        return true;
    if (plan->stationary == SIDE_D)
        return plan->choice.packed[SIDE_D];
    return plan->method->lane_role == MODE_M && plan->bytes[SIDE_D] > SMALL_OUTPUT_BYTES &&
           shape->extent[MODE_K] >= TERMS_OF_A_LONG_BLOCK &&
           (blocks <= MOST_LONG_BLOCKS || type_is_double(plan->p.compute));
}

void blocking_estimate(blocking *plan, packing_memo *memo) {
    const blocking_weights *weights = plan->cpu->weights;
    block_schedule *schedule = &plan->schedule;
    block_shape shape = {.extent = {1, 1, 1, 1}};
    int64_t count[PROBLEM_MAX_MODES] = {0};
    double fullness[PROBLEM_MAX_MODES], block_fullness = 1;
    schedule->output_blocks = schedule->sum_blocks = 1;
    for (int i = 0; i < plan->p.mode_count; i++) {
        const problem_mode *mode = &plan->p.modes[i];
        int64_t in_block = plan->choice.extent[i];
        count[i] = in_block == 1              ? mode->extent
                   : in_block == mode->extent ? 1
                                              : ceil_div(mode->extent, in_block);
        block_fullness *= fullness[i] = count[i] == 1 ? 1 : mode_fullness(plan, i, count[i]);
        shape.extent[mode->role] *= (double)in_block;
        *(mode->role == MODE_K ? &schedule->sum_blocks : &schedule->output_blocks) *= count[i];
    }
    bool leaves_d =
        plan->stationary != SIDE_D && schedule->sum_blocks > 1; /* before its sum is complete */
    schedule->reloads_d = leaves_d && plan->choice.packed[SIDE_D];
    operand_cost sides[SIDE_COUNT];
    double packed_bytes = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        sides[side] = estimate_operand(plan, side, count, fullness, memo, &shape);
        packed_bytes += sides[side].packed_bytes;
    }
    schedule->kept_for =
        plan->stationary == SIDE_D
            ? 1
            : (int64_t)fmin(sides[plan->stationary].reuse, (double)schedule->output_blocks);
    measure_lanes(plan, &shape);
    estimate_spreading(plan, &sides[SIDE_B], &shape);
    bool suits = !plan->choice.streams || estimate_streaming(plan, &sides[SIDE_D], &shape);
    double entries, kernel_cycles = plan->method->cycles(plan, &shape, &entries);
    schedule->excess =
        fmax(1, packed_bytes / (double)plan->cpu->cache_bytes) * fmax(1, entries / TABLE_LIMIT);
    schedule->runnable = suits && schedule->excess == 1 && sums_accurately(plan, &shape) &&
                         !(leaves_d && (plan->must_pack[SIDE_D] || plan->choice.streams));
    if (plan->permutes)
        kernel_cycles = direct_copy_cycles(plan);
    else
        kernel_cycles += reshaping_rate(plan, count) * entries * weights->table_entry;
    kernel_cycles += false_sharing_share(plan, count) * sides[SIDE_D].runs *
                     weights->false_sharing_run / (leaves_d ? 1 : (double)schedule->sum_blocks);
    estimate_schedule(plan, sides, kernel_cycles, block_fullness);
    if (plan->method->lane_role == MODE_M && shape.extent[MODE_K] >= TERMS_THAT_NEED_L1)
        schedule->prefetches_to_l2 = true;
}
