/* TTGT (transpose, transpose, GEMM, transpose): copies some operands into batches of matrices, and
 * has the planner solve the product of those. It pays when there are many flops for each byte that
 * it copies, or when a small operand's order hinders the kernel that reads a large one.
 * For a product of few terms, the small inputs may instead be copied in D's order. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/gpu/cublas/gemm.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/strategies.h"
#include "contract/mode_order.h"
#include "contract/rewrite.h"
#include "tensor/type.h"

#include <math.h>

/* A set of operands to move has a bit for each of MATRICES. The last set is of the small inputs,
 * which take D's order and not that of matrices. */
enum { SET_IN_OUTPUT_ORDER = 8, SET_COUNT };

/* With more terms, the tensor cores are needed, and those want matrices. */
enum { FEW_TERMS = 32 };

/* An input is small if it has under this share of D's elements. */
static const double SMALL_INPUT_SHARE = 0.25;

/* The two roles that make each operand's matrices. */
static const mode_role SIDES[OPERAND_COUNT][2] = {
    [OPERAND_A] = {MODE_M, MODE_K}, [OPERAND_B] = {MODE_K, MODE_N}, [OPERAND_D] = {MODE_M, MODE_N}};

static bool has_role(int operand, mode_role role) {
    return role == MODE_BATCH || SIDES[operand][0] == role || SIDES[operand][1] == role;
}

/* The operand whose order a role's modes keep: the largest that is not moved, or else the largest.
 */
static int leader_of(const problem *p, const bool moved[OPERAND_COUNT], mode_role role) {
    int leader = OPERAND_D;
    double best = -1;
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int operand = MATRICES[i];
        double score = (double)problem_elements(p, operand) + (moved[operand] ? 0 : 0x1p64);
        if (has_role(operand, role) && score > best) {
            leader = operand;
            best = score;
        }
    }
    return leader;
}

static bool can_pad(const bool moved[OPERAND_COUNT], mode_role role) {
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        if (!moved[MATRICES[i]] && has_role(MATRICES[i], role))
            return false;
    return true;
}

/* Chooses which of SIDES[operand] is contiguous, and sets the padding that aligns it for cuBLAS.
 * The side with the operand's fastest mode makes the cheaper copy, so it wins unless only the other
 * can be aligned. */
static int choose_contiguous_side(const problem *p, int operand, rewriting *how) {
    const mode_order order = mode_order_of(p, operand);
    int fastest = order.count > 0 && p->modes[order.modes[0]].role == SIDES[operand][1];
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

/* A matrix has every mode of its roles, so an input's copy repeats it along those that it lacks. */
static mode_order matrix_order(const problem *p, int operand, const mode_role roles[3],
                               const bool moved[OPERAND_COUNT]) {
    problem repeated = *p;
    for (problem_mode *mode = repeated.modes; mode < repeated.modes + p->mode_count; mode++)
        for (int input = OPERAND_A; input <= OPERAND_B; input++)
            if (!mode->stride[input] && has_role(input, mode->role))
                mode->stride[input] = INT64_MAX; /* so that it is slowest */
    int leaders[MODE_ROLE_COUNT];
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        leaders[role] = leader_of(p, moved, (mode_role)role);
    return mode_order_as_matrices(&repeated, operand, roles, 3, leaders);
}

/* Rows and matrices start on 16 bytes, and long ones on cache lines. */
static void lay_out_matrices(const problem *p, int operand, int contiguous_side, rewriting *how) {
    const mode_role roles[] = {SIDES[operand][contiguous_side], SIDES[operand][!contiguous_side],
                               MODE_BATCH};
    const mode_order order = matrix_order(p, operand, roles, how->moved);
    int64_t stride = 1, size = type_size(how->inner.type[operand]);
    for (int i = 0, next = 0; i < COUNT_OF(roles); i++) {
        int64_t padding = how->padding[roles[i]] * stride;
        for (; next < order.count && p->modes[order.modes[next]].role == roles[i]; next++) {
            how->inner.modes[order.modes[next]].stride[operand] = stride;
            stride *= p->modes[order.modes[next]].extent;
        }
        stride += padding;
        stride = round_up(stride, (stride * size >= 1024 ? 128 : 16) / size);
    }
    how->inner.alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}

static double move_seconds(const brim_device *device, int size, double bytes) {
    return GPU_LAUNCH_SECONDS + (1.1 + 0.7 / size) * bytes / gpu_copy_rate(device);
}

/* Neighbours in D then read neighbours in the inputs, even along a batch mode. A canonical
 * problem has its modes in D's order, and the summed ones last. */
static double lay_out_in_output_order(const planning *request, const problem *p, rewriting *how) {
    *how = (rewriting){.inner = *p};
    double seconds = 0,
           bytes_left = (double)gpu_temporary_limit(request->device, request->scratch_limit);
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        double elements = (double)problem_elements(p, input);
        if (elements >= SMALL_INPUT_SHARE * (double)problem_elements(p, OPERAND_D))
            continue;
        int size = type_size(p->type[input]);
        how->moved[input] = true;
        mode_order order = {0};
        for (int mode = 0; mode < p->mode_count; mode++)
            if (p->modes[mode].stride[input])
                order.modes[order.count++] = mode;
        mode_order_apply(&order, &how->inner, input);
        bytes_left -= elements * size;
        seconds += move_seconds(request->device, size, 2 * elements * size);
    }
    bool is_possible = seconds > 0 && bytes_left >= 0 && problem_extent(p, MODE_K) <= FEW_TERMS;
    return is_possible ? seconds : INFINITY;
}

