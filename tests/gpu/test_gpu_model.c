/* The checked-in timings must load, and the checked-in weights must predict them as
 * docs/gpu-code.md says. If a change to a model breaks that, fit it again. */
#include "support/check.h"
#include "support/model_accuracy.h"

static const double STATED_MEDIAN_ERROR = 0.045, STATED_SPEED_OF_PICKS = 0.97;

static void the_weights_predict_the_timings(void) {
    check_model_accuracy(TIMINGS_FOLDER, STATED_MEDIAN_ERROR, STATED_SPEED_OF_PICKS);
}

TEST_MAIN(TEST_CASE(the_weights_predict_the_timings))
