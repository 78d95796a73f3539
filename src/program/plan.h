/* A plan: a program as its front end made it, and what runs have made of it since.
 *
 * A *variant* is that program after the passes, for one *situation*: the memory limit, perhaps the
 * device with its thread count and, for statements, where the operands are. It keeps an instance of
 * each node for each placement that it has met. Both lists only grow, and nothing in them changes,
 * so runs take no lock. */
#ifndef BRIM_PROGRAM_PLAN_H
#define BRIM_PROGRAM_PLAN_H

#include "device/device_set.h"
#include "program/kept.h"
#include "program/node_kind.h"
#include "program/passes/passes.h"

#include <stdatomic.h>

typedef struct situation {
    size_t limit;
    stand_in_place stand_in;
    brim_device *device; /* NULL for a network's variant that suits any */
    /* The rest is for statements. */
    bool keeps;
    const given_state *given;
    int threads; /* the CPU's count if that is the device, and else 0 */
} situation;

typedef struct variant {
    struct variant *next;
    situation situation;
    program program;
    kept_values kept;
    atomic_bool has_run;
    _Atomic(struct replay *) replay; /* NULL until a program that is replayed runs a second time */
    _Atomic(node_instance *) instances[]; /* a list for each node */
} variant;

/* One of the caller's values. */
typedef struct plan_operand {
    /* It may be the output exactly: it is laid out as that and, for an input, nothing is summed. */
    bool may_be_output;
    bool is_used;            /* some node reads or writes it */
    bool may_overlap_itself; /* of an output: a bounded search could not tell */
    footprint footprint;
} plan_operand;

struct brim_plan {
    device_set *devices;
    brim_device *device; /* NULL to choose for each run */
    char *strategy;      /* NULL unless forced */
    size_t memory_limit; /* SIZE_MAX for none */
    brim_tuning tuning;
    fusion_choice fusion;
    bool is_as_written, has_constants;
    bool has_device_variants; /* of a network: chains or narrower temporaries may speed it up */
    program source;
    char title[48]; /* what timings call it; the runtime sets it */

    /* For a network, the variant for the plan's own limit, with no stand-in. For statements, one
     * that only gives their size. NULL if the outputs are empty. */
    variant *usual;
    _Atomic(variant *) variants;                 /* all of them */
    _Atomic(brim_device *) device_for_host_data; /* chosen once */
    /* For operands that a GPU has evicted: the last GPU that was found quicker than the CPU, and
     * the last that was not. */
    _Atomic(brim_device *) quicker_gpu, slower_gpu;
    atomic_int compared_threads; /* the CPU's count when those three devices were found */
    _Atomic size_t host_bytes;   /* an estimate, which grows with the lists */
    _Atomic size_t kept_bytes;   /* of the values that its variants were the first to keep */
    atomic_bool is_captured;     /* the caller's graph reads its kept values */
    /* What the last run that was refused memory asked for, and the limit under which it then ran.
     */
    _Atomic size_t refused_bytes, lowered_limit;
    plan_operand operands[];
};

/* Takes `source` over, after a failure too. The options have been read, but their `progress` is
 * ignored for `listener`, which may be NULL. */
brim_status plan_create(device_set *devices, program *source, const brim_plan_options *options,
                        progress *listener, brim_plan **plan);

/* Accepts NULL. */
brim_status plan_destroy(brim_plan *plan);

/* Finds the variant, or makes it. The plan owns it. `inputs` tell which constants it has. */
brim_status plan_variant(brim_plan *plan, situation wanted, const brim_data *inputs,
                         progress *listener, variant **found);

/* The bytes of its kept values that are on a device now, and that eviction could free. */
size_t plan_held_bytes(const brim_plan *plan, const brim_device *device);

/* As brim_plan_run() and brim_plan_explain(), with any number of outputs. */
brim_status plan_run(brim_plan *plan, const brim_data *inputs, const brim_data *outputs,
                     const brim_run_options *options);
brim_status plan_explain(brim_plan *plan, const brim_data *inputs, const brim_data *outputs,
                         const brim_run_options *options, char **explanation);

/* The instance of a node for a placement, or NULL if no run has made it yet. */
static inline node_instance *find_instance(node_instance *list, const node *of,
                                           const placement *where) {
    for (; list; list = list->next) {
        const placement *own = &list->placement;
        bool is_same = own->device == where->device && own->limit == where->limit &&
                       own->short_cuts == where->short_cuts && own->threads == where->threads &&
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
