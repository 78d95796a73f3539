#include "language/interface.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "program/kept.h"

#include <stdio.h>

enum { NAMES_LISTED = 12, MOST_REVERSALS = 16 };

static brim_status fill_port(const syntax *whole, const char *name, origin model, port *out) {
    const factor *tensor =
        model.is_input ? &whole->inputs[model.number] : &whole->statements[model.number].target;
    *out = (port){host_strdup(name),
                  model,
                  (const char **)host_calloc(tensor->rank, sizeof *out->labels + sizeof(int)),
                  NULL,
                  tensor->rank,
                  NONE,
                  false};
    if (!out->name || !out->labels)
        return BRIM_ERROR_OUT_OF_MEMORY;
    out->extent_classes = (int *)(out->labels + tensor->rank);
    for (int mode = 0; mode < tensor->rank; mode++) {
        out->labels[mode] = syntax_word(whole, factor_labels(whole, tensor)[mode].word);
        out->extent_classes[mode] = factor_labels(whole, tensor)[mode].same_extent;
    }
    return BRIM_OK;
}

static brim_status start(const syntax *whole, size_t input_count, size_t output_count,
                         interface *out) {
    size_t count = input_count + output_count;
    *out = (interface){.syntax = whole,
                       .inputs = host_calloc(count, sizeof *out->inputs),
                       .names = (const char **)host_calloc(count, sizeof *out->names)};
    if (!out->inputs || !out->names)
        return BRIM_ERROR_OUT_OF_MEMORY;
    out->input_count = (int)input_count;
    out->output_count = (int)output_count;
    out->outputs = out->inputs + input_count;
    out->listing = (program_listing){out->names, out->names + input_count, whole->statement_count,
                                     whole->lines, kept_now()};
    return BRIM_OK;
}

static void list_names(interface *self) {
    for (int i = 0; i < self->input_count + self->output_count; i++)
        self->names[i] = self->inputs[i].name;
}

static void mark_needed(interface *self, bool *is_needed, origin read) {
    *(read.is_input ? &self->inputs[read.number].is_needed : &is_needed[read.number]) = true;
}

static void find_needed_inputs(interface *self, bool *is_needed) {
    const syntax *whole = self->syntax;
    for (int number = whole->statement_count - 1; number >= 0; number--) {
        const statement *own = &whole->statements[number];
        if (is_needed[number] && own->sign)
            mark_needed(self, is_needed, own->target.origin);
        for (int at = own->first_factor; is_needed[number] && at < own->end_factor; at++)
            if (whole->factors[at].kind == FACTOR_TENSOR)
                mark_needed(self, is_needed, whole->factors[at].origin);
    }
}

static brim_status refuse_unassigned(const syntax *whole, const char *name) {
    if (!name)
        return fail(BRIM_ERROR_ARGUMENT, "the name of an output is null");
    int known = syntax_find_word(whole, name, strlen(name));
    return fail(BRIM_ERROR_ARGUMENT, "the output \"%.*s\" is %s",
                utf8_prefix_length(name, BRIM_PROGRAM_MAX_NAME), name,
                known != NONE && whole->words[known].input != NONE ? "only read, and never assigned"
                                                                   : "assigned by no statement");
}

static brim_status fill_outputs(interface *self, const char *const *names, bool *is_output) {
    const syntax *whole = self->syntax;
    for (int i = 0; i < self->output_count; i++) {
        int known = names[i] ? syntax_find_word(whole, names[i], strlen(names[i])) : NONE;
        int last = known == NONE ? NONE : whole->words[known].last_statement;
        if (last == NONE)
            return refuse_unassigned(whole, names[i]);
        if (is_output[last])
            return fail(BRIM_ERROR_ARGUMENT, "the output %s is named twice", names[i]);
        is_output[last] = true;
        TRY(fill_port(whole, names[i], (origin){false, last}, &self->outputs[i]));
    }
    list_names(self);
    find_needed_inputs(self, is_output);
    return BRIM_OK;
}

brim_status interface_of_text(const syntax *whole, size_t output_count, const char *const *outputs,
                              interface *out) {
    const char *last =
        syntax_word(whole, whole->statements[whole->statement_count - 1].target.name);
    *out = (interface){0};
    if (output_count && !outputs)
        return fail(BRIM_ERROR_ARGUMENT, "the array of the outputs' names is null");
    if (output_count > BRIM_PROGRAM_MAX_FACTORS)
        return fail(BRIM_ERROR_TOO_LARGE, "%zu outputs are more than a program can assign",
                    output_count);
    TRY(start(whole, whole->input_count, output_count ? output_count : 1, out));
    for (int i = 0; i < whole->input_count; i++)
        TRY(fill_port(whole, syntax_word(whole, whole->inputs[i].name), (origin){true, i},
                      &out->inputs[i]));
    bool *is_output = host_calloc(whole->statement_count, sizeof *is_output);
    brim_status status = is_output ? fill_outputs(out, output_count ? outputs : &last, is_output)
                                   : BRIM_ERROR_OUT_OF_MEMORY;
    free(is_output);
    return status;
}

