/* What a cost model's shared library exports, for fit.py to call through ctypes.
 *
 * A *case* is one problem. A *sample* is one way to compute a case, with its measured time. The
 * *weights* are the model's constants, all of them positive. */
#ifndef BRIM_TOOLS_COST_MODELS_MODEL_H
#define BRIM_TOOLS_COST_MODELS_MODEL_H

#include <stdbool.h>

/* Only for a library of several models: adds one to those that are fitted, or returns false if none
 * has the name. The others have no weights here, and predict as they were compiled. */
bool model_choose(const char *name);

/* Reads the timings at `path`, once. Returns the number of samples, or -1 after printing why. */
int model_load(const char *path);

/* For each sample: the number of its case, from 0 with no gaps, and its measured time. */
void model_samples(int *cases, double *seconds);

/* As in a designated initializer, without the first dot. NULL past the last weight. */
const char *model_weight_name(int index);

/* Predicts each sample's time. `weights` is NULL for those that were compiled in. */
void model_predict(const double *weights, double *seconds);

/* Only for models with a learned correction. Returns the most features that a sample has, and
 * unless `values` is NULL writes so many for each. numbers[] gets the place of each sample's model
 * among the chosen ones, or -1 if it has no correction to fit. excesses[] gets the seconds that the
 * correction scales. */
int model_features(const double *weights, int *numbers, double *excesses, float *values);

#endif
