/* The quick search for an order of many inputs: greedy trees, each improved by rotating its
 * branches. If the best is costly to run, the long search of search/ follows. Each counts its
 * rounds and never chooses by a clock, so a network always gets the same order. */
#include "einsum/order.h"

#include "base/error.h"
#include "base/memory.h"
#include "device/device.h"

#include <math.h>
#include <string.h>

enum { SWEEPS_PER_EFFORT = 12, MAX_EFFORT = 10000, MOST_INPUTS_OF_A_CHAIN = 64 };

/* From 0 up to 1. The generator of base/random.h would give networks other orders. */
static double draw(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (double)(*state >> 40) * 0x1p-24;
}

/* Turns (kept * moved) * other into (kept * other) * moved, for whichever operand of the inner
 * step is cheaper to keep, unless that multiplies the two steps' cost by `tolerance` or more. */
static brim_status rotate(tree *forest, int parent, int side, double tolerance) {
    TRY(tree_poll(forest));
    tree_vertex *outer = &forest->vertices[parent];
    int child = outer->children[side], other = outer->children[!side];
    const tree_vertex inner = forest->vertices[child];
    /* The two steps sum the same labels between them, however they are arranged. */
    double work = outer->shape.iterations * (inner.shape.iterations / inner.shape.size);
    double best = (tree_step_cost(forest, inner.shape) + outer->shape.iterations) * tolerance;
    int kept = -1;
    for (int choice = 0; choice < 2; choice++) {
        tree_shape shape = tree_join(forest, inner.children[choice], other);
        double cost = tree_step_cost(forest, shape) + work * (shape.size / shape.iterations);
        if (cost < best && shape.rank <= TREE_MAX_RANK) {
            best = cost;
            kept = choice;
        }
    }
    if (kept < 0)
        return BRIM_OK;
    tree_shape shape = tree_join(forest, inner.children[kept], other);
    outer->children[!side] = inner.children[!kept];
    outer->shape.iterations = work * (shape.size / shape.iterations);
    return tree_set(forest, child, inner.children[kept], other, shape);
}

/* Early sweeps accept some loss, to get out of local minima. The last accepts none. `share` is
 * their part of the whole search. */
static brim_status anneal(tree *forest, int sweeps, double share, uint64_t *random) {
    for (int sweep = 1; sweep <= sweeps; sweep++) {
        double heat = 1 - (double)sweep / sweeps;
        for (int vertex = forest->vertex_count - 1; vertex >= forest->input_count; vertex--)
            for (int side = 0; side < 2; side++)
                if (forest->vertices[vertex].children[side] >= forest->input_count)
                    TRY(rotate(forest, vertex, side, 1 + heat * draw(random) * draw(random)));
        forest->done += share / sweeps;
    }
    return BRIM_OK;
}

typedef struct search {
    tree *forest;
    int effort;
    bool tries_labels;
    uint64_t random;
    double least_cost;
    int *order; /* that has it */
} search;

static brim_status keep_if_better(search *self) {
    double cost = tree_cost(self->forest);
    if (!(cost < self->least_cost))
        return BRIM_OK;
    self->least_cost = cost;
    return tree_write_order(self->forest, self->order);
}

/* More effort goes in equal parts to more trees and to longer annealing. */
static int tree_count(int effort) {
    return (int)sqrt(effort);
}

static brim_status improve(search *self) {
    TRY(keep_if_better(self));
    int trees = tree_count(self->effort);
    TRY(anneal(self->forest, SWEEPS_PER_EFFORT * self->effort / trees,
               1.0 / (trees + self->tries_labels), &self->random));
    return keep_if_better(self);
}

static brim_status try_pairs(search *self) {
    for (int i = 0; i < tree_count(self->effort); i++) {
        tree_clear(self->forest);
        TRY(order_by_pairs(self->forest, i == 0 ? 1 : 0.5 + 4 * draw(&self->random)));
        TRY(improve(self));
    }
    return BRIM_OK;
}

static brim_status try_labels(search *self) {
    tree_clear(self->forest);
    TRY(order_by_labels(self->forest));
    return tree_cost(self->forest) < self->least_cost ? improve(self) : BRIM_OK;
}

static bool has_sum_of_over_two_inputs(const network *labelled) {
    for (int label = 0; label < labelled->label_count; label++)
        if (labelled->labels[label].holders > 2 && labelled->labels[label].extent > 1 &&
            !network_keeps(labelled, label))
            return true;
    return false;
}

/* A tree that passes the limit on rank ends only its own part of the search. */
static brim_status run_search(search *self) {
    self->tries_labels = has_sum_of_over_two_inputs(self->forest->network);
    brim_status status = try_pairs(self);
    if ((status == BRIM_OK || status == BRIM_ERROR_TOO_LARGE) && self->tries_labels)
        status = try_labels(self);
    return status == BRIM_ERROR_TOO_LARGE && self->least_cost < INFINITY ? BRIM_OK : status;
}

