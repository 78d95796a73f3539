/* Computes a chain from its definition, one whole step after another. */
#include "chain/gpu_sample.h"

#include "contract/target.h"
#include "elements.h"
#include "tensor/type.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

/* Rounding moves a value by a few times its scale, in units of the last place. */
typedef struct number {
    double complex value;
    double scale;
} number;

static double complex of_scalar(brim_scalar x) {
    return x.real + x.imag * I;
}

static double size_of(double complex x) {
    return fabs(creal(x)) + fabs(cimag(x));
}

static number exact(double complex x) {
    return (number){x, size_of(x)};
}

/* Real numbers multiply as such, so that an infinity stays one. */
static number times(number x, number y) {
    bool is_real = cimag(x.value) == 0 && cimag(y.value) == 0;
    double complex value = is_real ? creal(x.value) * creal(y.value) : x.value * y.value;
    return (number){value, fmax(x.scale * size_of(y.value), y.scale * size_of(x.value))};
}

static number plus(number x, number y) {
    double size = size_of(x.value + y.value);
    return (number){x.value + y.value,
                    fmax(sqrt(x.scale * x.scale + y.scale * y.scale + size * size / 256), size)};
}

static number apply(operation_code code, number x, number y) {
    switch (code) {
    case OPERATION_ADD:
        return plus(x, y);
    case OPERATION_SUBTRACT:
        return plus(x, (number){-y.value, y.scale});
    case OPERATION_MULTIPLY:
        return times(x, y);
    case OPERATION_DIVIDE:
        return times(x, (number){1 / y.value, y.scale / cabs(y.value * y.value)});
    case OPERATION_NEGATE:
        return (number){-x.value, x.scale};
    case OPERATION_CONJ:
        return (number){conj(x.value), x.scale};
    case OPERATION_ABS:
        return (number){cabs(x.value), x.scale};
    default:
        CHECK_EQUAL(code, OPERATION_EXP);
        return (number){cexp(x.value), cabs(cexp(x.value)) * (1 + x.scale)};
    }
}

static number evaluate(const chain_step *step, const number *operands) {
    number values[NOTATION_MOST_OPERATIONS] = {{0}};
    if (!step->operation_count)
        return step->operand_count == 2 ? times(operands[0], operands[1]) : operands[0];
    for (int i = 0; i < step->operation_count; i++) {
        const operation *own = &step->operations[i];
        values[i] = own->code == OPERATION_INPUT ? operands[own->first]
                    : own->code == OPERATION_NUMBER
                        ? exact(of_scalar(own->number))
                        : apply(own->code, values[own->first], values[own->second]);
    }
    return values[step->operation_count - 1];
}

/* `labels` may be NULL for the tensor's own order. An inner tensor is dense. */
static int64_t offset_of(const chain_tensor *own, const unsigned char *labels,
                         const int64_t *index) {
    int64_t offset = 0;
    for (int mode = 0; mode < own->rank; mode++)
        offset += own->strides[mode] * index[labels ? labels[mode] : mode];
    return offset;
}

static bool advance(int64_t *index, const int64_t *extents, int count) {
    for (int i = count - 1; i >= 0; index[i--] = 0)
        if (++index[i] < extents[i])
            return true;
    return false;
}

static number load(const gpu_sample *self, int tensor, int64_t offset) {
    const struct gpu_sample_array *array = &self->arrays[tensor];
    return exact(of_scalar(
        element_load(self->chain.p.tensors[tensor].type, array->contents, array->origin + offset)));
}

static void compute_step(const gpu_sample *self, int made, number *const *inner) {
    const chain_problem *p = &self->chain.p;
    const chain_step *step = &p->steps[chain_step_of(p, made)];
    int64_t index[PROBLEM_MAX_MODES] = {0}, elements = chain_elements(&p->tensors[made]);
    number *sums = inner[made], operands[10] = {{0}};
    long double complex *precise = calloc((size_t)elements, sizeof *precise);
    CHECK(precise != NULL);
    do {
        for (int i = 0; i < step->operand_count; i++) {
            const chain_operand *read = &p->operands[step->first_operand + i];
            int64_t offset = offset_of(&p->tensors[read->tensor], read->labels, index);
            operands[i] = inner[read->tensor] ? inner[read->tensor][offset]
                                              : load(self, read->tensor, offset);
            operands[i].value = read->conjugate ? conj(operands[i].value) : operands[i].value;
        }
        int64_t at = offset_of(&p->tensors[made], NULL, index);
        number term = evaluate(step, operands);
        sums[at] = plus(sums[at], term);
        sums[at].value = (double complex)(precise[at] += term.value);
    } while (advance(index, step->extents, step->label_count));
    for (int64_t i = 0; i < elements; i++) {
        sums[i] = times(exact(of_scalar(step->factor)), sums[i]);
        if (step->addend >= 0)
            sums[i] = plus(sums[i], inner[step->addend][i]);
    }
    free(precise);
}

