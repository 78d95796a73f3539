/* Turns instructions into steps: it fuses products into sums, hoists what is the same in each
 * strip, and shares strips of scratch memory among values that are not live together. */
#include "base/memory.h"
#include "elementwise/cpu/solution.h"

enum { WIDE = 1 << COLUMNS };

typedef struct value_state {
    unsigned axes; /* along which it varies */
    int uses;      /* that are still to come; 0 if it was fused */
    place place;
} value_state;

typedef struct builder {
    cpu_pass *pass;
    lowered *code;
    value_state *values;
    int free_count;
    place *free_places;
} builder;

static void place_leaf(builder *self, int number) {
    const instruction *own = &self->code->instructions[number];
    cpu_pass *pass = self->pass;
    place *found = &self->values[number].place;
    if (own->code == OP_LOAD) {
        *found = pass->operands[own->operand].places[own->part];
        return;
    }
    *found = (place){.base = BASE_NUMBERS, .offset = (int64_t)number * pass->real_bytes};
    if (pass->real_bytes == sizeof(double))
        ((double *)pass->numbers)[number] = own->number;
    else
        ((float *)pass->numbers)[number] = (float)own->number;
}

static void find_axes_and_uses(builder *self) {
    for (int i = 0; i < self->code->count; i++) {
        instruction *own = &self->code->instructions[i];
        value_state *values = self->values;
        if (opcode_arity(own->code) == 0) {
            place_leaf(self, i);
            values[i].axes = place_axes(&values[i].place);
        }
        for (int j = 0; j < opcode_arity(own->code); j++) {
            values[i].axes |= values[own->arguments[j]].axes;
            values[own->arguments[j]].uses++;
        }
        int first = own->arguments[0];
        if (own->code == OP_MULTIPLY && !(values[first].axes & WIDE)) {
            own->arguments[0] = own->arguments[1];
            own->arguments[1] = first;
        }
    }
    for (int part = 0; part < self->pass->value_parts; part++)
        self->values[self->code->value[part]].uses++;
}

static void fuse_product(builder *self, int number) {
    instruction *own = &self->code->instructions[number];
    for (int side = 1; side >= 0 && (own->code == OP_ADD || own->code == OP_SUBTRACT); side--) {
        const instruction *product = &self->code->instructions[own->arguments[side]];
        value_state *state = &self->values[own->arguments[side]];
        if (product->code != OP_MULTIPLY || state->uses > 1 || !(state->axes & WIDE))
            continue;
        state->uses = 0;
        opcode difference = side ? OP_SUBTRACT_PRODUCT : OP_MULTIPLY_SUBTRACT;
        *own = (instruction){
            .code = own->code == OP_ADD ? OP_MULTIPLY_ADD : difference,
            .arguments = {product->arguments[0], product->arguments[1], own->arguments[!side]}};
    }
}

static bool is_same_in_each_strip(unsigned axes) {
    return (axes & ~(unsigned)WIDE) == 0;
}

/* A strip goes only to a value of the same axes, so hoisted values last for the whole tile. */
static place take_strip(builder *self, unsigned axes) {
    for (int i = self->free_count - 1; i >= 0; i--) {
        place found = self->free_places[i];
        if (place_axes(&found) != axes)
            continue;
        self->free_places[i] = self->free_places[--self->free_count];
        return found;
    }
    return cpu_pass_reserve(self->pass, axes, self->pass->real_bytes, true);
}

/* A step may write over an argument that has its own axes. */
static void add_step(builder *self, int number) {
    const instruction *own = &self->code->instructions[number];
    value_state *result = &self->values[number];
    step *made = &self->pass->steps[self->pass->step_count++];
    made->code = own->code;
    for (int i = 0; i < opcode_arity(own->code); i++) {
        value_state *argument = &self->values[own->arguments[i]];
        made->arguments[i] = argument->place;
        if (--argument->uses == 0 && argument->place.is_strip)
            self->free_places[self->free_count++] = argument->place;
    }
    made->result = result->place = take_strip(self, result->axes);
}

static void add_steps(builder *self, bool of_tile) {
    for (int i = 0; i < self->code->count; i++)
        if (opcode_arity(self->code->instructions[i].code) > 0 && self->values[i].uses > 0 &&
            is_same_in_each_strip(self->values[i].axes) == of_tile)
            add_step(self, i);
}

/* The sums and the epilogue take a value that varies along the columns. */
static place widened_value(builder *self, int part) {
    const value_state *own = &self->values[self->code->value[part]];
    if (own->axes & WIDE)
        return own->place;
    place wide = cpu_pass_reserve(self->pass, own->axes | WIDE, self->pass->real_bytes, true);
    self->pass->steps[self->pass->step_count++] = (step){OP_COPY, wide, {own->place}};
    return wide;
}

static void build(builder *self) {
    cpu_pass *pass = self->pass;
    find_axes_and_uses(self);
    for (int i = 0; i < self->code->count; i++)
        fuse_product(self, i);
    add_steps(self, true);
    pass->tile_steps = pass->step_count;
    add_steps(self, false);
    for (int part = 0; part < pass->value_parts; part++)
        pass->value[part] = widened_value(self, part);
    unsigned axes = place_axes(&pass->operands[ELEMENTWISE_RESULT].places[0]);
    pass->spare = cpu_pass_reserve(pass, axes, pass->real_bytes, true);
}

brim_status cpu_pass_make_steps(cpu_pass *self, lowered *code) {
    size_t count = (size_t)code->count;
    builder work = {.pass = self,
                    .code = code,
                    .values = host_calloc(count, sizeof(value_state)),
                    .free_places = host_calloc(count, sizeof(place))};
    self->numbers = host_calloc(count, sizeof(double));
    self->steps = host_calloc(count + 2, sizeof(step));
    self->base.host_bytes += count * (sizeof(double) + sizeof(step));
    bool has_memory = work.values && work.free_places && self->numbers && self->steps;
    if (has_memory)
        build(&work);
    free(work.values);
    free(work.free_places);
    return has_memory ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}
