/* A plan: a program as its front end made it, and what runs have made of it since.
 *
 * A *variant* is that program after the passes, for one memory limit. It keeps an instance of each
 * node for each placement that it has met. Both lists only grow, and nothing in them changes, so
 * runs take no lock. */
#ifndef BRIM_PROGRAM_PLAN_H
#define BRIM_PROGRAM_PLAN_H

#include "device/device_set.h"
#include "program/node_kind.h"
#include "program/passes/passes.h"

#include <stdatomic.h>

typedef struct variant {
    struct variant *next;
    size_t limit;
    stand_in_place stand_in;
    program program;
    _Atomic(node_instance *) instances[]; /* a list for each node */
} variant;

/* One of the caller's values. */
typedef struct plan_operand {
    /* It may be the output exactly: it is laid out as that and, for an input, nothing is summed. */
    bool may_be_output;
    footprint footprint;
} plan_operand;

struct brim_plan {
    device_set *devices;
    brim_device *device; /* NULL to choose for each run */
    char *strategy;      /* NULL unless forced */
    size_t memory_limit; /* SIZE_MAX for none */
    brim_tuning tuning;
    bool output_may_overlap_itself; /* a bounded search could not tell */
    program source;

    variant *usual; /* for the plan's own limit, with no stand-in; NULL if the output is empty */
    _Atomic(variant *) variants;                 /* all of them */
    _Atomic(brim_device *) device_for_host_data; /* chosen once */
    /* For operands that a GPU has evicted: the last GPU that was found quicker than the CPU, and
     * the last that was not. */
    _Atomic(brim_device *) quicker_gpu, slower_gpu;
    _Atomic size_t host_bytes; /* an estimate, which grows with the lists */
    plan_operand operands[];
};

/* Takes `source` over, after a failure too. The options have been read, but their `progress` is
 * ignored for `listener`, which may be NULL. */
brim_status plan_create(device_set *devices, program *source, const brim_plan_options *options,
                        progress *listener, brim_plan **plan);

/* Finds the variant, or makes it. The plan owns it. */
brim_status plan_variant(brim_plan *plan, size_t limit, stand_in_place stand_in, progress *listener,
                         variant **found);

/* The instance of a node for a placement, or NULL if no run has made it yet. */
static inline node_instance *find_instance(node_instance *list, const node *of,
                                           const placement *where) {
    for (; list; list = list->next) {
        const placement *own = &list->placement;
        bool is_same = own->device == where->device && own->limit == where->limit &&
                       own->short_cuts == where->short_cuts &&
                       own->addend_is_result == where->addend_is_result &&
                       own->input_is_result == where->input_is_result;
        for (int operand = 0; operand < of->operand_count; operand++)
            is_same &= own->operands[operand].home == where->operands[operand].home &&
                       own->operands[operand].alignment == where->operands[operand].alignment;
        if (is_same)
            break;
    }
    return list;
}

/* Keeps a prepared instance of node `number`, and returns it. If another thread has added one for
 * the placement, which may have been measured differently, that one stands. */
const node_instance *plan_keep_instance(brim_plan *plan, variant *owner, int number,
                                        node_instance *made);

#endif
