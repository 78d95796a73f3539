#include "einsum/tree.h"

#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

/* Sizes stop here, so that their sums and differences stay numbers. */
static const double LARGEST_SIZE = 1e290;

/* A label that no other operand has is no leg: the step that reads the input sums it first. */
static void add_input(tree *self, int input) {
    const network *labelled = self->network;
    leg *legs = self->legs + self->leg_count;
    tree_shape shape = {.size = 1};
    for (int mode = 0; mode < labelled->given.inputs[input].layout.rank; mode++) {
        int label = network_labels_of(labelled, input)[mode], at = 0;
        if (label == NONE || labelled->labels[label].extent < 2 ||
            labelled->labels[label].holders < 2)
            continue;
        while (at < shape.rank && legs[at].label < label)
            at++;
        if (at < shape.rank && legs[at].label == label)
            continue;
        for (int i = shape.rank++; i > at; i--)
            legs[i] = legs[i - 1];
        legs[at] = (leg){label, 1};
        shape.size *= self->extents[label];
    }
    self->vertices[input] = (tree_vertex){.first_leg = self->leg_count, .shape = shape};
    self->leg_count += shape.rank;
}

brim_status tree_create(const network *labelled, progress *listener, tree *out) {
    int count = labelled->input_count;
    out->network = labelled;
    out->listener = listener;
    out->element_cost = ELEMENT_COST;
    out->done = 0;
    out->polls = 0;
    out->input_count = out->vertex_count = count;
    out->leg_count = 0;
    out->leg_capacity = 4 * labelled->first_mode[count] + 1;
    out->extents = host_calloc(labelled->label_count, sizeof *out->extents);
    out->vertices = host_calloc(2 * (size_t)count, sizeof *out->vertices);
    out->legs = host_calloc(out->leg_capacity, sizeof *out->legs);
    if (!out->extents || !out->vertices || !out->legs)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int label = 0; label < labelled->label_count; label++)
        out->extents[label] = (double)labelled->labels[label].extent;
    /* An empty network has no work to order, and its inputs' ranks have no bound. */
    for (int input = 0; input < count; input++) {
        if (labelled->has_empty_label)
            out->vertices[input].shape.size = 1;
        else
            add_input(out, input);
    }
    out->input_leg_count = out->leg_count;
    return BRIM_OK;
}

void tree_release(tree *self) {
    free(self->extents);
    free(self->vertices);
    free(self->legs);
}

void tree_clear(tree *self) {
    self->vertex_count = self->input_count;
    self->leg_count = self->input_leg_count;
}

tree_shape tree_join(tree *self, int first, int second) {
    const leg *a = tree_legs(self, first), *a_end = a + self->vertices[first].shape.rank;
    const leg *b = tree_legs(self, second), *b_end = b + self->vertices[second].shape.rank;
    leg *out = self->joined;
    double size = 1, summed = 1;
    while (a < a_end && b < b_end) {
        if (a->label != b->label) {
            bool from_a = a->label < b->label;
            *out = *(from_a ? a : b);
            a += from_a;
            b += !from_a;
            size *= self->extents[out++->label];
            continue;
        }
        *out = (leg){a->label, a->holders + b->holders};
        a++;
        b++;
        if (out->holders == self->network->labels[out->label].holders)
            summed *= self->extents[out->label];
        else
            size *= self->extents[out++->label];
    }
    for (const leg *rest = a < a_end ? a : b, *end = a < a_end ? a_end : b_end; rest < end;) {
        size *= self->extents[rest->label];
        *out++ = *rest++;
    }
    double iterations = size * summed;
    return (tree_shape){(int)(out - self->joined), size < LARGEST_SIZE ? size : LARGEST_SIZE,
                        iterations < LARGEST_SIZE ? iterations : LARGEST_SIZE};
}

brim_status tree_set(tree *self, int vertex, int first, int second, tree_shape shape) {
    if (shape.rank > TREE_MAX_RANK)
        return fail(BRIM_ERROR_TOO_LARGE, "an intermediate has rank %d, over the limit of %d",
                    shape.rank, TREE_MAX_RANK);
    tree_vertex *made = &self->vertices[vertex];
    if (shape.rank > made->capacity) {
        int capacity = made->capacity ? 2 * shape.rank : shape.rank;
        if (self->leg_count + capacity > self->leg_capacity) {
            int wanted = 2 * (self->leg_count + capacity);
            leg *larger = host_realloc(self->legs, wanted, sizeof *larger);
            if (!larger)
                return BRIM_ERROR_OUT_OF_MEMORY;
            self->legs = larger;
            self->leg_capacity = wanted;
        }
        made->first_leg = self->leg_count;
        made->capacity = capacity;
        self->leg_count += capacity;
    }
    memcpy(self->legs + made->first_leg, self->joined, shape.rank * sizeof(leg));
    made->children[0] = first;
    made->children[1] = second;
    made->shape = shape;
    return BRIM_OK;
}

