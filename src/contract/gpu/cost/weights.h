/* The constants of the GPU's cost models. All are positive, and fitted/ has their values. A new one
 * needs a line here, and its first guess in tools/gpu_model/prior.txt. docs/gpu-code.md says how to
 * fit.
 *
 * A *partial sector* is a 32-byte sector of which a store writes only a part, which L2 must merge.
 * A *narrow copy* moves under 16 bytes, and so passes through L1. */
#ifndef BRIM_CONTRACT_GPU_COST_WEIGHTS_H
#define BRIM_CONTRACT_GPU_COST_WEIGHTS_H

#include "contract/gpu/cost/correction.h"

// clang-format off
#define BOX_WEIGHTS(X) \
    /* Bytes that cross the memory bus. */ \
    X(dram)                  /* a factor on all of them */ \
    X(dram_write)            /* a factor on those written */ \
    X(dram_read_run)         /* added for each run that is read */ \
    X(dram_unaligned_read)   /* and more if it does not start a cache line */ \
    X(dram_write_run)        /* added for each run that is written */ \
    X(dram_unaligned_write)  /* and more if it has partial sectors */ \
    X(dram_narrow_copy)      /* the extra share for narrow copies */ \
    X(dram_far_run)          /* added for a run whose continuation is moved much later */ \
    X(dram_drifting_write)   /* for partial sectors, if blocks do many jobs and drift apart */ \
    X(dram_spread)           /* the extra share if blocks work far from each other */ \
    X(dram_pages)            /* the extra share for the root of the pages that a box touches */ \
    /* An SM's cycles of L2 bandwidth. */ \
    X(l2_read)               /* for a byte */ \
    X(l2_write)              /* for a byte */ \
    X(l2_partial_write)      /* for a partial sector that is stored through the thread map */ \
    X(l2_partial_chunk)      /* for a store that writes a part of a packed chunk */ \
    X(l2_partial_direct)     /* for a partial sector that is stored directly */ \
    X(l2_write_piece)        /* for each contiguous piece of a store instruction */ \
    X(l2_read_run)           /* for each run that is read */ \
    X(l2_partial_warp_tile)  /* for a sector that two warp tiles share */ \
    X(l2_partial_pass)       /* the extra share if a warp has several warp tiles */ \
    X(l2_odd_rows)           /* for a cache line of direct stores whose rows are unaligned */ \
    /* An SM's cycles of L2's merging, for each partial sector. */ \
    X(partial_rows)          /* direct stores, where D is contiguous along the rows */ \
    X(partial_columns)       /* or along the columns */ \
    X(partial_small)         /* direct stores of aligned pieces that are under a sector */ \
    X(partial_thread_map)    /* stores through the thread map */ \
    X(partial_warp_tile)     /* at the edge of a warp tile */ \
    X(partial_box)           /* at the edge of a box */ \
    X(partial_narrow)        /* direct stores of elements that are under 8 bytes */ \
    /* An SM's issue cycles, for one warp. */ \
    X(issue_k_step)          /* for each k step */ \
    X(issue_grid_mode)       /* and for each summed grid mode in it */ \
    X(issue_copy)            /* for an asynchronous copy */ \
    X(issue_load)            /* for a copy through registers */ \
    X(issue_term)            /* elementwise: for a read of a term */ \
    X(issue_outer_term)      /* elementwise: for a round of the outer loop over terms */ \
    X(issue_output)          /* for an iteration of D's thread map */ \
    X(issue_warp_tile)       /* for each warp tile in a k step */ \
    X(issue_fragment_read)   /* for a read that feeds an f64 mma */ \
    X(issue_fragment_store)  /* for a direct store */ \
    X(issue_block)           /* for starting a block */ \
    X(issue_table)           /* for 32 entries of a table */ \
    X(issue_shifted)         /* for a shifted copy */ \
    X(issue_packed)          /* for a packed chunk */ \
    X(issue_partial_chunk)   /* and for each size of store that its ends need */ \
    X(issue_fragment_buffer) /* for a store to the output buffer */ \
    X(issue_job)             /* for each job */ \
    X(issue_16_bit_read)     /* for a read that feeds a 16-bit mma */ \
    /* An SM's cycles of shared memory and L1. */ \
    X(shared_copy)           /* for 128 bytes that are copied in */ \
    X(shared_copy_run)       /* for a cache line that those touch */ \
    X(shared_narrow_copy)    /* for a warp's narrow copy */ \
    X(shared_read)           /* for a wavefront of the main loop's reads */ \
    X(shared_store_piece)    /* for each contiguous piece of a store to D */ \
    X(shared_output_buffer)  /* for 128 bytes that pass through the output buffer */ \
    X(shared_crowded_copy)   /* for a warp's narrow copy, when shared memory leaves no L1 */ \
    /* An SM's cycles of the tensor cores. */ \
    X(tensor)                /* for an f64 mma */ \
    X(tensor_16_bit)         /* for a 16-bit mma */ \
    X(tensor_convert)        /* for converting a read from f32 to f64 */ \
    /* One block's latency in cycles. Most are for the same events as the issue_* weights. */ \
    X(wait_memory)           /* of a read from global memory */ \
    X(wait_k_step) X(wait_grid_mode) X(wait_copy) X(wait_load) X(wait_term) X(wait_outer_term) \
    X(wait_output) \
    X(wait_join)             /* for joining the sums that threads share */ \
    X(wait_warp_tile) \
    X(wait_k_group)          /* for finding a k group's terms */ \
    X(wait_product)          /* for an f64 mma */ \
    X(wait_fragment_read) X(wait_fragment_store) X(wait_block) X(wait_table) X(wait_packed) \
    X(wait_fragment_buffer) X(wait_job) \
    X(wait_16_bit_product)   /* a factor on wait_product */ \
    /* The warp-specialized kernel's latencies, in place of the wait_* weights. */ \
    X(ws_shifted) X(ws_k_step) X(ws_copy) X(ws_product) \
    X(ws_output)             /* a factor on the latency of stores */ \
    X(ws_block) \
    /* Factors, and extra shares of the whole time. */ \
    X(ws_scale)              /* for the warp-specialized kernel */ \
    X(permute_effort)        /* on the cost of an output that needs no arithmetic */ \
    X(elementwise_scale)     /* for the elementwise kernel */ \
    X(mma_scale)             /* for the mma kernel, if a block has several jobs */ \
    X(first_k_step)          /* for the first loads, which nothing overlaps */ \
    X(last_block)            /* for the last blocks, which run alone */ \
    X(idle_share)            /* for the SMs that the last wave leaves idle */ \
    X(spread)                /* if blocks work far from each other */ \
    X(mma_one_job)           /* for the mma kernel, if a block has one job */

