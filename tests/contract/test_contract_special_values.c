/* Infinities, NaNs and signed zeros. Every device and strategy is held to one reference, in which a
 * real alpha or beta scales each part alone. */
#include "contract/target.h"
#include "elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 12, COUNT = SIDE * SIDE };

typedef enum form { SCALE, TRANSPOSE, ROW_SUM, ELEMENT_WISE, OUTER, PRODUCT, FORM_COUNT } form;

static const char *const EQUATIONS[] = {"ij->ij",    "ji->ij",  "jk->j",
                                        "ij,ji->ij", "i,j->ij", "ik,kj->ij"};

typedef struct sample {
    form form;
    brim_type type;
    brim_scalar alpha, beta;
    double a[2 * COUNT], b[2 * COUNT], c[2 * COUNT]; /* room for any type */
} sample;

static double draw_part(test_random *random, double special_share) {
    static const double specials[] = {INFINITY, -INFINITY, NAN, 0.0, -0.0, -0.0};
    if (test_random_chance(random, special_share))
        return specials[test_random_between(random, 0, 5)];
    return (double)test_random_between(random, 1, 3) * (test_random_chance(random, 0.5) ? 1 : -1);
}

static void draw(brim_type type, double *values, double special_share, test_random *random) {
    for (int i = 0; i < COUNT; i++)
        element_store(
            type, values, i,
            (brim_scalar){draw_part(random, special_share), draw_part(random, special_share)});
    element_store(type, values, 1, (brim_scalar){INFINITY, 2});
}

static brim_scalar plus(brim_scalar x, brim_scalar y) {
    return (brim_scalar){x.real + y.real, x.imag + y.imag};
}

