/* A plan made definite for one device, placement, alignment and memory limit. */
#ifndef BRIM_PROGRAM_VARIANT_H
#define BRIM_PROGRAM_VARIANT_H

#include "contract/planner.h"

/* All that a variant depends on besides the problem. It has no padding, so memcmp() compares it. */
typedef struct placement {
    brim_device *device;              /* computes */
    brim_device *home[OPERAND_COUNT]; /* NULL for an operand that is not read */
    size_t limit;                     /* on what a run takes from the device's pool */
    int alignment[OPERAND_COUNT];
    int output_may_overlap; /* so D is computed in a temporary */
    unsigned short addend_is_output, input_is_output;
} placement;

typedef struct variant {
    placement placement;
    struct variant *next;
    /* One of these does the work: the second if an operand is not on the device. */
    planned compute;
    struct staging *staging;
    /* With output_may_overlap, the work's D is a dense temporary beside the true one. */
    size_t temporary_bytes;
    planned copy_out;
    size_t peak_bytes;
    double seconds; /* predicted, transfers included */
} variant;

static inline bool placement_crosses_devices(const placement *where) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (where->home[operand] && where->home[operand] != where->device)
            return true;
    return false;
}

/* The output's, if it is on one. NULL if none is. */
static inline brim_device *placement_gpu_with_an_operand(const placement *where) {
    for (int operand = OPERAND_D; operand >= 0; operand--)
        if (where->home[operand] && device_is_gpu(where->home[operand]))
            return where->home[operand];
    return NULL;
}

/* Sets `limit`, or less where operands must stream through a device that cannot give so much. */
brim_status placement_set_limit(placement *where, size_t limit);

/* The problem that a placement leaves: without the operands that are not read. */
void variant_problem(const problem *whole, const placement *where, problem *out);

/* Plans, and compiles nothing. */
brim_status variant_create(const problem *whole, const placement *where, const char *forced,
                           variant **out);
brim_status variant_prepare(variant *self);
/* Leaves a variant as it is unless one step on a GPU does all of its work. */
brim_status variant_tune(variant *self, const problem *whole, brim_tuning tuning,
                         const char *forced, const run_arguments *arguments);

/* The pointers are the operands' own. The stream is on the GPU that computes or, for the CPU, on
 * one that holds an operand; other devices use their default streams. Its context must be current.
 * *committed is set once D may have been written in a way that a second run would read. */
brim_status variant_run(const variant *self, const run_arguments *arguments, bool *committed);

/* The step of the whole problem, or of a full tile. */
const planned *variant_step(const variant *self);
int64_t variant_tiles(const variant *self);

void variant_describe(const variant *self, text *out);
void variant_destroy(variant *self);

/* For a run that has to wait for the stream: fails if that is being captured. */
brim_status refuse_capture(brim_stream *stream);

#endif
