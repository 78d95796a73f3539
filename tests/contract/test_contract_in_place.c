/* Element-wise updates whose output is one of their inputs. */
#include "contract/target.h"
#include "elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A product of r, which is also the output, and of factors that are laid out in other ways. */
typedef struct update {
    const char *equation;
    const char *factors; /* r; t, its transpose's shape; v, a row; s, a scalar */
} update;

static const update UPDATES[] = {
    {"ij->ij", "r"},     {"ij,ji->ij", "rt"},    {"j,ij->ij", "vr"},      {"ij,->ij", "rs"},
    {"ij,ij->ij", "rr"}, {"ij,ji,j->ij", "rtv"}, {"ij,ij,ij->ij", "rrr"}, {"j,,ji,ij->ij", "vstr"}};
enum { UPDATE_COUNT = sizeof UPDATES / sizeof *UPDATES, MOST_FACTORS = 4 };

typedef enum home { ON_DEVICE, ON_HOST, IN_BUFFER } home;

typedef struct setting {
    brim_type type;
    int64_t rows, columns;
    home output_home;
    brim_plan_options options;
    int strategy;
    int cancel_at; /* counted from 1; 0 for no callback */
} setting;

/* Small integers, whose products are exact. */
static void *draw(brim_type type, int64_t count, test_random *random) {
    void *values = malloc((size_t)count * brim_type_size(type));
    CHECK(values != NULL);
    for (int64_t i = 0; i < count; i++)
        element_store(type, values, i,
                      (brim_scalar){(double)test_random_between(random, -3, 3),
                                    (double)test_random_between(random, -3, 3)});
    return values;
}

static int count_down(void *left, double done) {
    (void)done;
    return --*(int *)left == 0;
}

static brim_data put(const setting *how, void *values, size_t bytes) {
    brim_data data = {0};
    if (how->output_home == IN_BUFFER) {
        void *held;
        CHECK_OK(brim_buffer_create(NULL, bytes, &data.buffer));
        CHECK_OK(brim_buffer_acquire(data.buffer, BRIM_WRITE, NULL, &held));
        memcpy(held, values, bytes);
        CHECK_OK(brim_buffer_release(data.buffer, NULL));
    } else {
        data.pointer = how->output_home == ON_HOST ? values : target_alloc(values, bytes);
    }
    return data;
}

static void take_back(const setting *how, brim_data data, void *values, size_t bytes) {
    if (how->output_home == IN_BUFFER) {
        void *held;
        CHECK_OK(brim_buffer_acquire(data.buffer, BRIM_READ, NULL, &held));
        memcpy(values, held, bytes);
        CHECK_OK(brim_buffer_release(data.buffer, NULL));
        CHECK_OK(brim_buffer_destroy(data.buffer));
    } else if (how->output_home == ON_DEVICE) {
        target_copy(values, data.pointer, bytes);
        target_free(data.pointer);
    }
}

static brim_scalar times(brim_scalar x, brim_scalar y) {
    return (brim_scalar){x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

/* r must be all new after success, and otherwise all old. Its rows have gaps, which must stay. */
static brim_status check_update(const update *what, const setting *how, double alpha, double beta) {
    brim_type type = how->type;
    int64_t rows = how->rows, columns = how->columns, pitch = columns + 3;
    size_t bytes = (size_t)(rows * pitch) * brim_type_size(type);
    test_random random = test_random_start((uint64_t)pitch), same = random;
    void *old = draw(type, rows * pitch, &random), *r = draw(type, rows * pitch, &same);
    void *other = draw(type, rows * pitch, &random);
    brim_data factor = {.pointer = target_alloc(other, bytes)};
    brim_tensor output = {{type, 2, INT64S(rows, columns), INT64S(pitch, 1)}, put(how, r, bytes)};
    const brim_tensor kinds[] = {output,
                                 {DENSE(type, columns, rows), factor},
                                 {DENSE(type, columns), factor},
                                 {SCALAR(type), factor}};
    static const char letters[] = "rtvs";
    brim_tensor inputs[MOST_FACTORS];
    int count = (int)strlen(what->factors), kind_of[MOST_FACTORS], left = how->cancel_at;
    for (int i = 0; i < count; i++)
        inputs[i] = kinds[kind_of[i] = (int)(strchr(letters, what->factors[i]) - letters)];
    brim_run_options run = {.size = sizeof run,
                            .alpha = &(brim_scalar){alpha, 0},
                            .beta = &(brim_scalar){beta, 0},
                            .progress = left ? count_down : NULL,
                            .progress_data = &left};
    brim_status status = brim_einsum(what->equation, count, inputs, &output, &how->options, &run);
    if (!how->cancel_at || status != BRIM_ERROR_CANCELLED)
        served(status, how->strategy);
    take_back(how, output.data, r, bytes);

    for (int64_t at = 0; at < rows * pitch; at++) {
        int64_t i = at / pitch, j = at % pitch, places[] = {at, j * rows + i, j, 0};
        brim_scalar wanted = element_load(type, old, at), found = element_load(type, r, at);
        if (status == BRIM_OK && j < columns) {
            brim_scalar product = {alpha, 0};
            for (int n = 0; n < count; n++)
                product = times(product,
                                element_load(type, kind_of[n] ? other : old, places[kind_of[n]]));
            wanted =
                (brim_scalar){product.real + beta * wanted.real, product.imag + beta * wanted.imag};
        }
        if (found.real != wanted.real || found.imag != wanted.imag)
            FAIL("%s in %s by %s: element (%d, %d) is %g%+gi, not %g%+gi", what->equation,
                 brim_type_name(type), how->options.strategy ? how->options.strategy : "default",
                 (int)i, (int)j, found.real, found.imag, wanted.real, wanted.imag);
    }
    target_free(factor.pointer);
    free(old);
    free(r);
    free(other);
    return status;
}

static setting usual(brim_type type, int strategy) {
    return (setting){type, 44, 70, ON_DEVICE, target_options(strategy), strategy, 0};
}

static void check_every_update(const setting *how) {
    for (const update *what = UPDATES; what < UPDATES + UPDATE_COUNT; what++) {
        check_update(what, how, 1, 0);
        check_update(what, how, 2, -1);
    }
}

static void every_strategy_updates_in_place(void) {
    static const brim_type types[] = {BRIM_F16, BRIM_F32, BRIM_C128};
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        for (int i = 0; i < 3; i++) {
            setting how = usual(types[i], strategy);
            if (!target_is("sim") || strategy < 0) /* a tile for each element is slow there */
                check_every_update(&how);
            how.rows = 9;
            how.columns = 13;
            check_every_update(&how);
        }
    }
}

/* Many blocks, threads and, on the CPU, streamed stores. */
static void a_large_update_is_right(void) {
    if (target_is("sim")) {
        puts("  skipped: too slow on the simulator");
        return;
    }
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        setting how = usual(BRIM_F64, strategy);
        how.rows = 1100;
        how.columns = 1021;
        for (int i = 0; i < 3; i++)
            check_update(&UPDATES[i], &how, 2, 0);
    }
}

