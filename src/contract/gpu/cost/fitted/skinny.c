/* Written by tools/cost_models/fit_gpu.py. */
#include "contract/gpu/cost/weights.h"

// clang-format off
const skinny_weights skinny_fitted_weights = {
    .issue_tile = 15,
    .issue_digit = 4,
    .issue_load = 0.6,
    .issue_store = 1.5,
    .f32_product = 0.25,
    .f64_product = 0.5,
    .load = 0.7,
    .load_byte = 0.1,
    .load_cache_line = 0.7,
    .load_sector = 0.05,
    .store_cache_line = 2,
    .l2_read = 0.8,
    .l2_write = 1,
    .l1_bytes = 1e+05,
    .partial = 2,
    .partial_block = 4,
    .dram_read = 0.97,
    .dram_write = 1,
    .dram_run = 10,
    .l2_share = 1,
    .wait_tile = 800,
    .wait_digit = 60,
    .wait_term = 250,
    .start = 1000,
};

const correction skinny_correction = {
.last_bias = 0,
};
