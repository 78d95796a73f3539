/* Makes a problem a GEMM by copying the fewest operands into matrices. It pays when there are many
 * flops for each byte. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/gpu/blas.h"
#include "contract/gpu/gemm.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/strategies.h"
#include "contract/rewrite.h"
#include "tensor/type.h"

#include <math.h>

/* The temporaries may take this share of the GPU's memory. */
static const double MEMORY_SHARE = 0.25;

static const int MATRICES[] = {OPERAND_A, OPERAND_B, OPERAND_D};

/* The two roles that make each matrix. */
static const mode_role SIDES[OPERAND_COUNT][2] = {
    [OPERAND_A] = {MODE_M, MODE_K}, [OPERAND_B] = {MODE_K, MODE_N}, [OPERAND_D] = {MODE_M, MODE_N}};

/* The operand whose order a role's modes keep: one that stays put, and else the largest. */
static int leader_of(const problem *p, const bool moved[OPERAND_COUNT], mode_role role) {
    int leader = OPERAND_D;
    double best = -1;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int operand = MATRICES[i];
        double score = (double)problem_elements(p, operand) + (moved[operand] ? 0 : 0x1p64);
        if ((role == MODE_BATCH || SIDES[operand][0] == role || SIDES[operand][1] == role) &&
            score > best) {
            leader = operand;
            best = score;
        }
    }
    return leader;
}

/* Lays a role's modes out densely from `stride` on, and returns the stride after them. */
static int64_t lay_out_role(const problem *p, const bool moved[OPERAND_COUNT], mode_role role,
                            int operand, int64_t stride, problem *inner) {
    int order[PROBLEM_MAX_MODES], leader = leader_of(p, moved, role);
    int count = problem_memory_order(p, leader, order);
    for (int i = 0; i < p->mode_count; i++)
        if (!p->modes[i].stride[leader])
            order[count++] = i;
    for (int i = 0; i < count; i++) {
        if (p->modes[order[i]].role == role) {
            inner->modes[order[i]].stride[operand] = stride;
            stride *= p->modes[order[i]].extent;
        }
    }
    return stride;
}

/* The side that holds the operand's fastest mode stays inside, which makes the copy cheaper. */
static void lay_out_matrix(const problem *p, const bool moved[OPERAND_COUNT], int operand,
                           problem *inner) {
    int order[PROBLEM_MAX_MODES];
    bool flip =
        problem_memory_order(p, operand, order) && p->modes[order[0]].role == SIDES[operand][1];
    int64_t stride = lay_out_role(p, moved, SIDES[operand][flip], operand, 1, inner);
    stride = round_up(stride, max_i64(1, 16 / type_size(inner->type[operand])));
    stride = lay_out_role(p, moved, SIDES[operand][!flip], operand, stride, inner);
    lay_out_role(p, moved, MODE_BATCH, operand, stride, inner);
    inner->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}

/* Fills in the problem after the moves, and predicts the whole time. */
static double try_moves(const planning *request, const problem *p, const bool moved[OPERAND_COUNT],
                        problem *inner) {
    const brim_device *device = request->device;
    double room = fmin(MEMORY_SHARE * (double)device->properties.memory,
                       (double)request->scratch_limit - (double)blas_workspace_bytes(device));
    brim_type input = p->type[OPERAND_A];
    if (p->type[OPERAND_B] != input || problem_compute_type(input, input) != p->compute)
        input = p->compute;
    /* A 16-bit result that is still to be added to must not be rounded yet. */
    brim_type output =
        p->addend == ADDEND_UNUSED && p->type[OPERAND_D] == input ? input : p->compute;
    double seconds = 0, held = 0;
    *inner = *p;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int operand = MATRICES[i];
        if (!moved[operand])
            continue;
        inner->type[operand] = operand == OPERAND_D ? output : input;
        double bytes = type_size(inner->type[operand]) * (double)problem_extent(p, MODE_BATCH) *
                       (double)problem_extent(p, SIDES[operand][0]) *
                       (double)problem_extent(p, SIDES[operand][1]);
        held += bytes;
        if (held > room)
            return INFINITY;
        lay_out_matrix(p, moved, operand, inner);
        bytes += (double)problem_elements(p, operand) * type_size(p->type[operand]);
        seconds += GPU_LAUNCH_SECONDS + 1.15 * bytes / gpu_copy_rate(device);
    }
    problem core;
    int64_t shift[OPERAND_COUNT];
    rewrite_core(inner, moved, &core);
    problem_normalize(&core, shift);
    return seconds + gemm_predict(device, &core);
}

static brim_status plan(const planning *request, const problem *p, step **offer) {
    double least = 4 * GPU_LAUNCH_SECONDS + problem_bytes(p) / gpu_copy_rate(request->device);
    if (p->input_count < 2 || least >= request->seconds_to_beat)
        return BRIM_OK;
    /* cuBLAS's speed jumps with the layout, so a GEMM is rearranged only for a clear gain. */
    double best_seconds = fmin(request->seconds_to_beat,
                               request->forced ? INFINITY : 0.8 * gemm_predict(request->device, p));
    int best_set = 0;
    problem inner;
    for (int set = 1; set < 8; set++) {
        const bool moved[OPERAND_COUNT] = {set & 1, set & 2, false, set & 4};
        double seconds = try_moves(request, p, moved, &inner);
        if (seconds < best_seconds) {
            best_seconds = seconds;
            best_set = set;
        }
    }
    bool available = false;
    if (best_set)
        TRY(gemm_is_available(request->device, &available));
    if (!available)
        return BRIM_OK;
    const bool moved[OPERAND_COUNT] = {best_set & 1, best_set & 2, false, best_set & 4};
    try_moves(request, p, moved, &inner);
    return rewrite_offer(&permute_strategy, request, p, &inner, moved, gemm_strategy.name, offer);
}

const strategy permute_strategy = {.name = "permute",
                                   .plan = plan,
                                   .prepare = rewrite_prepare,
                                   .run = rewrite_run,
                                   .describe = rewrite_describe,
                                   .destroy = rewrite_destroy};
