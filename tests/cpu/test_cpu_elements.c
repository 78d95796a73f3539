/* Rounding to the 16-bit types, at every value and on both sides of every tie. */
#include "contract/cpu/kernels/element.h"
#include "contract/cpu/machine.h"
#include "support/check.h"

/* From the format's definition. The pattern after the largest number gives the next power of 2. */
static double value_of(int bits, int fraction_bits) {
    int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
    int bias = (1 << (14 - fraction_bits)) - 1;
    return exponent == 0 ? ldexp(fraction, 1 - bias - fraction_bits)
                         : ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
}

/* The compiler cannot tell that the type is narrow, so these have room for any. */
static int rounded(brim_type type, double value) {
    _Alignas(double) uint16_t bits[8];
    element_store(bits, 0, type, (brim_scalar){value, 0});
    return bits[0];
}

static double loaded(brim_type type, int bits) {
    _Alignas(double) const uint16_t stored[8] = {(uint16_t)bits};
    return element_load(stored, 0, type, false).real;
}

static void check_format(brim_type type, int fraction_bits) {
    int infinity = 0x8000 - (1 << fraction_bits);
    for (int bits = 0; bits < infinity; bits++) {
        double value = value_of(bits, fraction_bits);
        double tie = (value + value_of(bits + 1, fraction_bits)) / 2;
        CHECK(loaded(type, bits) == value);
        CHECK(loaded(type, bits | 0x8000) == -value);
        CHECK_EQUAL(rounded(type, value), bits);
        CHECK_EQUAL(rounded(type, -value), bits | 0x8000);
        CHECK_EQUAL(rounded(type, nextafter(tie, 0)), bits);
        CHECK_EQUAL(rounded(type, tie), bits + bits % 2);
        CHECK_EQUAL(rounded(type, nextafter(tie, INFINITY)), bits + 1);
    }
    CHECK(loaded(type, infinity) == INFINITY);
    CHECK_EQUAL(rounded(type, INFINITY), infinity);
    CHECK_EQUAL(rounded(type, 1e300), infinity);
    CHECK(isnan(loaded(type, rounded(type, NAN))));
}

static void f16_is_rounded_once_to_the_nearest(void) {
    check_format(BRIM_F16, 10);
}

static void bf16_is_rounded_once_to_the_nearest(void) {
    check_format(BRIM_BF16, 7);
}

enum { COUNT = 1 << 16, ROWS = 32, COLUMNS = COUNT / ROWS };

/* The ways in which the kernels round: a vector alone, two in a row, and two rows of a transpose.
 * After the last, element i is at `transposed_place(i)`. */
typedef enum rounding_way { ONE_VECTOR, TWO_VECTORS, TWO_ROWS, WAY_COUNT } rounding_way;

static int transposed_place(int i) {
    return i % COLUMNS * ROWS + i / COLUMNS;
}

static void round_all(const move_kernels *moves, const float *values, uint16_t *halves,
                      brim_type type, rounding_way way) {
    static int64_t rows[ROWS], columns[COLUMNS];
    const int64_t start = 0, run = way == ONE_VECTOR ? 16 : COUNT;
    const move_list starts = {1, &start, &start};
    const conversion types = {BRIM_F32, type, false};
    background_io idle = {.prefetch_due = INT64_MAX};
    if (way != TWO_ROWS) {
        moves->copy_runs((const char *)values, (char *)halves,
                         (run_list){starts, COUNT / run, run * 4, run * 2}, run, &types, &idle);
        return;
    }
    for (int64_t i = 0; i < ROWS; i++)
        rows[i] = i * COLUMNS * 4;
    for (int64_t i = 0; i < COLUMNS; i++)
        columns[i] = i * ROWS * 2;
    const transposition shape = {starts, {ROWS, rows, NULL}, {COLUMNS, NULL, columns}, 4};
    moves->transpose((const char *)values, (char *)halves, &shape, &types, &idle);
}

/* Every upper half of a float, with lower halves at and around each format's ties. */
static void check_vectors(const move_kernels *moves, brim_type type) {
    static const uint32_t lower[] = {0, 1, 0xfff, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff};
    static float values[COUNT];
    static uint16_t halves[WAY_COUNT][COUNT];
    for (int i = 0; i < COUNT_OF(lower); i++) {
        for (uint32_t upper = 0; upper < COUNT; upper++)
            memcpy(&values[upper], &(uint32_t){upper << 16 | lower[i]}, sizeof *values);
        for (rounding_way way = 0; way < WAY_COUNT; way++)
            round_all(moves, values, halves[way], type, way);
        for (int at = 0; at < COUNT; at++) {
            uint16_t half = halves[ONE_VECTOR][at];
            CHECK(isnan(values[at]) ? isnan(loaded(type, half))
                                    : half == rounded(type, values[at]));
            CHECK_EQUAL(halves[TWO_VECTORS][at], half);
            CHECK_EQUAL(halves[TWO_ROWS][transposed_place(at)], half);
        }
    }
}

static void vectors_round_as_single_elements_do(void) {
    static const char *const sets[] = {"portable", "neon", "avx2", "avx512"};
    const machine *cpu;
    CHECK_OK(machine_get(&cpu));
    for (int i = 0; i < COUNT_OF(sets); i++) {
        const instruction_set *isa = instruction_set_named(sets[i]);
        for (brim_type type = BRIM_F16; type <= BRIM_BF16; type++)
            if (isa && isa->vector_bytes <= cpu->isa->vector_bytes)
                check_vectors(isa->moves, type);
    }
}

TEST_MAIN(TEST_CASE(f16_is_rounded_once_to_the_nearest),
          TEST_CASE(bf16_is_rounded_once_to_the_nearest),
          TEST_CASE(vectors_round_as_single_elements_do))
