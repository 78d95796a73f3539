/* Draws trials. Tiny ones hold every oddity at once. Larger ones have the shapes that strategies
 * are written for, with ragged or round extents, and dense, GEMM-like or scattered layouts. */
#include "contract/trial.h"
#include "elements.h"

#include <math.h>
#include <string.h>

/* A label's role is the set of operands that have it. */
enum {
    IN_A = 1 << TRIAL_A,
    IN_B = 1 << TRIAL_B,
    IN_D = 1 << TRIAL_D,
    BATCH = IN_A | IN_B | IN_D,
    ROWS = IN_A | IN_D,
    COLUMNS = IN_B | IN_D,
    SUMMED = IN_A | IN_B
};

enum { ROLE_COUNT = 6 };
static const int ROLES[ROLE_COUNT] = {BATCH, ROWS, COLUMNS, SUMMED, IN_A, IN_B};

/* How a shape shares the logarithm of its size among the ROLES. */
static const double SHAPES[][ROLE_COUNT] = {
    {0, 1, 1, 1, 0, 0},     /* a matrix product, */
    {0, 1, 1, 1, 0, 0},     /* which is the commonest */
    {0.5, 1, 1, 1, 0, 0},   /* a batch of them */
    {6, 1, 1, 1, 0, 0},     /* many tiny ones */
    {0, 5, 1, 1, 0, 0},     /* a small matrix on a large tensor */
    {0, 1, 5, 1, 0, 0},     /* the same, mirrored */
    {0, 1, 1, 4, 0, 0},     /* a long sum */
    {0, 1, 0, 1, 0, 0},     /* a matrix and a vector */
    {1, 0, 0, 1, 0, 0},     /* many dot products */
    {0, 0, 0, 1, 0, 0},     /* one */
    {1, 0, 0, 0, 0, 0},     /* element by element */
    {1, 1, 0, 0, 0, 0},     /* a scaling of rows */
    {0, 1, 1, 0, 0, 0},     /* an outer product */
    {0, 1, 1, 1, 0.6, 0.6}, /* one-sided sums */
    {0, 1, 0, 0, 0, 0},     /* a permutation, */
    {0, 1, 0, 0, 0, 0},     /* twice */
    {0, 1, 0, 0, 1, 0},     /* a partial sum */
    {0, 0, 0, 0, 1, 0},     /* a full one */
};

typedef enum layout_style { DENSE, GEMM_LIKE, SCATTERED } layout_style;

typedef struct drawing {
    test_random random;
    trial *trial;
    int roles[TRIAL_MAX_LABELS];
    int64_t label_values[TRIAL_MAX_LABELS];
    layout_style style;
    bool tiny;
} drawing;

static bool chance(drawing *self, double probability) {
    return test_random_chance(&self->random, probability);
}

static int between(drawing *self, int low, int high) {
    return (int)test_random_between(&self->random, low, high);
}

static double uniform(drawing *self, double low, double high) {
    return low + (high - low) * (test_random_real(&self->random) + 1) / 2;
}

