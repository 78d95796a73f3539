/* Says what a network's run would do, from the plans that its steps would choose. */
#include "base/error.h"
#include "base/memory.h"
#include "einsum/network_call.h"

#include <inttypes.h>

static void describe_step(const schedule *self, int number, const variant *chosen, text *out) {
    const schedule_step *current = &self->steps[number];
    text_append(out, "step %d: %d * %d -> %d, %.4g flops, %" PRId64 " elements, ", number,
                current->operands[0], current->operands[1], self->input_count + number,
                current->flops, problem_elements(&current->plan->contraction.problem, OPERAND_D));
    if (variant_tiles(chosen) > 1)
        text_append(out, "%" PRId64 " tiles on %s, ", variant_tiles(chosen),
                    chosen->placement.device->name);
    planned_describe(variant_step(chosen), out);
    text_append(out, "\n");
}

static brim_status describe_steps(const network_call *c, size_t *peak, text *out) {
    const schedule *self = c->schedule;
    int last = self->input_count - 2;
    for (int number = 0; number < schedule_plan_count(self); number++) {
        variant *chosen;
        TRY(network_call_preview(c, number, &chosen));
        size_t held = number <= last ? self->steps[number].live : self->steps[last].bytes;
        if (chosen->placement.device == c->device)
            held += chosen->peak_bytes;
        else if (chosen->peak_bytes > held)
            held = chosen->peak_bytes;
        *peak = held > *peak ? held : *peak;
        if (number <= last)
            describe_step(self, number, chosen, out);
        variant_destroy(chosen);
        if (out->failed)
            return BRIM_ERROR_OUT_OF_MEMORY;
    }
    return BRIM_OK;
}

static brim_status describe_scaling(const network_call *c, size_t *peak, text *out) {
    variant *chosen;
    TRY(network_call_preview(c, schedule_plan_count(c->schedule) - 1, &chosen));
    *peak = chosen->peak_bytes;
    variant_destroy(chosen);
    text_append(out, "steps: none, since alpha is 0\n");
    return out->failed ? BRIM_ERROR_OUT_OF_MEMORY : BRIM_OK;
}

static void describe_whole(const network_call *c, size_t peak, text *out) {
    const slicing *slices = &c->schedule->slicing;
    text_append(out,
                "device: %s\nstrategy: pairwise\nflops: %.6g\npeak memory: %zu bytes\n"
                "slices: %" PRId64 "\n",
                c->device->name, c->reads_inputs ? c->schedule->flops : 0, peak, slices->slices);
    for (int i = 0; i < slices->cut_count; i++)
        text_append(out, "sliced: mode %d of input %d, into %" PRId64 " parts of %" PRId64 "\n",
                    slices->cuts[i].mode, slices->cuts[i].input, slices->cuts[i].parts,
                    slices->cuts[i].width);
}

brim_status schedule_explain(brim_plan *plan, const brim_data *inputs, brim_data output,
                             const brim_run_options *options, char **explanation) {
    schedule *self = (schedule *)plan;
    network_call c;
    TRY(network_call_read(self, inputs, output, options, &c));
    if (!explanation)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the explanation is null");
    size_t limit = plan->memory_limit;
    if (!inputs || run_has_buffers(self->input_count, inputs, output, &c.options))
        TRY(buffers_preview(plan, schedule_operands(self), inputs, output, &c.options, &c.device,
                            &c.holder, &limit));
    TRY(network_call_place(self, limit, &c));
    text steps = {0}, out = {0};
    size_t peak = 0;
    brim_status status =
        c.reads_inputs ? describe_steps(&c, &peak, &steps) : describe_scaling(&c, &peak, &steps);
    if (status == BRIM_OK) {
        describe_whole(&c, peak, &out);
        text_append(&out, "%s", steps.characters);
        status = text_finish(&out, explanation);
    }
    free(steps.characters);
    return status;
}