/* The order is in the name, since one tensor can have a gradient in each pass. */
static brim_status fill_gradient(const interface *self, const port *of, int number, port *ports,
                                 int at) {
    for (int earlier = 0; earlier < at; earlier++)
        if (ports[earlier].gradient_of == number)
            return fail(BRIM_ERROR_ARGUMENT, "the gradient of %s is asked for twice", of->name);
    char name[BRIM_PROGRAM_MAX_NAME + MOST_REVERSALS * sizeof "grad99()"];
    snprintf(name, sizeof name, "grad%.0d(%s)", self->order > 1 ? self->order : 0, of->name);
    TRY(fill_port(self->syntax, name, of->model, &ports[at]));
    ports[at].gradient_of = number;
    ports[at].is_needed = true;
    return BRIM_OK;
}

brim_status interface_reverse(const interface *forward, int input_count, const char *const *inputs,
                              int output_count, const char *const *outputs, interface *out) {
    *out = (interface){0};
    if (input_count < 1 || output_count < 1 || !inputs || !outputs ||
        input_count > forward->input_count || output_count > forward->output_count)
        return fail(BRIM_ERROR_ARGUMENT,
                    "a reverse pass needs the names of 1 to %d inputs, and of 1 to %d outputs",
                    forward->input_count, forward->output_count);
    if (forward->order == MOST_REVERSALS)
        return fail(BRIM_ERROR_TOO_LARGE, "a program can be reversed at most %d times",
                    MOST_REVERSALS);
    TRY(start(forward->syntax, (size_t)forward->input_count + output_count, input_count, out));
    out->forward = forward;
    out->listing.created_at = forward->listing.created_at;
    out->order = forward->order + 1;
    for (int i = 0; i < forward->input_count; i++) {
        TRY(fill_port(out->syntax, forward->inputs[i].name, forward->inputs[i].model,
                      &out->inputs[i]));
        out->inputs[i].is_needed = forward->inputs[i].is_needed;
    }
    for (int i = 0; i < output_count; i++) {
        int number = interface_find_output(forward, outputs[i], i);
        if (number == NONE)
            return interface_refuse_output(forward, outputs[i]);
        TRY(fill_gradient(out, &forward->outputs[number], number,
                          out->inputs + forward->input_count, i));
    }
    for (int i = 0; i < input_count; i++) {
        int number = interface_find_input(forward, inputs[i], i);
        if (number == NONE)
            return interface_refuse_input(forward, inputs[i]);
        TRY(fill_gradient(out, &forward->inputs[number], number, out->outputs, i));
        out->inputs[number].is_needed = true;
    }
    list_names(out);
    return BRIM_OK;
}

void interface_release(interface *self) {
    for (int i = 0; i < self->input_count + self->output_count; i++) {
        free(self->inputs[i].name);
        free((void *)self->inputs[i].labels);
    }
    free(self->inputs);
    free((void *)self->names);
}

static int find_port(const port *ports, int count, const char *name, int guess) {
    for (int i = 0; name && i < count; i++)
        if (strcmp(ports[(guess + i) % count].name, name) == 0)
            return (guess + i) % count;
    return NONE;
}

int interface_find_input(const interface *self, const char *name, int guess) {
    int known = name ? syntax_find_word(self->syntax, name, strlen(name)) : NONE;
    return known != NONE ? self->syntax->words[known].input
                         : find_port(self->inputs, self->input_count, name, guess);
}

int interface_find_output(const interface *self, const char *name, int guess) {
    return find_port(self->outputs, self->output_count, name, guess);
}

static brim_status refuse_name(const port *ports, int count, const char *role, const char *name) {
    if (!name)
        return fail(BRIM_ERROR_ARGUMENT, "the name of an %s is null", role);
    char known[NAMES_LISTED * 48 + 1] = "none", *end = known;
    for (int i = 0; i < count && i < NAMES_LISTED; i++)
        end += sprintf(end, "%s%.*s", i ? ", " : "", utf8_prefix_length(ports[i].name, 46),
                       ports[i].name);
    return fail(BRIM_ERROR_ARGUMENT, "the program has no %s named \"%.*s\"; it has %s%s", role,
                utf8_prefix_length(name, BRIM_PROGRAM_MAX_NAME), name, known,
                count > NAMES_LISTED ? " and more" : "");
}

brim_status interface_refuse_input(const interface *self, const char *name) {
    return refuse_name(self->inputs, self->input_count, "input", name);
}

brim_status interface_refuse_output(const interface *self, const char *name) {
    return refuse_name(self->outputs, self->output_count, "output", name);
}
