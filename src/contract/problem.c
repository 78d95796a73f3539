#include "contract/problem.h"

#include "base/integer.h"
#include "tensor/type.h"

#include <inttypes.h>

const int MATRICES[3] = {OPERAND_A, OPERAND_B, OPERAND_D};

mode_role problem_role_of(const problem_mode *mode) {
    if (mode->role == MODE_K)
        return MODE_K;
    if (mode->stride[OPERAND_B] == 0)
        return MODE_M;
    return mode->stride[OPERAND_A] == 0 ? MODE_N : MODE_BATCH;
}

static int64_t leading_stride(const problem_mode *mode) {
    if (mode->role != MODE_K)
        return mode->stride[OPERAND_D];
    return mode->stride[mode->stride[OPERAND_A] ? OPERAND_A : OPERAND_B];
}

/* D's modes, then the sums that A has, then those that it lacks. */
static int group_of(const problem_mode *mode) {
    return mode->role != MODE_K ? 0 : mode->stride[OPERAND_A] ? 1 : 2;
}

static bool comes_before(const problem_mode *first, const problem_mode *second) {
    if (group_of(first) != group_of(second))
        return group_of(first) < group_of(second);
    return leading_stride(first) < leading_stride(second);
}

static bool continues(const problem_mode *inner, const problem_mode *outer) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (outer->stride[operand] != inner->stride[operand] * inner->extent)
            return false;
    return inner->role == outer->role;
}

static void reverse(const problem *p, problem_mode *mode, int64_t shift[OPERAND_COUNT]) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        shift[operand] += (mode->extent - 1) * mode->stride[operand] * type_size(p->type[operand]);
        mode->stride[operand] = -mode->stride[operand];
    }
}

void problem_normalize(problem *p, int64_t shift[OPERAND_COUNT]) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        shift[operand] = 0;
    int sorted = 0;
    for (int i = 0; i < p->mode_count; i++) {
        problem_mode mode = p->modes[i];
        if (mode.extent == 1)
            continue;
        mode.role = problem_role_of(&mode);
        if (leading_stride(&mode) < 0)
            reverse(p, &mode, shift);
        int at = sorted++;
        for (; at > 0 && comes_before(&mode, &p->modes[at - 1]); at--)
            p->modes[at] = p->modes[at - 1];
        p->modes[at] = mode;
    }
    p->mode_count = 0;
    for (int i = 0; i < sorted; i++) {
        if (i > 0 && continues(&p->modes[p->mode_count - 1], &p->modes[i]))
            p->modes[p->mode_count - 1].extent *= p->modes[i].extent;
        else
            p->modes[p->mode_count++] = p->modes[i];
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t bits = shift[operand] | p->alignment[operand];
        p->alignment[operand] = (int)lowest_bit(bits);
    }
}

void problem_swap_inputs(problem *p) {
    const problem old = *p;
    for (int to = OPERAND_A; to <= OPERAND_B; to++) {
        int from = OPERAND_A + OPERAND_B - to;
        p->type[to] = old.type[from];
        p->conjugate[to] = old.conjugate[from];
        p->alignment[to] = old.alignment[from];
        for (int i = 0; i < p->mode_count; i++)
            p->modes[i].stride[to] = old.modes[i].stride[from];
    }
    for (int i = 0; i < p->mode_count; i++)
        p->modes[i].role = problem_role_of(&p->modes[i]);
}

brim_type problem_compute_type(brim_type first, brim_type second) {
    bool wide = type_is_double(first) || type_is_double(second);
    if (type_is_complex(first) || type_is_complex(second))
        return wide ? BRIM_C128 : BRIM_C64;
    return wide ? BRIM_F64 : BRIM_F32;
}

