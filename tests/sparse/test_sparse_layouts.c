/* Describing blocks: by pointers, in buffers, over each other, and wrongly. */
#include "contract/target.h"

#include <stdlib.h>
#include <string.h>

#define INT32S(...) ((const int32_t[]){__VA_ARGS__})

/* A 5 x 5 matrix in sections of 2 and 3, with the two blocks on its diagonal. */
static brim_blocks_description diagonal(void) {
    static const int counts[] = {2, 2};
    static const int64_t extents[] = {2, 3, 2, 3};
    static const int32_t coordinates[] = {0, 0, 1, 1};
    return (brim_blocks_description){sizeof(brim_blocks_description), 2, counts, extents, 2,
                                     .coordinates = coordinates};
}

static brim_blocks *create(brim_blocks_description described) {
    brim_blocks *blocks;
    CHECK_OK(brim_blocks_create(&described, &blocks));
    return blocks;
}

static brim_status try_to_create(brim_blocks_description described) {
    brim_blocks *blocks = NULL;
    brim_status status = brim_blocks_create(&described, &blocks);
    CHECK(!blocks);
    return status;
}

static brim_tensor over(const brim_blocks *blocks, void *data) {
    return (brim_tensor){brim_blocks_layout(blocks, BRIM_F64), {.pointer = data}};
}

static brim_status einsum(const char *equation, brim_tensor a, brim_tensor b, brim_tensor d) {
    brim_plan_options options = target_options(-1);
    return brim_einsum(equation, 2, (brim_tensor[]){a, b}, &d, &options, NULL);
}

static const double SERIES[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};
static const double SERIES_SQUARED[] = {7, 10, 15, 22, 150, 168, 186, 222, 249, 276, 294, 330, 366};

static void check_series(const double *data, const double *wanted, int count) {
    double held[32];
    target_copy(held, data, count * sizeof *held);
    for (int i = 0; i < count; i++)
        CHECK(held[i] == wanted[i]);
}

static void blocks_given_by_pointers_may_lie_among_the_output_s(void) {
    double *all = target_alloc(NULL, sizeof(double[26]));
    double *a[] = {all + 18, all}, *d[] = {all + 22, all + 9};
    target_copy(a[0], SERIES, sizeof(double[4]));
    target_copy(a[1], SERIES + 4, sizeof(double[9]));
    brim_blocks_description described = diagonal();
    described.pointer_type = BRIM_F64;
    described.pointers = (void *const *)a;
    brim_blocks *of_a = create(described);
    described.pointers = (void *const *)d;
    brim_blocks *of_d = create(described);
    CHECK_OK(einsum("ij,jk->ik", over(of_a, a[0]), over(of_a, a[0]), over(of_d, d[0])));
    check_series(d[0], SERIES_SQUARED, 4);
    check_series(d[1], SERIES_SQUARED + 4, 9);
    CHECK_ERROR(einsum("ij,jk->ik", over(of_a, a[0]), over(of_a, a[0]), over(of_d, d[0] - 1)),
                BRIM_ERROR_OVERLAP, "overlaps A");
    check_series(a[1], SERIES + 4, 9);
    brim_blocks_destroy(of_a);
    brim_blocks_destroy(of_d);
    target_free(all);
}

static void a_product_that_sums_nothing_may_be_in_place(void) {
    brim_blocks *blocks = create(diagonal());
    double *x = target_alloc(SERIES, sizeof SERIES);
    CHECK_OK(einsum("ij,ji->ij", over(blocks, x), over(blocks, target_alloc(SERIES, sizeof SERIES)),
                    over(blocks, x)));
    check_series(x, DOUBLES(1, 6, 6, 16, 25, 48, 77, 48, 81, 120, 77, 120, 169), 13);
    CHECK_ERROR(einsum("ij,jk->ik", over(blocks, x), over(blocks, x), over(blocks, x)),
                BRIM_ERROR_OVERLAP, "overlaps A");
    brim_blocks_destroy(blocks);
}

