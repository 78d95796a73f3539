/* With the output's labels fixed, what is left of a network is contracted in its cheapest order.
 * A step that sums nothing is left to the next, which then has more than two factors. So the
 * elementwise product of large inputs is never stored. */
#include "bench/contraction/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MOST_ELEMENTS = 0x1p40;

/* An input, which wraps around its cycle, or an intermediate, which never reaches its length. */
typedef struct factor {
    network_sum *values;
    bool is_intermediate;
    int64_t length, at;
    int64_t steps[LABEL_BITS];
} factor;

typedef struct product {
    factor factors[CASE_MAX_INPUTS];
    int count;
} product;

typedef struct loop_counter {
    int label;
    int64_t index, extent;
} loop_counter;

bool network_reference_create(const bench_operands *operands, network_reference *out) {
    const bench_case *description = operands->description;
    *out = (network_reference){
        description,
        .groups = pair_inputs(description, label_set_of(description->labels[CASE_OUTPUT]))};
    if (!out->groups)
        return false;
    out->multiply_adds = out->groups[all_inputs(description)].multiply_adds;
    for (int input = 0; input < description->input_count; input++) {
        out->cycles[input] = allocate(CYCLE_LENGTHS[input], sizeof(network_sum));
        if (!out->cycles[input])
            return false;
        for (int64_t i = 0; i < CYCLE_LENGTHS[input]; i++) {
            brim_scalar x = operands->cycles[input][i];
            out->cycles[input][i] =
                (network_sum){x.real, x.imag, x.real * x.real + x.imag * x.imag};
        }
    }
    return true;
}

void network_reference_release(network_reference *self) {
    free(self->groups);
    for (int input = 0; input < CASE_MAX_INPUTS; input++)
        free(self->cycles[input]);
}

static factor input_factor(const network_reference *self, int input, const int64_t *indexes) {
    factor made = {self->cycles[input], .length = CYCLE_LENGTHS[input]};
    const char *labels = case_input(self->description, input);
    int64_t stride = 1;
    for (int mode = (int)strlen(labels) - 1; mode >= 0; mode--) {
        int label = labels[mode] - FIRST_LETTER;
        made.steps[label] = (made.steps[label] + stride) % made.length;
        made.at = (made.at + stride * indexes[label]) % made.length;
        stride *= case_extent(self->description, labels[mode]);
    }
    return made;
}

static int list_loops(const bench_case *description, label_set labels, loop_counter *loops) {
    int count = 0;
    for (int label = 0; label < LABEL_BITS; label++)
        if (labels >> label & 1)
            loops[count++] = (loop_counter){label, 0, description->extents[FIRST_LETTER + label]};
    return count;
}

/* Turns the loops once, the last fastest. False when all of them are back at their start. */
static bool turn_loops(product *terms, loop_counter *loops, int count) {
    for (int i = count - 1; i >= 0; i--) {
        bool wraps = ++loops[i].index == loops[i].extent;
        for (factor *each = terms->factors; each < terms->factors + terms->count; each++) {
            int64_t step = each->steps[loops[i].label];
            each->at += wraps ? -((loops[i].extent - 1) * step % each->length) : step;
            each->at += each->at < 0 ? each->length : each->at >= each->length ? -each->length : 0;
        }
        if (!wraps)
            return true;
        loops[i].index = 0;
    }
    return false;
}

static inline network_sum multiply(network_sum a, network_sum b) {
    return (network_sum){a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real,
                         a.squares * b.squares};
}

/* Reads a factor at *at, and steps that along the label. */
static inline network_sum take(const factor *self, int label, int64_t *at) {
    network_sum value = self->values[*at];
    *at += self->steps[label];
    *at -= *at >= self->length ? self->length : 0;
    return value;
}

