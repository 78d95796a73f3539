/* An update such as x += a * p, written over x, needs no temporary. Its one node becomes the last
 * to run, in place of the copy to the output, so a failure or a cancellation still leaves x all
 * old. It may read x only at the element that it writes, and no other input that an output
 * overlaps. */
#include "base/error.h"
#include "program/nodes/contraction.h"
#include "program/nodes/elementwise.h"
#include "program/passes/memory/memory.h"

#include <string.h>

static bool has_same_labels(const reference *first, const reference *second) {
    return first->rank == second->rank &&
           memcmp(first->labels, second->labels, first->rank * sizeof *first->labels) == 0;
}

/* Where memory is short, a first term that only copies is a node of its own. It becomes the addend.
 */
static bool fold_first_term(const program *whole, int last, draft *update) {
    int sum = update->operands[NODE_RESULT].storage, first = NONE;
    for (int number = 0; number < last; number++) {
        if (node_storage(whole, &whole->nodes[number], NODE_RESULT) != sum)
            continue;
        if (first != NONE)
            return false;
        first = number;
    }
    if (first == NONE)
        return true;
    draft copy;
    draft_load(whole, first, &copy);
    if (copy.node.kind != &contraction_kind || copy.node.operand_count != NODE_FIRST_INPUT + 1 ||
        draft_has_addend(&copy) || draft_summed_labels(&copy) || copy.node.alpha.real == 0 ||
        copy.operands[NODE_FIRST_INPUT].conjugate || !node_accumulates(&update->node) ||
        !scalar_is_one(update->node.beta))
        return false;
    draft_adopt_labels(&copy, &update->operands[NODE_RESULT], update->label_count, update->extents);
    update->operands[NODE_ADDEND] = copy.operands[NODE_FIRST_INPUT];
    update->node.beta = copy.node.alpha;
    return true;
}

static bool reads_safely(const program *whole, const pass_context *context, const draft *update,
                         int input) {
    bool is_pointwise = update->node.kind == &elementwise_kind && !draft_summed_labels(update);
    for (int operand = NODE_ADDEND; operand < update->node.operand_count; operand++) {
        const reference *read = &update->operands[operand];
        if (read->storage == NONE || read->storage >= program_given_count(whole) ||
            !context->given[read->storage].overlaps)
            continue;
        if (read->storage != input || read->conjugate ||
            !has_same_labels(read, &update->operands[NODE_RESULT]) ||
            !(operand == NODE_ADDEND || is_pointwise))
            return false;
    }
    return update->node.kind == &elementwise_kind || draft_is_product(update);
}

static brim_status update_in_place(program *whole, const pass_context *context, int number) {
    draft copy, update;
    draft_load(whole, number, &copy);
    draft_number_by_result(&copy, 0);
    const reference *from = &copy.operands[NODE_FIRST_INPUT], *output = &copy.operands[NODE_RESULT];
    const program_value *sum = &whole->values[from->storage];
    int input = context->given[output->storage].exact_input, writer = sum->writer;
    if (input == NONE || sum->kind != VALUE_TEMPORARY || sum->reads != 1 ||
        from->rank != output->rank || whole->nodes[writer].is_once)
        return BRIM_OK;
    draft_load(whole, writer, &update);
    if (draft_writes_diagonal(&update) || !fold_first_term(whole, writer, &update))
        return BRIM_OK;
    draft_adopt_labels(&update, from, output->rank, copy.extents);
    update.operands[NODE_RESULT] = *output;
    if (!reads_safely(whole, context, &update, input))
        return BRIM_OK;
    if (update.operands[NODE_ADDEND].storage == input)
        update.operands[NODE_ADDEND] = *output;
    update.node.phase = PHASE_LEAVE;
    return draft_store(whole, number, &update);
}

brim_status pass_update_in_place(program *whole, pass_context *context) {
    for (int number = 0; number < whole->node_count && !whole->is_replayed; number++)
        if (whole->nodes[number].phase == PHASE_LEAVE)
            TRY(update_in_place(whole, context, number));
    return BRIM_OK;
}
