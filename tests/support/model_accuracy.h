/* For a test that links a cost model's library: see tools/cost_models/model.h. */
#ifndef BRIM_TESTS_SUPPORT_MODEL_ACCURACY_H
#define BRIM_TESTS_SUPPORT_MODEL_ACCURACY_H

/* Loads the timings, and fails unless the compiled weights predict them this well. */
void check_model_accuracy(const char *timings, double most_median_error,
                          double least_speed_of_picks);

#endif