int problem_memory_order(const problem *p, int operand, int order[PROBLEM_MAX_MODES]) {
    int count = 0;
    for (int i = 0; i < p->mode_count; i++) {
        int64_t stride = abs_i64(p->modes[i].stride[operand]);
        if (stride == 0)
            continue;
        int at = count++;
        for (; at > 0 && abs_i64(p->modes[order[at - 1]].stride[operand]) > stride; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    return count;
}

bool problem_is_like_output(const problem *p, int operand) {
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[operand] != p->modes[i].stride[OPERAND_D])
            return false;
    return p->type[operand] == p->type[OPERAND_D];
}

void problem_drop_addend(problem *p) {
    p->addend = ADDEND_UNUSED;
    p->type[OPERAND_C] = p->type[OPERAND_D];
    p->conjugate[OPERAND_C] = false;
    p->alignment[OPERAND_C] = p->alignment[OPERAND_D];
    for (int i = 0; i < p->mode_count; i++)
        p->modes[i].stride[OPERAND_C] = p->modes[i].stride[OPERAND_D];
}

void problem_drop_inputs(problem *p) {
    p->input_count = 0;
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        p->type[input] = p->compute;
        p->conjugate[input] = false;
        for (int i = 0; i < p->mode_count; i++)
            p->modes[i].stride[input] = 0;
    }
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].role == MODE_K)
            p->modes[i].extent = 1;
}

void problem_pack(problem *p, int operand) {
    int order[PROBLEM_MAX_MODES];
    int count = problem_memory_order(p, operand, order);
    int64_t stride = 1;
    for (int i = 0; i < count; i++) {
        p->modes[order[i]].stride[operand] = stride;
        stride *= p->modes[order[i]].extent;
    }
    p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
}

void problem_copy(const problem *from, int from_operand, const problem *to, int to_operand,
                  problem *copy) {
    brim_type source = from->type[from_operand], target = to->type[to_operand];
    brim_type compute = problem_compute_type(source, target);
    int alignment = to->alignment[to_operand];
    *copy = (problem){
        .input_count = 1,
        .type = {source, compute, target, target},
        .compute = compute,
        .addend = ADDEND_UNUSED,
        .alignment = {from->alignment[from_operand], PROBLEM_MAX_ALIGNMENT, alignment, alignment}};
    for (int i = 0; i < from->mode_count; i++) {
        int64_t read = from->modes[i].stride[from_operand];
        int64_t written = to->modes[i].stride[to_operand];
        if (read || written)
            copy->modes[copy->mode_count++] = (problem_mode){
                from->modes[i].extent, {read, 0, written, written}, written ? MODE_M : MODE_K};
    }
}

int64_t problem_extent(const problem *p, mode_role role) {
    int64_t product = 1;
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].role == role)
            product *= p->modes[i].extent;
    return product;
}

int64_t problem_elements(const problem *p, int operand) {
    int64_t product = 1;
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[operand])
            product *= p->modes[i].extent;
    return product;
}

void problem_footprint(const problem *p, int operand, footprint *out) {
    footprint_start(out, type_size(p->type[operand]));
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[operand])
            footprint_add_mode(out, p->modes[i].extent, p->modes[i].stride[operand]);
}

double problem_flops(const problem *p) {
    double flops = p->input_count == 2 ? 2 : 1;
    if (type_is_complex(p->compute))
        flops *= p->input_count == 2 ? 4 : 2;
    for (int i = 0; i < p->mode_count; i++)
        flops *= (double)p->modes[i].extent;
    return flops;
}

double problem_bytes(const problem *p) {
    double bytes = (double)problem_elements(p, OPERAND_D) * type_size(p->type[OPERAND_D]);
    for (int input = 0; input < p->input_count; input++)
        bytes += (double)problem_elements(p, input) * type_size(p->type[input]);
    return bytes;
}

void problem_describe(const problem *p, text *out) {
    static const char *const roles[MODE_ROLE_COUNT] = {"batch", "M", "N", "K"};
    text_append(out, "types:");
    for (int input = 0; input < p->input_count; input++)
        text_append(out, " %s%s", brim_type_name(p->type[input]), p->conjugate[input] ? "*" : "");
    text_append(out, " -> %s, computed in %s\n", brim_type_name(p->type[OPERAND_D]),
                brim_type_name(p->compute));
    text_append(out, "work: %.4g flops, %.4g bytes\n", problem_flops(p), problem_bytes(p));
    for (int i = 0; i < p->mode_count; i++) {
        const problem_mode *mode = &p->modes[i];
        text_append(out, "mode %d: %s, extent %" PRId64 ", strides", i, roles[mode->role],
                    mode->extent);
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            if (operand != OPERAND_C && mode->stride[operand])
                text_append(out, " %c %" PRId64, 'A' + operand, mode->stride[operand]);
        text_append(out, "\n");
    }
}
