/* The constants of the blocked strategies' cost model. Unless they are shares or factors, they are
 * cycles of a typical core. */
#ifndef BRIM_CONTRACT_CPU_COST_WEIGHTS_H
#define BRIM_CONTRACT_CPU_COST_WEIGHTS_H

/* clang-format off */
#define BLOCKING_WEIGHTS(X) \
    /* Each block, and each call. */ \
    X(block)               /* finding it, and listing its runs */ \
    X(table_entry)         /* each time that the block's shape changes */ \
    X(start) \
    X(waking)              /* handing tasks to the workers */ \
    X(joined_line)         /* of a partial sum */ \
    X(edge_saving)         /* the share of what a short block leaves out that it saves */ \
    /* Memory. */ \
    X(l2_line)           /* from the second-level cache */ \
    X(l3_line)         /* from the last level */ \
    X(dram_line)            /* from memory */ \
    X(run_start)           /* in lines: a jump costs a page walk and a DRAM row */ \
    X(false_sharing_run)       /* one of D's that shares a line with another thread's */ \
    X(written_line)        /* against one that is read */ \
    X(prefetched_line)         /* taken from the kernel, to fetch it */ \
    X(unhidden)            /* the share of the shorter of fetching and computing */ \
    X(demand_fetch)             /* against a line that was asked for in time */ \
    X(hardware_prefetch)            /* against that too, when the processor fetches alone */ \
    X(spread)              /* the same for a spread operand */ \
    X(spread_run)          /* the processor takes a while to notice a run */ \
    X(streamed_line) \
    X(streamed_run) \
    X(unaligned_streamed_run) \
    X(buffered_line) \
    X(buffered_run) \
    X(unaligned_buffered_run) \
    /* The room in the second-level cache. */ \
    X(cache_share)         /* that blocks fill at no cost */ \
    X(next_block)          /* the share of its bytes that count */ \
    X(crowded_fetching)    /* its slowdown for each further cache that they fill */ \
    /* Copies, mostly as factors on copy_cycles(). */ \
    X(copy_start) \
    X(copy_by_runs) \
    X(copy_by_transposes) \
    X(copy_by_units) \
    X(packed_line)         /* of a copy past the first-level cache */ \
    X(in_place_line)            /* the same, in the operand */ \
    X(aliased_line)        /* more, for each step of aliasing */ \
    /* The outer-product kernel. */ \
    X(product) \
    X(load) \
    X(term) \
    X(far_vector)          /* the least that a vector of A takes from the second level */ \
    X(scattered_vector) \
    X(split_near_vector)   /* one that lies across two lines */ \
    X(split_far_vector) \
    X(aliased_vector) \
    X(distant_vector)      /* if each term is in another page */ \
    X(evicted_b_term)      /* if each term is in another line of the second level */ \
    X(distant_b_term) \
    X(far_b_line) \
    X(aliased_b_term) \
    X(term_run)            /* starting one */ \
    X(tile) \
    X(segment)             /* for each column */ \
    X(far_segment)         /* more, for a D past the first-level cache */ \
    X(split_segment) \
    X(near_adding) \
    X(far_adding) \
    X(aliased_segment) \
    X(spilled_adding) \
    X(spilled_strip)       /* for each segment */ \
    X(spilled_vector) \
    /* The kernels that multiply lane by lane. */ \
    X(single_term)         /* with one input */ \
    X(real_term) \
    X(complex_term) \
    X(elementwise_output) \
    X(dot_output) \
    X(lone_dot)            /* more, for one that is left over from the groups */
/* clang-format on */

#define BLOCKING_WEIGHT_FIELD(name) double name;

typedef struct blocking_weights {
    BLOCKING_WEIGHTS(BLOCKING_WEIGHT_FIELD)
} blocking_weights;

extern const blocking_weights fitted_blocking_weights;

#endif
