#include "chain/arrays.h"

#include "contract/target.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double LARGEST_F16 = 65504;

static void draw_strides(test_random *random, array_form form, array *self) {
    int order[ARRAY_MAX_RANK] = {0};
    bool shuffles = form != ARRAY_DENSE && test_random_chance(random, 0.5);
    for (int i = 0; i < self->rank; i++) {
        int other = shuffles ? (int)test_random_between(random, 0, i) : i;
        order[i] = order[other];
        order[other] = self->rank - 1 - i;
    }
    self->span = 1;
    for (int i = 0; i < self->rank; i++) {
        int mode = order[i];
        if (form == ARRAY_REPEATING && test_random_chance(random, 0.03))
            continue;
        int64_t stride = self->span + (form != ARRAY_DENSE && test_random_chance(random, 0.1));
        int64_t reach = stride * (self->extents[mode] - 1);
        bool is_reversed = form != ARRAY_DENSE && test_random_chance(random, 0.08);
        self->strides[mode] = is_reversed ? -stride : stride;
        self->origin += is_reversed ? reach : 0;
        self->span += reach;
    }
}

static double draw_number(test_random *random, bool exact) {
    return exact ? (double)test_random_between(random, -1, 1) : test_random_real(random);
}

static void fill(test_random *random, array *self, int mode, int64_t at, bool exact) {
    if (mode < self->rank) {
        for (int64_t i = 0; i < self->extents[mode]; i++)
            fill(random, self, mode + 1, at + i * self->strides[mode], exact);
        return;
    }
    brim_scalar value = {draw_number(random, exact), 0};
    value.imag = is_complex(self->type) ? draw_number(random, exact) : 0;
    element_store(self->type, self->block, at, value);
    value = element_load(self->type, self->block, at);
    self->values[at] = value.real + I * value.imag;
}

array array_draw(test_random *random, brim_type type, const char *labels, const int64_t *extents,
                 array_form form, bool exact) {
    array made = {.type = type, .rank = (int)strlen(labels)};
    CHECK(made.rank <= ARRAY_MAX_RANK);
    for (int mode = 0; mode < made.rank; mode++)
        made.extents[mode] = extents[labels[mode] - 'a'];
    draw_strides(random, form, &made);
    size_t bytes = (size_t)made.span * brim_type_size(type);
    made.block = malloc(bytes);
    made.values = malloc((size_t)made.span * sizeof *made.values);
    CHECK(made.block && made.values);
    memset(made.block, 0xff, bytes);
    memset(made.values, 0xff, (size_t)made.span * sizeof *made.values);
    fill(random, &made, 0, made.origin, exact);
    made.mirror = target_is("cpu") ? NULL : target_alloc(NULL, bytes);
    return made;
}

void array_release(array *self) {
    if (self->mirror)
        target_free(self->mirror);
    free(self->block);
    free(self->values);
}

brim_tensor array_tensor(const array *self) {
    size_t size = brim_type_size(self->type);
    if (self->mirror)
        target_copy(self->mirror, self->block, (size_t)self->span * size);
    return (brim_tensor){
        {self->type, self->rank, self->extents, self->strides},
        {.pointer = (self->mirror ? self->mirror : self->block) + (size_t)self->origin * size}};
}

/* The last of each list is the output's. */
typedef struct product_walk {
    int count, label_count;
    double complex scale;
    labelled tensors[MOST_FACTORS + 1];
    int64_t extents[LETTERS], strides[LETTERS][MOST_FACTORS + 1], at[MOST_FACTORS + 1];
} product_walk;

static void add_products(product_walk *self, int label) {
    if (label == self->label_count) {
        double complex product = self->scale;
        for (int i = 0; i < self->count; i++) {
            double complex value = self->tensors[i].array->values[self->at[i]];
            product *= self->tensors[i].conjugate ? conj(value) : value;
        }
        self->tensors[self->count].array->values[self->at[self->count]] += product;
        return;
    }
    for (int64_t index = 1; index <= self->extents[label]; index++) {
        add_products(self, label + 1);
        int64_t move = index < self->extents[label] ? 1 : 1 - index;
        for (int i = 0; i <= self->count; i++)
            self->at[i] += move * self->strides[label][i];
    }
}

void reference_add(labelled to, double complex scale, const labelled *factors, int count,
                   const int64_t *extents) {
    product_walk walk = {.count = count, .scale = scale};
    int numbers[LETTERS] = {0};
    CHECK(count > 0 && count <= MOST_FACTORS);
    for (int i = 0; i <= count; i++) {
        const labelled *own = i < count ? &factors[i] : &to;
        walk.tensors[i] = *own;
        walk.at[i] = own->array->origin;
        for (int mode = 0; mode < own->array->rank; mode++) {
            int letter = own->labels[mode] - 'a';
            if (!numbers[letter])
                numbers[letter] = ++walk.label_count;
            walk.extents[numbers[letter] - 1] = extents[letter];
            walk.strides[numbers[letter] - 1][i] += own->array->strides[mode];
        }
    }
    add_products(&walk, 0);
}

bool array_matches(const array *self, double tolerance) {
    if (self->mirror)
        target_copy(self->block, self->mirror, (size_t)self->span * brim_type_size(self->type));
    for (int64_t at = 0; at < self->span; at++) {
        brim_scalar found = element_load(self->type, self->block, at);
        double complex wanted = is_complex(self->type) ? self->values[at] : creal(self->values[at]);
        double rounding = ldexp(cabs(wanted), 1 - significand_bits(self->type));
        bool overflows = self->type == BRIM_F16 && cabs(wanted) > LARGEST_F16;
        if (isnan(creal(wanted))
                ? isnan(found.real)
                : overflows || cabs(found.real + I * found.imag - wanted) <= tolerance + rounding)
            continue;
        printf("element %lld is %.17g%+.17gj, not %.17g%+.17gj\n", (long long)(at - self->origin),
               found.real, found.imag, creal(wanted), cimag(wanted));
        return false;
    }
    return true;
}

brim_plan_options fused_options(void) {
    return (brim_plan_options){sizeof(brim_plan_options), .device = target_device(),
                               .strategy = "fused"};
}