/* Adds one whole loop's terms. Most have just two factors, whose places stay in registers. */
static network_sum add_loop(network_sum sum, const product *terms, loop_counter loop) {
    const factor *factors = terms->factors;
    int64_t first = factors[0].at, second = factors[1].at, rest[CASE_MAX_INPUTS];
    for (int i = 2; i < terms->count; i++)
        rest[i] = factors[i].at;
    for (int64_t turn = 0; turn < loop.extent; turn++) {
        network_sum term =
            multiply(take(&factors[0], loop.label, &first), take(&factors[1], loop.label, &second));
        for (int i = 2; i < terms->count; i++)
            term = multiply(term, take(&factors[i], loop.label, &rest[i]));
        sum = (network_sum){sum.real + term.real, sum.imag + term.imag, sum.squares + term.squares};
    }
    return sum;
}

/* It takes two factors or more, and one loop or more. */
static network_sum sum_terms(product *terms, loop_counter *loops, int count) {
    network_sum sum = {0};
    do
        sum = add_loop(sum, terms, loops[count - 1]);
    while (turn_loops(terms, loops, count - 1));
    /* A sum over many whole cycles grows faster than one of random signs, as its roundings do. */
    sum.squares = fmax(sum.squares, (sum.real * sum.real + sum.imag * sum.imag) / 16);
    return sum;
}

static bool contract(const bench_case *description, product *terms, label_set kept,
                     label_set summed, factor *out) {
    loop_counter outer[LABEL_BITS], inner[LABEL_BITS];
    int outer_count = list_loops(description, kept, outer);
    int inner_count = list_loops(description, summed, inner);
    if (label_set_size(description, kept) > MOST_ELEMENTS)
        return complain("%s is too large to check", description->name);
    *out = (factor){.is_intermediate = true, .length = 1};
    for (int i = outer_count - 1; i >= 0; i--) {
        out->steps[outer[i].label] = out->length;
        out->length *= outer[i].extent;
    }
    out->values = allocate(out->length, sizeof *out->values);
    for (int64_t i = 0; out->values && i < out->length; i++) {
        out->values[i] = sum_terms(terms, inner, inner_count);
        turn_loops(terms, outer, outer_count);
    }
    return out->values != NULL;
}

static void release_product(product *self) {
    for (int i = 0; i < self->count; i++)
        if (self->factors[i].is_intermediate)
            free(self->factors[i].values);
}

/* Adds the factors whose product is the group of `inputs`. */
static bool add_group(const network_reference *self, unsigned inputs, const int64_t *indexes,
                      product *out) {
    const input_group *group = &self->groups[inputs];
    if (!group->left) {
        out->factors[out->count++] = input_factor(self, __builtin_ctz(inputs), indexes);
        return true;
    }
    unsigned left = group->left, right = inputs ^ left;
    label_set summed = (self->groups[left].labels | self->groups[right].labels) & ~group->labels;
    if (!summed)
        return add_group(self, left, indexes, out) && add_group(self, right, indexes, out);
    product terms = {.count = 0};
    bool ok = add_group(self, left, indexes, &terms) && add_group(self, right, indexes, &terms) &&
              contract(self->description, &terms, group->labels, summed, &out->factors[out->count]);
    out->count += ok;
    release_product(&terms);
    return ok;
}

bool network_reference_element(const network_reference *self, int64_t element, network_sum *out) {
    int64_t indexes[LABEL_BITS] = {0};
    const char *labels = self->description->labels[CASE_OUTPUT];
    for (int mode = (int)strlen(labels) - 1; mode >= 0; mode--) {
        int64_t extent = case_extent(self->description, labels[mode]);
        indexes[labels[mode] - FIRST_LETTER] = element % extent;
        element /= extent;
    }
    product scalars = {.count = 0};
    bool ok = add_group(self, all_inputs(self->description), indexes, &scalars);
    *out = (network_sum){1, 0, 1};
    for (int i = 0; i < scalars.count; i++)
        *out = multiply(*out, scalars.factors[i].values[scalars.factors[i].at]);
    release_product(&scalars);
    return ok;
}
