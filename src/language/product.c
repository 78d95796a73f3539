#include "language/product.h"

#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"

static void count_labels(int *holders, const reference *tensor, int by) {
    for (int mode = 0; mode < tensor->rank; mode++)
        holders[tensor->labels[mode]] += by;
}

static brim_status invert(builder *build, multiplicand *own) {
    reference one;
    if (!own->divides)
        return BRIM_OK;
    own->divides = false;
    TRY(build_number(build, (brim_scalar){1, 0}, false, &one));
    return build_operation(build, OPERATION_DIVIDE, &one, &own->tensor, &own->tensor);
}

static int count_distinct(const reference *tensor) {
    reference distinct = {0};
    (void)reference_merge_labels(&distinct, tensor);
    return distinct.rank;
}

/* Leaves the product in `first`. A divisor is inverted only where dividing would make a tensor that
 * is larger than either operand, just to sum it. */
static brim_status multiply(const product_request *request, multiplicand *first,
                            multiplicand *second) {
    builder *build = request->build;
    reference all = {0}, kept = {0};
    if (!reference_merge_labels(&all, &first->tensor) ||
        !reference_merge_labels(&all, &second->tensor))
        return fail(BRIM_ERROR_TOO_LARGE, "one step would have over %d labels", PROBLEM_MAX_MODES);
    count_labels(request->holders, &first->tensor, -1);
    count_labels(request->holders, &second->tensor, -1);
    for (int mode = 0; mode < all.rank; mode++)
        if (!request->kept || request->holders[all.labels[mode]] > 0)
            kept.labels[kept.rank++] = all.labels[mode];
    count_labels(request->holders, &kept, 1);
    if (first->divides && !second->divides) {
        multiplicand divisor = *first;
        *first = *second;
        *second = divisor;
    }
    TRY(invert(build, first));
    bool stays_small = kept.rank == all.rank || count_distinct(&first->tensor) == all.rank ||
                       count_distinct(&second->tensor) == all.rank;
    reference *result = &first->tensor;
    if (!second->divides || !stays_small) {
        TRY(invert(build, second));
        return build_product(build, result, &second->tensor, &kept, result);
    }
    TRY(build_operation(build, OPERATION_DIVIDE, result, &second->tensor, result));
    if (kept.rank == all.rank)
        return BRIM_OK;
    return build_term(build, (scaled_term){{1, 0}, .tensor = result}, &kept, result);
}

/* The factors as a network, whose output has the kept labels that some factor has. */
typedef struct term_network {
    brim_operand *operands;
    int64_t *numbers; /* the labels and extents of all of them */
} term_network;

static brim_status choose_order(const product_request *request, term_network room, int *order) {
    reference kept = {0};
    for (int mode = 0; mode < request->kept->rank; mode++)
        if (request->holders[request->kept->labels[mode]] > 1)
            kept.labels[kept.rank++] = request->kept->labels[mode];
    int64_t *next = room.numbers;
    for (int i = 0; i <= request->count; i++) {
        const reference *each = i < request->count ? &request->factors[i].tensor : &kept;
        room.operands[i] =
            (brim_operand){{BRIM_F64, each->rank, next + each->rank, NULL}, next, false};
        for (int mode = 0; mode < each->rank; mode++) {
            next[mode] = each->labels[mode];
            next[each->rank + mode] = request->build->extents[each->labels[mode]];
        }
        next += 2 * (size_t)each->rank;
    }
    network labelled;
    tree steps;
    TRY(network_create(&(labelled_operands){request->count, room.operands,
                                            room.operands + request->count, .are_shapes = true},
                       &labelled));
    brim_status status = tree_create(&labelled, request->listener, &steps);
    if (status == BRIM_OK)
        status = order_choose(&steps, request->options, order);
    tree_release(&steps);
    network_release(&labelled);
    return status;
}

/* `order` has room for the order, and then for where each of its operands is among the factors. */
static brim_status multiply_in_order(const product_request *request, int *order, int *last) {
    int count = request->count, *places = order + 2 * (size_t)count;
    size_t modes = request->kept->rank;
    for (int i = 0; i < count; i++)
        modes += request->factors[places[i] = i].tensor.rank;
    term_network room = {host_calloc(count + 1, sizeof *room.operands),
                         host_calloc(2 * modes, sizeof *room.numbers)};
    brim_status status = room.operands && room.numbers ? choose_order(request, room, order)
                                                       : BRIM_ERROR_OUT_OF_MEMORY;
    free(room.operands);
    free(room.numbers);
    for (int step = 0; step + 1 < count && status == BRIM_OK; step++, order += 2) {
        *last = places[count + step] = places[order[0]];
        status = multiply(request, &request->factors[*last], &request->factors[places[order[1]]]);
    }
    return status;
}

/* Counts the holders of each label, and says whether any is summed. */
static bool count_holders(const product_request *request) {
    bool sums = false;
    if (request->kept)
        count_labels(request->holders, request->kept, 1);
    for (int i = 0; i < request->count; i++)
        for (int mode = 0; mode < request->factors[i].tensor.rank; mode++)
            sums |= request->holders[request->factors[i].tensor.labels[mode]] == 0;
    for (int i = 0; i < request->count; i++)
        count_labels(request->holders, &request->factors[i].tensor, 1);
    return sums && request->kept;
}

/* Whether it divides, and one factor has every label. No order then costs much less than the
 * text's, and another could multiply two divisors that are each as large as a number can be. */
static bool divides_pointwise(const product_request *request) {
    reference all = {0};
    bool divides = false;
    int most = 0;
    for (const multiplicand *each = request->factors; each < request->factors + request->count;
         each++) {
        if (!reference_merge_labels(&all, &each->tensor))
            return false;
        divides |= each->divides;
        most = count_distinct(&each->tensor) > most ? count_distinct(&each->tensor) : most;
    }
    return divides && most == all.rank;
}

brim_status lower_product(const product_request *request, reference *out) {
    int last = 0;
    if (count_holders(request) && request->count > 2 && !divides_pointwise(request)) {
        int *order = host_calloc(4 * (size_t)request->count, sizeof *order);
        brim_status status =
            order ? multiply_in_order(request, order, &last) : BRIM_ERROR_OUT_OF_MEMORY;
        free(order);
        TRY(status);
    } else {
        for (int i = 1; i < request->count; i++)
            TRY(multiply(request, &request->factors[0], &request->factors[i]));
    }
    multiplicand *product = &request->factors[last];
    count_labels(request->holders, &product->tensor, -1);
    if (request->kept)
        count_labels(request->holders, request->kept, -1);
    TRY(invert(request->build, product));
    *out = product->tensor;
    return BRIM_OK;
}
