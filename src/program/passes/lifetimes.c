/* A temporary lives from the node that writes it to the last that reads it. One that adds up over
 * slices is live while every node before that reader runs. */
#include "program/passes/passes.h"

/* Sums of sizes stop here, which is past any device's memory. */
static const size_t MOST_BYTES = SIZE_MAX / 4;

static void find_first_and_last_nodes(program *self) {
    for (int number = 0; number < self->node_count; number++) {
        const node *each = &self->nodes[number];
        self->values[each->operands[NODE_RESULT]].first_node = node_accumulates(each) ? 0 : number;
        for (int operand = 0; operand < each->operand_count; operand++)
            if (each->operands[operand] != NONE)
                self->values[each->operands[operand]].last_node = number;
    }
}

static size_t bytes_on_device(const program_value *own, const pass_context *context) {
    bool is_there = own->kind == VALUE_TEMPORARY ||
                    (own->kind == VALUE_STAND_IN && context->stand_in == STAND_IN_ON_DEVICE);
    return is_there ? own->bytes : 0;
}

brim_status pass_find_lifetimes(program *self, pass_context *context) {
    find_first_and_last_nodes(self);
    __extension__ unsigned __int128 live = 0;
    for (const node *each = self->nodes; each < self->nodes + self->node_count; each++)
        if (node_accumulates(each))
            live += bytes_on_device(&self->values[each->operands[NODE_RESULT]], context);
    self->peak_bytes = 0;
    for (int number = 0; number < self->node_count; number++) {
        node *each = &self->nodes[number];
        if (!node_accumulates(each))
            live += bytes_on_device(&self->values[each->operands[NODE_RESULT]], context);
        each->live_bytes = live < MOST_BYTES ? (size_t)live : MOST_BYTES;
        if (each->live_bytes > self->peak_bytes)
            self->peak_bytes = each->live_bytes;
        for (int input = NODE_FIRST_INPUT; input < each->operand_count; input++)
            if (node_ends_lifetime(self, number, input))
                live -= bytes_on_device(&self->values[each->operands[input]], context);
    }
    return BRIM_OK;
}
