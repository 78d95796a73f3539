/* Choosing the cuts of one loop of statements.
 *
 * A temporary that only the loop's nodes use is *local*, and holds one slice. Each node has labels
 * of its own, but those that meet in a storage that the loop writes must be cut alike. They make a
 * *class*, and it is classes that are cut. */
#ifndef BRIM_PROGRAM_PASSES_MEMORY_LOOP_CUTS_H
#define BRIM_PROGRAM_PASSES_MEMORY_LOOP_CUTS_H

#include "program/passes/memory/memory.h"

enum { MOST_CLASSES = 64 };

/* Room for the search. It serves one state of the program, and any number of loops in it. */
typedef struct loop_search {
    program *program;
    const pass_context *context;
    int *parents; /* of each label, towards the root of its class */
    int *classes; /* of each root: its number plus 1, or 0 */
    struct storage_use {
        int everywhere; /* uses by all nodes */
        int here, writes, reads;
        int first, last;  /* places in the loop */
        uint64_t partial; /* the classes of which a slice gives only a share of its sum */
    } * storages;
    struct node_use {
        uint64_t has, sums; /* classes; `sums` counts those of the partial values that it reads */
        double arithmetic;
        double dying; /* the local bytes that it is the last to use */
    } * uses;

    /* The loop in hand. */
    const int *nodes;
    int node_count, class_count;
    uint64_t uncuttable;
    int64_t extents[MOST_CLASSES], widths[MOST_CLASSES];
    double repeated_cost; /* with the widths that were costed last */
} loop_search;

/* Release it after a failure too. */
brim_status loop_search_start(program *whole, const pass_context *context, loop_search *out);
void loop_search_release(loop_search *self);

typedef struct loop_outcome {
    double bytes; /* the peak of the local temporaries */
    double uncut_cost, added_cost;
    double repeated_cost; /* the part of what is added that is arithmetic */
} loop_outcome;

/* Cuts the loop of these nodes, which are in order, until it fits `bytes` or can be cut no more. */
loop_outcome loop_search_fit(loop_search *self, const int *nodes, int count, double bytes);

/* After a search: how many slices add to each element that one of its nodes writes. */
double loop_search_terms(const loop_search *self, int place);

/* Gives the program's loop the cuts of the last search, which was for its nodes. It clears *fits if
 * those make too many slices. */
brim_status loop_search_apply(loop_search *self, int number, bool *fits);

#endif
