#include "elementwise/sample.h"

#include "base/integer.h"
#include "elements.h"
#include "tensor/type.h"

#include <brim.h>
#include <stdlib.h>
#include <string.h>

static sample *new_sample(brim_type compute) {
    sample *self = calloc(1, sizeof *self);
    CHECK(self != NULL);
    self->p.compute = compute;
    self->p.operations = self->operations;
    self->p.operand_count = ELEMENTWISE_FIRST_INPUT;
    self->p.addend = ADDEND_UNUSED;
    self->alpha.real = 1;
    return self;
}

static int append(sample *self, operation next) {
    const operation *first = &self->operations[next.first];
    if (next.code == OPERATION_INPUT)
        next.is_complex = is_complex(self->p.type[ELEMENTWISE_FIRST_INPUT + next.first]);
    else if (next.code == OPERATION_NUMBER)
        next.is_complex = next.number.imag != 0;
    else if (operation_arity(next.code) == 2)
        next.is_complex = first->is_complex || self->operations[next.second].is_complex;
    else if (next.code < OPERATION_REAL || next.code > OPERATION_ABS)
        next.is_complex = first->is_complex || next.code == OPERATION_COMPLEX;
    CHECK(self->p.operation_count < EXPRESSION_MAX_OPERATIONS);
    self->operations[self->p.operation_count] = next;
    return self->p.operation_count++;
}

static void make_addend_like_result(elementwise_problem *p) {
    p->type[ELEMENTWISE_ADDEND] = p->type[ELEMENTWISE_RESULT];
    for (int i = 0; i < p->mode_count; i++)
        p->modes[i].stride[ELEMENTWISE_ADDEND] = p->modes[i].stride[ELEMENTWISE_RESULT];
}

void sample_fill(sample *self, test_random *random) {
    elementwise_problem *p = &self->p;
    if (p->addend != ADDEND_APART)
        make_addend_like_result(p);
    for (int operand = 0; operand < p->operand_count; operand++) {
        sample_array *own = &self->arrays[operand];
        free(own->contents);
        *own = (sample_array){.count = 1};
        for (const elementwise_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++) {
            int64_t reach = (mode->extent - 1) * mode->stride[operand];
            own->count += abs_i64(reach);
            own->origin += max_i64(-reach, 0);
        }
        brim_type type = p->type[operand];
        int64_t address = PROBLEM_MAX_ALIGNMENT | own->origin * type_size(type);
        p->alignment[operand] = (int)(address & -address);
        CHECK((own->contents = malloc((size_t)(own->count * type_size(type)))) != NULL);
        for (int64_t i = 0; i < own->count; i++)
            element_store(type, own->contents, i,
                          (brim_scalar){test_random_real(random), test_random_real(random)});
    }
}

static void lay_out_labels(sample *self, int operand, const int64_t *extents, const char *labels,
                           size_t count) {
    self->p.type[operand] = self->p.compute;
    for (int64_t stride = 1; count > 0;) {
        int mode = labels[--count] - 'a';
        self->p.mode_count = (int)max_i64(self->p.mode_count, mode + 1);
        self->p.modes[mode].extent = extents[mode];
        self->p.modes[mode].stride[operand] += stride;
        stride *= extents[mode];
    }
}

static operation read_word(sample *self, const int64_t *extents, const char *word, size_t length) {
    static const char *const NAMES[] = {"+",    "-",   "*",    "/",   "neg", "conj", "real",
                                        "imag", "abs", "sqrt", "exp", "log", "sign", "complex"};
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        if (strlen(NAMES[i]) == length && strncmp(word, NAMES[i], length) == 0)
            return (operation){.code = OPERATION_ADD + i};
    if (*word == '#') /* an earlier input again */
        return (operation){.code = OPERATION_INPUT, .first = (int)strtol(word + 1, NULL, 10)};
    if (*word != '[')
        return (operation){.code = OPERATION_NUMBER, .number = {strtod(word, NULL), 0}};
    int operand = self->p.operand_count++;
    lay_out_labels(self, operand, extents, word + 1, length - 2);
    return (operation){.code = OPERATION_INPUT, .first = operand - ELEMENTWISE_FIRST_INPUT};
}

sample *sample_of(brim_type type, const int64_t *extents, const char *result, const char *formula) {
    sample *self = new_sample(type);
    lay_out_labels(self, ELEMENTWISE_RESULT, extents, result, strlen(result));
    int stack[EXPRESSION_MAX_OPERATIONS] = {0}, depth = 0;
    for (const char *word = formula; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        operation next = read_word(self, extents, word, length);
        CHECK(depth >= operation_arity(next.code));
        if (operation_arity(next.code) == 2)
            next.second = stack[--depth];
        if (operation_arity(next.code) > 0)
            next.first = stack[--depth];
        stack[depth++] = append(self, next);
        word += length;
    }
    test_random random = test_random_start(strlen(formula));
    sample_fill(self, &random);
    return self;
}

