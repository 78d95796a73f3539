/* The constants of the blocked strategies' cost model. weights.c has their fitted values.
 *
 * Each is in cycles, unless it is called a share or a factor. A *line* is a cache line. For the
 * outer kernel, *near* data is in L1 and *far* data in L2, a *split* access straddles two lines,
 * and an *aliased* cost is paid for each unit by which block_shape.aliasing exceeds 1. */
#ifndef BRIM_CONTRACT_CPU_COST_WEIGHTS_H
#define BRIM_CONTRACT_CPU_COST_WEIGHTS_H

/* clang-format off */
#define BLOCKING_WEIGHTS(X) \
    /* Overheads. */ \
    X(block)                   /* locating a block, and listing its runs */ \
    X(table_entry)             /* rebuilding one, when the block's shape changes */ \
    X(start)                   /* starting a run */ \
    X(waking)                  /* handing tasks to the workers */ \
    X(joined_line)             /* adding a line of one part of a split sum */ \
    X(edge_saving)             /* share of its missing work that an edge block saves */ \
    /* Memory. */ \
    X(l2_line)                 /* fetching a line from L2 */ \
    X(l3_line)                 /* from L3 */ \
    X(dram_line)               /* from memory */ \
    X(run_start)               /* starting a run, counted in lines */ \
    X(partial_line)            /* factor on the unused parts of lines at its ends */ \
    X(false_sharing_run)       /* a run of D that shares a line with another thread's */ \
    X(written_line)            /* factor on fetching a line of D */ \
    X(prefetched_line)         /* issuing a software prefetch */ \
    X(unhidden)                /* share of the shorter of fetching and computing that adds */ \
    X(demand_fetch)            /* factor on fetching a stationary block */ \
    X(hardware_prefetch)       /* factor on fetching with no software prefetch */ \
    X(spread)                  /* factor on fetching a spread B */ \
    X(spread_run)              /* the hardware prefetcher's start on each run of it */ \
    X(streamed_line)           /* a non-temporal store of a line */ \
    X(streamed_run)            /* starting a streamed run of whole lines */ \
    X(unaligned_streamed_run)  /* starting one with partial lines */ \
    X(buffered_line)           /* passing a line through a write buffer */ \
    X(buffered_run)            /* the same, for each run of whole lines */ \
    X(unaligned_buffered_run)  /* the same, for each run with partial lines */ \
    /* The capacity of L2. */ \
    X(cache_share)             /* share of it that blocks fill at no cost */ \
    X(next_block)              /* share of the next block's bytes that count */ \
    X(usable_ways)             /* the lines of one set that a side can count on */ \
    X(conflicting_line)        /* fetching again a line for which its set had no room */ \
    X(crowded_fetching)        /* slowdown of fetching, for each further L2 filled */ \
    /* Copies. */ \
    X(copy_start)              /* starting a copy */ \
    X(copy_by_runs)            /* factor on the estimate of a copy by runs */ \
    X(copy_by_transposes)      /* of one by transposes */ \
    X(copy_by_units)           /* of one element by element */ \
    X(packed_line)             /* a line of a packed copy that outgrows L1 */ \
    X(in_place_line)           /* a line of the operand that is copied */ \
    X(aliased_line)            /* the same, aliased */ \
    /* The outer kernel: summing. */ \
    X(product)                 /* one vector multiply-add */ \
    X(load)                    /* one load */ \
    X(term)                    /* the loop's overhead for a term */ \
    X(far_vector)              /* the least that a far vector of A takes */ \
    X(scattered_vector)        /* extra for a vector of A that is loaded with a mask */ \
    X(split_near_vector)       /* extra for a split one in L1 */ \
    X(split_far_vector)        /* extra for a split one in L2 */ \
    X(aliased_vector)          /* extra for an aliased one */ \
    X(distant_vector)          /* extra for one in another page than the last term's */ \
    X(evicted_b_term)          /* extra for a term of B that must come from L2 again */ \
    X(distant_b_term)          /* extra for one in another page than the last */ \
    X(far_b_line)              /* extra for each line of a B that outgrows L1 */ \
    X(lone_b_element)          /* extra for an element of it with a line to itself */ \
    X(aliased_b_term)          /* extra for an aliased term of B */ \
    X(term_run)                /* starting a run of terms */ \
    X(tile)                    /* starting and ending a register tile */ \
    X(long_tile)               /* extra after a long sum, whose end is mispredicted */ \
    /* The outer kernel: writing D. */ \
    X(segment)                 /* storing one segment of one column */ \
    X(far_segment)             /* extra if D's block outgrows L1 */ \
    X(split_segment)           /* extra if it is split */ \
    X(near_adding)             /* extra for adding to a D in L1 */ \
    X(far_adding)              /* extra for adding to a D in L2 */ \
    X(aliased_segment)         /* extra if D is aliased */ \
    X(spilled_adding)          /* extra for adding from a tile that was spilled */ \
    X(spilled_strip)           /* each segment of a spilled tile */ \
    X(spilled_vector)          /* spilling one vector */ \
    /* The elementwise and dot kernels. */ \
    X(single_term)             /* a term with one input */ \
    X(real_term)               /* a real product */ \
    X(complex_term)            /* a complex product */ \
    X(elementwise_output)      /* writing a vector of D */ \
    X(dot_output)              /* adding up a vector's lanes, and writing the sum */ \
    X(lone_dot)                /* extra share for an output that is in no full group */
/* clang-format on */

#define BLOCKING_WEIGHT_FIELD(name) double name;

typedef struct blocking_weights {
    BLOCKING_WEIGHTS(BLOCKING_WEIGHT_FIELD)
} blocking_weights;

extern const blocking_weights fitted_blocking_weights;

#endif
