#include "contract/check.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <inttypes.h>

/* One mode of one operand. */
typedef struct label_use {
    int64_t label, extent, stride;
    int operand, position;
} label_use;

const char *operand_name(int operand) {
    static const char *const names[OPERAND_COUNT] = {"A", "B", "C", "D"};
    return names[operand];
}

static brim_status check_addend(const brim_operand *c, const brim_operand *d) {
    if (c->layout.rank != d->layout.rank)
        return fail(BRIM_ERROR_SHAPE, "C has rank %d, but D has rank %d", c->layout.rank,
                    d->layout.rank);
    for (int i = 0; i < d->layout.rank; i++)
        if (c->labels[i] != d->labels[i])
            return fail(BRIM_ERROR_SHAPE,
                        "mode %d has label %" PRId64 " in C but %" PRId64
                        " in D; C needs D's labels, in D's order",
                        i, c->labels[i], d->labels[i]);
    return BRIM_OK;
}

static brim_status check_operands(const brim_operand *const operands[OPERAND_COUNT]) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        const brim_operand *given = operands[operand];
        if (!given && (operand == OPERAND_A || operand == OPERAND_D))
            return fail(BRIM_ERROR_ARGUMENT, "operand %s is null", operand_name(operand));
        if (!given)
            continue;
        TRY(layout_check(&given->layout, operand_name(operand)));
        if (given->layout.rank > 0 && !given->labels)
            return fail(BRIM_ERROR_ARGUMENT, "%s has rank %d, but its labels are null",
                        operand_name(operand), given->layout.rank);
    }
    return operands[OPERAND_C] ? check_addend(operands[OPERAND_C], operands[OPERAND_D]) : BRIM_OK;
}

static int by_place(const label_use *a, const label_use *b) {
    return a->operand != b->operand ? a->operand - b->operand : a->position - b->position;
}

static int by_label_then_place(const void *first, const void *second) {
    const label_use *a = first, *b = second;
    return a->label != b->label ? (a->label > b->label) - (a->label < b->label) : by_place(a, b);
}

/* Lists every mode of every operand, with those of one label side by side. */
static label_use *list_uses(const brim_operand *const operands[OPERAND_COUNT], int *count) {
    size_t total = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        total += operands[operand] ? (size_t)operands[operand]->layout.rank : 0;
    label_use *uses = host_calloc(total, sizeof *uses + sizeof(int64_t));
    if (!uses)
        return NULL;
    int64_t *strides = (int64_t *)(uses + total);
    *count = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        const brim_operand *given = operands[operand];
        if (!given)
            continue;
        layout_strides(&given->layout, strides);
        for (int i = 0; i < given->layout.rank; i++)
            uses[(*count)++] =
                (label_use){given->labels[i], given->layout.extents[i], strides[i], operand, i};
    }
    qsort(uses, total, sizeof *uses, by_label_then_place);
    return uses;
}

/* Joins the uses of one label into a mode. */
static brim_status join_uses(const label_use *uses, int count, problem_mode *mode) {
    if (uses[0].operand > OPERAND_B)
        return fail(BRIM_ERROR_SHAPE, "label %" PRId64 " (mode %d of D) is in neither A nor B",
                    uses[0].label, uses[0].position);
    *mode = (problem_mode){.extent = uses[0].extent, .role = MODE_K};
    for (int i = 0; i < count; i++) {
        /* C may be only a stand-in for D, whose use comes last, so D is blamed first. */
        bool blames_output =
            uses[i].operand == OPERAND_C && uses[i].extent == uses[count - 1].extent;
        if (uses[i].extent != mode->extent && !blames_output)
            return fail(BRIM_ERROR_SHAPE,
                        "label %" PRId64 " has extent %" PRId64 " in %s (mode %d) but %" PRId64
                        " in %s (mode %d)",
                        uses[0].label, mode->extent, operand_name(uses[0].operand),
                        uses[0].position, uses[i].extent, operand_name(uses[i].operand),
                        uses[i].position);
        mode->stride[uses[i].operand] += uses[i].stride;
        if (uses[i].operand == OPERAND_D)
            mode->role = MODE_M;
    }
    return BRIM_OK;
}

static int count_uses_of_label(const label_use *uses, int available) {
    int count = 1;
    while (count < available && uses[count].label == uses[0].label)
        count++;
    return count;
}

/* Checks every label, and finds the extents of 0, which excuse any size. */
static brim_status check_labels(const label_use *uses, int use_count, contraction *out) {
    for (int i = 0, count; i < use_count; i += count) {
        count = count_uses_of_label(uses + i, use_count - i);
        problem_mode mode;
        TRY(join_uses(uses + i, count, &mode));
        if (mode.extent == 0 && mode.role == MODE_K)
            out->repeats = 0;
        else if (mode.extent == 0)
            out->output_is_empty = true;
    }
    return BRIM_OK;
}

