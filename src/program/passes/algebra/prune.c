/* The live nodes move to a new program, which leaves the labels, views and temporaries of dead ones
 * behind. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/algebra/algebra.h"

static brim_status copy_storage(const program *from, int number, program *to) {
    program_value own = from->values[number];
    own.storage = to->value_count;
    own.first_mode = to->mode_count;
    own.rank = 0;
    TRY(program_add_value(to, own.kind, own.type));
    to->values[own.storage] = own;
    for (int i = 0; i < from->values[number].rank; i++) {
        value_mode mode = value_modes(from, number)[i];
        TRY(program_add_label(to, from->labels[mode.label].extent));
        mode.label = to->label_count - 1;
        TRY(program_add_mode(to, mode));
    }
    return BRIM_OK;
}

/* `moved` has each storage's new number, or 0 for a temporary that has none yet. */
static brim_status copy_live_part(const program *from, pass_context *context, int *moved,
                                  program *to) {
    for (int number = 0; number < program_given_count(from); number++)
        TRY(copy_storage(from, moved[number] = number, to));
    for (int number = 0; number < from->node_count; number++) {
        draft each;
        TRY(pass_poll(context));
        draft_load(from, number, &each);
        int result = each.operands[NODE_RESULT].storage;
        if (result >= program_given_count(from) && !moved[result]) {
            moved[result] = to->value_count;
            TRY(copy_storage(from, result, to));
        }
        for (int operand = 0; operand < each.node.operand_count; operand++)
            if (each.operands[operand].storage != NONE)
                each.operands[operand].storage = moved[each.operands[operand].storage];
        TRY(draft_store(to, NONE, &each));
    }
    return BRIM_OK;
}

brim_status pass_prune(program *whole, pass_context *context) {
    TRY(program_sort_nodes(whole, NULL));
    program live = {0};
    int *moved = host_calloc(whole->value_count, sizeof *moved);
    brim_status status = moved ? program_start_like(whole, &live) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        status = copy_live_part(whole, context, moved, &live);
    free(moved);
    program_release(status == BRIM_OK ? whole : &live);
    if (status == BRIM_OK) {
        *whole = live;
        program_find_uses(whole);
    }
    return status;
}
