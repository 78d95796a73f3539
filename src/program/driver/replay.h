/* The body of a small program, as one CUDA graph. Its temporaries and scratch have fixed places in
 * one buffer, which a run holds for writing. That orders the runs, and guards the graph. */
#ifndef BRIM_PROGRAM_DRIVER_REPLAY_H
#define BRIM_PROGRAM_DRIVER_REPLAY_H

#include <brim/status.h>
#include <brim/tensor.h>
#include <stdbool.h>

typedef struct replay replay;
struct call;
struct execution;

/* Gives the variant of a placed call its replay, which has no graph yet. */
brim_status replay_create(struct call *placed);
/* Accepts NULL. */
brim_status replay_destroy(replay *self);

/* Whether its buffer is within the memory limit. If not, it has none, and is never run. */
bool replay_fits(const replay *self);
brim_buffer replay_buffer(const replay *self);

/* Runs every node. `block` is the buffer's address. It captures the graph if there is none yet, or
 * if an address in it has changed. */
brim_status replay_run(replay *self, struct execution *run, char *block);

#endif
