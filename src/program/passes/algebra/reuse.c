/* Going forward, each node first reads through any copies. If an earlier node then computes the
 * same, it becomes a copy of that one's result, which its own readers will see through in turn. */
#include "base/error.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "program/passes/algebra/algebra.h"
#include "tensor/type.h"

typedef struct reuser {
    program *program;
    size_t slot_count; /* a power of two */
    draft own, other;
    uint64_t keys[2][DRAFT_KEY_CAPACITY];
    struct slot {
        uint64_t hash;
        int node; /* plus 1 */
    } slots[];
} reuser;

/* A contraction can take over a copy's factor and conjugate too. */
static bool read_through_copy(reuser *self, int operand) {
    const program *whole = self->program;
    draft *reader = &self->own, *copy = &self->other;
    reference *read = &reader->operands[operand], source;
    if (read->storage == NONE || whole->values[read->storage].kind != VALUE_TEMPORARY)
        return false;
    draft_load(whole, whole->values[read->storage].writer, copy);
    if (!draft_is_copy(copy, &source) || draft_has_addend(copy) ||
        reference_labels(&source) != reference_labels(&copy->operands[NODE_RESULT]))
        return false;
    brim_type from = whole->values[source.storage].type, to = whole->values[read->storage].type;
    bool is_plain = scalar_is_one(copy->node.alpha) && !source.conjugate;
    if (type_is_complex(from) != type_is_complex(to) || type_size(from) > type_size(to) ||
        !(is_plain ||
          (draft_is_product(reader) && operand != NODE_ADDEND && is_modest(copy->node.alpha))))
        return false;
    draft_adopt_labels(copy, read, reader->label_count, reader->extents);
    (void)draft_is_copy(copy, &source);
    brim_scalar factor = read->conjugate ? scalar_conjugate(copy->node.alpha) : copy->node.alpha;
    reader->node.alpha = scalar_times(reader->node.alpha, factor);
    source.conjugate ^= read->conjugate;
    *read = source;
    return true;
}

static bool commutes(const draft *self) {
    return draft_is_product(self) ||
           (self->node.operation_count == 3 && self->node.operand_count == NODE_FIRST_INPUT + 2 &&
            self->operations[2].code == OPERATION_MULTIPLY);
}

static void swap_inputs(draft *self) {
    reference *inputs = &self->operands[NODE_FIRST_INPUT], first = inputs[0];
    inputs[0] = inputs[1];
    inputs[1] = first;
    if (self->node.operation_count > 0) {
        bool is_complex = self->operations[0].is_complex;
        self->operations[0].is_complex = self->operations[1].is_complex;
        self->operations[1].is_complex = is_complex;
    }
    draft_renumber(self);
}

/* Finds the slot of an equal node, which it leaves in `other`, or else the empty one for this. */
static struct slot *find_slot(reuser *self) {
    size_t bytes = draft_write_key(&self->own, self->keys[0]) * sizeof(uint64_t);
    uint64_t hash = hash_bytes(0, self->keys[0], bytes);
    for (size_t at = hash;; at++) {
        struct slot *each = &self->slots[at & (self->slot_count - 1)];
        if (!each->node) {
            each->hash = hash;
            return each;
        }
        if (each->hash != hash)
            continue;
        draft_load(self->program, each->node - 1, &self->other);
        if (draft_write_key(&self->other, self->keys[1]) * sizeof(uint64_t) == bytes &&
            memcmp(self->keys[0], self->keys[1], bytes) == 0)
            return each;
    }
}

static void become_copy(reuser *self) {
    draft *own = &self->own;
    int label_count = own->label_count;
    draft_start(own, own->node.compute, own->node.step);
    (void)draft_input(own, self->program, &self->other.operands[NODE_RESULT]);
    own->label_count = label_count;
    draft_renumber(own);
    own->node.alpha = (brim_scalar){1, 0};
}

static brim_status visit(reuser *self, int number) {
    draft *own = &self->own;
    draft_load(self->program, number, own);
    for (int operand = NODE_ADDEND; operand < own->node.operand_count; operand++)
        while (read_through_copy(self, operand))
            continue;
    draft_renumber(own);
    if (value_is_output(self->program, own->operands[NODE_RESULT].storage) ||
        draft_writes_diagonal(own))
        return draft_store(self->program, number, own);
    struct slot *found = find_slot(self);
    if (!found->node && commutes(own)) {
        swap_inputs(own);
        found = find_slot(self);
    }
    if (found->node)
        become_copy(self);
    else
        found->node = number + 1;
    return draft_store(self->program, number, own);
}

brim_status pass_reuse(program *whole, pass_context *context) {
    size_t slot_count = (size_t)2 << ceil_log2(whole->node_count + 1);
    reuser *self = host_calloc(1, sizeof *self + slot_count * sizeof *self->slots);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->program = whole;
    self->slot_count = slot_count;
    brim_status status = BRIM_OK;
    for (int number = 0; number < whole->node_count && status == BRIM_OK; number++)
        if ((status = pass_poll(context)) == BRIM_OK)
            status = visit(self, number);
    free(self);
    return status;
}
