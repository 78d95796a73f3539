/* Gives an equation its meaning, by NumPy's rules: "..." lines up from the right, an extent of 1
 * broadcasts, and with no "->" the output has the labels that occur once, in sorted order. */
#include "einsum/binding.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "einsum/equation.h"
#include "einsum/graph.h"
#include "tensor/layout.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct label_use {
    int count;          /* among the inputs */
    int offset;         /* of one of its symbols in the text */
    int source;         /* the input that gave it its extent */
    int last_input;     /* the last that had it, */
    int64_t own_extent; /* and its extent there */
    bool in_output;
} label_use;

typedef struct binder {
    equation equation;
    const brim_layout *inputs;
    int ellipsis_rank; /* the most modes that any input's "..." stands for */
    int32_t *codes;    /* the inputs' distinct symbols, sorted */
    int code_count;
    label_use *uses;
    binding *made;
} binder;

static short_name operand_name(const binder *self, int operand) {
    return graph_operand_name(self->equation.input_count, operand);
}

static short_name label_name(const binder *self, int64_t label) {
    short_name name;
    int offset = self->uses[label].offset;
    if (label < self->ellipsis_rank)
        snprintf(name.text, sizeof name.text, "mode %" PRId64 " of \"...\"", label);
    else
        snprintf(name.text, sizeof name.text, "label '%.*s'",
                 equation_character_size(&self->equation, offset), self->equation.text + offset);
    return name;
}

static brim_status check_layout(const binder *self, int operand, const brim_layout *layout) {
    /* Formatting a name takes longer than the check, so it waits for a failure. */
    if (layout_check_shape(layout, "") == BRIM_OK)
        return BRIM_OK;
    return layout_check_shape(layout, operand_name(self, operand).text);
}

/* Finds the rank of "..." and counts the modes of all inputs. */
static brim_status check_ranks(binder *self, int *mode_count) {
    *mode_count = 0;
    for (int input = 0; input < self->equation.input_count; input++) {
        const term *subscripts = &self->equation.terms[input];
        TRY(check_layout(self, input, &self->inputs[input]));
        int rank = self->inputs[input].rank, spare = rank - subscripts->symbol_count;
        if (spare < 0 || (spare > 0 && subscripts->ellipsis == NO_ELLIPSIS)) {
            equation_point(&self->equation, subscripts->begin,
                           "input %d has rank %d, but its subscripts have %d label%s", input, rank,
                           subscripts->symbol_count, subscripts->symbol_count == 1 ? "" : "s");
            return BRIM_ERROR_SHAPE;
        }
        self->ellipsis_rank = (int)max_i64(self->ellipsis_rank, spare);
        *mode_count += rank;
        TRY(graph_check_mode_count(*mode_count));
    }
    return BRIM_OK;
}

static int compare_codes(const void *left, const void *right) {
    return *(const int32_t *)left - *(const int32_t *)right;
}

static brim_status collect_codes(binder *self) {
    const equation *parsed = &self->equation;
    int count = parsed->symbol_count - parsed->terms[parsed->input_count].symbol_count;
    self->codes = host_calloc(count, sizeof *self->codes);
    if (!self->codes)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        self->codes[i] = parsed->symbols[i].code;
    qsort(self->codes, count, sizeof *self->codes, compare_codes);
    for (int i = 0; i < count; i++)
        if (i == 0 || self->codes[i] != self->codes[self->code_count - 1])
            self->codes[self->code_count++] = self->codes[i];
    return BRIM_OK;
}

static brim_status allocate_binding(binder *self, int mode_count) {
    binding *out = self->made;
    out->label_count = self->ellipsis_rank + self->code_count;
    int most_output_modes = out->label_count + self->equation.terms[out->input_count].symbol_count;
    /* The lists of labels share one block with the extents. */
    out->extents = host_calloc(out->label_count + mode_count + most_output_modes, sizeof(int64_t));
    out->labels = host_calloc(out->input_count + 1, sizeof *out->labels);
    self->uses = host_calloc(out->label_count, sizeof *self->uses);
    if (!out->extents || !out->labels || !self->uses)
        return BRIM_ERROR_OUT_OF_MEMORY;
    out->labels[0] = out->extents + out->label_count;
    for (int input = 0; input < out->input_count; input++)
        out->labels[input + 1] = out->labels[input] + self->inputs[input].rank;
    return BRIM_OK;
}

/* Writes the labels of an operand whose "..." stands for `spare` modes. */
static brim_status number_term(binder *self, int operand, int spare) {
    const term *subscripts = &self->equation.terms[operand];
    int64_t *next = self->made->labels[operand];
    for (int i = 0; i <= subscripts->symbol_count; i++) {
        if (i == subscripts->ellipsis)
            for (int label = self->ellipsis_rank - spare; label < self->ellipsis_rank; label++)
                *next++ = label;
        if (i == subscripts->symbol_count)
            break;
        symbol at = subscripts->symbols[i];
        const int32_t *found =
            bsearch(&at.code, self->codes, self->code_count, sizeof at.code, compare_codes);
        if (!found) {
            equation_point(&self->equation, at.offset, "the output's label '%.*s' is in no input",
                           equation_character_size(&self->equation, at.offset),
                           self->equation.text + at.offset);
            return BRIM_ERROR_SHAPE;
        }
        *next = self->ellipsis_rank + (found - self->codes);
        self->uses[*next++].offset = at.offset;
    }
    return BRIM_OK;
}

