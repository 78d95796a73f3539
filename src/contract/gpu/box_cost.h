/* Predicting a box kernel's time, and searching for the box with the least. */
#ifndef BRIM_CONTRACT_GPU_BOX_COST_H
#define BRIM_CONTRACT_GPU_BOX_COST_H

#include "contract/gpu/box.h"

/* The model's constants; box_cost.c says what each one weighs. */
// clang-format off
#define BOX_WEIGHTS(X) \
    X(dram) X(dram_write) X(dram_read_run) X(dram_unaligned_read) X(dram_write_run) \
    X(dram_unaligned_write) X(dram_narrow_copy) X(dram_far_run) X(dram_drifting_write) \
    X(l2_read) X(l2_write) X(l2_partial_write) X(l2_partial_chunk) X(l2_partial_direct) \
    X(l2_write_piece) X(l2_read_run) X(l2_partial_unit) X(l2_partial_pass) \
    X(l2_straddling_direct) X(l2_odd_rows) \
    X(issue_step) X(issue_grid_mode) X(issue_copy) X(issue_load) X(issue_term) X(issue_run) \
    X(issue_output) X(issue_unit) X(issue_fragment_read) X(issue_fragment_store) X(issue_block) \
    X(issue_table) X(issue_shifted) X(issue_packed) X(issue_partial_chunk) \
    X(issue_fragment_stage) X(issue_job) X(issue_half_read) \
    X(shared_copy) X(shared_copy_run) X(shared_narrow_copy) X(shared_read) X(shared_store_piece) \
    X(shared_staged) X(shared_crowded_copy) \
    X(tensor) X(tensor_half) X(tensor_widen) \
    X(wait_memory) X(wait_step) X(wait_grid_mode) X(wait_copy) X(wait_load) X(wait_term) \
    X(wait_run) X(wait_output) X(wait_join) X(wait_unit) X(wait_terms) X(wait_product) \
    X(wait_fragment_read) X(wait_fragment_store) X(wait_block) X(wait_table) X(wait_packed) \
    X(wait_fragment_stage) X(wait_job) X(wait_half_product) \
    X(fed_shifted) X(fed_step) X(fed_copy) X(fed_product) X(fed_output) X(fed_block) \
    X(move_effort) X(lanes_scale) X(mma_scale) X(first_step) X(last_block) X(idle_share)
// clang-format on

#define BOX_WEIGHT_FIELD(name) double name;

typedef struct box_weights {
    BOX_WEIGHTS(BOX_WEIGHT_FIELD)
} box_weights;

/* Fitted on an H100 by tools/box_model. */
extern const box_weights box_fitted_weights;

double box_predict(const box_weights *weights, const box_problem *self, const box_choice *choice,
                   const box_geometry *geometry);

enum { BOX_MOST_TRIES = 900 };

/* views[] is the problem as it is, and with its inputs exchanged. The search is the same every time
 * for one seed, and looks at about `tries` boxes. Returns the seconds, or infinity if none fits. */
double box_search(const box_weights *weights, const box_problem views[2], box_family family,
                  int tries, unsigned seed, box_choice *best);

/* False if the family cannot do the problem. */
bool box_views_init(box_problem views[2], const brim_device *device, const problem *p,
                    box_family family);

#endif