static void tiles_slices_and_buffers_update_in_place(void) {
    for (home where = ON_DEVICE; where <= IN_BUFFER; where++) {
        for (size_t limit = 0; limit <= 8 << 10; limit += 8 << 10) {
            setting how = usual(BRIM_F32, -1);
            how.output_home = where;
            how.options.memory_limit = limit;
            check_every_update(&how);
        }
    }
}

static void measuring_does_not_repeat_the_update(void) {
    setting how = usual(BRIM_F32, -1);
    how.rows = 9;
    how.options.tuning = BRIM_TUNING_MEASURE;
    check_update(&UPDATES[1], &how, 2, 0);
    check_update(&UPDATES[5], &how, 2, 0);
    how.rows = 10; /* the plans so far are kept, and measure no more */
    how.cancel_at = 1;
    if (!target_is("cpu"))
        CHECK_EQUAL(check_update(&UPDATES[1], &how, 2, 0), BRIM_ERROR_CANCELLED);
}

static void a_cancel_leaves_it_all_old_or_all_new(void) {
    setting how = usual(BRIM_F32, -1);
    how.output_home = ON_HOST;
    how.options.memory_limit = 4 << 10;
    for (how.cancel_at = 1; how.cancel_at <= 6; how.cancel_at++)
        for (const update *what = UPDATES; what < UPDATES + UPDATE_COUNT; what++)
            check_update(what, &how, 2, 0);
}

static void any_other_overlap_is_refused(void) {
    double values[16];
    for (int i = 0; i < 16; i++)
        values[i] = i;
    brim_tensor r = target_series(DENSE(BRIM_F64, 4, 4), 0, 1), w = target_series(r.layout, 1, 1);
    brim_tensor narrow = r, row = r, shifted = r, head = r;
    narrow.layout.type = BRIM_F32;
    row.layout = head.layout = shifted.layout = DENSE(BRIM_F64, 4);
    shifted.data.pointer = (double *)r.data.pointer + 1;
    const struct {
        const char *equation;
        int count;
        brim_tensor inputs[3], output;
    } cases[] = {{"ji,ij->ij", 2, {r, w}, r},
                 {"ij,ij->ij", 2, {narrow, w}, r},
                 {"ij,j->ij", 2, {r, row}, r},
                 {"i,i->i", 2, {head, shifted}, head},
                 {"i,ik->i", 2, {head, w}, head},
                 {"ij,ji,ij->ij", 3, {r, r, w}, r},
                 {"ij,ij,ij->ij", 3, {w, narrow, w}, r},
                 {"ij,ik,kj->ij", 3, {r, w, w}, r}};
    brim_plan_options options = target_options(-1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_ERROR(brim_einsum(cases[i].equation, cases[i].count, cases[i].inputs,
                                &cases[i].output, &options, NULL),
                    BRIM_ERROR_OVERLAP, "overlaps");
    CHECK_HOLDS(r, values);
    target_free(r.data.pointer);
    target_free(w.data.pointer);
}

TEST_MAIN(TEST_CASE(every_strategy_updates_in_place), TEST_CASE(a_large_update_is_right),
          TEST_CASE(tiles_slices_and_buffers_update_in_place),
          TEST_CASE(measuring_does_not_repeat_the_update),
          TEST_CASE(a_cancel_leaves_it_all_old_or_all_new), TEST_CASE(any_other_overlap_is_refused))