static void shuffle(drawing *self, int *items, int count) {
    for (int i = count - 1; i > 0; i--) {
        int other = between(self, 0, i), item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

static void add_label(drawing *self, int role, int64_t extent) {
    if (self->trial->label_count < TRIAL_MAX_LABELS) {
        self->roles[self->trial->label_count] = role;
        self->trial->extents[self->trial->label_count++] = extent;
    }
}

static void draw_tiny_labels(drawing *self) {
    bool unary = chance(self, 0.2);
    self->trial->operands[TRIAL_B].present = !unary;
    for (int count = between(self, 0, 7); count > 0; count--) {
        int role = ROLES[between(self, 0, chance(self, 0.5) ? 3 : ROLE_COUNT - 1)];
        add_label(self, unary ? (role & IN_D) | IN_A : role,
                  chance(self, 0.03) ? 0 : between(self, 1, 5));
    }
}

static void add_role(drawing *self, int role, double size, bool qubits, int multiple) {
    int count = qubits ? (int)lround(log2(size)) : between(self, 1, size > 20 ? 3 : 1);
    for (; count > 0; count--) {
        double extent = qubits ? 2 : pow(size, count == 1 ? 1 : uniform(self, 0.5, 1.5) / count);
        if (extent >= multiple)
            extent = multiple * round(extent / multiple);
        extent = fmax(2, round(extent));
        add_label(self, role, (int64_t)extent);
        size /= extent;
    }
}

static double size_of(const drawing *self, int operands) {
    double size = 1;
    for (int label = 0; label < self->trial->label_count; label++)
        if (self->roles[label] & operands)
            size *= (double)self->trial->extents[label];
    return size;
}

static void draw_shaped_labels(drawing *self, const trial_limits *limits) {
    const double *shape = SHAPES[between(self, 0, sizeof SHAPES / sizeof *SHAPES - 1)];
    bool qubits = chance(self, 0.1);
    int multiple = chance(self, 0.6) ? 1 : 2 << between(self, 0, 3);
    double weights[ROLE_COUNT], total = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        total += weights[role] = shape[role] * uniform(self, 0.6, 1.4);
    double terms = limits->terms * pow(0.01, uniform(self, 0, 1));
    do {
        self->trial->label_count = 0;
        for (int role = 0; role < ROLE_COUNT; role++)
            if (weights[role] > 0)
                add_role(self, ROLES[role], pow(terms, weights[role] / total), qubits, multiple);
        terms *= uniform(self, 0.3, 0.9);
    } while (fmax(size_of(self, IN_A), fmax(size_of(self, IN_B), size_of(self, IN_D))) >
             limits->elements);
    self->trial->operands[TRIAL_B].present = size_of(self, IN_B) > 1;
}

/* A GEMM-like operand keeps each role's modes together, and in the same order as the others do. */
static void draw_modes(drawing *self, int which) {
    trial_operand *operand = &self->trial->operands[which];
    int order[ROLE_COUNT] = {0, 1, 2, 3, 4, 5};
    shuffle(self, order + 1, ROLE_COUNT - 1);
    for (int i = 0; i < ROLE_COUNT; i++)
        for (int label = 0; label < self->trial->label_count; label++)
            if (self->roles[label] == ROLES[order[i]] && self->roles[label] >> which & 1)
                operand->modes[operand->rank++] = label;
    if (self->style == GEMM_LIKE || operand->rank == 0)
        return;
    for (int repeats = 0; repeats < 2 && chance(self, self->tiny ? 0.2 : 0.05); repeats++) {
        int label = operand->modes[between(self, 0, operand->rank - 1)];
        if (self->trial->extents[label] <= 5)
            operand->modes[operand->rank++] = label;
    }
    shuffle(self, operand->modes, operand->rank);
}

static void lay_out_densely(const trial *self, const int64_t *label_values,
                            trial_operand *operand) {
    int64_t stride = 1;
    for (int mode = operand->rank - 1; mode >= 0; mode--) {
        operand->extents[mode] = self->extents[operand->modes[mode]];
        operand->labels[mode] = label_values[operand->modes[mode]];
        operand->strides[mode] = stride;
        stride *= operand->extents[mode];
    }
    operand->row_major = true;
}

static void draw_strides(drawing *self, int which) {
    trial_operand *operand = &self->trial->operands[which];
    lay_out_densely(self->trial, self->label_values, operand);
    if (self->style == DENSE || chance(self, self->style == GEMM_LIKE ? 0.6 : 0.2))
        return;
    operand->row_major = false;
    bool scattered = self->style == SCATTERED;
    int order[TRIAL_MAX_RANK] = {0}, gaps = 3;
    for (int i = 0; i < operand->rank; i++)
        order[i] = operand->rank - 1 - i;
    if (scattered)
        shuffle(self, order, operand->rank);
    int64_t stride = scattered && chance(self, 0.2) ? between(self, 2, 3) : 1;
    for (int i = 0; i < operand->rank; i++) {
        int mode = order[i];
        bool new_role =
            i > 0 && self->roles[operand->modes[mode]] != self->roles[operand->modes[order[i - 1]]];
        if ((scattered ? i > 0 : new_role) && chance(self, 0.5) && gaps-- > 0)
            stride += stride < 8 || chance(self, 0.5) ? 1 : 8;
        operand->strides[mode] = scattered && chance(self, 0.25) ? -stride : stride;
        if (scattered && which != TRIAL_D && chance(self, 0.08))
            operand->strides[mode] = between(self, 0, 2) / 2; /* a broadcast or a sliding window */
        else if (operand->extents[mode] > 0)
            stride *= operand->extents[mode];
    }
}

static brim_scalar draw_scalar(drawing *self, double zero, double one, bool complex) {
    if (chance(self, zero))
        return (brim_scalar){0, 0};
    if (chance(self, one))
        return (brim_scalar){1, 0};
    /* Each type holds these exactly, as TAPP needs. */
    double unit = self->trial->exact ? 0.5 : 1.0 / 64;
    int steps = (int)(2 / unit);
    brim_scalar value = {unit * between(self, -steps, steps), 0};
    if (complex && chance(self, 0.7))
        value.imag = unit * between(self, -steps, steps);
    return value;
}

static void draw_operand(drawing *self, int which, const trial_limits *limits) {
    trial_operand *operand = &self->trial->operands[which];
    operand->present = true;
    operand->conjugate = chance(self, 0.25);
    operand->on_gpu = limits->on_the_gpu > 0 && chance(self, 0.5);
    draw_strides(self, which);
    int alignment = (int)brim_type_size(operand->type) / (is_complex(operand->type) ? 2 : 1);
    bool misaligned = chance(self, self->style == SCATTERED ? 0.6 : 0.1);
    operand->misalignment = misaligned ? alignment * between(self, 1, 7) : 0;
}

static void draw_label_values(drawing *self) {
    int kind = between(self, 0, 3);
    for (int64_t label = 0; label < TRIAL_MAX_LABELS; label++) {
        const int64_t values[] = {label, -256 * label, label << 40,
                                  label % 2 ? INT64_MAX - label : INT64_MIN + label};
        self->label_values[label] = values[kind];
    }
}

void trial_draw(uint64_t number, const trial_limits *limits, trial *out) {
    *out = (trial){.number = number};
    drawing self = {.random = test_random_start(number), .trial = out};
    self.tiny = chance(&self, 0.3);
    self.style = self.tiny && chance(&self, 0.5) ? SCATTERED : between(&self, DENSE, SCATTERED);
    if (self.tiny)
        draw_tiny_labels(&self);
    else
        draw_shaped_labels(&self, limits);
    draw_label_values(&self);

    bool mixed = chance(&self, limits->mixed), complex = false;
    brim_type common = between(&self, BRIM_F16, BRIM_C128);
    trial_operand *c = &out->operands[TRIAL_C], *d = &out->operands[TRIAL_D];
    for (int which = 0; which < TRIAL_OPERANDS; which++) {
        trial_operand *operand = &out->operands[which];
        operand->type =
            mixed && chance(&self, 0.6) ? (brim_type)between(&self, BRIM_F16, BRIM_C128) : common;
        if (which == TRIAL_C || (which == TRIAL_B && !operand->present))
            continue;
        complex |= is_complex(operand->type);
        draw_modes(&self, which);
        draw_operand(&self, which, limits);
    }
    out->in_place = chance(&self, 0.4);
    out->addend_is_like_output = out->in_place || chance(&self, 0.4);
    brim_type addend_type = c->type;
    *c = *d;
    c->conjugate = chance(&self, 0.25);
    if (!out->addend_is_like_output) {
        c->type = addend_type;
        draw_operand(&self, TRIAL_C, limits);
    }
    if (chance(&self, limits->on_the_gpu))
        for (int which = 0; which < TRIAL_OPERANDS; which++)
            out->operands[which].on_gpu = true;

    out->exact = chance(&self, 0.4);
    out->alpha = draw_scalar(&self, 0.04, 0.4, complex);
    out->beta = draw_scalar(&self, 0.45, 0.3, complex);
    if (chance(&self, limits->mixed / 2))
        out->precision = chance(&self, 0.5) ? BRIM_PRECISION_F64 : BRIM_PRECISION_TF32;
}

void trial_from_equation(const char *equation, brim_type type, const int64_t *extents, trial *out) {
    *out = (trial){.alpha = {1, 0}, .addend_is_like_output = true};
    int64_t letters[TRIAL_MAX_LABELS] = {0};
    trial_operand *operand = &out->operands[TRIAL_A];
    for (const char *at = equation; *at; at++) {
        if (*at == ',' || *at == '>') {
            operand = &out->operands[*at == ',' ? TRIAL_B : TRIAL_D];
        } else if (*at != '-') {
            int label = 0;
            while (label < out->label_count && letters[label] != *at)
                label++;
            if (label == out->label_count) {
                letters[label] = (unsigned char)*at;
                out->extents[out->label_count++] = extents[label];
            }
            operand->modes[operand->rank++] = label;
        }
    }
    out->operands[TRIAL_C] = out->operands[TRIAL_D];
    for (int which = 0; which < TRIAL_OPERANDS; which++) {
        out->operands[which].present = which != TRIAL_B || strchr(equation, ',');
        out->operands[which].type = type;
        lay_out_densely(out, letters, &out->operands[which]);
    }
}
