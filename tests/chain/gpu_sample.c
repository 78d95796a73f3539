#include "chain/gpu_sample.h"

#include "base/integer.h"
#include "elements.h"
#include "tensor/type.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANK = 5 };

typedef struct word {
    char letters[2 * MOST_RANK + 4];
} word;

/* The text of a chain as it grows. */
typedef struct draft {
    test_random *random;
    text steps, extents;
    int64_t extent[128], most_points;
    int count;
    char unused; /* the next letter */
    word last;
} draft;

static int between(test_random *random, int low, int high) {
    return (int)test_random_between(random, low, high);
}

void gpu_sample_fill(gpu_sample *self, test_random *random) {
    const chain_problem *p = &self->chain.p;
    for (int tensor = 0; tensor < chain_tensor_of(p, 0); tensor++) {
        const chain_tensor *own = &p->tensors[tensor];
        struct gpu_sample_array *array = &self->arrays[tensor];
        free(array->contents);
        *array = (struct gpu_sample_array){.count = 1};
        for (int mode = 0; mode < own->rank; mode++) {
            array->count += abs_i64(own->strides[mode]) * (own->extents[mode] - 1);
            array->origin -= min_i64(own->strides[mode], 0) * (own->extents[mode] - 1);
        }
        array->contents = malloc((size_t)(array->count * type_size(own->type)));
        CHECK(array->contents != NULL);
        for (int64_t i = 0; i < array->count; i++)
            element_store(own->type, array->contents, i,
                          (brim_scalar){test_random_real(random), test_random_real(random)});
    }
}

gpu_sample *gpu_sample_of(const char *steps, const char *extents, brim_type type) {
    gpu_sample *self = calloc(1, sizeof *self);
    CHECK(self != NULL);
    snprintf(self->steps, sizeof self->steps, "%s", steps);
    snprintf(self->extents, sizeof self->extents, "%s", extents);
    CHECK(chain_from_text(steps, extents, type, &self->chain));
    self->alpha.real = 1;
    test_random random = test_random_start(0);
    gpu_sample_fill(self, &random);
    return self;
}

void gpu_sample_free(gpu_sample *self) {
    for (int i = 0; i < COUNT_OF(self->arrays); i++)
        free(self->arrays[i].contents);
    free(self);
}

static void append(word *to, char letter) {
    to->letters[strlen(to->letters)] = letter;
}

static int64_t points_of(const draft *self, word labels) {
    int64_t points = 1;
    for (const char *at = labels.letters; *at; at++)
        points *= self->extent[(int)*at];
    return points;
}

static char new_label(draft *self, int64_t most) {
    int64_t extent = test_random_between(self->random, 2, max_i64(most, 2));
    if (test_random_chance(self->random, 0.3))
        extent = (INT64_C(1) << ceil_log2(extent + 1)) / 2;
    self->extent[(int)self->unused] = extent;
    text_append(&self->extents, "%c=%d,", self->unused, (int)extent);
    return self->unused++;
}

static word shuffled(draft *self, word labels) {
    for (int i = (int)strlen(labels.letters) - 1; i > 0 && test_random_chance(self->random, 0.6);
         i--) {
        int other = between(self->random, 0, i);
        char moved = labels.letters[other];
        labels.letters[other] = labels.letters[i];
        labels.letters[i] = moved;
    }
    return labels;
}

static word some_of(draft *self, word labels, double chance) {
    word some = {{0}};
    for (const char *at = labels.letters; *at; at++)
        if (test_random_chance(self->random, chance))
            append(&some, *at);
    return some;
}

/* Starts a step whose first operand is the last tensor, or the first input. */
static void start_step(draft *self, word made) {
    text_append(&self->steps, "%s%s=", self->count ? ";" : "", made.letters);
    if (self->count)
        text_append(&self->steps, "%d", self->count - 1);
    text_append(&self->steps, "%s", self->last.letters);
    self->last = made;
    self->count++;
}

static void draw_product(draft *self) {
    word factor = {{0}}, made = {{0}};
    int rank = (int)strlen(self->last.letters), summed = between(self->random, 0, rank);
    for (int i = 0; i < rank; i++) {
        bool is_summed = i == summed || test_random_chance(self->random, 0.15);
        if (is_summed ? test_random_chance(self->random, 0.95)
                      : test_random_chance(self->random, 0.15))
            append(&factor, self->last.letters[i]);
        if (!is_summed)
            append(&made, self->last.letters[i]);
    }
    int64_t room = self->most_points / points_of(self, self->last);
    for (int i = 0; i < 2 && room > 1 && strlen(made.letters) < MOST_RANK; i++) {
        if (!test_random_chance(self->random, i ? 0.2 : 0.85))
            break;
        char label = new_label(self, min_i64(room, 24));
        room /= self->extent[(int)label];
        append(&factor, label);
        append(&made, label);
    }
    if (factor.letters[0] && points_of(self, factor) < 500 && test_random_chance(self->random, 0.1))
        append(&factor, factor.letters[0]);
    start_step(self, shuffled(self, made));
    text_append(&self->steps, ",%s", shuffled(self, factor).letters);
}

static void draw_expression(draft *self) {
    static const char *const FORMULAS[] = {"01*", "0c1n*-", "0ame1*", "01an+/", "01+0*"};
    word other = some_of(self, self->last, 0.6);
    start_step(self, shuffled(self, some_of(self, self->last, 0.9)));
    text_append(&self->steps, ",%s|%s", shuffled(self, other).letters,
                FORMULAS[between(self->random, 0, COUNT_OF(FORMULAS) - 1)]);
}

