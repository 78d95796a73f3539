/* Finding the groups, in time that is linear in the pairs. Sums that read the same blocks of A form
 * a class, and so do those that read the same blocks of B. The classes of A whose sums meet the
 * same classes of B make a group. */
#include "sparse/gpu/groups.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "sparse/counting_sort.h"
#include "tensor/scalar.h"
#include "tensor/type.h"

#include <math.h>

/* Only exact quotients are taken, so that equal weights are found equal. */
brim_scalar sum_scale(const sparse_problem *p, int64_t sum) {
    const sparse_sum *own = &p->sums[sum];
    if (own->pair_count == 0)
        return (brim_scalar){1, 0};
    brim_scalar first = p->pairs[own->first_pair].coefficient;
    int exponent;
    if (own->pair_count == 1 || scalar_is_one(first) ||
        (first.imag == 0 && fabs(frexp(first.real, &exponent)) == 0.5))
        return first;
    return (brim_scalar){1, 0};
}

brim_scalar pair_weight(const sparse_problem *p, int64_t sum, int64_t pair, brim_scalar scale) {
    brim_scalar own = p->pairs[pair].coefficient;
    if (p->sums[sum].pair_count == 1)
        return (brim_scalar){1, 0};
    /* Adding 0 turns -0 into 0. */
    return (brim_scalar){own.real / scale.real + 0.0, own.imag / scale.real + 0.0};
}

typedef struct joiner {
    const sparse_problem *problem;
    int32_t sum_count;
    int operand;         /* whose classes are being found */
    int32_t *classes[2]; /* of each sum */
    int32_t class_counts[2];
    int32_t *sorted, *starts; /* the sums by A's class and then B's, and where each of A's starts */
    int32_t *groups;          /* of each class of A */
    int32_t *spare, *members, *member_starts;
} joiner;

static uint64_t hash_sum(const joiner *self, int32_t sum) {
    const sparse_problem *p = self->problem;
    const sparse_sum *own = &p->sums[sum];
    brim_scalar scale = sum_scale(p, sum);
    uint64_t hash = hash_word(0, (uint64_t)sparse_sum_extent(p, sum, MODE_M + self->operand));
    for (int64_t pair = own->first_pair; pair < own->first_pair + own->pair_count; pair++) {
        hash = hash_word(hash, (uint64_t)(self->operand ? p->pairs[pair].b : p->pairs[pair].a));
        brim_scalar weight = pair_weight(p, sum, pair, scale);
        if (!scalar_is_one(weight))
            hash = hash_bytes(hash, &weight, sizeof weight);
    }
    return hash;
}

static bool same_extents(const int64_t *first, const int64_t *second, int from, int to) {
    while (from < to && first[from] == second[from])
        from++;
    return from == to;
}

static bool same_sums(const joiner *self, int32_t first, int32_t second) {
    const sparse_problem *p = self->problem;
    const int64_t *ours = sparse_sum_extents(p, first), *theirs = sparse_sum_extents(p, second);
    const int *modes = p->first_mode, role = MODE_M + self->operand;
    if (p->sums[first].pair_count != p->sums[second].pair_count ||
        !same_extents(ours, theirs, modes[MODE_BATCH], modes[MODE_BATCH + 1]) ||
        !same_extents(ours, theirs, modes[role], modes[role + 1]))
        return false;
    brim_scalar our_scale = sum_scale(p, first), their_scale = sum_scale(p, second);
    for (int32_t i = 0; i < p->sums[first].pair_count; i++) {
        int64_t x = p->sums[first].first_pair + i, y = p->sums[second].first_pair + i;
        brim_scalar u = pair_weight(p, first, x, our_scale);
        brim_scalar v = pair_weight(p, second, y, their_scale);
        if ((self->operand ? p->pairs[x].b != p->pairs[y].b : p->pairs[x].a != p->pairs[y].a) ||
            u.real != v.real || u.imag != v.imag ||
            !same_extents(sparse_pair_extents(p, x), sparse_pair_extents(p, y), 0,
                          sparse_summed_count(p)))
            return false;
    }
    return true;
}

static uint64_t hash_class(const joiner *self, int32_t of_a) {
    uint64_t hash = 0;
    for (int32_t i = self->starts[of_a]; i < self->starts[of_a + 1]; i++)
        hash = hash_word(hash, (uint64_t)self->classes[1][self->sorted[i]] + 1);
    return hash;
}

static bool same_classes(const joiner *self, int32_t first, int32_t second) {
    const int32_t *starts = self->starts, *of_b = self->classes[1];
    int32_t count = starts[first + 1] - starts[first];
    if (count != starts[second + 1] - starts[second])
        return false;
    for (int32_t i = 0; i < count; i++)
        if (of_b[self->sorted[starts[first] + i]] != of_b[self->sorted[starts[second] + i]])
            return false;
    return true;
}