static int pick(test_random *random, int count) {
    return (int)test_random_between(random, 0, count - 1);
}

static brim_type draw_type(test_random *random, brim_type compute) {
    if (test_random_chance(random, 0.7))
        return compute;
    return (brim_type)test_random_between(random, BRIM_F16,
                                          is_complex(compute) ? BRIM_C128 : BRIM_F64);
}

static brim_scalar draw_number(test_random *random, brim_type compute) {
    bool is_real = !is_complex(compute) || test_random_chance(random, 0.5);
    return (brim_scalar){(float)(2 * test_random_real(random)),
                         is_real ? 0 : (float)test_random_real(random)};
}

static void draw_modes(elementwise_problem *p, test_random *random, int64_t most_points) {
    static const int64_t LONGEST[] = {2, 3, 9, 9, 45, 45, 300, 20000};
    int64_t longest = LONGEST[pick(random, COUNT_OF(LONGEST))];
    for (int count = pick(random, longest < 9 ? 16 : 7); count > 0 && most_points >= 2; count--) {
        int64_t most = min_i64(test_random_chance(random, 0.2) ? 5 : longest, most_points);
        most_points /= p->modes[p->mode_count++].extent = test_random_between(random, 2, most);
    }
}

/* An addend has only modes of the result. */
static void draw_strides(elementwise_problem *p, test_random *random, int operand) {
    static const double SHARES[] = {1, 1, 1, 0.7, 0.4, 0};
    double share = SHARES[pick(random, COUNT_OF(SHARES))];
    bool is_permuted = test_random_chance(random, 0.5), is_dense = test_random_chance(random, 0.7);
    int order[PROBLEM_MAX_MODES] = {0};
    for (int i = 0; i < p->mode_count; i++) {
        int other = is_permuted ? pick(random, i + 1) : i;
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = is_dense || test_random_chance(random, 0.7) ? 1 : 2;
    for (int i = 0; i < p->mode_count; i++) {
        elementwise_mode *mode = &p->modes[order[i]];
        if (!test_random_chance(random, share) ||
            (operand == ELEMENTWISE_ADDEND && !mode->stride[ELEMENTWISE_RESULT]))
            continue;
        mode->stride[operand] = is_dense || test_random_chance(random, 0.7) ? stride : -stride;
        stride = stride * mode->extent + (is_dense ? 0 : pick(random, 2));
    }
}

static int draw_expression(sample *self, test_random *random, int size) {
    int inputs = self->p.operand_count - ELEMENTWISE_FIRST_INPUT;
    if (size <= 1 && self->p.operation_count > 0 && test_random_chance(random, 0.15))
        return pick(random, self->p.operation_count);
    if (size <= 1 && inputs > 0 && test_random_chance(random, 0.85))
        return append(self, (operation){.code = OPERATION_INPUT, .first = pick(random, inputs)});
    if (size <= 1)
        return append(self, (operation){.code = OPERATION_NUMBER,
                                        .number = draw_number(random, self->p.compute)});
    operation next = {.code = test_random_chance(random, 0.92) ? OPERATION_ADD + pick(random, 3)
                                                               : OPERATION_DIVIDE};
    if (test_random_chance(random, 0.75)) {
        int left = 1 + pick(random, size - 1);
        next.first = draw_expression(self, random, left);
        next.second = draw_expression(self, random, size - left);
        return append(self, next);
    }
    next.code = (operation_code)test_random_between(
        random, OPERATION_NEGATE, is_complex(self->p.compute) ? OPERATION_COMPLEX : OPERATION_SIGN);
    next.first = draw_expression(self, random, size - 1);
    if ((next.code == OPERATION_SQRT || next.code == OPERATION_LOG) &&
        !self->operations[next.first].is_complex)
        next.first = append(self, (operation){.code = OPERATION_ABS, .first = next.first});
    return append(self, next);
}

sample *sample_draw(test_random *random, int64_t most_points) {
    sample *self = new_sample((brim_type)test_random_between(random, BRIM_F32, BRIM_C128));
    elementwise_problem *p = &self->p;
    bool is_large = test_random_chance(random, 0.08);
    draw_modes(p, random, is_large ? most_points / 4 : most_points);
    p->operand_count += pick(random, is_large ? EXPRESSION_MAX_INPUTS + 1 : 6);
    for (int operand = 0; operand < p->operand_count; operand++) {
        p->type[operand] = draw_type(random, p->compute);
        draw_strides(p, random, operand);
    }
    draw_expression(self, random, 1 + pick(random, is_large ? 80 : 9));
    p->addend = (addend_kind)pick(random, 3);
    if (test_random_chance(random, 0.4))
        self->alpha = draw_number(random, p->compute);
    if (p->addend != ADDEND_UNUSED)
        self->beta = test_random_chance(random, 0.5) ? (brim_scalar){pick(random, 4) > 0, 0}
                                                     : draw_number(random, p->compute);
    sample_fill(self, random);
    return self;
}

static size_t array_bytes(const sample *self, int operand) {
    return (size_t)(self->arrays[operand].count * type_size(self->p.type[operand]));
}

void sample_share_inputs(sample *self) {
    size_t bytes = array_bytes(self, ELEMENTWISE_FIRST_INPUT);
    for (int operand = ELEMENTWISE_FIRST_INPUT + 1; operand < self->p.operand_count; operand++)
        if ((self->is_first_input[operand] = array_bytes(self, operand) == bytes))
            memcpy(self->arrays[operand].contents, self->arrays[ELEMENTWISE_FIRST_INPUT].contents,
                   bytes);
}

static void copy_on(brim_device *device, void *to, const void *from, size_t bytes) {
    CHECK_OK(brim_copy(to, from, bytes, brim_stream_default(device)));
}

/* The copies to a GPU are only queued, so a run has to wait for them. */
char *sample_run(const sample *self, brim_device *device, brim_device *const *home, size_t limit,
                 int64_t *tiles) {
    const elementwise_problem *p = &self->p;
    brim_device *homes[ELEMENTWISE_MAX_OPERANDS] = {0}, *named = device;
    void *blocks[ELEMENTWISE_MAX_OPERANDS] = {0}, *data[ELEMENTWISE_MAX_OPERANDS] = {0};
    for (int operand = 0; operand < p->operand_count; operand++) {
        if (operand == ELEMENTWISE_ADDEND && p->addend != ADDEND_APART) {
            homes[operand] = p->addend == ADDEND_IN_PLACE ? homes[ELEMENTWISE_RESULT] : NULL;
            data[operand] = p->addend == ADDEND_IN_PLACE ? data[ELEMENTWISE_RESULT] : NULL;
            continue;
        }
        brim_device *own = homes[operand] = home ? home[operand] : device;
        size_t bytes = array_bytes(self, operand);
        named = device_is_gpu(named) ? named : own;
        CHECK_OK(brim_alloc(brim_device_pool(own), bytes, NULL, &blocks[operand]));
        copy_on(own, blocks[operand], self->arrays[operand].contents, bytes);
        data[operand] =
            (char *)blocks[operand] + self->arrays[operand].origin * type_size(p->type[operand]);
        if (self->is_first_input[operand])
            data[operand] = data[ELEMENTWISE_FIRST_INPUT];
    }
    planning request = planning_on(NULL, device);
    request.scratch_limit = limit;
    elementwise_solution *made;
    CUcontext previous;
    CHECK_OK(elementwise_plan(&request, homes, p, &made));
    CHECK(made->peak_bytes <= limit && made->seconds > 0);
    CHECK_OK(device_enter(named, &previous));
    CHECK_OK(elementwise_prepare(made));
    CHECK_OK(elementwise_run(made, &(elementwise_arguments){data, self->alpha, self->beta,
                                                            brim_stream_default(named), NULL}));
    CHECK_OK(device_leave(named, previous, BRIM_OK));
    if (tiles)
        *tiles = made->tiles;
    char *result = malloc(array_bytes(self, ELEMENTWISE_RESULT));
    CHECK(result != NULL);
    copy_on(homes[ELEMENTWISE_RESULT], result, blocks[ELEMENTWISE_RESULT],
            array_bytes(self, ELEMENTWISE_RESULT));
    for (int operand = 0; operand < p->operand_count; operand++) {
        if (!blocks[operand])
            continue;
        CHECK_OK(brim_stream_synchronize(brim_stream_default(homes[operand])));
        CHECK_OK(brim_free(brim_device_pool(homes[operand]), blocks[operand], NULL));
    }
    elementwise_destroy(made);
    return result;
}

void sample_free(sample *self) {
    for (int operand = 0; operand < self->p.operand_count; operand++)
        free(self->arrays[operand].contents);
    free(self);
}