/* Returns the result's whole array. Each tensor has exactly the alignment that it claims. */
static char *run(const gpu_sample *self, chain_solution *offer) {
    const chain_problem *p = &self->chain.p;
    void *blocks[CHAIN_MAX_TENSORS] = {0}, *data[CHAIN_MAX_TENSORS] = {0};
    char *start = NULL;
    size_t bytes = 0;
    for (int tensor = chain_tensor_of(p, 0) - 1; tensor >= 0; tensor--) {
        int64_t size = type_size(p->tensors[tensor].type),
                before = self->arrays[tensor].origin * size;
        int64_t skipped = (p->tensors[tensor].alignment - before) & (2 * PROBLEM_MAX_ALIGNMENT - 1);
        bytes = (size_t)(self->arrays[tensor].count * size);
        blocks[tensor] = target_alloc(NULL, bytes + (size_t)skipped);
        start = (char *)blocks[tensor] + skipped;
        target_copy(start, self->arrays[tensor].contents, bytes);
        data[tensor] = start + before;
    }
    if (p->addend != ADDEND_APART)
        data[CHAIN_ADDEND] = p->addend == ADDEND_IN_PLACE ? data[CHAIN_RESULT] : NULL;
    brim_device *device = target_device();
    CHECK_OK(offer->strategy->prepare(offer));
    CUcontext previous;
    CHECK_OK(device_enter(device, &previous));
    CHECK_OK(offer->strategy->run(offer, &(chain_arguments){data, self->alpha, self->beta,
                                                            brim_stream_default(device), NULL}));
    CHECK_OK(device_leave(device, previous, BRIM_OK));
    char *result = malloc(bytes + 1);
    CHECK(result != NULL);
    target_copy(result, start, bytes);
    for (int tensor = 0; tensor < chain_tensor_of(p, 0); tensor++)
        target_free(blocks[tensor]);
    return result;
}

static bool is_close(double got, double wanted, double tolerance) {
    return got == wanted || fabs(got - wanted) <= (isfinite(wanted) ? tolerance : -1) ||
           (isnan(got) && isnan(wanted));
}

void gpu_sample_check(const gpu_sample *self, chain_solution *offer) {
    const chain_problem *p = &self->chain.p;
    const chain_tensor *result = &p->tensors[CHAIN_RESULT];
    const struct gpu_sample_array *array = &self->arrays[CHAIN_RESULT];
    int last = chain_tensor_of(p, p->step_count - 1);
    number *inner[CHAIN_MAX_TENSORS] = {0};
    int64_t total = 0;
    for (int made = chain_tensor_of(p, 0); made <= last; made++)
        total += chain_elements(&p->tensors[made]);
    number *all = calloc((size_t)total + 1, sizeof *all), *next = all;
    CHECK(all != NULL);
    for (int made = chain_tensor_of(p, 0); made <= last; made++) {
        inner[made] = next;
        next += chain_elements(&p->tensors[made]);
        compute_step(self, made, inner);
    }
    double error = p->rounding == ROUNDING_BF16            ? 0x1p-5
                   : p->rounding == ROUNDING_TF32          ? 0x1p-8
                   : type_is_double(p->tensors[last].type) ? 0x1p-46
                                                           : 0x1p-17;
    char *got = run(self, offer);
    int64_t index[PROBLEM_MAX_MODES] = {0}, size = type_size(result->type);
    do {
        number wanted = times(exact(of_scalar(self->alpha)),
                              inner[last][offset_of(&p->tensors[last], NULL, index)]);
        int addend = p->addend == ADDEND_APART ? CHAIN_ADDEND : CHAIN_RESULT;
        if (of_scalar(self->beta) != 0)
            wanted = plus(wanted,
                          times(exact(of_scalar(self->beta)),
                                load(self, addend, offset_of(&p->tensors[addend], NULL, index))));
        int64_t at = array->origin + offset_of(result, NULL, index);
        brim_scalar own = element_load(result->type, got, at);
        double tolerance = error * wanted.scale +
                           ldexp(size_of(wanted.value), 1 - significand_bits(result->type)) +
                           (result->type == BRIM_F16 ? 0x1p-24 : 1e-30);
        bool overflows = result->type == BRIM_F16 && size_of(wanted.value) + tolerance > 65504;
        if (!overflows && (!is_close(own.real, creal(wanted.value), tolerance) ||
                           (type_is_complex(result->type) &&
                            !is_close(own.imag, cimag(wanted.value), tolerance))))
            FAIL("%s with %s: element %lld is %.17g%+.17gi, not %.17g%+.17gi", self->steps,
                 self->extents, (long long)at, own.real, own.imag, creal(wanted.value),
                 cimag(wanted.value));
        memcpy(got + at * size, array->contents + at * size, (size_t)size);
    } while (advance(index, result->extents, result->rank));
    CHECK(memcmp(got, array->contents, (size_t)(array->count * size)) == 0); /* the gaps */
    free(got);
    free(all);
}
