/* Temporaries are dense. Going from the last node to the first, each gets the order of modes that
 * its reader asks for, so that no node has to rearrange what the one before it wrote. */
#include "base/error.h"
#include "program/node_kind.h"
#include "program/passes/passes.h"
#include "tensor/layout.h"
#include "tensor/type.h"

/* Row-major, which stands until a reader asks for better. A mode that is 1 wide has stride 0. */
static brim_status lay_out_densely(program *self, const node *writer) {
    int number = writer->operands[NODE_RESULT];
    program_value *own = &self->values[number];
    double elements = value_elements(self, number);
    if (elements * type_size(own->type) > (double)LAYOUT_MAX_SPAN)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "the result of step %d would have %.3g elements; set a memory limit, or find a "
                    "better order",
                    writer->step, elements);
    int64_t stride = 1;
    for (value_mode *first = value_modes(self, number), *mode = first + own->rank; mode > first;) {
        int64_t width = self->labels[(--mode)->label].width;
        mode->stride = width > 1 ? stride : 0;
        stride *= width;
    }
    own->bytes = (size_t)stride * (size_t)type_size(own->type);
    return BRIM_OK;
}

static brim_status lay_out_for_reader(program *self, const node *reader, int input) {
    int number = reader->operands[input], labels[PROBLEM_MAX_MODES], count;
    TRY(reader->kind->order_input(self, reader, input, labels, &count));
    int64_t stride = 1;
    for (int i = 0; i < count; i++) {
        value_mode *mode = value_modes(self, number);
        while (mode->label != labels[i])
            mode++;
        mode->stride = stride;
        stride *= self->labels[labels[i]].width;
    }
    return BRIM_OK;
}

brim_status pass_lay_out(program *self, pass_context *context) {
    for (int number = self->node_count - 1; number >= 0; number--)
        if (self->values[self->nodes[number].operands[NODE_RESULT]].kind != VALUE_GIVEN)
            TRY(lay_out_densely(self, &self->nodes[number]));
    for (int number = self->node_count - 1; number >= 0; number--) {
        const node *reader = &self->nodes[number];
        TRY(pass_poll(context));
        for (int input = NODE_FIRST_INPUT; input < reader->operand_count; input++)
            if (self->values[reader->operands[input]].kind != VALUE_GIVEN)
                TRY(pass_blame(self, reader, lay_out_for_reader(self, reader, input)));
    }
    return BRIM_OK;
}
