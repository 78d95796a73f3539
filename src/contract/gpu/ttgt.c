/* Copies the fewest operands into matrices, so that the problem is a GEMM or suits our own
 * kernels. It pays when there are many flops for each byte that it copies. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/gpu/blas.h"
#include "contract/gpu/box/box.h"
#include "contract/gpu/gemm.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/strategies.h"
#include "contract/rewrite.h"
#include "tensor/type.h"

#include <math.h>

/* The temporaries may take this share of the GPU's memory. */
static const double MEMORY_SHARE = 0.25;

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

static bool can_pad(const bool moved[OPERAND_COUNT], mode_role role) {
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        if (!moved[MATRICES[i]] && (SIDES[MATRICES[i]][0] == role || SIDES[MATRICES[i]][1] == role))
            return false;
    return true;
}

/* The side that holds the operand's fastest mode stays inside, which makes the copy cheaper, unless
 * only the other can be aligned as cuBLAS needs. Sets the padding that this takes. */
static int choose_inner_side(const problem *p, int operand, rewriting *how) {
    int order[PROBLEM_MAX_MODES];
    int fastest =
        problem_memory_order(p, operand, order) && p->modes[order[0]].role == SIDES[operand][1];
    for (int turn = 0; turn < 2; turn++) {
        mode_role role = SIDES[operand][fastest ^ turn];
        int64_t extent = problem_extent(p, role);
        int64_t padding = round_up(extent, gemm_row_multiple(how->inner.type[OPERAND_A])) - extent;
        if (padding == 0 || (can_pad(how->moved, role) && 4 * padding < extent)) {
            how->padding[role] = padding;
            return fastest ^ turn;
        }
    }
    return fastest;
}

/* Long rows start on cache lines. */
static void lay_out_matrix(const problem *p, int operand, int inner_side, rewriting *how) {
    int64_t stride = 1, size = type_size(how->inner.type[operand]);
    for (int turn = 0; turn < 2; turn++) {
        mode_role role = SIDES[operand][inner_side ^ turn];
        stride = lay_out_role(p, how->moved, role, operand, stride, &how->inner) +
                 how->padding[role] * stride;
        stride = round_up(stride, (stride * size >= 1024 ? 128 : 16) / size);
    }
    lay_out_role(p, how->moved, MODE_BATCH, operand, stride, &how->inner);
    how->inner.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}

/* `set` has a bit for each of MATRICES. Returns the moves' seconds; infinity if they don't fit. */
static double lay_out(const planning *request, const problem *p, int set, rewriting *how) {
    const brim_device *device = request->device;
    *how = (rewriting){.moved = {set & 1, set & 2, false, set & 4}, .inner = *p};
    brim_type input = p->type[OPERAND_A];
    if (p->type[OPERAND_B] != input || problem_compute_type(input, input) != p->compute)
        input = p->compute;
    /* A 16-bit result that is still to be added to must not be rounded yet. */
    brim_type output =
        p->addend == ADDEND_UNUSED && p->type[OPERAND_D] == input ? input : p->compute;
    double room = fmin(MEMORY_SHARE * (double)device->properties.memory,
                       (double)request->scratch_limit - (double)blas_workspace_bytes(device));
    double seconds = 0;
    int inner_sides[OPERAND_COUNT] = {0};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!how->moved[operand])
            continue;
        int size = type_size(how->inner.type[operand] = operand == OPERAND_D ? output : input);
        double bytes = size * (double)problem_extent(p, MODE_BATCH) *
                       (double)problem_extent(p, SIDES[operand][0]) *
                       (double)problem_extent(p, SIDES[operand][1]);
        if ((room -= bytes) < 0)
            return INFINITY;
        inner_sides[operand] = choose_inner_side(p, operand, how);
        bytes += (double)problem_elements(p, operand) * type_size(p->type[operand]);
        seconds += GPU_LAUNCH_SECONDS + (1.1 + 0.7 / size) * bytes / gpu_copy_rate(device);
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (how->moved[operand])
            lay_out_matrix(p, operand, inner_sides[operand], how);
    return seconds + (how->padding[MODE_K] ? 2 * GPU_LAUNCH_SECONDS : 0);
}