static brim_status check_order(int input_count, const int *order) {
    bool *used = host_calloc(2 * (size_t)input_count, sizeof *used);
    if (!used)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = BRIM_OK;
    for (int i = 0; i < 2 * (input_count - 1) && status == BRIM_OK; i++) {
        int step = i / 2, operand = order[i];
        if (operand < 0 || operand >= input_count + step)
            status = fail(BRIM_ERROR_ARGUMENT,
                          "step %d of the order takes operand %d, but only 0 to %d exist by then",
                          step, operand, input_count + step - 1);
        else if (used[operand])
            status = fail(BRIM_ERROR_ARGUMENT,
                          "step %d of the order takes operand %d a second time", step, operand);
        else
            used[operand] = true;
    }
    free(used);
    return status;
}

brim_status order_check_options(int input_count, const brim_plan_options *options) {
    if (options->search_effort > MAX_EFFORT)
        return fail(BRIM_ERROR_ARGUMENT, "the search effort is %zu, over the limit of %d",
                    options->search_effort, MAX_EFFORT);
    return options->order ? check_order(input_count, options->order) : BRIM_OK;
}

static brim_status find_order(tree *forest, const brim_plan_options *options, int *order) {
    int effort = options->search_effort ? (int)options->search_effort : 1;
    if (forest->input_count > ORDER_MAX_OPTIMAL_INPUTS)
        return run_search(
            &(search){forest, effort, .random = 1, .least_cost = INFINITY, .order = order});
    tree_clear(forest);
    TRY(order_optimally(forest));
    return tree_write_order(forest, order);
}

/* An order that pays for every write merges small factors into large ones, to spare passes that a
 * chain would not make. So where chains are likely, a second search takes writes to be cheap. */
static brim_status search_for_chains(tree *forest, const brim_plan_options *options, int *order) {
    int other[2 * MOST_INPUTS_OF_A_CHAIN];
    double largest = 0;
    for (int input = 0; input < forest->input_count; input++)
        largest = fmax(largest, forest->vertices[input].shape.size);
    if (forest->input_count < 3 || forest->input_count > MOST_INPUTS_OF_A_CHAIN ||
        largest < LEAST_ELEMENTS_TO_FUSE)
        return BRIM_OK;
    TRY(tree_follow(forest, order));
    double cost = tree_fused_cost(forest);
    forest->element_cost = FUSED_ELEMENT_COST;
    TRY(find_order(forest, options, other));
    TRY(tree_follow(forest, other));
    if (tree_fused_cost(forest) < cost)
        memcpy(order, other, sizeof(int[2]) * (forest->input_count - 1));
    return BRIM_OK;
}

brim_status order_choose_quickly(tree *forest, const brim_plan_options *options, int *order) {
    TRY(find_order(forest, options, order));
    return search_for_chains(forest, options, order);
}

/* One core does some 1e10 of these costs a second, and the search may take a tenth of that time. A
 * GPU is a thousand times as quick, but its host has many cores, and its first run compiles
 * kernels. */
search_goal order_goal(const brim_plan_options *options) {
    int effort = options->search_effort ? (int)options->search_effort : 1;
    if (options->device && device_is_gpu(options->device))
        return (search_goal){2 * ELEMENT_COST, ELEMENT_COST, 2e7, 2e-4, INFINITY, effort};
    return (search_goal){ELEMENT_COST, FUSED_ELEMENT_COST, 1e4, 1e-2, INFINITY, effort};
}

/* It starts with the order in the tree. */
static brim_status search_longer(tree *forest, const search_goal *goal, int *order) {
    double cost = tree_fused_cost(forest);
    int *other = host_calloc(forest->input_count, sizeof(int[2]));
    if (!other)
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t bytes = sizeof(int[2]) * (forest->input_count - 1);
    brim_status status = search_improve(forest, goal, cost, memcpy(other, order, bytes), NULL);
    if (status == BRIM_OK)
        status = tree_follow(forest, other);
    if (status == BRIM_OK && tree_fused_cost(forest) < cost)
        memcpy(order, other, bytes);
    free(other);
    return status;
}

brim_status order_choose(tree *forest, const brim_plan_options *options, int *order) {
    int count = forest->input_count;
    if (count < 2)
        return BRIM_OK;
    if (options->order) {
        memmove(order, options->order, sizeof(int[2]) * (count - 1));
        return BRIM_OK;
    }
    TRY(order_choose_quickly(forest, options, order));
    if (count <= ORDER_MAX_OPTIMAL_INPUTS)
        return BRIM_OK;
    search_goal goal = order_goal(options);
    TRY(tree_follow(forest, order));
    return search_is_worthwhile(&goal, count, tree_cost(forest))
               ? search_longer(forest, &goal, order)
               : BRIM_OK;
}
