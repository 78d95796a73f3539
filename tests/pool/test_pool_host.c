/* The CPU's pool gives memory back to the system unasked, and keeps a little for reuse. */
#include "pool/fixture.h"

#include <brim/threads.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT (64 * MIB)

typedef struct footprint {
    int64_t mapped, resident;
} footprint;

static footprint process_footprint(void) {
    char line[128], *next;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    int64_t mapped = strtoll(line, &next, 10);
    return (footprint){mapped * getpagesize(), strtoll(next, NULL, 10) * getpagesize()};
}

/* A sanitizer maps and touches shadow memory of its own. */
static void expect_growth_under(footprint before, size_t bytes) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    (void)before;
    (void)bytes;
#else
    if (test_is_emulated()) {
        printf("  skipped the footprint: it would be the emulator's\n");
        return;
    }
    footprint now = process_footprint();
    CHECK(now.mapped - before.mapped < (int64_t)bytes);
    CHECK(now.resident - before.resident < (int64_t)bytes);
#endif
}

/* The sum over j of x[i] y[j] z[i, j], by way of the outer product of x and y. */
static void contract_through(const fixture *f, int64_t rows) {
    enum { COLUMNS = 1 << 14, MOST_ROWS = 1 << 13 };
    static double ones[COLUMNS], sums[MOST_ROWS];
    for (int i = 0; i < COLUMNS; i++)
        ones[i] = 1;
    int64_t extents[] = {rows, COLUMNS};
    brim_tensor inputs[] = {{{BRIM_F64, 1, extents, NULL}, {.pointer = ones}},
                            {{BRIM_F64, 1, extents + 1, NULL}, {.pointer = ones}},
                            {{BRIM_F64, 2, extents, (int64_t[]){0, 1}}, {.pointer = ones}}};
    brim_plan_options options = {sizeof options, .device = f->device, .strategy = "unfused",
                                 .order = (int[]){0, 1, 3, 2}};
    CHECK_OK(brim_einsum("i,j,ij->i", 3, inputs,
                         &(brim_tensor){inputs[0].layout, {.pointer = sums}}, &options, NULL));
    CHECK(sums[0] == COLUMNS && sums[rows - 1] == COLUMNS);
}

static void a_large_intermediate_goes_back_at_once(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    /* Each worker maps a stack and an arena of malloc's, so all must start before the count. */
    CHECK_OK(brim_set_num_threads(2));
    contract_through(&f, 64);
    footprint before = process_footprint();
    contract_through(&f, 1 << 13);
    CHECK(statistics(&f).peak_live >= GIB);
    CHECK(statistics(&f).reserved <= KEPT);
    expect_growth_under(before, 2 * KEPT);
    CHECK_OK(brim_set_num_threads(0));
    fixture_close(&f);
}

static void a_buffers_host_copy_goes_back(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    footprint before = process_footprint();
    brim_buffer buffer;
    void *bytes;
    CHECK_OK(brim_buffer_create(f.context, 4 * KEPT, &buffer));
    CHECK_OK(brim_buffer_acquire(buffer, BRIM_WRITE, NULL, &bytes));
    memset(bytes, 1, 4 * KEPT);
    CHECK_OK(brim_buffer_release(buffer, NULL));
    CHECK(statistics(&f).reserved >= 4 * KEPT);
    CHECK_OK(brim_buffer_destroy(buffer));
    CHECK_EQUAL(statistics(&f).reserved, 0);
    expect_growth_under(before, KEPT);
    fixture_close(&f);
}

static void blocks_of_any_size_do_not_add_up(void) {
    enum { COUNT = 400 };
    fixture f = fixture_open(POOL_USUAL, 0);
    test_random random = test_random_start(0);
    footprint before = process_footprint();
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        int64_t most = INT64_C(1) << test_random_between(&random, 10, 26);
        blocks[i] = take(&f, (size_t)test_random_between(&random, 1, most), NULL);
        *blocks[i] = 7;
    }
    CHECK(statistics(&f).reserved > 8 * KEPT);
    for (int left = COUNT; left > 0; left--) {
        char **chosen = &blocks[test_random_between(&random, 0, left - 1)];
        CHECK(**chosen == 7);
        give(&f, *chosen, NULL);
        *chosen = blocks[left - 1];
    }
    CHECK(statistics(&f).reserved <= KEPT);
    expect_growth_under(before, KEPT + 8 * MIB);
    fixture_close(&f);
}

static void a_loop_within_the_limit_displaces_what_is_stale(void) {
    fixture f = fixture_open(POOL_USUAL, 0);
    void *stale[32];
    for (int i = 0; i < 32; i++)
        stale[i] = take(&f, 2 * MIB, NULL);
    for (int i = 0; i < 32; i++)
        give(&f, stale[i], NULL);
    uint64_t calls = 0;
    for (int round = 0; round < 5; round++) {
        void *first = take(&f, 40 * MIB, NULL), *second = take(&f, 20 * MIB, NULL);
        give(&f, first, NULL);
        give(&f, second, NULL);
        calls = round == 0 ? statistics(&f).driver_calls : calls;
    }
    CHECK_EQUAL(statistics(&f).driver_calls, calls);
    CHECK(statistics(&f).reserved <= KEPT);
    fixture_close(&f);
}

TEST_MAIN(TEST_CASE(a_large_intermediate_goes_back_at_once),
          TEST_CASE(a_buffers_host_copy_goes_back), TEST_CASE(blocks_of_any_size_do_not_add_up),
          TEST_CASE(a_loop_within_the_limit_displaces_what_is_stale))