#define SKINNY_WEIGHTS(X) \
    /* An SM's issue cycles, for one warp. */ \
    X(issue_tile)            /* fixed */ \
    X(issue_digit)           /* for each digit that it decodes */ \
    X(issue_load)            /* for a load */ \
    X(issue_store)           /* for a store */ \
    X(f32_product)           /* for a real multiply-add */ \
    X(f64_product)           /* the same */ \
    /* An SM's cycles of L1: for a warp's load, */ \
    X(load)                  /* fixed */ \
    X(load_byte)             /* for each of an element */ \
    X(load_cache_line)       /* for each that it touches */ \
    X(load_sector)           /* the same */ \
    /* and for each cache line that a store touches. */ \
    X(store_cache_line) \
    /* An SM's cycles of L2, for each sector. */ \
    X(l2_read) \
    X(l2_write) \
    X(l1_bytes)              /* the size of an input of which L1 keeps half */ \
    /* An SM's cycles of L2's merging, for each partial sector. */ \
    X(partial)               /* of a store instruction */ \
    X(partial_block)         /* at the edge of what a block writes */ \
    /* Bytes that cross the memory bus. */ \
    X(dram_read)             /* a factor */ \
    X(dram_write)            /* the same */ \
    X(dram_run)              /* added for each run of one block */ \
    X(dram_partial)          /* added for a sector whose parts are written far apart in time */ \
    X(l2_share)              /* as l1_bytes, for L2, in quarters of its size */ \
    /* One thread's latency in cycles. */ \
    X(wait_tile)             /* fixed */ \
    X(wait_digit) \
    X(wait_term) \
    /* Cycles for the kernel to start. */ \
    X(start)