static void gaps_in_a_buffer_keep_their_bytes(void) {
    double memory[15] = {[4] = -1, [5] = -2};
    brim_buffer buffer;
    CHECK_OK(brim_buffer_wrap(NULL, memory, sizeof memory, &buffer));
    brim_blocks_description described = diagonal();
    described.offsets = INT64S(0, 6);
    brim_blocks *packed = create(diagonal()), *spaced = create(described);
    brim_tensor a = over(packed, target_alloc(SERIES, sizeof SERIES));
    brim_tensor d = {brim_blocks_layout(spaced, BRIM_F64), {.buffer = buffer}};
    CHECK_OK(einsum("ij,jk->ik", a, a, d));
    d.data.offset = 8;
    CHECK_ERROR(einsum("ij,jk->ik", a, a, d), BRIM_ERROR_ARGUMENT, "spans bytes 8 to 128");
    CHECK_OK(brim_buffer_destroy(buffer));
    CHECK(memory[3] == 22 && memory[4] == -1 && memory[5] == -2 && memory[14] == 366);
    brim_blocks_destroy(packed);
    brim_blocks_destroy(spaced);
}

static void a_cached_plan_outlives_its_blocks_and_serves_no_others(void) {
    double *x = target_alloc(SERIES, sizeof SERIES), *d = target_alloc(NULL, sizeof SERIES);
    for (int round = 0; round < 3; round++) {
        brim_blocks_description described = diagonal();
        described.coefficients = round == 2 ? (brim_scalar[]){{-1, 0}, {1, 0}} : NULL;
        brim_blocks *scaled = create(described), *plain = create(diagonal());
        CHECK_OK(einsum("ij,jk->ik", over(scaled, x), over(plain, x), over(plain, d)));
        check_series(d, round == 2 ? DOUBLES(-7, -10, -15, -22, 150) : SERIES_SQUARED, 5);
        brim_blocks_destroy(scaled);
        brim_blocks_destroy(plain);
    }
}

static void a_tensor_with_no_blocks_needs_no_data(void) {
    brim_blocks_description described = diagonal();
    described.block_count = 0;
    brim_blocks *none = create(described), *blocks = create(diagonal());
    double *x = target_alloc(SERIES, sizeof SERIES), *d = target_alloc(SERIES, sizeof SERIES);
    CHECK_OK(einsum("ij,jk->ik", over(blocks, x), over(blocks, x), over(none, NULL)));
    CHECK_OK(einsum("ij,jk->ik", over(none, NULL), over(blocks, x), over(blocks, d)));
    check_series(d, (double[13]){0}, 13);
    brim_blocks_destroy(none);
    brim_blocks_destroy(blocks);
}

/* In 8 sections a mode, 36 of 64 blocks of each pair are unique. */
static void symmetry_spares_blocks_and_their_products(void) {
    enum { SECTIONS = 8, UNIQUE = 36 };
    int64_t extents[4 * SECTIONS];
    static int32_t coordinates[UNIQUE * UNIQUE][4];
    for (int i = 0, count = 0; i < SECTIONS * SECTIONS * SECTIONS * SECTIONS; i++) {
        const int32_t at[] = {i >> 9, i >> 6 & 7, i >> 3 & 7, i & 7};
        extents[i % (4 * SECTIONS)] = 2;
        if (at[0] <= at[1] && at[2] <= at[3])
            memcpy(coordinates[count++], at, sizeof at);
    }
    brim_blocks *blocks = create((brim_blocks_description){
                    sizeof(brim_blocks_description), 4, (int[]){8, 8, 8, 8}, extents,
                    (int64_t)UNIQUE * UNIQUE, coordinates[0], .symmetry_count = 2,
                    (brim_symmetry[]){{-1, 2, (int[]){0, 1}}, {-1, 2, (int[]){2, 3}}}}),
                *result;
    brim_layout inputs[] = {brim_blocks_layout(blocks, BRIM_F64),
                            brim_blocks_layout(blocks, BRIM_F64)};
    CHECK_OK(brim_einsum_blocks("abcd,ijcd->ijab", 2, inputs, &result));
    CHECK_EQUAL(brim_blocks_element_count(result), UNIQUE * UNIQUE * 16);
    brim_layout output = brim_blocks_layout(result, BRIM_F64);
    brim_plan_options options = target_options(-1);
    brim_plan *plan;
    char *text;
    CHECK_OK(brim_plan_einsum("abcd,ijcd->ijab", 2, inputs, &output, &options, &plan));
    CHECK_OK(brim_plan_explain(plan, NULL, (brim_data){0}, NULL, &text));
    CHECK(strstr(text, "meet in 46656 pairs"));
    free(text);
    brim_plan_destroy(plan);
    brim_blocks_destroy(blocks);
    brim_blocks_destroy(result);
}