/* Fills in `how` for a set of operands. Returns an estimate of the moves' seconds, which saves
 * planning those of the sets that lose; or infinity if the temporaries do not fit. */
static double lay_out(const planning *request, const problem *p, int set, rewriting *how) {
    if (set == SET_IN_OUTPUT_ORDER)
        return lay_out_in_output_order(request, p, how);
    const brim_device *device = request->device;
    *how = (rewriting){.moved = {set & 1, set & 2, false, set & 4}, .inner = *p};
    brim_type input = gpu_common_input_type(p);
    input = gpu_gemm_takes(device, input) ? input : p->compute;
    /* A 16-bit result that C is still to be added to must not be rounded yet. */
    brim_type output =
        p->addend == ADDEND_UNUSED && p->type[OPERAND_D] == input ? input : p->compute;
    double bytes_left = (double)gpu_temporary_limit(device, request->scratch_limit);
    double seconds = 0;
    int contiguous_sides[OPERAND_COUNT] = {0};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!how->moved[operand])
            continue;
        int size = type_size(how->inner.type[operand] = operand == OPERAND_D ? output : input);
        double bytes = size * (double)problem_extent(p, MODE_BATCH) *
                       (double)problem_extent(p, SIDES[operand][0]) *
                       (double)problem_extent(p, SIDES[operand][1]);
        if ((bytes_left -= bytes) < 0)
            return INFINITY;
        contiguous_sides[operand] = choose_contiguous_side(p, operand, how);
        bytes += (double)problem_elements(p, operand) * type_size(p->type[operand]);
        seconds += move_seconds(device, size, bytes);
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (how->moved[operand])
            lay_out_matrices(p, operand, contiguous_sides[operand], how);
    return seconds + (how->padding[MODE_K] ? 2 * GPU_LAUNCH_SECONDS : 0);
}

typedef struct search {
    planning request;
    double least_seconds; /* that any solution of the product is likely to take */
    double best_seconds;
    rewriting best;
    planned product; /* the solution of best.inner */
} search;

static brim_status try_set(search *s, const problem *p, int set) {
    rewriting how;
    double moving = lay_out(&s->request, p, set, &how);
    if (moving + s->least_seconds >= s->best_seconds)
        return BRIM_OK;
    planned product;
    TRY(rewrite_solve_inner(&ttgt_strategy, &s->request, &how, s->best_seconds - moving, &product));
    if (!product.solution)
        return BRIM_OK;
    planned_destroy(&s->product);
    s->product = product;
    s->best = how;
    s->best_seconds = moving + product.solution->seconds;
    return BRIM_OK;
}

static brim_status try_sets(search *s, const problem *p) {
    for (int set = 1; set < SET_COUNT; set++)
        TRY(try_set(s, p, set));
    return BRIM_OK;
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    const brim_device *device = request->device;
    if (p->input_count < 2)
        return BRIM_OK;
    double least_seconds = gpu_least_seconds(device, p);
    /* It takes four launches or more, and planning it takes as long again. */
    if (8 * GPU_LAUNCH_SECONDS + least_seconds >= request->seconds_to_beat)
        return BRIM_OK;
    /* A product can reach the rate of arithmetic, but seldom comes near the rate of a copy. */
    search s = {.request = *request,
                .least_seconds =
                    fmax(least_seconds, 1.2 * problem_bytes(p) / gpu_copy_rate(device)),
                .best_seconds = request->seconds_to_beat};
    /* cuBLAS's speed jumps with the layout, so a GEMM is rearranged only for a clear gain. */
    if (!request->forced)
        s.best_seconds = fmin(s.best_seconds, 0.8 * gemm_predict(device, p));
    /* An attempt's number names one set, and an attempt for the product. */
    int set = (int)(request->attempt % SET_COUNT);
    s.request.attempt /= SET_COUNT;
    brim_status status = set ? try_set(&s, p, set) : try_sets(&s, p);
    if (status == BRIM_OK && s.product.solution)
        status = rewrite_offer_solved(&ttgt_strategy, request, p, &s.best, &s.product, offer);
    planned_destroy(&s.product);
    return status;
}

const strategy ttgt_strategy = {.name = "ttgt", .plan = plan, REWRITE_STRATEGY_CALLS};
