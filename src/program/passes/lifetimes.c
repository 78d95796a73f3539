/* A temporary lives from the first node that writes it to the last that reads it. One that outlasts
 * a slice is live in all of the loop, or in a network up to its reader. */
#include "program/passes/passes.h"

/* Sums of sizes stop here, which is past any device's memory. */
static const size_t MOST_BYTES = SIZE_MAX / 4;

static void note_use(program *whole, int number, int storage) {
    const node *user = &whole->nodes[number];
    const loop *around = node_loop(whole, user);
    program_value *own = &whole->values[storage];
    bool spans_loop = own->is_whole && user->loop != NONE;
    bool adds_up = user->restart > 0 && storage == user->operands[NODE_RESULT];
    if (own->first_node == NONE)
        own->first_node = spans_loop || adds_up ? around->first_node : number;
    own->last_node = spans_loop ? around->first_node + around->node_count - 1 : number;
}

static void find_first_and_last_nodes(program *whole) {
    for (int number = program_given_count(whole); number < whole->value_count; number++)
        whole->values[number].first_node = NONE;
    for (int number = 0; number < whole->node_count; number++)
        for (int operand = 0; operand < whole->nodes[number].operand_count; operand++)
            if (whole->nodes[number].operands[operand] != NONE)
                note_use(whole, number, node_storage(whole, &whole->nodes[number], operand));
}

static size_t bytes_on_device(const program_value *own, const pass_context *context) {
    bool is_there = own->kind == VALUE_TEMPORARY ||
                    (own->kind == VALUE_STAND_IN && context->stand_in == STAND_IN_ON_DEVICE);
    return is_there ? own->bytes : 0;
}

static size_t add_bytes(size_t total, size_t more) {
    return total + more < MOST_BYTES ? total + more : MOST_BYTES;
}

/* Until the last step, a node's live_bytes are what begins there less what has just ended. Those
 * differences wrap around, which is harmless unless the sum passes MOST_BYTES, and that sticks. */
brim_status pass_find_lifetimes(program *whole, pass_context *context) {
    find_first_and_last_nodes(whole);
    for (int number = 0; number < whole->node_count; number++)
        whole->nodes[number].live_bytes = 0;
    whole->kept_bytes = 0;
    for (int number = program_given_count(whole); number < whole->value_count; number++) {
        const program_value *own = &whole->values[number];
        if (own->first_node == NONE)
            continue;
        if (own->kind == VALUE_KEPT)
            whole->kept_bytes = add_bytes(whole->kept_bytes, own->bytes);
        whole->nodes[own->first_node].live_bytes += bytes_on_device(own, context);
        if (own->last_node + 1 < whole->node_count)
            whole->nodes[own->last_node + 1].live_bytes -= bytes_on_device(own, context);
    }
    size_t live = whole->peak_bytes = whole->kept_bytes;
    for (node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        each->live_bytes = live = live < MOST_BYTES ? add_bytes(live, each->live_bytes) : live;
        if (live > whole->peak_bytes)
            whole->peak_bytes = live;
    }
    return BRIM_OK;
}
