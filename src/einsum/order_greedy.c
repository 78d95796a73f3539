/* A quick order: of the pairs that share a label, always take the one that shrinks most. */
#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"

/* Bounds the pairs that a label of very many operands gives. */
enum { MAX_PARTNERS_PER_LABEL = 8 };

typedef struct pair {
    double score;
    int first, second;
} pair;

typedef struct node_state {
    int heir;         /* itself while it is live, and then a node that it went into */
    int offered_with; /* 1 plus the last node that it was paired with */
    int visit;        /* the last walk of a label's holders that met it */
} node_state;

typedef struct holder_list {
    int first, count;
} holder_list;

typedef struct greedy {
    tree *tree;
    double reward;
    node_state *states;
    holder_list *lists; /* for each label, in `holders` */
    int *holders;
    int visit;
    pair *heap;
    int pair_count, pair_capacity;
} greedy;

static brim_status push(greedy *self, pair added) {
    if (self->pair_count == self->pair_capacity) {
        int capacity = 2 * self->pair_capacity + 4 * self->tree->input_count;
        pair *larger = host_realloc(self->heap, capacity, sizeof *larger);
        if (!larger)
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->heap = larger;
        self->pair_capacity = capacity;
    }
    int at = self->pair_count++;
    for (; at > 0 && added.score < self->heap[(at - 1) / 2].score; at = (at - 1) / 2)
        self->heap[at] = self->heap[(at - 1) / 2];
    self->heap[at] = added;
    return BRIM_OK;
}

static pair pop(greedy *self) {
    pair *heap = self->heap, best = heap[0], last = heap[--self->pair_count];
    int at = 0;
    for (int child = 1; child < self->pair_count; at = child, child = 2 * at + 1) {
        child += heap[child + 1].score < heap[child].score;
        if (last.score <= heap[child].score)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static int live_heir(node_state *states, int node) {
    while (states[node].heir != node) {
        states[node].heir = states[states[node].heir].heir;
        node = states[node].heir;
    }
    return node;
}

static brim_status offer(greedy *self, int earlier, int node) {
    if (earlier >= node || self->states[earlier].offered_with == node + 1)
        return BRIM_OK;
    self->states[earlier].offered_with = node + 1;
    double freed = self->tree->nodes[earlier].shape.size + self->tree->nodes[node].shape.size;
    double made = tree_join(self->tree, earlier, node).size;
    return push(self, (pair){made - self->reward * freed, earlier, node});
}

/* Pairs a node with earlier ones, and drops from each list the holders that have merged. */
static brim_status offer_pairs(greedy *self, int node) {
    for (int i = 0; i < self->tree->nodes[node].shape.rank; i++) {
        holder_list *list = &self->lists[tree_legs(self->tree, node)[i].label];
        int *holders = self->holders + list->first;
        self->visit++;
        for (int at = 0; at < list->count && at < MAX_PARTNERS_PER_LABEL;) {
            int holder = live_heir(self->states, holders[at]);
            if (self->states[holder].visit == self->visit) {
                holders[at] = holders[--list->count];
                continue;
            }
            self->states[holder].visit = self->visit;
            holders[at++] = holder;
            TRY(offer(self, holder, node));
        }
    }
    return BRIM_OK;
}

static brim_status take(greedy *self, int first, int second) {
    int made = self->tree->node_count;
    self->states[first].heir = self->states[second].heir = self->states[made].heir = made;
    return tree_add(self->tree, first, second);
}

static brim_status push_alone(greedy *self, int node) {
    return push(self, (pair){self->tree->nodes[node].shape.size, node, node});
}

/* What shares no label is multiplied out, smallest first. */
static brim_status join_the_rest(greedy *self) {
    for (int node = 0; node < self->tree->node_count; node++)
        if (self->states[node].heir == node)
            TRY(push_alone(self, node));
    while (self->pair_count > 1) {
        int first = pop(self).first, second = pop(self).first;
        TRY(take(self, first, second));
        TRY(push_alone(self, self->tree->node_count - 1));
    }
    return BRIM_OK;
}

static brim_status run(greedy *self) {
    tree *nodes = self->tree;
    for (int label = 1; label < nodes->graph->label_count; label++)
        self->lists[label].first =
            self->lists[label - 1].first + nodes->graph->labels[label - 1].holders;
    for (int input = 0; input < nodes->input_count; input++) {
        self->states[input].heir = input;
        for (int i = 0; i < nodes->nodes[input].shape.rank; i++) {
            holder_list *list = &self->lists[tree_legs(nodes, input)[i].label];
            self->holders[list->first + list->count++] = input;
        }
    }
    for (int input = 0; input < nodes->input_count; input++)
        TRY(offer_pairs(self, input));
    while (self->pair_count > 0 && nodes->node_count < 2 * nodes->input_count - 1) {
        pair best = pop(self);
        if (self->states[best.first].heir != best.first ||
            self->states[best.second].heir != best.second)
            continue;
        TRY(take(self, best.first, best.second));
        TRY(offer_pairs(self, nodes->node_count - 1));
    }
    self->pair_count = 0;
    return join_the_rest(self);
}

brim_status order_greedily(tree *nodes, double reward) {
    const graph *network = nodes->graph;
    greedy self = {.tree = nodes,
                   .reward = reward,
                   .states = host_calloc(2 * (size_t)nodes->input_count, sizeof(node_state)),
                   .lists = host_calloc(network->label_count, sizeof(holder_list)),
                   .holders =
                       host_calloc(network->first_mode[nodes->input_count + 1], sizeof(int))};
    brim_status status =
        self.states && self.lists && self.holders ? run(&self) : BRIM_ERROR_OUT_OF_MEMORY;
    free(self.states);
    free(self.lists);
    free(self.holders);
    free(self.heap);
    return status;
}
