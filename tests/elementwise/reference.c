/* The definition of a pass, in long double, with a running bound on a correct result's error. */
#include "elements.h"
#include "elementwise/sample.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef long double complex number;

typedef struct estimate {
    number value;
    double error; /* infinite where rounding could change the value altogether */
} estimate;

typedef struct tally {
    number sum;
    double error;
    bool is_reached;
} tally;

static number number_of(brim_scalar value) {
    return value.real + value.imag * I;
}

/* Between the modulus and its product with the root of 2. */
static double size_of(number value) {
    return fabs((double)creall(value)) + fabs((double)cimagl(value));
}

static double epsilon_of(brim_type type) {
    return 1 / (double)(INT64_C(1) << significand_bits(type));
}

static estimate combine(operation_code code, estimate x, estimate y) {
    if (code == OPERATION_ADD || code == OPERATION_SUBTRACT)
        return (estimate){code == OPERATION_ADD ? x.value + y.value : x.value - y.value,
                          x.error + y.error};
    double size = size_of(y.value);
    if (code == OPERATION_MULTIPLY)
        return (estimate){x.value * y.value,
                          (size_of(x.value) + x.error) * y.error + size * x.error};
    if (4 * y.error >= size)
        return (estimate){0, INFINITY};
    number quotient = x.value / y.value;
    return (estimate){quotient, 3 * (x.error + size_of(quotient) * y.error) / size};
}

static estimate apply(operation_code code, estimate x, bool is_complex_value) {
    number z = x.value;
    switch (code) {
    case OPERATION_NEGATE:
        return (estimate){-z, x.error};
    case OPERATION_CONJ:
        return (estimate){conjl(z), x.error};
    case OPERATION_REAL:
        return (estimate){creall(z), x.error};
    case OPERATION_IMAG:
        return (estimate){cimagl(z), x.error};
    case OPERATION_ABS:
        return (estimate){cabsl(z), x.error};
    case OPERATION_COMPLEX:
        return x;
    case OPERATION_EXP:
        z = cexpl(z);
        return (estimate){z, size_of(z) * expm1(x.error)};
    default:
        break;
    }
    bool is_at_cut = is_complex_value && creall(z) < 0 && fabsl(cimagl(z)) <= x.error;
    if (4 * x.error >= size_of(z) || (is_at_cut && code != OPERATION_SIGN))
        return (estimate){0, INFINITY};
    double relative = 3 * x.error / size_of(z);
    if (code == OPERATION_SQRT)
        return (estimate){csqrtl(z), relative * sqrt(size_of(z))};
    return (estimate){code == OPERATION_LOG ? clogl(z) : z / cabsl(z), relative};
}

static estimate evaluate(const sample *self, const int64_t *offsets, estimate *values) {
    const elementwise_problem *p = &self->p;
    double epsilon = epsilon_of(p->compute);
    for (int i = 0; i < p->operation_count; i++) {
        const operation *own = &p->operations[i];
        int operand = ELEMENTWISE_FIRST_INPUT + own->first;
        estimate next = {number_of(own->number), 0};
        if (own->code == OPERATION_INPUT)
            next.value = number_of(
                element_load(p->type[operand], self->arrays[operand].contents, offsets[operand]));
        else if (operation_arity(own->code) == 2)
            next = combine(own->code, values[own->first], values[own->second]);
        else if (operation_arity(own->code) == 1)
            next = apply(own->code, values[own->first], own->is_complex);
        double size = size_of(next.value);
        next.error += (own->is_complex ? 6 : 3) * epsilon * size + 1e-37;
        values[i] = size < 1e30 && next.error < 1e30 ? next : (estimate){0, INFINITY};
    }
    return values[p->operation_count - 1];
}

/* False after the last point. */
static bool advance(const elementwise_problem *p, int64_t *index, int64_t *offsets) {
    for (int i = 0; i < p->mode_count; i++) {
        int64_t moved = index[i] + 1 < p->modes[i].extent ? 1 : -index[i];
        index[i] += moved;
        for (int operand = 0; operand < p->operand_count; operand++)
            offsets[operand] += moved * p->modes[i].stride[operand];
        if (moved == 1)
            return true;
    }
    return false;
}

static void add_term(tally *to, brim_scalar factor, estimate term, double epsilon) {
    double scale = size_of(number_of(factor));
    to->sum += number_of(factor) * term.value;
    to->error += scale * (term.error + 16 * epsilon * size_of(term.value));
}

static void add_up(const sample *self, tally *tallies) {
    const elementwise_problem *p = &self->p;
    int addend = p->addend == ADDEND_APART ? ELEMENTWISE_ADDEND : ELEMENTWISE_RESULT;
    int64_t index[PROBLEM_MAX_MODES] = {0}, offsets[ELEMENTWISE_MAX_OPERANDS] = {0};
    estimate values[EXPRESSION_MAX_OPERATIONS] = {{0}};
    double epsilon = epsilon_of(p->compute);
    for (int operand = 0; operand < p->operand_count; operand++)
        offsets[operand] = self->arrays[operand].origin;
    do {
        tally *own = &tallies[offsets[ELEMENTWISE_RESULT]];
        if (!own->is_reached && size_of(number_of(self->beta)) > 0) {
            brim_scalar old =
                element_load(p->type[addend], self->arrays[addend].contents, offsets[addend]);
            add_term(own, self->beta, (estimate){number_of(old), 0}, epsilon);
        }
        own->is_reached = true;
        add_term(own, self->alpha, evaluate(self, offsets, values), epsilon);
    } while (advance(p, index, offsets));
}

double sample_check(const sample *self, const char *result) {
    const sample_array *before = &self->arrays[ELEMENTWISE_RESULT];
    brim_type type = self->p.type[ELEMENTWISE_RESULT];
    size_t size = brim_type_size(type);
    tally *tallies = calloc((size_t)before->count, sizeof *tallies);
    CHECK(tallies != NULL);
    add_up(self, tallies);
    double reached = 0, judged = 0;
    for (int64_t i = 0; i < before->count; i++) {
        if (!tallies[i].is_reached) {
            CHECK(memcmp(result + i * size, before->contents + i * size, size) == 0);
            continue;
        }
        reached++;
        number expected = is_complex(type) ? tallies[i].sum : creall(tallies[i].sum);
        double bound = 2 * tallies[i].error + 2 * epsilon_of(type) * size_of(expected) +
                       (type == BRIM_F16 ? 0x1p-24 : 0);
        if (size_of(expected) + bound > (type == BRIM_F16 ? 6e4 : 1e37))
            continue;
        judged++;
        brim_scalar got = element_load(type, result, i);
        if (!(size_of(number_of(got) - expected) <= bound))
            FAIL("element %lld is %.17g%+.17gi, not %.17Lg%+.17Lgi within %g", (long long)i,
                 got.real, got.imag, creall(expected), cimagl(expected), bound);
    }
    free(tallies);
    return judged / reached;
}