#define GETT_WEIGHTS(X) \
    /* An SM's cycles in one k step: of the tensor cores, */ \
    X(product)               /* for an mma on the busiest one */ \
    X(convert)               /* for converting a read from f32 to f64 */ \
    X(k_step)                /* fixed */ \
    /* of shared memory and L1, */ \
    X(read)                  /* for a warp's read of 4 bytes a lane */ \
    X(copy) X(narrow_copy)   /* for a warp's copy */ \
    X(crowded_copy)          /* and more for a narrow one, when shared memory leaves no L1 */ \
    X(cache_line) X(narrow_cache_line) X(sector) X(narrow_sector) /* for each that it touches */ \
    /* of L2, */ \
    X(l2_sector) X(l2_cache_line) \
    /* and of the producer warps. */ \
    X(issue)                 /* for a warp's copy */ \
    X(producer_k_step)       /* fixed */ \
    X(latency)               /* of a read from global memory */ \
    X(overlap)               /* the share of a stage that is added to those that hide it */ \
    /* The consumers' cycles between jobs. */ \
    X(job)                   /* fixed */ \
    X(job_digit)             /* for each digit that they decode */ \
    X(store)                 /* for a warp's store */ \
    X(store_sector) X(store_cache_line) X(store_partial) /* for each that it touches */ \
    X(store_shared)          /* for a sector that two tiles share */ \
    /* Bytes that cross the memory bus. */ \
    X(dram_read) X(dram_write) /* factors */ \
    X(dram_run)              /* added for each run */ \
    /* Cycles for the kernel to start. */ \
    X(start) \
    /* An SM's cycles of L2's merging, for each partial sector. */ \
    X(partial)               /* of a store instruction */ \
    X(partial_small)         /* the same, for aligned pieces that are under a sector */ \
    X(partial_tile)          /* at the edge of a tile */ \
    /* The cycles that a tail adds. */ \
    X(tail)                  /* fixed */ \
    X(tail_sum)              /* for each sum that a block leaves or fetches */

#define WGMMA_WEIGHTS(X) \
    /* An SM's cycles in one k step: of the tensor cores, */ \
    X(product)               /* a factor on the instructions' cycles at the peak rate */ \
    X(narrow_product)        /* added for each instruction */ \
    X(k_step)                /* one warpgroup's wait for its products */ \
    X(short_k_step)          /* and more for each, if the k step is short */ \
    /* of the loader and TMA, */ \
    X(load_k_step) X(load_panel) \
    X(load_row)              /* for each contiguous row of a panel */ \
    X(load_cache_line)       /* for each that those touch */ \
    /* and of L2. */ \
    X(l2_sector) X(l2_cache_line) \
    X(latency)               /* of a read from global memory */ \
    X(overlap)               /* the share of a stage that is added to those that hide it */ \
    /* The consumers' cycles between products. */ \
    X(job)                   /* fixed */ \
    X(buffer_column)         /* for writing a column of finished elements to the output buffer */ \
    X(buffer_column_of_sums) \
    /* The store warps' cycles in one job. */ \
    X(store_job) X(store_digit) \
    X(store_outer)           /* for reading the offsets that a thread holds */ \
    X(store_round)           /* for each slot along the other side */ \
    X(store_piece)           /* for each piece of a thread */ \
    X(store_piece_of_sums) X(store_shifted) \
    X(store_addend)          /* and more if it reads C */ \
    X(store_sector) X(store_cache_line) /* for each that an instruction touches */ \
    X(store_conflict)        /* for a warp's read that goes down a column */ \
    /* An SM's cycles of L2's merging, for each partial sector. */ \
    X(partial)               /* of a store instruction */ \
    X(partial_shifted)       /* at the end of a shifted panel */ \
    X(partial_tile)          /* at the edge of a tile */ \
    X(partial_far)           /* and more if the rest of it is written much later */ \
    /* Bytes that cross the memory bus. */ \
    X(dram_read) X(dram_write) X(dram_evicted) /* factors */ \
    X(l2_share)              /* of L2, in which inputs stay until they are used again */ \
    X(dram_reread)           /* a factor on those that L2 could not keep */ \
    X(dram_read_run) X(dram_write_run) /* added for each run of one tile */ \
    X(dram_page)             /* added for each run of the tiles that run together */ \
    /* Cycles for the kernel to start, and the share of a job that nothing overlaps. */ \
    X(start) X(ramp) \
    X(drift)                 /* slows DRAM under a static schedule of many waves */

