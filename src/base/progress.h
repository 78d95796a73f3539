/* Telling the caller how far a run or a search has come, and learning that it is cancelled. */
#ifndef BRIM_BASE_PROGRESS_H
#define BRIM_BASE_PROGRESS_H

#include <brim/plan.h>
#include <pthread.h>
#include <stdatomic.h>

/* Work that should take less than this is not worth watching. */
#define PROGRESS_SHORTEST_SECONDS 0.005

typedef struct progress {
    brim_progress callback; /* may be NULL */
    void *data;
    double reported;
    double range_start, range_span; /* the share of the whole that the work in hand is */
    atomic_bool cancelled;          /* the callback has asked for that */
    /* May be NULL. Once it is true, stopping would spoil the output, so the work goes on. */
    const bool *committed;
    /* For work that threads count. */
    pthread_t caller;
    double due;         /* the time of the next report */
    double start, span; /* the share of that work that a count stands for */
    int64_t expected;
    atomic_int_least64_t counted;
} progress;

void progress_start(progress *self, brim_progress callback, void *data, const bool *committed);

/* Makes later reports, from 0 to 1, stand for only this share of the whole. */
void progress_set_range(progress *self, double start, double span);

/* Calls back now, and is progress_status(). On the caller's thread only. */
brim_status progress_report(progress *self, double done);

/* The same, but it calls back only about ten times a second. Accepts NULL. */
brim_status progress_poll(progress *self, double done);

/* For work in steps so small that reading the clock at each would slow it down. */
static inline brim_status progress_poll_seldom(progress *self, unsigned *polls, double done) {
    return ++*polls % 1024 ? BRIM_OK : progress_poll(self, done);
}

/* Makes later counts stand for only this part of the range. Accepts NULL. */
void progress_set_part(progress *self, double start, double end);

/* Starts a count of units that threads share. */
void progress_expect(progress *self, int64_t units);

/* Any thread calls this as it starts on more units, and drops its work if the result is false. The
 * caller's thread reports about ten times a second. The work need not fail: the driver asks below.
 */
bool progress_count(progress *self, int64_t units);

/* BRIM_ERROR_CANCELLED once the callback has asked for that, unless the work is committed. */
brim_status progress_status(const progress *self);

#endif
