/* Temporaries are dense. Each gets the order of modes that one of its nodes asks for, so that the
 * node has nothing to rearrange. In a network that is its reader, going from the last node to the
 * first. Among statements, and in a large network on a GPU, it is the node with the most work, and
 * those choose first. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "program/nodes/elementwise.h"
#include "program/passes/cost.h"
#include "tensor/layout.h"
#include "tensor/type.h"

#include <string.h>

/* A side of a matrix that is long enough for the tiles of a GEMM. */
static const double LEAST_SIDE = 16;

static bool goes_by_work(const program *whole, const pass_context *context) {
    return program_has_statements(whole) || context->on_gpu;
}

static brim_status refuse_size(const program *whole, const node *writer, double elements) {
    if (program_has_statements(whole))
        return pass_blame(
            whole, writer,
            fail(BRIM_ERROR_TOO_LARGE, "a temporary would have %.3g elements", elements));
    return fail(BRIM_ERROR_TOO_LARGE,
                "the result of step %d would have %.3g elements; set a memory limit, or find a "
                "better order",
                writer->step, elements);
}

/* Row-major, which stands until a node asks for better. A mode that is 1 wide has stride 0. */
static brim_status lay_out_densely(program *whole, const node *writer) {
    int number = node_storage(whole, writer, NODE_RESULT);
    program_value *own = &whole->values[number];
    if (value_bytes(whole, number) > (double)LAYOUT_MAX_SPAN)
        return refuse_size(whole, writer, value_elements(whole, number));
    int64_t stride = 1;
    for (value_mode *first = value_modes(whole, number), *mode = first + own->rank; mode > first;) {
        int64_t width = whole->labels[(--mode)->label].width;
        if (!own->is_laid_out)
            mode->stride = width > 1 ? stride : 0;
        /* Only the dense form of a block-sparse value can be this large. */
        if (__builtin_mul_overflow(stride, width, &stride))
            return pass_blame(whole, writer,
                              fail(BRIM_ERROR_TOO_LARGE,
                                   "the product of the extents of a result overflows 2^63"));
    }
    own->bytes = (size_t)(own->blocks ? max_i64(own->blocks->elements, 1) : stride) *
                 (size_t)type_size(own->type);
    return BRIM_OK;
}

static void give_views_their_strides(program *whole, const node *user) {
    for (int operand = 0; operand < user->operand_count; operand++) {
        int view = user->operands[operand], storage = node_storage(whole, user, operand);
        for (int i = 0; view != storage && i < whole->values[view].rank; i++)
            value_modes(whole, view)[i].stride = value_modes(whole, storage)[i].stride;
    }
}

/* Whether a product has the label of one of an operand's modes in all three of its tensors. */
static bool is_batch_mode(const program *whole, const node *product, int operand, int mode) {
    int label = value_modes(whole, product->operands[operand])[mode].label;
    return value_has_label(whole, product->operands[NODE_RESULT], label) &&
           value_has_label(whole, product->operands[NODE_FIRST_INPUT], label) &&
           value_has_label(whole, product->operands[NODE_FIRST_INPUT + 1], label);
}

static bool is_matrix_product(const program *whole, const node *own) {
    return node_is_product(own) &&
           node_points(whole, own) >=
               LEAST_SIDE * value_elements(whole, own->operands[NODE_RESULT]);
}

/* A GPU's products write a batch mode slowly if it is innermost, but read a matrix as well either
 * way round. So the first run of labels that are batch modes for neither node goes in front. */
static void spare_the_writer(const program *whole, const node *reader, int operand, int *labels,
                             int count) {
    int read = reader->operands[operand], first = 0, end = 0, moved[PROBLEM_MAX_MODES];
    const node *writer = &whole->nodes[whole->values[whole->values[read].storage].writer];
    double side = 1;
    if (!is_matrix_product(whole, reader) || !is_matrix_product(whole, writer))
        return;
    for (; end < count; end++) {
        int mode = 0;
        while (value_modes(whole, read)[mode].label != labels[end])
            mode++;
        if (!is_batch_mode(whole, writer, NODE_RESULT, mode) &&
            !is_batch_mode(whole, reader, operand, mode))
            side *= (double)whole->labels[labels[end]].width;
        else if (first == end)
            first++;
        else
            break;
    }
    if (side < LEAST_SIDE)
        return;
    memcpy(moved, labels, first * sizeof *labels);
    memmove(labels, labels + first, (end - first) * sizeof *labels);
    memcpy(labels + end - first, moved, first * sizeof *labels);
}

