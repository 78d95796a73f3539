/* A product with few terms spends most of its time reading and writing its result. Such products of
 * one series become one node if they divide the result's labels between their inputs alike, since
 * they are then one product with their summed labels end to end. */
#include "base/error.h"
#include "program/nodes/products.h"
#include "program/passes/algebra/algebra.h"
#include "program/passes/memory/memory.h"

static const double MOST_TERMS = 512, LEAST_ELEMENTS = 1 << 16, LEAST_LINES = 16;

/* How many terms ahead a product looks for others. */
enum { REACH = 64 };

typedef struct concatenator {
    program *program;
    const pass_context *context;
    draft sum, product;
} concatenator;

/* The labels of the result that one input has. The sum's labels are the places of its modes. */
static uint64_t lines_of(const draft *product, int side) {
    return reference_labels(&product->operands[NODE_FIRST_INPUT + side]) &
           reference_labels(&product->operands[NODE_RESULT]);
}

/* Loads a node into `product`, with its summed labels after the sum's, if it is such a product. */
static bool load_product(concatenator *self, int number, int gap) {
    const program *whole = self->program;
    draft *own = &self->product;
    if (!whole->nodes[number].kind)
        return false;
    draft_load(whole, number, own);
    if (!draft_is_product(own) || own->node.alpha.imag != 0 ||
        own->label_count + gap >= PROBLEM_MAX_MODES)
        return false;
    reference *inputs = &own->operands[NODE_FIRST_INPUT];
    for (int side = 0; side < 2; side++)
        if (inputs[side].conjugate || is_elsewhere(whole, self->context, inputs[side].storage) ||
            draft_elements(own, lines_of(own, side) & ~lines_of(own, !side)) < LEAST_LINES)
            return false;
    if (draft_elements(own, draft_summed_labels(own)) > MOST_TERMS ||
        draft_elements(own, ~draft_summed_labels(own)) < LEAST_ELEMENTS)
        return false;
    draft_number_by_result(own, gap);
    if (lines_of(own, 0) < lines_of(own, 1)) {
        reference first = inputs[0];
        inputs[0] = inputs[1];
        inputs[1] = first;
    }
    return true;
}

/* It is false if the index space would be over 2^62. */
static bool append_product(concatenator *self) {
    draft *sum = &self->sum;
    const draft *own = &self->product;
    double points = draft_elements(sum, UINT64_MAX);
    for (int label = sum->label_count; label < own->label_count; label++)
        points *= (double)(sum->extents[label] = own->extents[label]);
    if (points > 0x1p62)
        return false;
    sum->label_count = own->label_count;
    sum->node.step = own->node.step;
    sum->operands[NODE_RESULT] = own->operands[NODE_RESULT];
    sum->operands[NODE_ADDEND] = own->operands[NODE_ADDEND];
    for (int side = 0; side < 2; side++)
        sum->operands[sum->node.operand_count++] = own->operands[NODE_FIRST_INPUT + side];
    sum->operations[sum->node.operation_count++] =
        (operation){OPERATION_NUMBER, .number = own->node.alpha};
    return true;
}

/* The sum takes the place of its last product. */
static brim_status concatenate_from(concatenator *self, const int *series, int length) {
    program *whole = self->program;
    draft *sum = &self->sum;
    if (!load_product(self, series[0], 0))
        return BRIM_OK;
    draft_start(sum, self->product.node.compute, NONE);
    sum->node.kind = &products_kind;
    (void)append_product(self);
    int last = series[0], rank = sum->operands[NODE_RESULT].rank;
    for (int place = 1;
         place < length && place < REACH && sum->node.operation_count < MOST_PRODUCTS; place++) {
        if (load_product(self, series[place], sum->label_count - rank) &&
            lines_of(&self->product, 0) == lines_of(sum, 0) &&
            lines_of(&self->product, 1) == lines_of(sum, 1) && append_product(self)) {
            whole->nodes[last].kind = NULL;
            last = series[place];
        }
    }
    return last == series[0] ? BRIM_OK : draft_store(whole, last, sum);
}

static brim_status concatenate_series(void *data, const int *series, int length) {
    for (int place = 0; place + 1 < length; place++)
        TRY(concatenate_from(data, series + place, length - place));
    return BRIM_OK;
}

/* All the inputs of a sum are live at once, and no loop can cut its summed labels. So it is made
 * only where memory is ample. */
brim_status pass_concatenate(program *whole, pass_context *context) {
    estimate_live_bytes(whole, context);
    size_t kept = whole->kept_bytes;
    if (!context->on_gpu || context->is_frugal ||
        whole->peak_bytes - kept > (share_beside_kept(whole, context) - kept) / MOST_PRODUCTS)
        return BRIM_OK;
    concatenator self = {.program = whole, .context = context};
    return rewrite_series(whole, context, concatenate_series, &self);
}
