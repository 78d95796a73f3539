#include "program/edit/builder.h"

#include "base/error.h"
#include "program/nodes/contraction.h"
#include "tensor/type.h"

static brim_status refuse_size(void) {
    return fail(BRIM_ERROR_TOO_LARGE, "the product of the extents in one step overflows 2^63");
}

bool reference_merge_labels(reference *to, const reference *from) {
    for (int mode = 0; mode < from->rank; mode++) {
        int at = 0;
        while (at < to->rank && to->labels[at] != from->labels[mode])
            at++;
        if (at == PROBLEM_MAX_MODES)
            return false;
        to->labels[at] = from->labels[mode];
        to->rank += at == to->rank;
    }
    return true;
}

static bool is_complex(const builder *self, const reference *tensor) {
    return tensor && type_is_complex(self->program->values[tensor->storage].type);
}

static brim_status finish(builder *self, draft *made, bool makes_complex, const reference *shape,
                          reference *out) {
    reference result = *shape;
    made->node.compute = problem_compute_type(self->precision, makes_complex ? BRIM_C64 : BRIM_F32);
    made->node.takes_strategy = draft_is_product(made);
    TRY(add_temporary(self->program, made->node.compute, self->extents, &result));
    made->operands[NODE_RESULT] = result;
    if (!draft_number_labels(made, self->extents))
        return refuse_size();
    *out = result;
    return draft_store(self->program, NONE, made);
}

brim_status build_number(builder *self, brim_scalar number, bool makes_complex, reference *out) {
    draft made;
    draft_start(&made, self->precision, self->step);
    (void)draft_number(&made, number, makes_complex);
    return finish(self, &made, makes_complex, &(reference){0}, out);
}

static brim_status apply(builder *self, operation_code code, const reference *first,
                         const reference *second, const reference *shape, reference *out) {
    draft made;
    draft_start(&made, self->precision, self->step);
    int left = draft_input(&made, self->program, first);
    int value =
        draft_apply(&made, code, left, second ? draft_input(&made, self->program, second) : NONE);
    return finish(self, &made, made.operations[value].is_complex, shape, out);
}

brim_status build_operation(builder *self, operation_code code, const reference *first,
                            const reference *second, reference *out) {
    reference all = {0};
    if (!reference_merge_labels(&all, first) || (second && !reference_merge_labels(&all, second)))
        return refuse_size();
    return apply(self, code, first, second, &all, out);
}

static bool has_label(const reference *tensor, int label) {
    for (int mode = 0; mode < tensor->rank; mode++)
        if (tensor->labels[mode] == label)
            return true;
    return false;
}

brim_status build_product(builder *self, const reference *first, const reference *second,
                          const reference *shape, reference *out) {
    reference all = {0}, kept = {0}, wanted = *shape;
    if (!reference_merge_labels(&all, first) || !reference_merge_labels(&all, second))
        return refuse_size();
    for (int mode = 0; mode < shape->rank; mode++)
        if (has_label(&all, shape->labels[mode]))
            kept.labels[kept.rank++] = shape->labels[mode];
    if (kept.rank == all.rank) {
        TRY(apply(self, OPERATION_MULTIPLY, first, second, &kept, out));
    } else {
        draft made;
        draft_start(&made, self->precision, self->step);
        made.node.kind = &contraction_kind;
        made.operands[made.node.operand_count++] = *first;
        made.operands[made.node.operand_count++] = *second;
        TRY(finish(self, &made, is_complex(self, first) || is_complex(self, second), &kept, out));
    }
    if (kept.rank == wanted.rank)
        return BRIM_OK;
    return build_term(self, (scaled_term){{1, 0}, .tensor = out}, &wanted, out);
}

brim_status build_term(builder *self, scaled_term term, const reference *shape, reference *out) {
    draft made;
    draft_start(&made, self->precision, self->step);
    made.node.alpha = term.factor;
    (void)draft_input(&made, self->program, term.tensor);
    if (term.addend)
        made.operands[NODE_ADDEND] = *term.addend;
    return finish(self, &made,
                  term.is_complex || is_complex(self, term.tensor) || is_complex(self, term.addend),
                  shape, out);
}

brim_status build_diagonal(builder *self, const reference *diagonal, const reference *shape,
                           reference *out) {
    draft made;
    draft_start(&made, self->precision, self->step);
    made.node.kind = &contraction_kind;
    made.operands[made.node.operand_count++] = *diagonal;
    return finish(self, &made, is_complex(self, diagonal), shape, out);
}
