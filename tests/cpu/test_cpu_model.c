/* The weights in the tree must predict the timings in the tree as well as docs/cpu-code.md says. If
 * a change to the model breaks that, fit it again. */
#include "support/check.h"
#include "support/model_accuracy.h"

static const double MOST_MEDIAN_ERROR = 0.11, LEAST_SPEED_OF_PICKS = 0.95;

static void the_weights_predict_the_timings(void) {
#ifndef __x86_64__
    test_skip("the timings are of x86-64 kernels");
#endif
    check_model_accuracy(TIMINGS_PATH, MOST_MEDIAN_ERROR, LEAST_SPEED_OF_PICKS);
}

TEST_MAIN(TEST_CASE(the_weights_predict_the_timings))