brim_status tree_add(tree *self, int first, int second) {
    TRY(tree_poll(self));
    self->vertices[self->vertex_count] = (tree_vertex){.capacity = 0};
    return tree_set(self, self->vertex_count++, first, second, tree_join(self, first, second));
}

brim_status tree_follow(tree *self, const int *order) {
    tree_clear(self);
    for (int step = 0; step < self->input_count - 1; step++, order += 2)
        TRY(tree_add(self, order[0], order[1]));
    return BRIM_OK;
}

double tree_cost(const tree *self) {
    double cost = 0;
    for (int vertex = self->input_count; vertex < self->vertex_count; vertex++)
        cost += tree_step_cost(self, self->vertices[vertex].shape);
    return cost;
}

bool step_streams(double iterations, double first, double second, double result) {
    double products = iterations / fmax(fmax(first, second), result);
    return products <= 16 || (products <= 128 && fmin(first, second) <= 1 << 14);
}

static bool streams(const tree *self, const tree_vertex *step) {
    return step_streams(step->shape.iterations, self->vertices[step->children[0]].shape.size,
                        self->vertices[step->children[1]].shape.size, step->shape.size);
}

double tree_fused_cost(const tree *self) {
    double cost = 0;
    for (const tree_vertex *each = self->vertices + self->input_count;
         each < self->vertices + self->vertex_count; each++) {
        cost += each->shape.iterations + ELEMENT_COST * each->shape.size;
        for (int side = 0; side < 2 && streams(self, each); side++) {
            const tree_vertex *child = &self->vertices[each->children[side]];
            if (each->children[side] >= self->input_count &&
                child->shape.size >= LEAST_ELEMENTS_TO_FUSE && streams(self, child))
                cost -= (ELEMENT_COST - FUSED_ELEMENT_COST) * child->shape.size;
        }
    }
    return cost;
}

/* All zeros for an input. */
typedef struct subtree {
    double held, peak; /* elements, once it is made and while it is */
    int steps, last_step;
    int early_child; /* 0 or 1 */
} subtree;

static void measure_subtree(const tree_vertex *vertex, subtree *all, subtree *out) {
    const subtree *a = &all[vertex->children[0]], *b = &all[vertex->children[1]];
    double a_early = fmax(a->peak, a->held + b->peak), b_early = fmax(b->peak, b->held + a->peak);
    out->early_child = b_early < a_early;
    out->held = vertex->shape.size;
    out->peak = fmax(fmin(a_early, b_early), a->held + b->held + out->held);
    out->steps = a->steps + b->steps + 1;
}

/* It does not recurse, since a tree can be as deep as it has inputs. */
brim_status tree_write_order(const tree *self, int *order) {
    int inputs = self->input_count, listed = 1;
    subtree *all = host_calloc(self->vertex_count, sizeof *all + sizeof(int));
    if (!all)
        return BRIM_ERROR_OUT_OF_MEMORY;
    int *downwards = (int *)(all + self->vertex_count);
    downwards[0] = self->vertex_count - 1;
    for (int i = 0; i < listed; i++)
        for (int side = 0; side < 2; side++)
            if (self->vertices[downwards[i]].children[side] >= inputs)
                downwards[listed++] = self->vertices[downwards[i]].children[side];
    for (int i = listed - 1; i >= 0; i--)
        measure_subtree(&self->vertices[downwards[i]], all, &all[downwards[i]]);
    all[downwards[0]].last_step = listed - 1;
    for (int i = 0; i < listed; i++) {
        const subtree *parent = &all[downwards[i]];
        const int *children = self->vertices[downwards[i]].children;
        subtree *late = &all[children[!parent->early_child]];
        late->last_step = parent->last_step - 1;
        all[children[parent->early_child]].last_step = late->last_step - late->steps;
        for (int side = 0; side < 2; side++)
            order[2 * parent->last_step + side] =
                children[side] < inputs ? children[side] : inputs + all[children[side]].last_step;
    }
    free(all);
    return BRIM_OK;
}
