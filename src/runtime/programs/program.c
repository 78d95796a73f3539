/* Making, querying and destroying programs. */
#include "runtime/programs/program.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "einsum/order.h"
#include "language/infer.h"
#include "runtime/context.h"
#include "tensor/layout.h"

#include <string.h>

static void definition_release(definition *self) {
    for (definition *forward; self && --self->references == 0; self = forward) {
        forward = self->forward;
        interface_release(&self->interface);
        for (int input = 0; self->constants && input < self->syntax.input_count; input++) {
            const brim_layout *layout = &self->constants[input].layout;
            if (layout_blocks(layout))
                brim_blocks_destroy((brim_blocks *)layout_blocks(layout));
            else
                free((void *)layout->extents);
        }
        free(self->constants);
        free((void *)self->options.strategy);
        syntax_release(&self->syntax);
        /* This can fail only as a device does, and its context is gone by then. */
        if (self->devices)
            (void)device_set_release(self->devices);
        free(self);
    }
}

brim_status brim_program_destroy(brim_program *self) {
    if (!self)
        return BRIM_OK;
    brim_status status = program_plans_destroy(self);
    definition_release(self->definition);
    free(self);
    return status;
}

/* Destroy it after a failure too. */
static brim_status start(brim_program **place, brim_program **made) {
    *made = NULL;
    if (!place)
        return fail(BRIM_ERROR_ARGUMENT, "the place for the new program is null");
    if (!(*made = host_calloc(1, sizeof **made)) ||
        !((*made)->definition = host_calloc(1, sizeof(definition))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    (*made)->definition->references = 1;
    return BRIM_OK;
}

static brim_status finish(brim_status status, brim_program *made, brim_program **place) {
    if (status == BRIM_OK)
        *place = made;
    else
        CLEAN_UP(status, brim_program_destroy(made));
    return status;
}

static brim_status read_plan_options(definition *self, const brim_plan_options *given) {
    brim_plan_options read;
    device_set *devices;
    TRY(options_read(&read, sizeof read, given, "brim_plan_options"));
    if (read.order)
        return fail(BRIM_ERROR_ARGUMENT, "a program takes no order; write its steps as statements");
    if (read.cut_count)
        return fail(BRIM_ERROR_ARGUMENT, "a program takes no cuts; give it a memory limit");
    if (read.progress)
        return fail(BRIM_ERROR_ARGUMENT,
                    "a program is planned in a run, which takes the progress callback");
    if ((unsigned)read.precision > BRIM_PRECISION_SPLIT ||
        (unsigned)read.tuning > BRIM_TUNING_MEASURE)
        return fail(BRIM_ERROR_ARGUMENT,
                    "the precision is %d and the tuning %d; one is not of its enum",
                    (int)read.precision, (int)read.tuning);
    TRY(order_check_options(2, &read));
    TRY(context_for_plan(&read, &devices));
    if (read.strategy && !(read.strategy = host_strdup(read.strategy)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->options = read;
    device_set_retain(self->devices = devices);
    return BRIM_OK;
}

static brim_status add_constant(definition *self, const brim_named_tensor *given) {
    if (!given->name)
        return fail(BRIM_ERROR_ARGUMENT, "the name of a constant is null");
    int input = interface_find_input(&self->interface, given->name, 0);
    if (input == NONE)
        return BRIM_OK;
    const brim_layout *layout = &given->tensor.layout;
    if (self->constants[input].layout.type)
        return fail(BRIM_ERROR_ARGUMENT, "the constant %s is given twice", given->name);
    TRY(check_input_layout(&self->interface, input, layout));
    if (layout_blocks(layout)) {
        blocks_retain(layout_blocks(layout));
        self->constants[input] = given->tensor;
        return BRIM_OK;
    }
    int64_t *numbers = host_calloc(2 * (size_t)layout->rank, sizeof *numbers);
    if (!numbers)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int mode = 0; mode < layout->rank; mode++)
        numbers[mode] = layout->extents[mode];
    layout_strides(layout, numbers + layout->rank);
    self->constants[input] = (brim_tensor){
        {layout->type, layout->rank, numbers, numbers + layout->rank}, given->tensor.data};
    return BRIM_OK;
}

static brim_status define(definition *self, const char *program_text,
                          const brim_program_options *given) {
    brim_program_options options;
    self->root = self;
    TRY(options_read(&options, sizeof options, given, "brim_program_options"));
    TRY(read_plan_options(self, options.plan));
    TRY(syntax_parse(program_text, &self->syntax));
    TRY(interface_of_text(&self->syntax, options.output_count, options.outputs, &self->interface));
    if (!(self->constants = host_calloc(self->syntax.input_count, sizeof *self->constants)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (options.constant_count && !options.constants)
        return fail(BRIM_ERROR_ARGUMENT, "the array of constants is null");
    for (size_t i = 0; i < options.constant_count; i++)
        TRY(add_constant(self, &options.constants[i]));
    return BRIM_OK;
}

brim_status brim_program_create(const char *program_text, const brim_program_options *options,
                                brim_program **place) {
    brim_program *made;
    brim_status status = start(place, &made);
    return finish(status == BRIM_OK ? define(made->definition, program_text, options) : status,
                  made, place);
}

brim_status brim_program_reverse(const brim_program *forward, int input_count,
                                 const char *const *inputs, int output_count,
                                 const char *const *outputs, brim_program **place) {
    if (!forward)
        return fail(BRIM_ERROR_ARGUMENT, "the program is null");
    brim_program *made;
    brim_status status = start(place, &made);
    if (status == BRIM_OK) {
        definition *own = made->definition;
        own->forward = forward->definition;
        own->forward->references++;
        own->root = own->forward->root;
        status = interface_reverse(&own->forward->interface, input_count, inputs, output_count,
                                   outputs, &own->interface);
    }
    return finish(status, made, place);
}

int brim_program_input_count(const brim_program *self) {
    return self ? self->definition->interface.input_count : 0;
}

int brim_program_output_count(const brim_program *self) {
    return self ? self->definition->interface.output_count : 0;
}

static brim_status query(const brim_program *self, bool of_input, int number,
                         brim_program_tensor *out) {
    if (!self)
        return fail(BRIM_ERROR_ARGUMENT, "the program is null");
    const interface *ports = &self->definition->interface;
    int count = of_input ? ports->input_count : ports->output_count;
    if (number < 0 || number >= count)
        return fail(BRIM_ERROR_ARGUMENT, "the program has %d %ss, and so none numbered %d", count,
                    of_input ? "input" : "output", number);
    const port *own = &(of_input ? ports->inputs : ports->outputs)[number];
    brim_program_tensor found = {.name = own->name,
                                 .labels = own->labels,
                                 .rank = own->rank,
                                 .is_constant =
                                     of_input && definition_constant(self->definition, number),
                                 .is_needed = !of_input || own->is_needed,
                                 .extent_classes = own->extent_classes};
    return options_write(out, &found, sizeof found, "brim_program_tensor");
}

brim_status brim_program_query_input(const brim_program *self, int number,
                                     brim_program_tensor *input) {
    return query(self, true, number, input);
}

brim_status brim_program_query_output(const brim_program *self, int number,
                                      brim_program_tensor *output) {
    return query(self, false, number, output);
}
