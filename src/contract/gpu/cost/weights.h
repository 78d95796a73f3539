/* The constants of the kernels' cost models. */
#ifndef BRIM_CONTRACT_GPU_COST_WEIGHTS_H
#define BRIM_CONTRACT_GPU_COST_WEIGHTS_H

/* box_cost.c and gett_cost.c say what each one weighs. */
// clang-format off
#define GPU_WEIGHTS(X) \
    X(dram) X(dram_write) X(dram_read_run) X(dram_unaligned_read) X(dram_write_run) \
    X(dram_unaligned_write) X(dram_narrow_copy) X(dram_far_run) X(dram_drifting_write) \
    X(dram_spread) X(dram_pages) \
    X(l2_read) X(l2_write) X(l2_partial_write) X(l2_partial_chunk) X(l2_partial_direct) \
    X(l2_write_piece) X(l2_read_run) X(l2_partial_unit) X(l2_partial_pass) X(l2_odd_rows) \
    X(partial_rows) X(partial_columns) X(partial_small) X(partial_walk) X(partial_unit) \
    X(partial_box) X(partial_narrow) \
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
    X(ws_shifted) X(ws_step) X(ws_copy) X(ws_product) X(ws_output) X(ws_block) X(ws_scale) \
    X(move_effort) X(elementwise_scale) X(mma_scale) X(first_step) X(last_block) X(idle_share) \
    X(spread) X(mma_one_job) \
    X(gett_product) X(gett_widen) X(gett_step) X(gett_read) X(gett_copy) \
    X(gett_narrow_copy) X(gett_crowded_copy) X(gett_line) X(gett_narrow_line) \
    X(gett_sector) X(gett_narrow_sector) X(gett_l2_sector) X(gett_l2_line) \
    X(gett_issue) X(gett_copying_step) X(gett_latency) X(gett_overlap) X(gett_job) \
    X(gett_job_digit) X(gett_store) X(gett_store_sector) X(gett_store_line) \
    X(gett_store_partial) X(gett_store_shared) X(gett_dram_read) X(gett_dram_write) \
    X(gett_dram_run) X(gett_start) X(gett_partial) X(gett_partial_small) \
    X(gett_partial_tile)
// clang-format on

#define GPU_WEIGHT_FIELD(name) double name;

typedef struct gpu_weights {
    GPU_WEIGHTS(GPU_WEIGHT_FIELD)
} gpu_weights;

/* Fitted on an H100 by tools/gpu_model. */
extern const gpu_weights fitted_weights;

/* The fitted weights for attempt 0. For any other, fills `out` with wrong ones and returns it. */
const gpu_weights *weights_for_attempt(unsigned attempt, gpu_weights *out);

#endif
