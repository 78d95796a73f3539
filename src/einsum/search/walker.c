#include "einsum/search/walker.h"

#include <math.h>
#include <string.h>

/* What walker_judge() finds for each vertex. */
typedef struct judged {
    double held, peak; /* elements, once it is made and while it is */
    bool is_cut;       /* it depends on the slice */
    bool streams;
} judged;

static size_t spare_bytes(const graph *of) {
    return 256 * (size_t)of->leaf_count + 32 * (64 * (size_t)of->words) +
           32 * (size_t)of->pin_count + (64 << 10);
}

/* Hands out the parts of a block in turn. With no block, it only counts. */
static void *take(char *block, size_t *used, size_t count, size_t size) {
    size_t start = *used;
    *used += (count * size + 63) / 64 * 64;
    return block ? block + start : NULL;
}

static size_t lay_out(walker *self, const graph *of, char *block) {
    size_t used = 0, vertices = 2 * (size_t)of->leaf_count, words = of->words;
    self->vertices = take(block, &used, vertices, sizeof *self->vertices);
    self->legs = take(block, &used, vertices * words, sizeof *self->legs);
    self->widths = take(block, &used, 64 * words, sizeof *self->widths);
    self->weights = take(block, &used, 64 * words, sizeof *self->weights);
    self->by_word = take(block, &used, words, sizeof *self->by_word);
    self->listed = take(block, &used, vertices, sizeof *self->listed);
    self->spare = take(block, &used, spare_bytes(of), 1);
    return used;
}

size_t walker_bytes(const graph *of) {
    return lay_out(&(walker){0}, of, NULL);
}

void walker_start(walker *self, const graph *of, const search_goal *goal, void *memory) {
    *self = (walker){of, goal, of->leaf_count, 2 * of->leaf_count - 2, .words = of->words};
    lay_out(self, of, memory);
}

static void list_vertices(walker *self) {
    self->listed[0] = self->root;
    for (int i = 0, count = 1; i < count; i++)
        for (int side = 0; side < 2; side++)
            if (self->vertices[self->listed[i]].children[side] >= self->leaf_count)
                self->listed[count++] = self->vertices[self->listed[i]].children[side];
}

/* A vertex's legs are the labels that are both under it and elsewhere. Going up, each collects
 * those under it. Going down, it keeps those that its sibling has, or its parent. */
static void find_legs(walker *self) {
    int words = self->words;
    memcpy(self->legs, self->graph->legs, sizeof *self->legs * self->leaf_count * words);
    list_vertices(self);
    for (int i = self->leaf_count - 2; i >= 0; i--) {
        const int *children = self->vertices[self->listed[i]].children;
        for (int at = 0; at < words; at++)
            walker_legs(self, self->listed[i])[at] =
                walker_legs(self, children[0])[at] | walker_legs(self, children[1])[at];
    }
    memcpy(walker_legs(self, self->root), graph_legs(self->graph, self->leaf_count),
           sizeof *self->legs * words);
    for (int i = 0; i < self->leaf_count - 1; i++) {
        const int *children = self->vertices[self->listed[i]].children;
        uint64_t *a = walker_legs(self, children[0]), *b = walker_legs(self, children[1]);
        for (int at = 0; at < words; at++) {
            uint64_t needed = walker_legs(self, self->listed[i])[at] | (a[at] & b[at]);
            a[at] &= needed;
            b[at] &= needed;
        }
    }
}

static void sort_word(walker *self, int word) {
    word_weights *own = &self->by_word[word];
    *own = (word_weights){.weight = weight_of((double)self->graph->extents[(size_t)64 * word])};
    for (int i = 0; i < 64; i++) {
        int32_t weight = self->weights[64 * word + i];
        *(weight == own->weight ? &own->even : &own->odd) |= (uint64_t)(weight != 0) << i;
    }
    self->has_odd_weights = false;
    for (int at = 0; at < self->words; at++)
        self->has_odd_weights |= self->by_word[at].odd != 0;
}

static int32_t weigh_union(const walker *self, int first, int second) {
    int32_t weight = 0;
    for (int at = 0; at < self->words; at++) {
        uint64_t bits = walker_legs(self, first)[at] | walker_legs(self, second)[at];
        weight += bits ? walker_weigh_word(self, at, bits, true) : 0;
    }
    return weight;
}