static brim_scalar times(const sample *p, brim_scalar x, brim_scalar y) {
    if (!is_complex(p->type))
        return (brim_scalar){x.real * y.real, 0};
    return (brim_scalar){x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

static brim_scalar scaled(const sample *p, brim_scalar by, brim_scalar x) {
    return by.imag == 0 ? (brim_scalar){by.real * x.real, by.real * x.imag} : times(p, by, x);
}

static bool sums(const sample *p) {
    return p->form == ROW_SUM || p->form == PRODUCT;
}

static brim_scalar term(const sample *p, int i, int j, int k) {
    const int in_a[] = {i * SIDE + j, j * SIDE + i, j * SIDE + k, i * SIDE + j, i, i * SIDE + k};
    const int in_b[] = {0, 0, 0, j * SIDE + i, j, k * SIDE + j};
    brim_scalar a = element_load(p->type, p->a, in_a[p->form]);
    return p->form < ELEMENT_WISE ? a : times(p, a, element_load(p->type, p->b, in_b[p->form]));
}

static brim_scalar reference(const sample *p, int at) {
    brim_scalar sum = term(p, at / SIDE, at % SIDE, 0);
    for (int k = 1; k < SIDE && sums(p); k++)
        sum = plus(sum, term(p, at / SIDE, at % SIDE, k));
    brim_scalar addend = scaled(p, p->beta, element_load(p->type, p->c, at));
    if (p->alpha.real == 0)
        return addend;
    sum = scaled(p, p->alpha, sum);
    return p->beta.real == 0 ? sum : plus(sum, addend);
}

static bool agrees(double found, double wanted, bool in_sign) {
    if (isnan(wanted))
        return isnan(found);
    return found == wanted && (!in_sign || !signbit(found) == !signbit(wanted));
}

/* Gives whether the strategy serves, and then whether cuBLAS or the tensor cores compute. */
static bool run(const sample *p, int strategy, const brim_tensor *inputs, const brim_tensor *output,
                bool *by_cublas, bool *is_padded) {
    brim_plan *plan;
    brim_plan_options planning = target_options(strategy);
    brim_run_options options = {.size = sizeof options, .alpha = &p->alpha, .beta = &p->beta};
    const brim_data data[] = {inputs[0].data, inputs[1].data};
    CHECK_OK(brim_plan_einsum(EQUATIONS[p->form], 1 + (p->form >= ELEMENT_WISE),
                              (brim_layout[]){inputs[0].layout, inputs[1].layout}, &output->layout,
                              &planning, &plan));
    bool ran = served(brim_plan_run(plan, data, output->data, &options), strategy);
    if (ran) {
        char *explanation;
        CHECK_OK(brim_plan_explain(plan, data, output->data, &options, &explanation));
        *by_cublas = strstr(explanation, "gemm");
        *is_padded = strstr(explanation, "mma") || strstr(explanation, "gett");
        free(explanation);
    }
    brim_plan_destroy(plan);
    return ran;
}

static void check(const sample *p, int strategy) {
    const char *name = target_strategy(strategy);
    brim_layout square = DENSE(p->type, SIDE, SIDE), row = DENSE(p->type, SIDE);
    brim_layout input = p->form == OUTER ? row : square;
    brim_tensor inputs[] = {{input, {.pointer = target_alloc(p->a, sizeof p->a)}},
                            {input, {.pointer = target_alloc(p->b, sizeof p->b)}}};
    brim_tensor output = {p->form == ROW_SUM ? row : square,
                          {.pointer = target_alloc(p->c, sizeof p->c)}};
    bool by_cublas = false, is_padded = false;
    /* cuBLAS multiplies by a real scalar as by a complex one. */
    bool ran = run(p, strategy, inputs, &output, &by_cublas, &is_padded) &&
               !(by_cublas && is_complex(p->type));
    /* A sum, or a product that is padded to one, may start from +0 or add it. */
    bool in_sign = p->alpha.real == 0 || !(sums(p) || by_cublas || is_padded);
    double d[2 * COUNT];
    target_copy(d, output.data.pointer, sizeof d);
    for (int at = 0; ran && at < (p->form == ROW_SUM ? SIDE : COUNT); at++) {
        brim_scalar found = element_load(p->type, d, at), wanted = reference(p, at);
        if (!agrees(found.real, wanted.real, in_sign) ||
            (is_complex(p->type) && !agrees(found.imag, wanted.imag, in_sign)))
            FAIL("%s in %s by %s, with alpha %g%+gi and beta %g%+gi: element %d is %g%+gi, not "
                 "%g%+gi",
                 EQUATIONS[p->form], brim_type_name(p->type), name ? name : "default",
                 p->alpha.real, p->alpha.imag, p->beta.real, p->beta.imag, at, found.real,
                 found.imag, wanted.real, wanted.imag);
    }
    target_free(inputs[0].data.pointer);
    target_free(inputs[1].data.pointer);
    target_free(output.data.pointer);
}

static void check_type(brim_type type) {
    static const brim_scalar scalars[][2] = {{{1, 0}, {0, 0}}, {{2, 0}, {0, 0}}, {{-2, 0}, {3, 0}},
                                             {{1, 0}, {1, 0}}, {{0, 0}, {2, 0}}, {{2, 1}, {-1, 0}},
                                             {{2, 0}, {1, -2}}};
    test_random random = test_random_start(type);
    for (form each = SCALE; each < FORM_COUNT; each++) {
        for (int pair = 0; pair < (is_complex(type) ? 7 : 5); pair++) {
            sample p = {each, type, scalars[pair][0], scalars[pair][1], {0}, {0}, {0}};
            draw(type, p.a, sums(&p) ? 0.02 : 0.4, &random);
            draw(type, p.b, sums(&p) ? 0.02 : 0.4, &random);
            draw(type, p.c, 0.4, &random);
            for (int strategy = -1; strategy < target_strategy_count(); strategy++)
                check(&p, strategy);
        }
    }
}

static void real_types_agree(void) {
    check_type(BRIM_F32);
    check_type(BRIM_F64);
}

static void complex_types_agree(void) {
    check_type(BRIM_C64);
    check_type(BRIM_C128);
}

TEST_MAIN(TEST_CASE(real_types_agree), TEST_CASE(complex_types_agree))
