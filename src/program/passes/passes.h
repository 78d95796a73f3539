/* A *pass* rewrites a program in place, and runs nothing. passes.c lists them in order. */
#ifndef BRIM_PROGRAM_PASSES_PASSES_H
#define BRIM_PROGRAM_PASSES_PASSES_H

#include "base/progress.h"
#include "program/program.h"

/* What writing an element and reading it back is taken to cost, in multiply-adds. */
static const double ELEMENT_COST = 16;

/* Where a stand-in for the output is, if the output may overlap what its node reads. */
typedef enum stand_in_place {
    STAND_IN_NONE,
    STAND_IN_ON_DEVICE,
    STAND_IN_ELSEWHERE
} stand_in_place;

/* A node is planned for each combination of full and short parts, so few cuts may have one. */
enum { MOST_SHORT_CUTS = 4 };

/* What a run has found out about one of the caller's values. */
typedef struct given_state {
    bool is_elsewhere; /* than on the device that computes */
    bool overlaps;     /* an output may overlap an input, or itself; an input, an output */
    int exact_input;   /* of an output that overlaps only an input that it is exactly; or NONE */
} given_state;

/* The strategies "unfused" and "fused" ask for the last two. */
typedef enum fusion_choice { FUSION_BY_COST, FUSION_OFF, FUSION_FORCED } fusion_choice;

/* A smaller temporary stays in a cache, and a smaller product is quick in any type. */
static const double LEAST_BYTES_TO_FUSE = 1 << 19, LEAST_POINTS_TO_NARROW = 1 << 26;

typedef struct pass_context {
    size_t limit; /* on the pool of the device that computes; SIZE_MAX for none */
    stand_in_place stand_in;
    progress *listener; /* may be NULL */
    unsigned polls;

    brim_device *device; /* that computes, or NULL for a program that suits any */
    bool on_gpu;
    fusion_choice fusion;

    /* The rest is for statements. */
    bool keeps;         /* values may stay on the device between runs */
    bool is_frugal;     /* the whole limit goes to the temporaries that cannot be avoided */
    bool is_as_written; /* see brim_program_options */
    const given_state *given;
    /* For each constant, the strides of a copy that the device holds already, or NULL. */
    const int64_t *const *copy_strides;

    /* What passes tell later ones. */
    bool has_kept;
    double room;     /* the bytes that are left for copies of the caller's values */
    bool is_tight;   /* the temporaries will not fit as they are */
    double cut_cost; /* program_cost() after pass_cut() */
    double slowdown; /* that over what it was before, if the limit needed cuts */
} pass_context;

/* Runs them all. With BRIM_PRINT_PASSES set, it prints the program before and after each. */
brim_status passes_run(program *whole, pass_context *context);

/* Cuts labels until the temporaries fit the limit, and loops over the nodes that the cuts touch. */
brim_status pass_slice(program *whole, pass_context *context);
/* Sums a block's slices in a temporary, so that the output is still rounded once. */
brim_status pass_accumulate(program *whole, pass_context *context);
/* Computes the output in a stand-in, and copies it from there. */
brim_status pass_add_stand_in(program *whole, pass_context *context);
/* Gives each temporary the strides that suit its nodes. */
brim_status pass_lay_out(program *whole, pass_context *context);
/* Lets the large products of 16-bit programs use a GPU's tensor cores. */
brim_status pass_narrow(program *whole, pass_context *context);
/* Makes chains of the nodes that the device is predicted to run quicker tile by tile. It comes
 * after pass_check(), which must then run again. */
brim_status pass_fuse_chains(program *whole, pass_context *context);
/* If this is false, pass_narrow() and pass_fuse_chains() change nothing unless fusion is forced. */
bool may_gain_by_chains(const program *whole);
/* Finds when each temporary is live, and how many bytes are live at each node. */
brim_status pass_find_lifetimes(program *whole, pass_context *context);
/* Refuses what is too large, and counts the flops. */
brim_status pass_check(program *whole, pass_context *context);

/* Lets the listener cancel. A pass calls it for about each node that it visits. */
static inline brim_status pass_poll(pass_context *context) {
    return progress_poll_seldom(context->listener, &context->polls, 0);
}

/* Names a node's step in the message of a failure, if the program has several. */
brim_status pass_blame(const program *whole, const node *culprit, brim_status status);

/* What the temporaries aim to take of a limit. The rest is for the nodes' tiles and scratch, unless
 * it would be too little to serve for them. */
static inline size_t temporaries_share(size_t limit) {
    return limit < 2048 ? limit : limit - limit / 4;
}

#endif
