/* NumPy's rules: "..." lines up from the right, and with no "->" the output has "..." and then the
 * labels that occur once, in sorted order. network.c checks the extents. */
#include "einsum/subscripts.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "tensor/layout.h"

static brim_status check_shape(int input_count, int operand, const brim_layout *layout) {
    /* Formatting a name takes longer than the check, so it waits for a failure. */
    if (layout_check_shape(layout, "") == BRIM_OK)
        return BRIM_OK;
    return layout_check_shape(layout, operand_name(input_count, operand).text);
}

/* Finds the rank of "...", and counts the modes of all inputs. */
static brim_status check_ranks(parsed_equation *parsed, const brim_layout *inputs,
                               int *mode_count) {
    *mode_count = 0;
    for (int input = 0; input < parsed->input_count; input++) {
        const term *own = &parsed->terms[input];
        TRY(check_shape(parsed->input_count, input, &inputs[input]));
        int rank = inputs[input].rank, spare = rank - own->symbol_count;
        if (spare < 0 || (spare > 0 && own->ellipsis == NO_ELLIPSIS)) {
            equation_point(parsed, BRIM_ERROR_SHAPE, own->begin,
                           "input %d has rank %d, but its subscripts have %d label%s", input, rank,
                           own->symbol_count, own->symbol_count == 1 ? "" : "s");
            return BRIM_ERROR_SHAPE;
        }
        parsed->ellipsis_rank = (int)max_i64(parsed->ellipsis_rank, spare);
        *mode_count += rank;
        TRY(network_check_mode_count(*mode_count));
    }
    return BRIM_OK;
}

/* Writes the labels of a term whose "..." stands for `spare` modes, and returns their end. */
static int64_t *spell_term(const term *own, int spare, int64_t *next) {
    for (int i = 0; i <= own->symbol_count; i++) {
        for (int label = -spare; label < 0 && i == own->ellipsis; label++)
            *next++ = label;
        if (i < own->symbol_count)
            *next++ = own->symbols[i].code;
    }
    return next;
}

static int compare_labels(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* `next` has room for "..." and for all the inputs' symbols. */
static int64_t *spell_implicit_output(const parsed_equation *parsed, int64_t *next) {
    next = spell_term(&(term){.ellipsis = 0}, parsed->ellipsis_rank, next);
    int64_t *sorted = next, previous = -1;
    for (int i = 0; i < parsed->symbol_count; i++)
        sorted[i] = parsed->symbols[i].code;
    qsort(sorted, parsed->symbol_count, sizeof *sorted, compare_labels);
    for (int i = 0; i < parsed->symbol_count; i++) {
        int64_t code = sorted[i];
        if (code != previous && (i + 1 == parsed->symbol_count || sorted[i + 1] != code))
            *next++ = code;
        previous = code;
    }
    return next;
}

static brim_status spell_operands(subscripts *self, const brim_layout *inputs, unsigned flags) {
    parsed_equation *parsed = &self->equation;
    int count = parsed->input_count, mode_count;
    const term *result = &parsed->terms[count];
    TRY(check_ranks(parsed, inputs, &mode_count));
    if (parsed->has_output && parsed->ellipsis_rank > 0 && result->ellipsis == NO_ELLIPSIS &&
        !(flags & BRIM_EINSUM_SUM_ELLIPSIS)) {
        equation_point(parsed, BRIM_ERROR_SHAPE, result->begin,
                       "the output lacks \"...\", which stands for %d of the inputs' modes",
                       parsed->ellipsis_rank);
        return BRIM_ERROR_SHAPE;
    }
    /* The labels follow the operands, in one block. */
    size_t label_count = (size_t)mode_count + parsed->ellipsis_rank + parsed->symbol_count;
    self->operands =
        host_calloc(1, (count + 1) * sizeof(brim_operand) + label_count * sizeof(int64_t));
    if (!self->operands)
        return BRIM_ERROR_OUT_OF_MEMORY;
    int64_t *next = (int64_t *)(self->operands + count + 1);
    for (int input = 0; input < count; input++) {
        const term *own = &parsed->terms[input];
        self->operands[input] = (brim_operand){.layout = inputs[input], .labels = next};
        next = spell_term(own, inputs[input].rank - own->symbol_count, next);
    }
    const int64_t *end = parsed->has_output ? spell_term(result, parsed->ellipsis_rank, next)
                                            : spell_implicit_output(parsed, next);
    self->operands[count] = (brim_operand){.layout.rank = (int)(end - next), .labels = next};
    return BRIM_OK;
}

static brim_status number_operands(subscripts *self, int given, const brim_layout *inputs,
                                   const brim_layout *output, unsigned flags) {
    int count = self->equation.input_count;
    if (given != count)
        return fail(BRIM_ERROR_ARGUMENT, "the equation has %d input%s, but %d %s given", count,
                    count == 1 ? "" : "s", given, given == 1 ? "was" : "were");
    if (!inputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of inputs is null");
    TRY(spell_operands(self, inputs, flags));
    brim_operand *result = &self->operands[count];
    labelled_operands labelled = {.input_count = count,
                                  .inputs = self->operands,
                                  .output = result,
                                  .equation = &self->equation,
                                  .are_shapes = !output || output->rank != result->layout.rank};
    if (output)
        TRY(check_shape(count, count, output));
    if (!labelled.are_shapes)
        result->layout = *output;
    /* A fault in the equation comes before one in the output's rank, which it may have caused. */
    TRY(network_create(&labelled, &self->network));
    if (output && labelled.are_shapes) {
        network_release(&self->network);
        return fail(BRIM_ERROR_SHAPE, "the output has rank %d, but the equation gives rank %d",
                    output->rank, result->layout.rank);
    }
    return BRIM_OK;
}

brim_status subscripts_read(const char *written, int input_count, const brim_layout *inputs,
                            const brim_layout *output, unsigned flags, subscripts *out) {
    TRY(network_check_input_count(input_count));
    TRY(equation_parse(written, &out->equation));
    out->operands = NULL;
    brim_status status = number_operands(out, input_count, inputs, output, flags);
    if (status != BRIM_OK) {
        free(out->operands);
        equation_release(&out->equation);
    }
    return status;
}

void subscripts_release(subscripts *self) {
    network_release(&self->network);
    free(self->operands);
    equation_release(&self->equation);
}