/* Modes go in the order of their first use, so that labels' values decide nothing. */
static brim_status collect_modes(const label_use *uses, int use_count, contraction *out) {
    problem *p = &out->problem;
    const label_use *first_use[PROBLEM_MAX_MODES];
    int64_t iterations = 1;
    for (int i = 0, count; i < use_count; i += count) {
        count = count_uses_of_label(uses + i, use_count - i);
        problem_mode mode;
        TRY(join_uses(uses + i, count, &mode));
        if (mode.extent <= 1 || (mode.role == MODE_K && out->repeats == 0))
            continue;
        if (mode.role != MODE_K && mode.stride[OPERAND_D] == 0)
            return fail(BRIM_ERROR_OVERLAP,
                        "the output D overlaps itself: its mode %d has extent %" PRId64
                        " and stride 0",
                        uses[i + count - 1].position, mode.extent);
        if (__builtin_mul_overflow(iterations, mode.extent, &iterations))
            return fail(
                BRIM_ERROR_TOO_LARGE,
                "the product of the extents overflows 2^63 at mode %d of %s, of extent %" PRId64,
                uses[i].position, operand_name(uses[i].operand), mode.extent);
        if (mode.role == MODE_K && !mode.stride[OPERAND_A] && !mode.stride[OPERAND_B]) {
            out->repeats *= (double)mode.extent;
            continue;
        }
        int at = p->mode_count++;
        for (; at > 0 && by_place(&uses[i], first_use[at - 1]) < 0; at--) {
            p->modes[at] = p->modes[at - 1];
            first_use[at] = first_use[at - 1];
        }
        p->modes[at] = mode;
        first_use[at] = &uses[i];
    }
    return BRIM_OK;
}

/* Strategies and tiles lay out dense copies, which are far larger than an operand whose elements
 * share addresses. */
static brim_status check_dense_sizes(const problem *p) {
    for (int i = 0; i < COUNT_OF(MATRICES); i++) {
        int64_t elements = problem_elements(p, MATRICES[i]);
        if (elements > LAYOUT_MAX_SPAN / type_size(p->compute))
            return fail(BRIM_ERROR_TOO_LARGE,
                        "%s has %" PRId64 " elements, which as %s are over the limit of 2^60 bytes",
                        operand_name(MATRICES[i]), elements, brim_type_name(p->compute));
    }
    return BRIM_OK;
}

static void set_types(const brim_operand *const operands[OPERAND_COUNT], brim_precision precision,
                      contraction *out) {
    problem *p = &out->problem;
    p->input_count = operands[OPERAND_B] ? 2 : 1;
    p->allow_tf32 = precision == BRIM_PRECISION_TF32;
    p->compute = precision == BRIM_PRECISION_F64 ? BRIM_F64 : BRIM_F32;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (operands[operand])
            p->compute = problem_compute_type(p->compute, operands[operand]->layout.type);
    out->conjugate_scalars = operands[OPERAND_D]->conjugate;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        const brim_operand *given = operands[operand];
        p->type[operand] = given ? given->layout.type : p->compute;
        p->alignment[operand] = PROBLEM_MAX_ALIGNMENT;
        if (given && operand != OPERAND_D && type_is_complex(given->layout.type))
            p->conjugate[operand] = given->conjugate != out->conjugate_scalars;
    }
}

brim_status contraction_check(const brim_operand *const operands[OPERAND_COUNT],
                              brim_precision precision, contraction *out) {
    if ((unsigned)precision > BRIM_PRECISION_TF32)
        return fail(BRIM_ERROR_ARGUMENT, "the precision is %d, which is not a brim_precision",
                    (int)precision);
    TRY(check_operands(operands));
    brim_operand like_output = *operands[OPERAND_D];
    like_output.conjugate = false;
    const brim_operand *const all[OPERAND_COUNT] = {
        operands[OPERAND_A], operands[OPERAND_B],
        operands[OPERAND_C] ? operands[OPERAND_C] : &like_output, operands[OPERAND_D]};

    *out = (contraction){.repeats = 1};
    set_types(all, precision, out);
    int use_count;
    label_use *uses = list_uses(all, &use_count);
    if (!uses)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = check_labels(uses, use_count, out);
    if (status == BRIM_OK && !out->output_is_empty)
        status = collect_modes(uses, use_count, out);
    free(uses);
    return status == BRIM_OK ? check_dense_sizes(&out->problem) : status;
}
