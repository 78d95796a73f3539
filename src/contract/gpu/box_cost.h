/* Predicting a box kernel's time, and searching for the box with the least. */
#ifndef BRIM_CONTRACT_GPU_BOX_COST_H
#define BRIM_CONTRACT_GPU_BOX_COST_H

#include "contract/gpu/box.h"
#include "contract/gpu/weights.h"

double box_predict(const gpu_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry);

enum { BOX_MOST_TRIES = 500 };

/* The search is the same every time for one seed, and looks at about `tries` boxes. Returns the
 * seconds, or infinity if none fits. */
double box_search(const gpu_weights *weights, const box_problem views[2], box_family family,
                  int tries, unsigned seed, box_choice *best);

#endif
