/* What several of these passes need. */
#include "program/passes/memory/memory.h"

#include "base/error.h"
#include "tensor/layout.h"

void estimate_live_bytes(program *self, pass_context *context) {
    for (int number = program_given_count(self); number < self->value_count; number++) {
        program_value *own = &self->values[number];
        bool holds_slice = self->loop_count > 0 && own->kind == VALUE_TEMPORARY && !own->is_whole;
        if (own->kind != VALUE_VIEW)
            own->bytes = holds_slice ? 0 : (size_t)fmin(value_bytes(self, number), LAYOUT_MAX_SPAN);
    }
    (void)pass_find_lifetimes(self, context);
}

bool can_be_copied(const program *self, int given) {
    for (int i = 0; i < self->values[given].rank; i++)
        if (value_modes(self, given)[i].stride == 0)
            return false;
    return true;
}

brim_status add_storage_like(program *self, value_kind kind, int model) {
    TRY(program_add_value(self, kind, self->values[model].type));
    for (int i = 0; i < self->values[model].rank; i++) {
        TRY(program_add_label(self, self->labels[value_modes(self, model)[i].label].extent));
        TRY(program_add_mode(self, (value_mode){self->label_count - 1, i, 0}));
    }
    return BRIM_OK;
}

void replace_inputs(program *self, int count, const int *replacements) {
    for (const node *each = self->nodes; each < self->nodes + count; each++) {
        for (int operand = NODE_ADDEND; operand < each->operand_count; operand++) {
            int storage = node_storage(self, each, operand);
            if (storage != NONE && storage < self->input_count && replacements[storage])
                self->values[each->operands[operand]].storage = replacements[storage];
        }
    }
}