void walker_load(walker *self, const candidate *from) {
    self->cap = from->cap;
    self->slices = 0;
    for (int bit = 0; bit < 64 * self->words; bit++) {
        self->widths[bit] = from->widths[bit];
        self->weights[bit] = weight_of((double)from->widths[bit]);
        if (from->widths[bit] != self->graph->extents[bit])
            self->slices += weight_of((double)self->graph->extents[bit]) - self->weights[bit];
    }
    memset(self->by_word, 0, self->words * sizeof *self->by_word);
    for (int word = 0; word < self->words; word++)
        sort_word(self, word);
    for (int number = self->leaf_count; number <= self->root; number++)
        memcpy(self->vertices[number].children, from->children[number - self->leaf_count],
               sizeof(int[2]));
    find_legs(self);
    for (int number = 0; number <= self->root; number++) {
        vertex *own = &self->vertices[number];
        own->size = weigh_union(self, number, number);
        own->work =
            number < self->leaf_count ? 0 : weigh_union(self, own->children[0], own->children[1]);
    }
    self->work += self->words * (1000 + 15.0 * self->leaf_count);
}

void walker_save(const walker *self, candidate *to) {
    for (int number = self->leaf_count; number <= self->root; number++)
        memcpy(to->children[number - self->leaf_count], self->vertices[number].children,
               sizeof(int[2]));
    memcpy(to->widths, self->widths, sizeof *to->widths * 64 * self->words);
    to->cap = self->cap;
}

static int32_t has_bit(const walker *self, int number, int bit) {
    return (int32_t)(walker_legs(self, number)[bit / 64] >> bit % 64 & 1);
}

void walker_set_width(walker *self, int bit, int64_t width) {
    int32_t change = weight_of((double)width) - self->weights[bit];
    self->widths[bit] = width;
    self->weights[bit] += change;
    self->slices -= change;
    sort_word(self, bit / 64);
    for (int number = 0; number <= self->root; number++) {
        vertex *own = &self->vertices[number];
        own->size += change * has_bit(self, number, bit);
        if (number >= self->leaf_count)
            own->work += change * (has_bit(self, own->children[0], bit) |
                                   has_bit(self, own->children[1], bit));
    }
    self->work += 200 + 6.0 * self->leaf_count;
}

static double size_of(const walker *self, int number) {
    return graph_power(self->graph, self->vertices[number].size);
}

static void judge_leaves(const walker *self, judged *all) {
    const graph *of = self->graph;
    for (int leaf = 0; leaf < self->leaf_count; leaf++) {
        bool is_input = of->operand_of_leaf[leaf] < self->leaf_count + of->first_step_count;
        double held = is_input ? 0 : size_of(self, leaf);
        all[leaf] = (judged){.held = held, .peak = held};
    }
    for (int bit = 0; bit < 64 * self->words; bit++)
        for (int i = of->first_holder[bit];
             self->widths[bit] < of->extents[bit] && i < of->first_holder[bit + 1]; i++)
            all[of->holders[i]].is_cut = true;
}

double walker_judge(walker *self, bool *fits) {
    const search_goal *goal = self->goal;
    judged *all = self->spare;
    double costs[2] = {0}; /* once, and in each slice */
    double kept = self->slices ? 2 * size_of(self, self->root) : 0, peak = 0;
    judge_leaves(self, all);
    list_vertices(self);
    for (int i = self->leaf_count - 2; i >= 0; i--) {
        int number = self->listed[i];
        const int *children = self->vertices[number].children;
        judged *own = &all[number], *a = &all[children[0]], *b = &all[children[1]];
        double size = size_of(self, number);
        double work = graph_power(self->graph, self->vertices[number].work);
        own->is_cut = a->is_cut || b->is_cut;
        own->streams =
            step_streams(work, size_of(self, children[0]), size_of(self, children[1]), size);
        double cost = goal->step_cost + work + goal->element_cost * size;
        for (int side = 0; side < 2; side++) {
            judged *child = &all[children[side]];
            double read = size_of(self, children[side]);
            if (child->is_cut != own->is_cut) {
                kept += child->held;
                peak = fmax(peak, child->peak);
                child->held = child->peak = 0;
            }
            if (children[side] < self->leaf_count || child->is_cut != own->is_cut)
                cost += goal->element_cost / 2 * read;
            else if (own->streams && child->streams && read >= LEAST_ELEMENTS_TO_FUSE)
                cost -= (goal->element_cost - goal->fused_cost) * read;
        }
        costs[own->is_cut] += cost;
        own->held = number == self->root ? 0 : size;
        own->peak = fmax(fmin(fmax(a->peak, a->held + b->peak), fmax(b->peak, b->held + a->peak)),
                         a->held + b->held + own->held);
    }
    self->work += 64.0 * self->words + 50.0 * self->leaf_count;
    double excess = fmax(peak, kept + all[self->root].peak) / goal->room;
    double cost = costs[0] + costs[1] * exp2((double)self->slices / WEIGHT_OF_2);
    *fits = excess <= 1;
    return fmin(*fits ? cost : cost * 2 * excess * excess, 1e300);
}
