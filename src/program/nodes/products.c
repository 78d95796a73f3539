/* Where one kernel for the whole sum is predicted to win, the instance has that. Otherwise it has
 * an instance of each product. */
#include "program/nodes/products.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/gpu/product_sum.h"
#include "program/nodes/contraction.h"

_Static_assert((int)MOST_PRODUCTS <= PRODUCT_SUM_MAX_PRODUCTS, "the kernel takes any such node");

typedef struct products_instance {
    node_instance base;
    int count;
    double factors[MOST_PRODUCTS];
    node_instance *products[MOST_PRODUCTS];
    product_sum *whole; /* if it has this, it has none of those */
} products_instance;

node product_of(const node *self, int number) {
    const int *inputs = &self->operands[NODE_FIRST_INPUT + 2 * number];
    node own = contraction_node(self->compute, self->operands[NODE_RESULT], inputs[0], inputs[1]);
    own.operands[NODE_ADDEND] = self->operands[number ? NODE_RESULT : NODE_ADDEND];
    return own;
}

static brim_status check(const program *whole, const node *self, double *flops) {
    *flops = 0;
    for (int i = 0; i < self->operation_count; i++) {
        node own = product_of(self, i);
        double own_flops;
        TRY(contraction_check(whole, &own, &own_flops));
        *flops += own_flops;
    }
    return BRIM_OK;
}

static brim_status order_modes(const program *whole, const node *self, int operand,
                               int labels[PROBLEM_MAX_MODES], int *count) {
    int input = operand - NODE_FIRST_INPUT;
    node own = product_of(self, operand == NODE_RESULT ? 0 : input / 2);
    return contraction_order_modes(whole, &own,
                                   operand == NODE_RESULT ? operand : NODE_FIRST_INPUT + input % 2,
                                   labels, count);
}

static void destroy_products(products_instance *self) {
    for (int i = 0; i < self->count; i++) {
        if (self->products[i])
            contraction_kind.destroy(self->products[i]);
        self->products[i] = NULL;
    }
}

static void destroy(node_instance *base) {
    destroy_products((products_instance *)base);
    free(((products_instance *)base)->whole);
    free(base);
}

/* With `adds`, the addend is the result. */
static placement place_product(const placement *where, int number, bool adds) {
    placement own = *where;
    for (int input = NODE_FIRST_INPUT; input < NODE_FIRST_INPUT + 2; input++)
        own.operands[input] = where->operands[input + 2 * number];
    if (adds)
        own.operands[NODE_ADDEND] = own.operands[NODE_RESULT];
    own.addend_is_result |= adds;
    return own;
}

static brim_status plan_products(products_instance *self, const node_request *request) {
    for (int i = 0; i < self->count; i++) {
        node own = product_of(request->node, i);
        placement where = place_product(request->where, i, i > 0);
        TRY(contraction_kind.plan(
            &(node_request){request->program, &own, &where, request->planner, NULL},
            &self->products[i]));
        node_instance *each = self->products[i];
        each->placement = where;
        self->base.seconds += each->seconds;
        self->base.host_bytes += each->host_bytes;
        self->base.tiles = each->tiles > self->base.tiles ? each->tiles : self->base.tiles;
        if (each->peak_bytes > self->base.peak_bytes)
            self->base.peak_bytes = each->peak_bytes;
    }
    self->base.strategy = "products";
    return BRIM_OK;
}

/* Puts the result's modes first, in its own order. It is false if the product has a sum along which
 * nothing varies, since the kernel takes no factor for that. */
static bool align_modes(const program *whole, int result, node_problem *own) {
    problem_mode *modes = own->problem.modes;
    for (int i = 0, place = 0; i < whole->values[result].rank; i++) {
        int at = place;
        while (at < own->problem.mode_count &&
               own->labels[at] != value_modes(whole, result)[i].label)
            at++;
        if (at == own->problem.mode_count)
            continue;
        problem_mode moved = modes[at];
        modes[at] = modes[place];
        own->labels[at] = own->labels[place];
        modes[place++] = moved;
    }
    return own->repeats == 1;
}

static brim_status plan_whole(products_instance *self, const node_request *request,
                              problem *problems) {
    const placement *where = request->where;
    for (int operand = 0; operand < request->node->operand_count; operand++)
        if (where->operands[operand].home && where->operands[operand].home != where->device)
            return BRIM_OK;
    for (int i = 0; i < self->count; i++) {
        node own = product_of(request->node, i);
        placement placed = place_product(where, i, false);
        node_problem each;
        own.operands[NODE_ADDEND] = request->node->operands[NODE_ADDEND];
        TRY(contraction_placed_problem(&(node_request){request->program, &own, &placed, NULL, NULL},
                                       &each));
        if (!align_modes(request->program, own.operands[NODE_RESULT], &each))
            return BRIM_OK;
        problems[i] = each.problem;
    }
    TRY(product_sum_plan(where->device, self->count, problems, self->factors, self->base.seconds,
                         &self->whole));
    if (self->whole) {
        destroy_products(self);
        self->base.strategy = "gett";
        self->base.seconds = product_sum_seconds(self->whole);
        self->base.peak_bytes = 0;
    }
    return BRIM_OK;
}

static brim_status plan(const node_request *request, node_instance **made) {
    products_instance *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->count = request->node->operation_count;
    self->base.host_bytes = sizeof *self;
    for (int i = 0; i < self->count; i++)
        self->factors[i] =
            request->program->operations[request->node->first_operation + i].number.real;
    problem *problems = host_calloc(self->count, sizeof *problems);
    brim_status status = problems ? plan_products(self, request) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        status = plan_whole(self, request, problems);
    free(problems);
    if (status == BRIM_OK)
        *made = &self->base;
    else
        destroy(&self->base);
    return status;
}

static brim_status prepare(node_instance *base) {
    products_instance *self = (products_instance *)base;
    for (int i = 0; i < self->count && !self->whole; i++)
        TRY(contraction_kind.prepare(self->products[i]));
    return self->whole ? product_sum_prepare(self->whole) : BRIM_OK;
}

/* The node's own alpha is 1. */
static brim_status run(const node_instance *base, const node_arguments *given) {
    const products_instance *self = (const products_instance *)base;
    void *const *inputs = &given->data[NODE_FIRST_INPUT];
    if (self->whole)
        return product_sum_run(
            self->whole, inputs,
            &(run_arguments){{NULL, NULL, given->data[NODE_ADDEND], given->data[NODE_RESULT]},
                             {1, 0},
                             given->beta,
                             given->stream,
                             NULL});
    for (int i = 0; i < self->count; i++, inputs += 2) {
        node_arguments own = {{given->data[NODE_RESULT], given->data[i ? NODE_RESULT : NODE_ADDEND],
                               inputs[0], inputs[1]},
                              {self->factors[i], 0},
                              i ? (brim_scalar){1, 0} : given->beta,
                              .stream = given->stream};
        TRY(contraction_kind.run(self->products[i], &own));
    }
    return BRIM_OK;
}

static void describe(const node_instance *base, text *out) {
    const products_instance *self = (const products_instance *)base;
    if (self->whole)
        product_sum_describe(self->whole, out);
    for (int i = 0; i < self->count && !self->whole; i++) {
        text_append(out, "%s", i ? "; then " : "");
        contraction_kind.describe(self->products[i], out);
    }
}

const node_kind products_kind = {.name = "products",
                                 .check = check,
                                 .order_modes = order_modes,
                                 .plan = plan,
                                 .prepare = prepare,
                                 .run = run,
                                 .describe = describe,
                                 .destroy = destroy};