static brim_status bind_extent(binder *self, int input, int64_t label, int64_t extent) {
    label_use *use = &self->uses[label];
    int64_t *known = &self->made->extents[label];
    if (use->count > 0 && use->last_input == input && use->own_extent != extent)
        return fail(BRIM_ERROR_SHAPE,
                    "%s is repeated in input %d with extents %" PRId64 " and %" PRId64,
                    label_name(self, label).text, input, use->own_extent, extent);
    if (use->count == 0 || *known == 1) {
        *known = extent;
        use->source = input;
    } else if (extent != *known && extent != 1) {
        return fail(BRIM_ERROR_SHAPE,
                    "%s has extent %" PRId64 " in input %d but %" PRId64 " in input %d",
                    label_name(self, label).text, *known, use->source, extent, input);
    }
    use->count++;
    use->last_input = input;
    use->own_extent = extent;
    return BRIM_OK;
}

static brim_status bind_inputs(binder *self) {
    binding *out = self->made;
    for (int input = 0; input < out->input_count; input++) {
        const brim_layout *layout = &self->inputs[input];
        TRY(number_term(self, input, layout->rank - self->equation.terms[input].symbol_count));
        for (int mode = 0; mode < layout->rank; mode++)
            TRY(bind_extent(self, input, out->labels[input][mode], layout->extents[mode]));
    }
    for (int input = 0; input < out->input_count; input++)
        for (int mode = 0; mode < self->inputs[input].rank; mode++)
            if (self->inputs[input].extents[mode] != out->extents[out->labels[input][mode]])
                out->labels[input][mode] = BROADCAST_LABEL;
    return BRIM_OK;
}

static void bind_implicit_output(binder *self) {
    binding *out = self->made;
    for (int label = 0; label < out->label_count; label++)
        if (label < self->ellipsis_rank || self->uses[label].count == 1)
            out->labels[out->input_count][out->output_rank++] = label;
}

static brim_status bind_explicit_output(binder *self) {
    binding *out = self->made;
    const term *subscripts = &self->equation.terms[out->input_count];
    if (self->ellipsis_rank > 0 && subscripts->ellipsis == NO_ELLIPSIS) {
        equation_point(&self->equation, subscripts->begin,
                       "the output lacks \"...\", which stands for %d of the inputs' modes",
                       self->ellipsis_rank);
        return BRIM_ERROR_SHAPE;
    }
    TRY(number_term(self, out->input_count, self->ellipsis_rank));
    out->output_rank = self->ellipsis_rank + subscripts->symbol_count;
    for (int mode = 0; mode < out->output_rank; mode++) {
        int64_t label = out->labels[out->input_count][mode];
        if (self->uses[label].in_output) {
            equation_point(&self->equation, self->uses[label].offset, "the output repeats %s",
                           label_name(self, label).text);
            return BRIM_ERROR_ARGUMENT;
        }
        self->uses[label].in_output = true;
    }
    return BRIM_OK;
}

static brim_status check_output(const binder *self, const brim_layout *output) {
    const binding *bound = self->made;
    TRY(check_layout(self, bound->input_count, output));
    if (output->rank != bound->output_rank)
        return fail(BRIM_ERROR_SHAPE, "the output has rank %d, but the equation gives rank %d",
                    output->rank, bound->output_rank);
    for (int mode = 0; mode < output->rank; mode++) {
        int64_t label = bound->labels[bound->input_count][mode];
        if (output->extents[mode] != bound->extents[label])
            return fail(BRIM_ERROR_SHAPE,
                        "%s has extent %" PRId64 " in input %d but %" PRId64 " in the output",
                        label_name(self, label).text, bound->extents[label],
                        self->uses[label].source, output->extents[mode]);
    }
    return BRIM_OK;
}

static brim_status bind_operands(binder *self, const brim_layout *output) {
    int given = self->made->input_count, wanted = self->equation.input_count, mode_count;
    if (given != wanted)
        return fail(BRIM_ERROR_ARGUMENT, "the equation has %d input%s, but %d %s given", wanted,
                    wanted == 1 ? "" : "s", given, given == 1 ? "was" : "were");
    if (!self->inputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
    TRY(check_ranks(self, &mode_count));
    TRY(collect_codes(self));
    TRY(allocate_binding(self, mode_count));
    TRY(bind_inputs(self));
    if (self->equation.has_output)
        TRY(bind_explicit_output(self));
    else
        bind_implicit_output(self);
    return output ? check_output(self, output) : BRIM_OK;
}

brim_status binding_create(const char *text, int input_count, const brim_layout *inputs,
                           const brim_layout *output, binding *out) {
    *out = (binding){.input_count = input_count};
    binder self = {.inputs = inputs, .made = out};
    TRY(graph_check_input_count(input_count));
    TRY(equation_parse(text, &self.equation));
    brim_status status = bind_operands(&self, output);
    equation_release(&self.equation);
    free(self.codes);
    free(self.uses);
    if (status != BRIM_OK)
        binding_release(out);
    return status;
}

void binding_release(binding *self) {
    free(self->labels);
    free(self->extents);
}