/* The modes that the node does not list, which its slices have 1 wide, go outermost. */
static brim_status lay_out_for_node(program *whole, const pass_context *context, const node *user,
                                    int operand) {
    int storage = node_storage(whole, user, operand), labels[PROBLEM_MAX_MODES], count;
    program_value *own = &whole->values[storage];
    if (own->kind == VALUE_GIVEN || (own->is_laid_out && goes_by_work(whole, context)))
        return BRIM_OK;
    give_views_their_strides(whole, user);
    TRY(pass_blame(whole, user, user->kind->order_modes(whole, user, operand, labels, &count)));
    if (context->on_gpu && operand != NODE_RESULT)
        spare_the_writer(whole, user, operand, labels, count);
    const value_mode *seen = value_modes(whole, user->operands[operand]);
    value_mode *modes = value_modes(whole, storage);
    int64_t stride = 1;
    for (int i = 0; i < own->rank; i++)
        modes[i].stride = 0;
    for (int place = 0; place <= count; place++) {
        for (int i = 0; i < own->rank; i++) {
            int64_t width = whole->labels[modes[i].label].width;
            if (width > 1 && (place < count ? seen[i].label == labels[place] : !modes[i].stride)) {
                modes[i].stride = stride;
                stride *= width;
            }
        }
    }
    own->is_laid_out = true;
    return BRIM_OK;
}

static brim_status lay_out_for_readers(program *whole, pass_context *context) {
    for (int number = whole->node_count - 1; number >= 0; number--) {
        const node *reader = &whole->nodes[number];
        TRY(pass_poll(context));
        for (int input = NODE_FIRST_INPUT; input < reader->operand_count; input++)
            TRY(lay_out_for_node(whole, context, reader, input));
    }
    return BRIM_OK;
}

/* A product that is bound by arithmetic counts for more, since other nodes take any layout nearly
 * as well. The copies around a graph go first: they are quickest between equal layouts. */
static double claim_of(const program *whole, const node *user) {
    double cost = node_cost(whole, user);
    bool is_heavy = user->kind != &elementwise_kind && 2 * node_arithmetic_cost(whole, user) > cost;
    if (whole->is_replayed && user->phase != PHASE_BODY)
        return INFINITY;
    return cost * (double)node_loop(whole, user)->slices * (is_heavy ? 4 : 1) *
           (user->is_once ? 1e-6 : 1);
}

static brim_status lay_out_by_work(program *whole, pass_context *context, ranked *claims) {
    for (int number = 0; number < whole->node_count; number++)
        claims[number] = (ranked){-claim_of(whole, &whole->nodes[number]), number};
    sort_ranked(claims, whole->node_count);
    for (int i = 0; i < whole->node_count; i++) {
        const node *user = &whole->nodes[claims[i].number];
        TRY(pass_poll(context));
        for (int operand = 0; operand < user->operand_count; operand++)
            if (operand != NODE_ADDEND)
                TRY(lay_out_for_node(whole, context, user, operand));
    }
    for (int number = 0; number < whole->node_count; number++)
        give_views_their_strides(whole, &whole->nodes[number]);
    return BRIM_OK;
}

brim_status pass_lay_out(program *whole, pass_context *context) {
    for (int number = whole->node_count - 1; number >= 0; number--)
        if (node_storage(whole, &whole->nodes[number], NODE_RESULT) >= program_given_count(whole))
            TRY(lay_out_densely(whole, &whole->nodes[number]));
    if (context->on_gpu)
        program_find_uses(whole);
    if (!goes_by_work(whole, context))
        return lay_out_for_readers(whole, context);
    ranked *claims = host_calloc(whole->node_count, sizeof *claims);
    brim_status status =
        claims ? lay_out_by_work(whole, context, claims) : BRIM_ERROR_OUT_OF_MEMORY;
    free(claims);
    return status;
}
