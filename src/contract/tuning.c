/* Measuring times the offers that the strategies make when their predictions are disturbed, since
 * those are the ones that a slightly wrong model could have missed. */
#include "contract/tuning.h"

#include "base/error.h"

#include <brim/pool.h>
#include <math.h>
#include <string.h>

enum { ATTEMPTS = 24, PROBATION = 3, MOST_STRATEGIES = 16, TIMED_RUNS = 2 };
/* A strategy is dropped if it is predicted, or after PROBATION attempts found, this much slower. */
static const double HOPELESS_PREDICTION = 2, HOPELESS_TIME = 1.25;
/* Less than this is noise. */
static const double LEAST_GAIN = 0.99;

typedef struct contest {
    const tuning_request *request;
    run_arguments arguments;
    size_t scratch_limit;
    brim_event *marks[TIMED_RUNS + 1];
    planned *best;
    double best_seconds, best_prediction;
    /* An offer with the same prediction as an earlier one is the same. */
    double predictions[ATTEMPTS * MOST_STRATEGIES + 1];
    int timed;
} contest;

/* The first run warms the caches, and hides the launch of the next. */
static brim_status time_runs(contest *self, const planned *work, double *seconds) {
    for (int run = 0; run <= TIMED_RUNS; run++) {
        TRY(planned_run(work, &self->arguments));
        TRY(brim_event_record(self->marks[run], self->arguments.stream));
    }
    TRY(brim_event_elapsed(self->marks[0], self->marks[TIMED_RUNS], seconds));
    self->predictions[self->timed++] = work->solution->seconds;
    return BRIM_OK;
}

static bool is_worth_timing(const contest *self, const solution *offer) {
    for (int i = 0; i < self->timed; i++)
        if (self->predictions[i] == offer->seconds)
            return false;
    return offer->seconds < HOPELESS_PREDICTION * self->best_prediction;
}

/* Lowers *fastest, the strategy's best time so far. */
static brim_status try_offer(contest *self, const char *name, unsigned attempt, double *fastest) {
    const tuning_request *request = self->request;
    planned offer;
    if (request->arguments->progress)
        TRY(progress_poll(request->arguments->progress, 0));
    planning question = planning_on(NULL, self->arguments.stream->device);
    question.forced = name;
    question.scratch_limit = self->scratch_limit;
    question.attempt = attempt;
    brim_status status = planner_solve(&question, request->problem, &offer);
    if (status != BRIM_OK)
        return status == BRIM_ERROR_UNSUPPORTED ? BRIM_OK : status;
    double seconds = INFINITY;
    if (is_worth_timing(self, offer.solution) && (status = planned_prepare(&offer)) == BRIM_OK)
        status = time_runs(self, &offer, &seconds);
    if (status == BRIM_OK && seconds < LEAST_GAIN * self->best_seconds) {
        planned beaten = *self->best;
        *self->best = offer;
        self->best_seconds = seconds;
        offer = beaten;
    }
    *fastest = fmin(*fastest, seconds);
    planned_destroy(&offer);
    /* An offer whose scratch is refused simply loses. */
    return status == BRIM_ERROR_OUT_OF_MEMORY ? BRIM_OK : status;
}

static brim_status hold_contest(contest *self) {
    brim_device *device = self->arguments.stream->device;
    for (int run = 0; run <= TIMED_RUNS; run++)
        TRY(brim_event_create(device, &self->marks[run]));
    TRY(time_runs(self, self->best, &self->best_seconds));
    const char *name, *forced = self->request->forced;
    double fastest[MOST_STRATEGIES] = {0};
    for (int i = 0; (name = planner_strategy_name(device, i)); i++)
        fastest[i] = name == self->best->solution->strategy->name ? self->best_seconds : INFINITY;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++)
        for (int i = 0; (name = planner_strategy_name(device, i)); i++)
            if ((!forced || strcmp(forced, name) == 0) &&
                (attempt < PROBATION || fastest[i] < HOPELESS_TIME * self->best_seconds))
                TRY(try_offer(self, name, attempt, &fastest[i]));
    return BRIM_OK;
}

/* Points the timed runs at a temporary that has D's strides and alignment. */
static brim_status stand_in_for_output(contest *self, void **block) {
    run_arguments *arguments = &self->arguments;
    footprint reach;
    problem_footprint(self->request->problem, OPERAND_D, &reach);
    brim_stream *stream = arguments->stream;
    size_t bytes = (size_t)(reach.high - reach.low) + PROBLEM_MAX_ALIGNMENT;
    if (bytes + self->best->solution->scratch_bytes > self->scratch_limit)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the memory limit leaves %zu bytes on %s, but measuring a run in place "
                    "needs %zu",
                    self->scratch_limit, stream->device->name,
                    bytes + self->best->solution->scratch_bytes);
    self->scratch_limit -= bytes;
    TRY(brim_alloc(stream->device->pool, bytes, stream, block));
    char *origin = (char *)*block - reach.low;
    origin += ((uintptr_t)arguments->data[OPERAND_D] - (uintptr_t)origin) % PROBLEM_MAX_ALIGNMENT;
    if (arguments->data[OPERAND_C] == arguments->data[OPERAND_D])
        arguments->data[OPERAND_C] = origin;
    arguments->data[OPERAND_D] = origin;
    return BRIM_OK;
}

static brim_status measure(const tuning_request *request, planned *best) {
    contest self = {.request = request,
                    .arguments = *request->arguments,
                    .scratch_limit = request->scratch_limit,
                    .best = best,
                    .best_prediction = best->solution->seconds};
    self.arguments.progress = NULL;
    brim_stream *stream = self.arguments.stream;
    bool captured;
    TRY(stream_is_captured(stream, &captured));
    if (captured)
        return fail(BRIM_ERROR_UNSUPPORTED,
                    "a plan cannot measure its kernels in a graph capture; run it once before");
    void *stand_in = NULL;
    if (self.arguments.data[OPERAND_C] == self.arguments.data[OPERAND_D] ||
        request->problem->input_is_output)
        TRY(stand_in_for_output(&self, &stand_in));
    brim_status status = hold_contest(&self);
    for (int run = 0; run <= TIMED_RUNS; run++)
        CLEAN_UP(status, brim_event_destroy(self.marks[run]));
    CLEAN_UP(status, brim_free(stream->device->pool, stand_in, stream));
    return status;
}

brim_status tune(const tuning_request *request, planned *best) {
    if (request->tuning == BRIM_TUNING_MEASURE)
        return measure(request, best);
    return request->tuning == BRIM_TUNING_SPECIALIZE ? planned_specialize(best) : BRIM_OK;
}