#define CHECK_REFUSED(change, status, ...)                                                         \
    do {                                                                                           \
        brim_blocks_description d = diagonal();                                                    \
        change;                                                                                    \
        CHECK_ERROR(try_to_create(d), status, __VA_ARGS__);                                        \
    } while (0)

static void a_wrong_description_names_the_mode_or_the_block(void) {
    CHECK_REFUSED(d.coordinates = INT32S(0, 0, 1, 2), BRIM_ERROR_ARGUMENT,
                  "block 1, at (1, 2), is out of range: mode 1 has 2 sections");
    CHECK_REFUSED(d.coordinates = INT32S(-1, 0, 1, 1), BRIM_ERROR_ARGUMENT, "block 0", "mode 0");
    CHECK_REFUSED(d.coordinates = INT32S(1, 0, 1, 0), BRIM_ERROR_ARGUMENT,
                  "block 1, at (1, 0), is listed twice: it is block 0 too");
    CHECK_REFUSED(d.section_extents = INT64S(2, 3, -2, 3), BRIM_ERROR_ARGUMENT,
                  "section 0 of mode 1 has a negative extent");
    CHECK_REFUSED(d.section_extents = INT64S(2, INT64_C(1) << 40, 2, INT64_C(1) << 40),
                  BRIM_ERROR_TOO_LARGE, "block 1");
    CHECK_REFUSED(d.strides = INT64S(1, 2, INT64_MAX, 1), BRIM_ERROR_TOO_LARGE, "block 1");
    CHECK_REFUSED(d.offsets = INT64S(INT64_MIN, 0), BRIM_ERROR_TOO_LARGE, "block 0");
    CHECK_REFUSED(d.rank = 33, BRIM_ERROR_TOO_LARGE, "rank", "32");
    CHECK_REFUSED(d.block_count = INT64_MAX, BRIM_ERROR_TOO_LARGE, "count of blocks");
    CHECK_REFUSED(d.coordinates = NULL, BRIM_ERROR_ARGUMENT, "coordinates are null");
    CHECK_REFUSED(d.coefficients = ((brim_scalar[]){{1, 0}, {1.0 / 0.0, 0}}), BRIM_ERROR_ARGUMENT,
                  "coefficient of block 1");
    char bytes[64];
    CHECK_REFUSED((d.pointer_type = BRIM_F64, d.pointers = (void *[]){bytes, bytes + 36}),
                  BRIM_ERROR_ARGUMENT, "block 1 is 36 bytes from the first");
    const brim_symmetry pair = {1, 2, (int[]){0, 1}};
    CHECK_REFUSED((d.symmetry_count = 1, d.symmetries = &pair, d.coordinates = INT32S(0, 0, 1, 0)),
                  BRIM_ERROR_ARGUMENT, "block 1, at (1, 0), follows by symmetry");
    CHECK_REFUSED(
        (d.symmetry_count = 1, d.symmetries = &pair, d.section_extents = INT64S(2, 3, 3, 2)),
        BRIM_ERROR_SHAPE, "mode 0 has extent 2 in section 0 and mode 1 has extent 3");
    CHECK_REFUSED((d.symmetry_count = 2, d.symmetries = (brim_symmetry[]){pair, pair}),
                  BRIM_ERROR_ARGUMENT, "mode 0 twice");
}