typedef struct search {
    const planning *request;
    double least_seconds, best_seconds;
    int best_set;
    const strategy *best_inner;
} search;

static double predict_inner(brim_device *device, const problem *core, const strategy *inner) {
    gett_choice tile;
    box_problem orientations[2];
    box_choice box;
    if (inner == &gemm_strategy)
        return gemm_predict(device, core);
    if (inner == &gett_strategy)
        return gett_search(&fitted_weights, device, core, OPERAND_C, &tile);
    if (!box_orientations_init(orientations, device, core, BOX_MMA_WS))
        return INFINITY;
    return box_search(&fitted_weights, orientations, BOX_MMA_WS, BOX_MOST_TRIES, 0, &box);
}

static void try_set(search *s, const problem *p, int set, const strategy *inner) {
    /* Each other attempt has one set, for cuBLAS or for our own kernels. */
    unsigned attempt = s->request->attempt;
    if (attempt && (attempt % 8 != (unsigned)set || attempt / 8 % 2 != (inner != &gemm_strategy)))
        return;
    rewriting how;
    double seconds = lay_out(s->request, p, set, &how);
    if (seconds + s->least_seconds * (inner == &gemm_strategy ? 1 : 1.2) >= s->best_seconds)
        return;
    problem core;
    int64_t shift[OPERAND_COUNT];
    rewrite_core(&how, &core);
    problem_normalize(&core, shift);
    seconds += predict_inner(s->request->device, &core, inner);
    if (seconds < s->best_seconds) {
        s->best_seconds = seconds;
        s->best_set = set;
        s->best_inner = inner;
    }
}

/* The GETT kernel has no 16-bit form. A box takes long to find, so only one set is tried: moving
 * the small operands frees the box to suit the large one. */
static void try_own_kernels(search *s, const problem *p) {
    int small = 0;
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        small |= ((double)problem_elements(p, MATRICES[i]) * type_size(p->type[MATRICES[i]]) <
                  problem_bytes(p) / 6)
                 << i;
    if (!type_is_16_bit(p->type[OPERAND_A]))
        for (int set = 1; set < 8; set++)
            try_set(s, p, set, &gett_strategy);
    else if (small && gpu_runs_warp_specialized(s->request->device) &&
             gpu_products_per_element(p) >= 6)
        try_set(s, p, small, &box_mma_ws_strategy);
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    brim_device *device = request->device;
    if (p->input_count < 2)
        return BRIM_OK;
    search s = {.request = request,
                .least_seconds = gpu_least_seconds(device, p),
                .best_seconds = request->seconds_to_beat};
    /* It takes four launches or more, and planning it takes as long again. */
    if (8 * GPU_LAUNCH_SECONDS + s.least_seconds >= s.best_seconds)
        return BRIM_OK;
    /* cuBLAS's speed jumps with the layout, so a GEMM is rearranged only for a clear gain. */
    if (!request->forced)
        s.best_seconds = fmin(s.best_seconds, 0.8 * gemm_predict(device, p));
    const search before = s;
    for (int set = 1; set < 8; set++)
        try_set(&s, p, set, &gemm_strategy);
    bool available = false;
    if (s.best_set)
        TRY(gemm_is_available(device, &available));
    if (!available)
        s = before;
    if (!gpu_is_small(p))
        try_own_kernels(&s, p);
    if (!s.best_set)
        return BRIM_OK;
    rewriting how;
    lay_out(request, p, s.best_set, &how);
    how.strategy = s.best_inner->name;
    return rewrite_offer(&ttgt_strategy, request, p, &how, offer);
}

const strategy ttgt_strategy = {.name = "ttgt", .plan = plan, REWRITE_STRATEGY_CALLS};
