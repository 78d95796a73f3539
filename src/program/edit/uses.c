#include "program/edit/uses.h"

#include "base/error.h"
#include "base/memory.h"

#include <string.h>

static int by_key(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->number - b->number;
}

void sort_ranked(ranked *list, int count) {
    qsort(list, count, sizeof *list, by_key);
}

static bool is_read(const node *user, int operand) {
    return user->operands[operand] != NONE && (operand != NODE_ADDEND || !node_accumulates(user));
}

void program_find_uses(program *whole) {
    for (int number = 0; number < whole->value_count; number++) {
        program_value *own = &whole->values[number];
        own->writer = NONE;
        own->reads = 0;
        own->dependence = number < whole->input_count ? own->dependence : ON_NUMBERS;
    }
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        program_value *result = &whole->values[node_storage(whole, each, NODE_RESULT)];
        result->writer = number;
        for (int operand = NODE_ADDEND; operand < each->operand_count; operand++) {
            if (!is_read(each, operand))
                continue;
            program_value *read = &whole->values[node_storage(whole, each, operand)];
            read->reads++;
            if (read->dependence > result->dependence)
                result->dependence = read->dependence;
        }
    }
}

brim_status prerequisites_find(const program *whole, prerequisites *out) {
    size_t most = 0;
    for (int number = 0; number < whole->node_count; number++)
        most += (size_t)whole->nodes[number].operand_count;
    out->first = host_calloc(whole->node_count + 1 + most + whole->value_count, sizeof *out->first);
    if (!out->first)
        return BRIM_ERROR_OUT_OF_MEMORY;
    out->nodes = out->first + whole->node_count + 1;
    int *writers_so_far = out->nodes + most, count = 0; /* the last one, plus 1 */
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        int *earlier = &writers_so_far[node_storage(whole, each, NODE_RESULT)];
        if (*earlier)
            out->nodes[count++] = *earlier - 1;
        *earlier = number + 1;
        for (int operand = NODE_ADDEND; operand < each->operand_count; operand++)
            if (is_read(each, operand) &&
                whole->values[node_storage(whole, each, operand)].writer != NONE)
                out->nodes[count++] = whole->values[node_storage(whole, each, operand)].writer;
        out->first[number + 1] = count;
    }
    return BRIM_OK;
}

void prerequisites_release(prerequisites *self) {
    free(self->first);
    self->first = NULL;
}

/* Keeps the `count` nodes that `order` lists, in that order. */
static brim_status reorder_nodes(program *whole, const int *order, int count) {
    node *sorted = host_calloc(count, sizeof *sorted);
    if (!sorted)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        sorted[i] = whole->nodes[order[i]];
    memcpy(whole->nodes, sorted, count * sizeof *sorted);
    whole->node_count = count;
    free(sorted);
    return BRIM_OK;
}

/* A depth-first search with a stack of its own, since a path may be very long. */
typedef struct sorter {
    program *program;
    const double *urgency;
    prerequisites needs;
    struct visit {
        bool is_live, is_seen;
        int leader, follower; /* the first node of its loop, or itself; and the next, or NONE */
    } * visits;
    struct frame {
        int member, next; /* a node of the loop that is being visited, and its next prerequisite */
    } * stack;
    int *order, count;
} sorter;

static void mark_live(sorter *self) {
    const program *whole = self->program;
    int *pending = self->order, count = 0;
    for (int output = program_output(whole); output < program_addend(whole); output++)
        if (whole->values[output].writer != NONE)
            self->visits[pending[count++] = whole->values[output].writer].is_live = true;
    while (count > 0) {
        int number = pending[--count];
        for (int i = self->needs.first[number]; i < self->needs.first[number + 1]; i++)
            if (!self->visits[self->needs.nodes[i]].is_live)
                self->visits[pending[count++] = self->needs.nodes[i]].is_live = true;
    }
}

/* A loop's number is below the count of nodes. */
static void link_loops(sorter *self) {
    const program *whole = self->program;
    int *last_of_loop = self->order;
    for (int number = 0; number < whole->node_count; number++)
        last_of_loop[number] = NONE;
    for (int number = 0; number < whole->node_count; number++) {
        struct visit *own = &self->visits[number];
        int around = own->is_live ? whole->nodes[number].loop : NONE;
        int before = around == NONE ? NONE : last_of_loop[around];
        own->leader = before == NONE ? number : self->visits[before].leader;
        own->follower = NONE;
        if (before != NONE)
            self->visits[before].follower = number;
        if (around != NONE)
            last_of_loop[around] = number;
    }
}

static void sort_prerequisites(sorter *self) {
    int *list = self->needs.nodes;
    for (int number = 0; number < self->program->node_count; number++) {
        for (int first = self->needs.first[number], i = first; i < self->needs.first[number + 1];
             i++) {
            int moved = list[i], at = i;
            for (; at > first && self->urgency[list[at - 1]] > self->urgency[moved]; at--)
                list[at] = list[at - 1];
            list[at] = moved;
        }
    }
}

static int push(sorter *self, int depth, int number) {
    int leader = self->visits[number].leader;
    if (self->visits[leader].is_seen)
        return depth;
    self->visits[leader].is_seen = true;
    self->stack[depth] = (struct frame){leader, self->needs.first[leader]};
    return depth + 1;
}

static void visit(sorter *self, int root) {
    for (int depth = push(self, 0, root); depth > 0;) {
        struct frame *top = &self->stack[depth - 1];
        const struct visit *member = &self->visits[top->member];
        if (top->next < self->needs.first[top->member + 1]) {
            depth = push(self, depth, self->needs.nodes[top->next++]);
        } else if (member->follower != NONE) {
            *top = (struct frame){member->follower, self->needs.first[member->follower]};
        } else {
            for (int each = member->leader; each != NONE; each = self->visits[each].follower)
                self->order[self->count++] = each;
            depth--;
        }
    }
}

static void visit_phase(sorter *self, node_phase phase) {
    const program *whole = self->program;
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        bool is_root = !self->urgency || phase != PHASE_BODY ||
                       value_is_output(whole, node_storage(whole, each, NODE_RESULT));
        if (!self->visits[number].is_live || !is_root)
            continue;
        if (each->phase == phase)
            visit(self, number);
        for (int i = self->needs.first[number];
             each->phase == PHASE_LEAVE && phase == PHASE_BODY && i < self->needs.first[number + 1];
             i++)
            visit(self, self->needs.nodes[i]);
    }
}

brim_status program_sort_nodes(program *whole, const double *urgency) {
    program_find_uses(whole);
    sorter self = {whole, urgency, .visits = host_calloc(whole->node_count, sizeof *self.visits),
                   .stack = host_calloc(whole->node_count, sizeof *self.stack),
                   .order = host_calloc(whole->node_count, sizeof *self.order)};
    brim_status status = self.visits && self.stack && self.order
                             ? prerequisites_find(whole, &self.needs)
                             : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK) {
        mark_live(&self);
        link_loops(&self);
        if (urgency)
            sort_prerequisites(&self);
        for (node_phase phase = PHASE_ENTER; phase <= PHASE_LEAVE; phase++)
            visit_phase(&self, phase);
        status = reorder_nodes(whole, self.order, self.count);
        program_find_uses(whole);
    }
    prerequisites_release(&self.needs);
    free(self.visits);
    free(self.stack);
    free(self.order);
    return status;
}