/* The last tensor is read twice: by a product along one label, and as that product's addend. */
static void draw_update(draft *self) {
    word made = self->last;
    char *label = &self->last.letters[between(self->random, 0, (int)strlen(made.letters) - 1)];
    char kept = *label;
    if (points_of(self, made) * self->extent[(int)kept] > self->most_points) {
        start_step(self, shuffled(self, made));
        return;
    }
    self->extent[(int)self->unused] = self->extent[(int)kept];
    text_append(&self->extents, "%c=%d,", self->unused, (int)self->extent[(int)kept]);
    *label = self->unused++;
    char summed = *label;
    start_step(self, made);
    text_append(&self->steps, ",%c%c+%d", kept, summed, self->count - 2);
}

static gpu_sample *draw_steps(test_random *random, int64_t most_points, brim_type type) {
    draft self = {random, .most_points = most_points, .unused = 'a'};
    word small = {{0}};
    for (int rank = between(random, 0, 3); rank > 0; rank--)
        append(&small, new_label(&self, min_i64(test_random_chance(random, 0.3) ? 40 : 9,
                                                most_points / 64 / points_of(&self, small))));
    append(&self.last, new_label(&self, most_points / 16 / points_of(&self, small)));
    memcpy(self.last.letters + 1, small.letters, strlen(small.letters));
    self.last = test_random_chance(random, 0.3) ? shuffled(&self, self.last) : self.last;
    for (int steps = between(random, 2, 5); self.count < steps;) {
        int kind = between(random, 0, 9);
        if (kind < 2)
            draw_expression(&self);
        else if (kind < 4 && self.count > 0 && self.last.letters[0])
            draw_update(&self);
        else
            draw_product(&self);
    }
    char *steps, *extents;
    CHECK_OK(text_finish(&self.steps, &steps));
    CHECK_OK(text_finish(&self.extents, &extents));
    gpu_sample *made = gpu_sample_of(steps, extents, type);
    free(steps);
    free(extents);
    return made;
}

static void draw_layout(test_random *random, chain_tensor *own, bool may_broadcast) {
    int64_t stride = test_random_chance(random, 0.1) ? 2 : 1;
    bool is_reversed = test_random_chance(random, 0.3);
    for (int i = 0; i < own->rank; i++) {
        int mode = is_reversed ? i : own->rank - 1 - i;
        bool is_broadcast = may_broadcast && test_random_chance(random, 0.1);
        own->strides[mode] = is_broadcast ? 0 : test_random_chance(random, 0.15) ? -stride : stride;
        stride *= own->extents[mode];
        stride += test_random_chance(random, 0.2) ? between(random, 1, 4) : 0;
    }
    own->alignment =
        (int)min_i64(type_alignment(own->type) << between(random, 0, 3), PROBLEM_MAX_ALIGNMENT);
}

static brim_scalar draw_scalar(test_random *random, brim_type type) {
    return (brim_scalar){1.5 + test_random_real(random),
                         type_is_complex(type) ? test_random_real(random) : 0};
}

/* It is false if a step and its addend now differ in type. */
static bool mix_types(gpu_sample *self, test_random *random, bool is_double) {
    static const brim_type TYPES[] = {BRIM_F16, BRIM_BF16, BRIM_F32, BRIM_C64, BRIM_F64, BRIM_C128};
    chain_problem *p = &self->chain.p;
    for (int tensor = 0; tensor < chain_tensor_of(p, 0); tensor++)
        p->tensors[tensor].type = TYPES[between(random, tensor ? 0 : 1, is_double ? 5 : 3)];
    p->rounding = ROUNDING_NONE;
    chain_infer_types(&self->chain, is_double);
    for (int step = 0; step < p->step_count; step++)
        if (p->steps[step].addend >= 0 &&
            p->tensors[p->steps[step].addend].type != p->tensors[chain_tensor_of(p, step)].type)
            return false;
    return true;
}

gpu_sample *gpu_sample_draw(test_random *random, int64_t most_points) {
    brim_type type = between(random, BRIM_F16, BRIM_C128);
    gpu_sample *self = draw_steps(random, most_points, type);
    chain_problem *p = &self->chain.p;
    for (bool mixes = test_random_chance(random, 0.3); mixes;)
        mixes = !mix_types(self, random, type_is_double(type));
    for (int tensor = 0; tensor < chain_tensor_of(p, 0); tensor++)
        if (test_random_chance(random, 0.3))
            draw_layout(random, &p->tensors[tensor], tensor != CHAIN_RESULT);
    for (int number = 0; number < p->step_count; number++) {
        chain_step *step = &p->steps[number];
        if (test_random_chance(random, 0.3))
            step->factor = draw_scalar(random, p->tensors[chain_tensor_of(p, number)].type);
        for (int i = 0; i < step->operand_count && !step->operation_count; i++) {
            chain_operand *read = &p->operands[step->first_operand + i];
            read->conjugate =
                type_is_complex(p->tensors[read->tensor].type) && test_random_chance(random, 0.3);
        }
    }
    brim_type last = p->tensors[chain_tensor_of(p, p->step_count - 1)].type;
    p->addend = between(random, ADDEND_APART, ADDEND_UNUSED);
    if (p->addend != ADDEND_APART)
        p->tensors[CHAIN_ADDEND] = p->tensors[CHAIN_RESULT];
    self->alpha = draw_scalar(random, last);
    if (p->addend != ADDEND_UNUSED && test_random_chance(random, 0.8))
        self->beta = draw_scalar(random, last);
    gpu_sample_fill(self, random);
    return self;
}
