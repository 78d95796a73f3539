/* The order of the text competes with Sethi and Ullman's: each node runs just before it is needed,
 * and the operand that takes most memory to make, beyond what it leaves, is made first. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/memory/memory.h"

#include <string.h>

static double result_bytes(const program *whole, int number) {
    int result = node_storage(whole, &whole->nodes[number], NODE_RESULT);
    return whole->values[result].kind == VALUE_TEMPORARY ? value_bytes(whole, result) : 0;
}

/* `urgency` gets what each node leaves less what making it takes, as if nothing were shared. */
static void find_urgencies(const program *whole, const prerequisites *needs, double *urgency) {
    for (int number = 0; number < whole->node_count; number++) {
        ranked operands[NODE_MAX_OPERANDS];
        int count = 0;
        for (int i = needs->first[number]; i < needs->first[number + 1]; i++)
            operands[count++] = (ranked){urgency[needs->nodes[i]], needs->nodes[i]};
        sort_ranked(operands, count);
        double held = 0, peak = 0, own = result_bytes(whole, number);
        for (int i = 0; i < count; i++) {
            if (i > 0 && operands[i].number == operands[i - 1].number)
                continue;
            held += result_bytes(whole, operands[i].number);
            peak = fmax(peak, held - operands[i].key);
        }
        urgency[number] =
            own - fmax(peak, held + (node_accumulates(&whole->nodes[number]) ? 0 : own));
    }
}

static brim_status keep_better_order(program *whole, pass_context *context, double *urgency,
                                     node *written) {
    prerequisites needs;
    brim_status status = prerequisites_find(whole, &needs);
    if (status == BRIM_OK)
        find_urgencies(whole, &needs, urgency);
    prerequisites_release(&needs);
    TRY(status);
    estimate_live_bytes(whole, context);
    size_t peak = whole->peak_bytes;
    memcpy(written, whole->nodes, whole->node_count * sizeof *written);
    TRY(program_sort_nodes(whole, urgency));
    estimate_live_bytes(whole, context);
    if (whole->peak_bytes >= peak)
        memcpy(whole->nodes, written, whole->node_count * sizeof *written);
    program_find_uses(whole);
    return BRIM_OK;
}

brim_status pass_schedule(program *whole, pass_context *context) {
    double *urgency = host_calloc(whole->node_count, sizeof *urgency);
    node *written = host_calloc(whole->node_count, sizeof *written);
    brim_status status = urgency && written ? keep_better_order(whole, context, urgency, written)
                                            : BRIM_ERROR_OUT_OF_MEMORY;
    free(urgency);
    free(written);
    return status;
}
