/* A temporary becomes an *alias* of another storage, and its views then name that one. After this
 * pass a storage may have several writers, but it is still read only after the last. */
#include "base/error.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "program/nodes/products.h"
#include "program/passes/memory/memory.h"

typedef struct aliases {
    program *program;
    int *targets; /* of each storage, plus 1; or 0 */
    int *places;  /* of each mode of an alias, among its target's */
} aliases;

/* A contraction computes whichever blocks its result has. Any other writer, and any other reader,
 * needs them to stay as they are. `is_in_order` says that the modes keep their places. */
static bool may_take_blocks(const program *whole, int storage, int target, bool is_in_order) {
    const program_value *own = &whole->values[storage];
    const brim_blocks *wanted = whole->values[target].blocks;
    if (!wanted && !own->blocks)
        return true;
    return (own->reads == 1 && whole->nodes[own->writer].kind == &contraction_kind) ||
           (is_in_order && wanted && blocks_are_equal(own->blocks, wanted) && wanted->elements > 0);
}

/* Makes the storage of `read` an alias of that of `written`, if the two views match. */
static bool make_alias(aliases *self, int read, int written) {
    const program *whole = self->program;
    int storage = whole->values[read].storage, rank = whole->values[read].rank;
    int *places = self->places + whole->values[storage].first_mode;
    if (whole->values[storage].kind != VALUE_TEMPORARY || self->targets[storage] ||
        rank != whole->values[written].rank)
        return false;
    bool is_in_order = true;
    for (int place = 0; place < rank; place++) {
        int mode = 0;
        while (mode < rank &&
               value_modes(whole, read)[mode].label != value_modes(whole, written)[place].label)
            mode++;
        if (mode == rank)
            return false;
        places[mode] = place;
        is_in_order &= mode == place;
    }
    if (!may_take_blocks(whole, storage, whole->values[written].storage, is_in_order))
        return false;
    self->targets[storage] = whole->values[written].storage + 1;
    return true;
}

static void follow_alias(aliases *self, int view) {
    program *whole = self->program;
    program_value *own = &whole->values[view];
    int target = self->targets[own->storage] - 1;
    if (target == NONE)
        return;
    int labels[PROBLEM_MAX_MODES] = {0};
    value_mode *modes = value_modes(whole, view);
    for (int mode = 0; mode < own->rank; mode++)
        labels[self->places[whole->values[own->storage].first_mode + mode]] = modes[mode].label;
    for (int mode = 0; mode < own->rank; mode++) {
        modes[mode] = value_modes(whole, target)[mode];
        modes[mode].label = labels[mode];
    }
    own->storage = target;
    own->type = whole->values[target].type;
}

/* A value that is read again, or added to, is better off on the device. It must stay in its own
 * type, as must a sum that may be cut, and a sum of products, which may be added one at a time. */
static bool can_be_output(const program *whole, const pass_context *context, const node *copy) {
    int output = node_storage(whole, copy, NODE_RESULT);
    int storage = node_storage(whole, copy, NODE_FIRST_INPUT);
    const program_value *own = &whole->values[storage];
    if (copy->phase != PHASE_BODY || own->kind != VALUE_TEMPORARY)
        return false;
    bool is_alike = own->type == whole->values[output].type;
    if (is_alike && !context->given[output].is_elsewhere)
        return true;
    const node *writer = &whole->nodes[own->writer];
    bool sums = node_points(whole, writer) > value_elements(whole, storage);
    return own->reads == 1 && writer->operands[NODE_ADDEND] == NONE &&
           (is_alike || !(writer->kind == &products_kind || (sums && context->is_tight)));
}

static void alias_outputs(aliases *self, const pass_context *context) {
    program *whole = self->program;
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        if (value_is_output(whole, node_storage(whole, each, NODE_RESULT)) &&
            can_be_output(whole, context, each) &&
            make_alias(self, each->operands[NODE_FIRST_INPUT], each->operands[NODE_RESULT]))
            node_abandon(whole, number);
    }
}

static void alias_addends(aliases *self) {
    program *whole = self->program;
    for (int number = whole->node_count - 1; number >= 0; number--) {
        node *each = &whole->nodes[number];
        for (int operand = 0; operand < each->operand_count; operand++)
            if (each->operands[operand] != NONE)
                follow_alias(self, each->operands[operand]);
        int addend = each->operands[NODE_ADDEND], result = each->operands[NODE_RESULT];
        if (addend != NONE && !each->conjugate[NODE_ADDEND] &&
            whole->values[whole->values[addend].storage].reads == 1 &&
            whole->values[addend].type == whole->values[result].type &&
            make_alias(self, addend, result))
            each->operands[NODE_ADDEND] = result;
    }
}

/* Appends a node that zeroes all of the tensor whose diagonal `own` writes. */
static brim_status append_zeroing(program *whole, draft *own) {
    reference *all = &own->operands[NODE_RESULT];
    int64_t extents[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < all->rank; mode++) {
        extents[mode] = own->extents[all->labels[mode]];
        all->labels[mode] = mode;
    }
    own->node.operand_count = NODE_FIRST_INPUT;
    if (!draft_number_labels(own, extents))
        return fail(BRIM_ERROR_TOO_LARGE, "a diagonal tensor has over 2^63 elements");
    return draft_store(whole, NONE, own);
}

/* A node that writes a diagonal gets one just before it, which zeroes the whole. The writers of a
 * storage run in the order of their numbers, so `ordered` has room to put them in that. */
static brim_status zero_around_diagonals(program *whole, node *ordered) {
    int count = whole->node_count, place = 0;
    for (int number = 0; number < count; number++) {
        draft own;
        draft_load(whole, number, &own);
        if (draft_writes_diagonal(&own)) {
            TRY(append_zeroing(whole, &own));
            ordered[place++] = whole->nodes[whole->node_count - 1];
        }
        ordered[place++] = whole->nodes[number];
    }
    for (int number = 0; number < place; number++)
        whole->nodes[number] = ordered[number];
    return BRIM_OK;
}

brim_status pass_write_in_place(program *whole, pass_context *context) {
    aliases self = {whole, host_calloc(whole->value_count, sizeof *self.targets),
                    host_calloc(whole->mode_count, sizeof *self.places)};
    node *ordered = host_calloc(2 * (size_t)whole->node_count, sizeof *ordered);
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (self.targets && self.places && ordered) {
        alias_outputs(&self, context);
        alias_addends(&self);
        status = zero_around_diagonals(whole, ordered);
    }
    free(ordered);
    free(self.targets);
    free(self.places);
    return status;
}
