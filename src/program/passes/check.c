/* The last pass. What it lets through can be planned for any placement. */
#include "base/error.h"
#include "program/node_kind.h"
#include "program/passes/passes.h"

static uint64_t cuts_touching(const program *whole, const node *touched) {
    uint64_t cuts = 0;
    for (int operand = 0; operand < touched->operand_count; operand++) {
        int number = touched->operands[operand];
        for (int i = 0; number != NONE && i < whole->values[number].rank; i++) {
            int at = whole->labels[value_modes(whole, number)[i].label].cut;
            cuts |= at == NONE ? 0 : UINT64_C(1) << at;
        }
    }
    return cuts;
}

/* A cut divides the work of the nodes that it touches, and repeats that of the others. */
static double flops_in_all_slices(const program *whole, const node *counted) {
    const loop *around = node_loop(whole, counted);
    double flops = counted->flops;
    for (int i = 0; i < around->cut_count; i++) {
        const program_label *label = &whole->labels[around->cuts[i].label];
        if (counted->cuts >> i & 1)
            flops = flops / (double)label->width * (double)label->extent;
        else if (!(counted->idle_cuts >> i & 1))
            flops *= (double)around->cuts[i].parts;
    }
    return flops;
}

brim_status pass_check(program *whole, pass_context *context) {
    whole->flops = 0;
    for (int number = whole->node_count - 1; number >= 0; number--) {
        node *each = &whole->nodes[number];
        TRY(pass_poll(context));
        TRY(pass_blame(whole, each, each->kind->check(whole, each, &each->flops)));
        each->cuts = cuts_touching(whole, each);
        if (each->step != NONE && !each->is_once)
            whole->flops += flops_in_all_slices(whole, each);
    }
    /* Only a network of one node, which is never sliced, can be over the limit here. */
    if (whole->peak_bytes > context->limit)
        return fail(
            BRIM_ERROR_OUT_OF_MEMORY,
            "the memory limit leaves %zu bytes, but D may overlap an operand, and so needs a "
            "temporary of %zu",
            context->limit, whole->peak_bytes);
    return BRIM_OK;
}