#define REPACK_WEIGHTS(X) \
    /* An SM's cycles of shared memory. */ \
    X(shared_product)        /* a factor on wgmma's reads */ \
    X(shared_packed)         /* for each 128 bytes of a packed box that are moved */ \
    X(shared_gather)         /* for a warp's read of single elements, and for each conflict */ \
    X(shared_terms)          /* for a warp's read of the table of terms */ \
    X(shared_chunk)          /* for writing a raw box by chunks, */ \
    X(shared_run) \
    X(shared_bulk)           /* or by runs */ \
    X(shared_scatter)        /* for a warp's write to the image, and for each conflict */ \
    X(shared_image)          /* and for the rest of those elements' way */ \
    /* A warpgroup's cycles in one k step. */ \
    X(k_step)                /* fixed */ \
    X(buffer)                /* and more if B is raw */ \
    X(packed_group)          /* for each product, if A is packed */ \
    X(raw_k_step)            /* or else: fixed, */ \
    X(mask)                  /* for each group of a box that overlaps another, */ \
    X(terms)                 /* for the terms of one group or two, */ \
    X(issue)                 /* for starting a unit's products of those, */ \
    X(batch)                 /* for reading its fragments, which overlaps the products before, */ \
    X(gather)                /* and for each of them */ \
    X(gather_conflict) \
    X(product)               /* a factor on the instructions' cycles at the peak rate */ \
    X(tensor)                /* the same, for both warpgroups together */ \
    /* A repacker's cycles in one k step. */ \
    X(repack) X(repack_terms) X(repack_task) X(repack_group) \
    X(repack_latency)        /* the share of those that delays a stage */ \
    /* A warpgroup's cycles between jobs. */ \
    X(job)                   /* fixed */ \
    X(scatter_unit) X(scatter_column) X(scatter_paired) X(direct_fragment) \
    X(direct_addend)         /* and more if it reads C */ \
    /* The loader's cycles in one k step, */ \
    X(load_k_step) X(load_box) \
    X(load_round)            /* for each time that its threads start some chunks */ \
    X(load_run)              /* for each bulk copy of a warp */ \
    X(latency)               /* of a read from global memory */ \
    X(overlap)               /* the share of a stage that is added to those that hide it */ \
    /* and the store warps' in one job. */ \
    X(store_job) X(store_round) X(store_end_round) \
    /* An SM's cycles of L2, for each thing that it moves. */ \
    X(l2_packed)             /* for 128 bytes */ \
    X(l2_sector) X(l2_cache_line) X(l2_shifted_chunk) X(l2_bulk_run) X(store_sector) \
    X(store_evicted) X(store_cache_line) X(partial) X(direct_sector) X(direct_partial) \
    /* Bytes that cross the memory bus. */ \
    X(dram_read)             /* factors */ \
    X(dram_write) X(dram_evicted) X(dram_packed) \
    X(l2_share)              /* of L2, in which inputs stay until they are used again */ \
    X(dram_reread)           /* a factor on those that L2 could not keep */ \
    X(dram_read_run)         /* added for each run of one box */ \
    X(dram_prefetched_run) X(dram_write_run) \
    X(dram_page)             /* added for each run of the boxes that move together */ \
    X(dram_partial)          /* added for each partial sector of those */ \
    /* The kernel that packs: its cycles to start, and an SM's for a warp's read. */ \
    X(pack_start) X(pack_read) X(pack_cache_line) X(pack_sector) \
    X(pack_dram)             /* a factor on its bytes */ \
    /* Cycles for the main kernel to start, and the share of a k step that nothing overlaps. */ \
    X(start) X(ramp)

/* cuBLAS, for one input type. */
#define GEMM_WEIGHTS(X) \
    X(half_tile)             /* the slowdown of the narrower tiles that it has for a short side */ \
    X(vector_side)           /* what a side of 1 counts as */ \
    X(ramp)                  /* a tile's start and end take as long as this many terms */ \
    X(scale)                 /* a factor on the time of the arithmetic */ \
    X(dram)                  /* a factor on the time of moving the bytes */ \
    X(dram_row)              /* bytes added for each row that is apart from the next */ \
    X(ragged_rows)           /* the slowdown if rows do not start and end on 16 bytes */ \
    X(unaligned_rows)        /* or else, if they do not start on cache lines */
// clang-format on

#define WEIGHT_FIELD(name) double name;

/* Declares a model's type of weights, and what its file in fitted/ defines. */
#define FITTED_MODEL(model, ...)                                                                   \
    typedef struct model##_weights {                                                               \
        __VA_ARGS__                                                                                \
    } model##_weights;                                                                             \
    extern const model##_weights model##_fitted_weights;                                           \
    extern const correction model##_correction

typedef struct gemm_type_weights {
    GEMM_WEIGHTS(WEIGHT_FIELD)
} gemm_type_weights;

FITTED_MODEL(box, BOX_WEIGHTS(WEIGHT_FIELD));
FITTED_MODEL(skinny, SKINNY_WEIGHTS(WEIGHT_FIELD));
FITTED_MODEL(gett, GETT_WEIGHTS(WEIGHT_FIELD));
FITTED_MODEL(wgmma, WGMMA_WEIGHTS(WEIGHT_FIELD));
FITTED_MODEL(repack, REPACK_WEIGHTS(WEIGHT_FIELD));
FITTED_MODEL(gemm, gemm_type_weights half, f32, f64, c64, c128;);

/* Scales a model's weights at random, unless `attempt` is 0, so that a search finds a different,
 * plausible solution. */
void gpu_perturb_weights(void *weights, size_t bytes, unsigned attempt);

#endif