/* Gives equal items equal numbers, from 0 in the order of their first. */
static inline brim_status classify(const joiner *self, int32_t count,
                                   uint64_t (*hash_of)(const joiner *, int32_t),
                                   bool (*same)(const joiner *, int32_t, int32_t), int32_t *numbers,
                                   int32_t *number_count) {
    size_t mask = ((size_t)2 << ceil_log2(count)) - 1;
    struct slot {
        uint32_t hash;
        int32_t after_item; /* 0 if the slot is empty */
    } *slots = host_calloc(mask + 1, sizeof *slots);
    if (!slots)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *number_count = 0;
    for (int32_t item = 0; item < count; item++) {
        uint32_t hash = (uint32_t)hash_of(self, item);
        size_t at = hash & mask;
        while (slots[at].after_item &&
               (slots[at].hash != hash || !same(self, slots[at].after_item - 1, item)))
            at = (at + 1) & mask;
        if (slots[at].after_item) {
            numbers[item] = numbers[slots[at].after_item - 1];
        } else {
            slots[at] = (struct slot){hash, item + 1};
            numbers[item] = (*number_count)++;
        }
    }
    free(slots);
    return BRIM_OK;
}

static void find_sizes(grouping *self, group *own) {
    const sparse_problem *p = self->problem;
    const int32_t *cells = self->cells + own->first_cell;
    for (int64_t i = 0; i < own->part_counts[0]; i++)
        own->lines[0] += sparse_sum_extent(p, cells[i * own->part_counts[1]], MODE_M);
    for (int32_t j = 0; j < own->part_counts[1]; j++)
        own->lines[1] += sparse_sum_extent(p, cells[j], MODE_N);
    own->batch = sparse_sum_extent(p, cells[0], MODE_BATCH);
    const sparse_sum *sum = &p->sums[cells[0]];
    brim_scalar scale = sum_scale(p, cells[0]);
    for (int64_t pair = sum->first_pair; pair < sum->first_pair + sum->pair_count; pair++) {
        brim_scalar weight = pair_weight(p, cells[0], pair, scale);
        if (!scalar_is_one(weight)) {
            double size = hypot(weight.real, weight.imag);
            if (size == 0)
                continue;
            self->has_weights = true;
            self->weight_range =
                isnan(size) ? INFINITY : fmax(self->weight_range, fmax(size, 1 / size));
        }
        int64_t terms = sparse_pair_terms(p, pair);
        own->term_parts++;
        own->terms += terms;
        own->padded_terms += round_up(terms, 4);
        own->k_steps += ceil_div(terms * type_size(p->compute), K_STEP_BYTES);
    }
}

static brim_status join(joiner *self, grouping *out) {
    int32_t count = self->sum_count;
    for (self->operand = 0; self->operand < 2; self->operand++)
        TRY(classify(self, count, hash_sum, same_sums, self->classes[self->operand],
                     &self->class_counts[self->operand]));
    counting_sort(count, NULL, self->classes[1], self->class_counts[1], self->starts, self->spare);
    counting_sort(count, self->spare, self->classes[0], self->class_counts[0], self->starts,
                  self->sorted);
    TRY(classify(self, self->class_counts[0], hash_class, same_classes, self->groups, &out->count));
    counting_sort(self->class_counts[0], NULL, self->groups, out->count, self->member_starts,
                  self->members);
    out->groups = host_calloc((size_t)out->count, sizeof *out->groups);
    out->cells = out->groups ? host_calloc((size_t)count, sizeof *out->cells) : NULL;
    if (!out->cells)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int32_t number = 0, cell = 0; number < out->count; number++) {
        group *own = &out->groups[number];
        own->first_cell = cell;
        for (int32_t i = self->member_starts[number]; i < self->member_starts[number + 1]; i++) {
            const int32_t *range = &self->starts[self->members[i]];
            own->part_counts[0]++;
            own->part_counts[1] = range[1] - range[0];
            for (int32_t j = range[0]; j < range[1]; j++)
                out->cells[cell++] = self->sorted[j];
        }
        find_sizes(out, own);
    }
    for (int32_t sum = 0; sum < count; sum++)
        out->has_scales |= !scalar_is_one(sum_scale(self->problem, sum));
    return BRIM_OK;
}

brim_status grouping_make(const sparse_problem *p, grouping *out) {
    *out = (grouping){.problem = p, .weight_range = 1};
    joiner self = {.problem = p, .sum_count = (int32_t)p->operands[OPERAND_D].count};
    int32_t **arrays[] = {&self.classes[0], &self.classes[1], &self.sorted,  &self.starts,
                          &self.groups,     &self.spare,      &self.members, &self.member_starts};
    size_t each = (size_t)self.sum_count + 1;
    int32_t *memory = host_calloc(each * COUNT_OF(arrays), sizeof *memory);
    if (!memory)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = memory + (size_t)i * each;
    brim_status status = join(&self, out);
    free(memory);
    return status;
}

void grouping_release(grouping *self) {
    free(self->groups);
    free(self->cells);
}
