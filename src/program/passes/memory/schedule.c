/* The order of the text competes with Sethi and Ullman's: each node runs just before it is needed,
 * and the operand that takes most memory to make, beyond what it leaves, is made first. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/memory/memory.h"

#include <string.h>

static double result_bytes(const program *self, int number) {
    int result = node_storage(self, &self->nodes[number], NODE_RESULT);
    return self->values[result].kind == VALUE_TEMPORARY ? value_bytes(self, result) : 0;
}

/* `urgency` gets what each node leaves less what making it takes, as if nothing were shared. */
static void find_urgencies(const program *self, const prerequisites *needs, double *urgency) {
    for (int number = 0; number < self->node_count; number++) {
        ranked operands[NODE_MAX_OPERANDS];
        int count = 0;
        for (int i = needs->first[number]; i < needs->first[number + 1]; i++)
            operands[count++] = (ranked){urgency[needs->nodes[i]], needs->nodes[i]};
        sort_ranked(operands, count);
        double held = 0, peak = 0, own = result_bytes(self, number);
        for (int i = 0; i < count; i++) {
            if (i > 0 && operands[i].number == operands[i - 1].number)
                continue;
            held += result_bytes(self, operands[i].number);
            peak = fmax(peak, held - operands[i].key);
        }
        urgency[number] =
            own - fmax(peak, held + (node_accumulates(&self->nodes[number]) ? 0 : own));
    }
}

static brim_status keep_better_order(program *self, pass_context *context, double *urgency,
                                     node *written) {
    prerequisites needs;
    brim_status status = prerequisites_find(self, &needs);
    if (status == BRIM_OK)
        find_urgencies(self, &needs, urgency);
    prerequisites_release(&needs);
    TRY(status);
    estimate_live_bytes(self, context);
    size_t peak = self->peak_bytes;
    memcpy(written, self->nodes, self->node_count * sizeof *written);
    TRY(program_sort_nodes(self, urgency));
    estimate_live_bytes(self, context);
    if (self->peak_bytes >= peak)
        memcpy(self->nodes, written, self->node_count * sizeof *written);
    program_find_uses(self);
    return BRIM_OK;
}

brim_status pass_schedule(program *self, pass_context *context) {
    double *urgency = host_calloc(self->node_count, sizeof *urgency);
    node *written = host_calloc(self->node_count, sizeof *written);
    brim_status status = urgency && written ? keep_better_order(self, context, urgency, written)
                                            : BRIM_ERROR_OUT_OF_MEMORY;
    free(urgency);
    free(written);
    return status;
}
