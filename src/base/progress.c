#include "base/progress.h"

#include "base/error.h"

#include <math.h>
#include <time.h>

static const double SECONDS_BETWEEN_REPORTS = 0.1;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void progress_start(progress *self, brim_progress callback, void *data, const bool *committed) {
    *self = (progress){.callback = callback,
                       .data = data,
                       .committed = committed,
                       .caller = pthread_self(),
                       .range_span = 1,
                       .span = 1};
}

void progress_set_range(progress *self, double start, double span) {
    self->range_start = start;
    self->range_span = span;
    progress_set_part(self, 0, 1);
}

static bool must_stop(const progress *self) {
    return atomic_load_explicit(&self->cancelled, memory_order_relaxed) &&
           !(self->committed && *self->committed);
}

static void call_back(progress *self, double done) {
    if (!self->callback || atomic_load(&self->cancelled))
        return;
    self->reported = fmin(fmax(self->reported, self->range_start + self->range_span * done), 1);
    if (self->callback(self->data, self->reported) != 0)
        atomic_store(&self->cancelled, true);
}

brim_status progress_report(progress *self, double done) {
    call_back(self, done);
    return progress_status(self);
}

static void call_back_if_due(progress *self, double done) {
    if (!self->callback || now() < self->due)
        return;
    call_back(self, done);
    self->due = now() + SECONDS_BETWEEN_REPORTS;
}

brim_status progress_poll(progress *self, double done) {
    if (!self)
        return BRIM_OK;
    call_back_if_due(self, done);
    return progress_status(self);
}

void progress_set_part(progress *self, double start, double end) {
    if (!self)
        return;
    self->start = start;
    self->span = end - start;
}

void progress_expect(progress *self, int64_t units) {
    self->expected = units;
    atomic_store(&self->counted, 0);
}

bool progress_count(progress *self, int64_t units) {
    int64_t before = atomic_fetch_add_explicit(&self->counted, units, memory_order_relaxed);
    if (pthread_equal(pthread_self(), self->caller))
        call_back_if_due(self, self->start + self->span * (double)before / (double)self->expected);
    return !must_stop(self);
}

brim_status progress_status(const progress *self) {
    if (!must_stop(self))
        return BRIM_OK;
    return fail(BRIM_ERROR_CANCELLED, "the call was cancelled at %.0f%% by its progress callback",
                100 * self->reported);
}
