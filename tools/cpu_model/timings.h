/* Timings of many blockings for each of many contractions. The file holds timed_case structs as
 * they lie in memory. */
#ifndef BRIM_TOOLS_TIMINGS_H
#define BRIM_TOOLS_TIMINGS_H

#include "contract/cpu/blocked.h"
#include "training.h"

#include <string.h>

enum { WEIGHT_COUNT = sizeof(blocking_weights) / sizeof(double), MOST_TIMINGS = 24 };

typedef struct timing {
    int method; /* among blocked_methods */
    bool swapped;
    int lead, stationary;
    block_choice choice;
    double seconds;
} timing;

#define TIMINGS_MARK "timings"

/* The first timing is of the planner's own choice. */
typedef struct timed_case {
    char mark[sizeof TIMINGS_MARK]; /* shows a file of another kind, or records of another size */
    char name[CASE_MAX_NAME + 1];
    problem problem;
    int threads, count;
    timing timings[MOST_TIMINGS];
} timed_case;

/* The others only check the fit, so that the model never learns a benchmark's own shapes. */
static inline bool is_fitted(const timed_case *self) {
    return strstr(self->name, "random") == self->name;
}

typedef union weight_array {
    blocking_weights named;
    double values[WEIGHT_COUNT];
} weight_array;

enum { METHOD_COUNT = 3 };
extern const block_method *const blocked_methods[METHOD_COUNT];

/* Makes the blocking that was timed, with its estimate. */
void restore_blocking(const machine *cpu, const timed_case *from, const timing *one,
                      blocking *plan);

/* Appends to the file. */
bool time_cases(const case_list *cases, const char *path);

/* Prints weights.c. */
bool fit_timings(const char *path);

#endif
