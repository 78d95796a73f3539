/* The bounded overlap search against marking every byte. */
#include "support/check.h"
#include "tensor/overlap.h"

#include <string.h>

enum { ARENA = 1 << 14, CASES = 20000, MOST_MODES = 3 };

/* Draws a small tensor, and adds 1 to each byte of `marks` that one of its elements has. */
static int draw_tensor(test_random *random, footprint *out, unsigned char *marks) {
    int size = 2 << test_random_between(random, 0, 2), count = 1;
    int origin = ARENA / 2 + 2 * (int)test_random_between(random, -20, 20);
    int extents[MOST_MODES], strides[MOST_MODES],
        modes = (int)test_random_between(random, 0, MOST_MODES);
    footprint_start(out, size);
    for (int i = 0; i < modes; i++) {
        extents[i] = (int)test_random_between(random, 2, 5);
        strides[i] =
            (int)test_random_between(random, 1, 30) * (test_random_chance(random, 0.3) ? -1 : 1);
        footprint_add_mode(out, extents[i], strides[i]);
        count *= extents[i];
    }
    memset(marks, 0, ARENA);
    for (int element = 0; element < count; element++) {
        int offset = 0;
        for (int i = 0, rest = element; i < modes; rest /= extents[i++])
            offset += rest % extents[i] * strides[i];
        for (int byte = 0; byte < size; byte++)
            marks[origin + offset * size + byte]++;
    }
    return origin;
}

static void small_tensors_are_decided_rightly(void) {
    static unsigned char first_marks[ARENA], second_marks[ARENA];
    test_random random = test_random_start(0);
    int selves = 0, pairs = 0;
    for (int i = 0; i < CASES; i++) {
        footprint first, second;
        int first_origin = draw_tensor(&random, &first, first_marks);
        int second_origin = draw_tensor(&random, &second, second_marks);
        bool itself = false, both = false;
        for (int64_t byte = first_origin + first.low; byte < first_origin + first.high; byte++) {
            itself |= first_marks[byte] > 1;
            both |= first_marks[byte] && second_marks[byte];
        }
        CHECK_EQUAL(overlap_with_itself(&first), itself ? OVERLAP_YES : OVERLAP_NO);
        CHECK_EQUAL(overlap_between(first_marks + first_origin, &first, first_marks + second_origin,
                                    &second),
                    both ? OVERLAP_YES : OVERLAP_NO);
        selves += itself;
        pairs += both;
    }
    CHECK(selves > CASES / 50 && pairs > CASES / 10 && pairs < CASES * 9 / 10);
}

TEST_MAIN(TEST_CASE(small_tensors_are_decided_rightly))
