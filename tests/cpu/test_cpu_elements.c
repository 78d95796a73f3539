/* Rounding to the 16-bit types, at every value and on both sides of every tie. */
#include "contract/cpu/kernels/element.h"
#include "support/check.h"

/* From the format's definition. The pattern after the largest number gives the next power of 2. */
static double value_of(int bits, int fraction_bits) {
    int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
    int bias = (1 << (14 - fraction_bits)) - 1;
    return exponent == 0 ? ldexp(fraction, 1 - bias - fraction_bits)
                         : ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
}

static int rounded(brim_type type, double value) {
    uint16_t bits;
    element_store(&bits, 0, type, (brim_scalar){value, 0});
    return bits;
}

static double loaded(brim_type type, int bits) {
    return element_load(&(uint16_t){(uint16_t)bits}, 0, type, false).real;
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

TEST_MAIN(TEST_CASE(f16_is_rounded_once_to_the_nearest),
          TEST_CASE(bf16_is_rounded_once_to_the_nearest))
