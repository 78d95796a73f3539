/* One trial, inside its own process. */
#ifndef BRIM_TESTS_FAULTS_JUDGE_H
#define BRIM_TESTS_FAULTS_JUDGE_H

#include "faults/inject.h"
#include "faults/sweep.h"

enum { UNKNOWN_DRIVER_ERROR = 999 };

typedef struct trial_report {
    fault_log log;
    bool failed; /* then and there, as opposed to handling the fault or noting it for later */
} trial_report;

/* Fails the test if the trial goes wrong. With `retries`, work that fails is done again. */
void judge_trial(const flow *subject, trial *given, const double *expected, fault_plan plan,
                 bool retries, trial_report *report);

#endif
