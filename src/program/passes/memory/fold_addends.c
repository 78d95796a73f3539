/* After this, an element-wise node that only copies or sums is a contraction of one input. That
 * needs no kernel of its own. */
#include "base/error.h"
#include "program/nodes/contraction.h"
#include "program/passes/memory/memory.h"

static bool fold_addend(const program *whole, draft *own) {
    reference *addend = &own->operands[NODE_ADDEND], source;
    if (addend->storage == NONE || whole->values[addend->storage].kind != VALUE_TEMPORARY)
        return false;
    draft first;
    draft_load(whole, whole->values[addend->storage].writer, &first);
    if (first.node.kind != &contraction_kind || first.node.operand_count != NODE_FIRST_INPUT + 1 ||
        draft_has_addend(&first) || draft_summed_labels(&first) || draft_writes_diagonal(&first) ||
        first.node.step == NONE || first.node.alpha.real == 0)
        return false;
    draft_adopt_labels(&first, addend, own->label_count, own->extents);
    source = first.operands[NODE_FIRST_INPUT];
    if (source.conjugate && own->node.kind != &contraction_kind)
        return false;
    *addend = source;
    own->node.beta = first.node.alpha;
    return true;
}

/* A loop can cut a summed label only if the node's addend is its result, so nothing is folded where
 * memory is short. */
brim_status pass_fold_addends(program *whole, pass_context *context) {
    estimate_live_bytes(whole, context);
    context->is_tight = whole->peak_bytes > share_beside_kept(whole, context);
    for (int number = 0; number < whole->node_count; number++) {
        draft own;
        reference source;
        draft_load(whole, number, &own);
        bool is_copy = draft_is_copy(&own, &source);
        if (is_copy) {
            own.node.kind = &contraction_kind;
            own.node.operation_count = 0;
            own.operands[NODE_FIRST_INPUT] = source;
        }
        if ((!context->is_tight && fold_addend(whole, &own)) || is_copy)
            TRY(draft_store(whole, number, &own));
    }
    return BRIM_OK;
}