static void operands_that_do_not_fit_are_refused_and_nothing_is_written(void) {
    brim_blocks *blocks = create(diagonal());
    double *x = target_alloc(SERIES, sizeof SERIES), *d = target_alloc(SERIES, sizeof SERIES);
    brim_blocks_description wrong[5] = {diagonal(), diagonal(), diagonal(), diagonal(), diagonal()};
    wrong[0].section_extents = INT64S(3, 2, 2, 3);
    wrong[1].offsets = INT64S(0, 3);
    wrong[2].strides = INT64S(1, 1, 3, 1);
    wrong[3].coefficients = (brim_scalar[]){{1, 0}, {0, 0}};
    wrong[4].coefficients = (brim_scalar[]){{1, 0}, {0, 1}};
    static const struct {
        brim_status status;
        const char *message;
    } REFUSALS[] = {
        {BRIM_ERROR_SHAPE,
         "'i' has extent 2 in section 0 in input 0 but extent 3 in section 0 in the output"},
        {BRIM_ERROR_OVERLAP, "its blocks 0 and 1 share an element"},
        {BRIM_ERROR_OVERLAP, "the strides of its block 0"},
        {BRIM_ERROR_ARGUMENT, "block 1 of the output D has the coefficient 0"},
        {BRIM_ERROR_ARGUMENT, "the real type f64, but a complex coefficient"}};
    for (int i = 0; i < 5; i++) {
        brim_blocks *own = create(wrong[i]);
        CHECK_ERROR(einsum("ij,jk->ik", over(blocks, x), over(blocks, x), over(own, d)),
                    REFUSALS[i].status, REFUSALS[i].message);
        brim_blocks_destroy(own);
    }
    check_series(d, SERIES, 13);
    CHECK_ERROR(einsum("ij,jk->ik", over(NULL, x), over(blocks, x), over(blocks, d)),
                BRIM_ERROR_ARGUMENT, "negative rank");
    brim_tensor sparse = over(blocks, x), view;
    int64_t extents[2], strides[2];
    CHECK_ERROR(brim_tensor_slice(&sparse, 0, 0, 1, 1, extents, strides, &view),
                BRIM_ERROR_UNSUPPORTED, "is block-sparse");
    brim_blocks_destroy(blocks);
}

/* Two vectors of 2^14 sections have 2^28 products. */
static void too_many_pairs_are_refused(void) {
    enum { SECTIONS = 1 << 14 };
    static int64_t extents[SECTIONS];
    static int32_t coordinates[SECTIONS];
    for (int i = 0; i < SECTIONS; i++) {
        extents[i] = 1;
        coordinates[i] = i;
    }
    brim_blocks *blocks = create((brim_blocks_description){sizeof(brim_blocks_description), 1,
                                                           (int[]){SECTIONS}, extents, SECTIONS,
                                                           .coordinates = coordinates}),
                *result;
    brim_layout layout = brim_blocks_layout(blocks, BRIM_F32);
    CHECK_ERROR(brim_einsum_blocks("i,j->ij", 2, (brim_layout[]){layout, layout}, &result),
                BRIM_ERROR_TOO_LARGE, "2.68e+08 pairs");
    brim_blocks_destroy(blocks);
}

/* With strides of 0, a dense operand can have far more modes than the search for an order takes. */
static void an_operand_of_too_many_modes_is_refused(void) {
    enum { RANK = 4000 };
    static int64_t labels[RANK], extents[RANK], strides[RANK];
    for (int i = 0; i < RANK; i++) {
        labels[i] = i;
        extents[i] = 2;
    }
    brim_operand each = {{BRIM_F64, RANK, extents, strides}, labels, false};
    brim_blocks *result;
    CHECK_ERROR(brim_network_blocks(3, (brim_operand[]){each, each, each}, 0, NULL, &result),
                BRIM_ERROR_TOO_LARGE, "input 0 has rank 4000", "64");
}

TEST_MAIN(TEST_CASE(blocks_given_by_pointers_may_lie_among_the_output_s),
          TEST_CASE(a_product_that_sums_nothing_may_be_in_place),
          TEST_CASE(gaps_in_a_buffer_keep_their_bytes),
          TEST_CASE(a_cached_plan_outlives_its_blocks_and_serves_no_others),
          TEST_CASE(a_tensor_with_no_blocks_needs_no_data),
          TEST_CASE(symmetry_spares_blocks_and_their_products),
          TEST_CASE(a_wrong_description_names_the_mode_or_the_block),
          TEST_CASE(operands_that_do_not_fit_are_refused_and_nothing_is_written),
          TEST_CASE(too_many_pairs_are_refused), TEST_CASE(an_operand_of_too_many_modes_is_refused))
