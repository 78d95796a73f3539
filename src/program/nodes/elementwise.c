#include "program/nodes/elementwise.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "elementwise/elementwise.h"

typedef struct elementwise_instance {
    node_instance base;
    elementwise_solution *solution;
} elementwise_instance;

/* The labels of a node that are over 1 wide. Their product was checked when the node was made. */
static int list_labels(const program *whole, const node *self, uint64_t short_cuts,
                       int labels[PROBLEM_MAX_MODES]) {
    int count = 0;
    for (int operand = 0; operand < self->operand_count; operand++) {
        int number = self->operands[operand];
        for (int i = 0; number != NONE && i < whole->values[number].rank; i++) {
            int label = value_modes(whole, number)[i].label, at = 0;
            while (at < count && labels[at] != label)
                at++;
            if (at == count && label_width(whole, label, short_cuts) > 1)
                labels[count++] = label;
        }
    }
    return count;
}

static int64_t stride_of(const program *whole, int number, int label) {
    int64_t stride = 0;
    for (int i = 0; i < whole->values[number].rank; i++)
        if (value_modes(whole, number)[i].label == label)
            stride += value_modes(whole, number)[i].stride;
    return stride;
}

static brim_status check(const program *whole, const node *self, double *flops) {
    int labels[PROBLEM_MAX_MODES], count = list_labels(whole, self, 0, labels), arithmetic = 0;
    for (int i = 0; i < self->operation_count; i++)
        arithmetic += operation_arity(whole->operations[self->first_operation + i].code) > 0;
    *flops = arithmetic ? arithmetic : 1;
    for (int i = 0; i < count; i++)
        *flops *= (double)whole->labels[labels[i]].width;
    return BRIM_OK;
}

/* The other operand to follow: the largest, and of equals one whose strides are final. */
static int find_leader(const program *whole, const node *self, int operand) {
    int leader = self->operands[operand];
    double best = 0;
    for (int other = 0; other < self->operand_count; other++) {
        int storage = node_storage(whole, self, other);
        if (storage == NONE || storage == node_storage(whole, self, operand))
            continue;
        bool is_final = storage < program_given_count(whole) || whole->values[storage].is_laid_out;
        double weight = value_elements(whole, self->operands[other]) * (is_final ? 1.5 : 1);
        if (weight > best) {
            best = weight;
            leader = self->operands[other];
        }
    }
    return leader;
}

/* An operand much larger than any other keeps its order. */
static brim_status order_modes(const program *whole, const node *self, int operand,
                               int labels[PROBLEM_MAX_MODES], int *count) {
    int own = self->operands[operand], leader = find_leader(whole, self, operand);
    int all[PROBLEM_MAX_MODES], all_count = list_labels(whole, self, 0, all);
    double keys[PROBLEM_MAX_MODES];
    if (value_elements(whole, own) > 4 * value_elements(whole, leader))
        leader = own;
    *count = 0;
    for (int i = 0; i < all_count; i++) {
        int64_t led = abs_i64(stride_of(whole, leader, all[i]));
        int64_t stride = abs_i64(stride_of(whole, own, all[i]));
        if (!stride)
            continue;
        double key = led ? (double)led : 0x1p64 * (double)stride;
        int at = (*count)++;
        for (; at > 0 && keys[at - 1] > key; at--) {
            keys[at] = keys[at - 1];
            labels[at] = labels[at - 1];
        }
        keys[at] = key;
        labels[at] = all[i];
    }
    return BRIM_OK;
}

static void fill_problem(const node_request *request, elementwise_problem *p, brim_device **home) {
    const program *whole = request->program;
    const node *self = request->node;
    const placement *where = request->where;
    int labels[PROBLEM_MAX_MODES];
    p->operand_count = self->operand_count;
    p->compute = node_compute_type(whole, self);
    p->addend = !where->operands[NODE_ADDEND].home ? ADDEND_UNUSED
                : where->addend_is_result          ? ADDEND_IN_PLACE
                                                   : ADDEND_APART;
    p->operations = whole->operations + self->first_operation;
    p->operation_count = self->operation_count;
    for (int i = 0; i < p->operation_count; i++)
        if (p->operations[i].is_complex)
            p->compute = problem_compute_type(p->compute, BRIM_C64);
    p->mode_count = list_labels(whole, self, where->short_cuts, labels);
    for (int i = 0; i < p->mode_count; i++)
        p->modes[i].extent = label_width(whole, labels[i], where->short_cuts);
    for (int operand = 0; operand < self->operand_count; operand++) {
        home[operand] = where->operands[operand].home;
        int number = self->operands[home[operand] ? operand : NODE_RESULT];
        p->type[operand] = whole->values[number].type;
        p->alignment[operand] = where->operands[operand].alignment;
        for (int i = 0; i < p->mode_count; i++)
            p->modes[i].stride[operand] = stride_of(whole, number, labels[i]);
    }
}

/* A label along which no input varies, since the caller's strides are 0, is still summed. */
static brim_status plan(const node_request *request, node_instance **made) {
    elementwise_problem *p = host_calloc(1, sizeof *p);
    elementwise_instance *self = p ? host_calloc(1, sizeof *self) : NULL;
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (self) {
        brim_device *home[ELEMENTWISE_MAX_OPERANDS];
        planning question = planning_on(request->planner, request->where->device);
        question.scratch_limit = request->where->limit;
        fill_problem(request, p, home);
        status = elementwise_plan(&question, home, p, &self->solution);
    }
    free(p);
    if (status != BRIM_OK) {
        free(self);
        return status;
    }
    self->base.strategy = self->solution->name;
    self->base.tiles = self->solution->tiles;
    self->base.seconds = self->solution->seconds;
    self->base.peak_bytes = self->solution->peak_bytes;
    self->base.host_bytes = sizeof *self + self->solution->host_bytes;
    *made = &self->base;
    return BRIM_OK;
}

static elementwise_solution *solution_of(const node_instance *base) {
    return ((const elementwise_instance *)base)->solution;
}

static brim_status prepare(node_instance *base) {
    return elementwise_prepare(solution_of(base));
}

static brim_status run(const node_instance *base, const node_arguments *given) {
    TRY(commit_before_writing(base, given,
                              stream_on_device(given->stream, base->placement.device)));
    return elementwise_run(solution_of(base),
                           &(elementwise_arguments){given->data, given->alpha, given->beta,
                                                    given->stream, given->progress});
}

static void describe(const node_instance *base, text *out) {
    elementwise_describe(solution_of(base), out);
}

static void destroy(node_instance *base) {
    elementwise_destroy(solution_of(base));
    free(base);
}

const node_kind elementwise_kind = {.name = "elementwise",
                                    .check = check,
                                    .order_modes = order_modes,
                                    .plan = plan,
                                    .prepare = prepare,
                                    .run = run,
                                    .describe = describe,
                                    .destroy = destroy};
