/* Planning and running a chain whose tensors are all on the device that computes. */
#ifndef BRIM_CHAIN_CHAIN_H
#define BRIM_CHAIN_CHAIN_H

#include "chain/problem.h"
#include "contract/planner.h"

typedef struct chain_arguments {
    void *const *data;       /* of each tensor that is not inner; NULL for an unused addend */
    brim_scalar alpha, beta; /* real unless the last step's tensor is complex */
    brim_stream *stream;     /* of the device; a GPU's context is current */
    progress *progress;      /* NULL unless the run is long and the caller is listening */
} chain_arguments;

/* The first member of each device's own record. Once it is prepared it does not change, and several
 * threads may run it. */
typedef struct chain_solution {
    const struct chain_strategy *strategy;
    double seconds;       /* predicted, on the scale of the contractions' own predictions */
    size_t scratch_bytes; /* the most that a run holds of the device's pool */
    size_t host_bytes;    /* an estimate */
} chain_solution;

typedef struct chain_strategy {
    /* The problem has its classes, and is not kept. It leaves *offer NULL if it cannot do the
     * chain, or not within request->seconds_to_beat. With that infinite, whether it offers depends
     * neither on the alignments nor on the addend; it also offers for any scratch_limit, and for
     * any chain that differs from one that it can do only in having lower extents. It is asked
     * about many groups of one program, so it must be quick: anything costly waits for prepare().
     */
    brim_status (*plan)(const planning *request, const chain_problem *p, chain_solution **offer);
    /* It is called again only if it has failed. */
    brim_status (*prepare)(chain_solution *self);
    /* On a GPU it only queues work, and can be captured. If it fails for lack of memory, it has not
     * written the result. */
    brim_status (*run)(const chain_solution *self, const chain_arguments *arguments);
    /* Appends its choices, within one line. */
    void (*describe)(const chain_solution *self, text *out);
    /* Frees the record too. */
    void (*destroy)(chain_solution *self);
} chain_strategy;

extern const chain_strategy cpu_chain_strategy, gpu_chain_strategy;

/* The share of its steps' time that a chain on this CPU must be predicted to save. */
double cpu_chain_least_saving(void);

static inline const chain_strategy *chain_strategy_of(const brim_device *device) {
    return device_is_gpu(device) ? &gpu_chain_strategy : &cpu_chain_strategy;
}

#endif
