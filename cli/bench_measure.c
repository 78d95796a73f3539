/* Plans a case, checks it, and times it between events. The checked run is the warm-up. */
#include "bench_measure.h"

#include "bench_operands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct planned_case {
    brim_plan *plan;
    bench_operands operands;
} planned_case;

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

bool measure_calls(brim_device *device, bool (*call)(void *argument), void *argument, int runs,
                   double *seconds) {
    brim_stream *stream = brim_stream_default(device);
    brim_event *start = NULL, *end = NULL;
    bool ok =
        succeeded(brim_event_create(device, &start)) && succeeded(brim_event_create(device, &end));
    for (int i = 0; ok && i < runs; i++)
        ok = succeeded(brim_event_record(start, stream)) && call(argument) &&
             succeeded(brim_event_record(end, stream)) &&
             succeeded(brim_event_elapsed(start, end, &seconds[i]));
    if (ok)
        qsort(seconds, runs, sizeof *seconds, compare_times);
    ok = succeeded(brim_event_destroy(start)) && ok;
    return succeeded(brim_event_destroy(end)) && ok;
}

static brim_status plan_case(const bench_case *description, const bench_settings *settings,
                             brim_plan **plan) {
    int64_t extents[CASE_OPERANDS][CASE_MAX_RANK];
    brim_layout layouts[CASE_OPERANDS];
    for (int operand = 0; operand < CASE_OPERANDS; operand++) {
        const char *labels = description->labels[operand];
        layouts[operand] = (brim_layout){description->type, 0, extents[operand], NULL};
        for (; *labels; labels++)
            extents[operand][layouts[operand].rank++] = case_extent(description, *labels);
    }
    brim_plan_options options = {
        .size = sizeof options, .device = settings->device, .strategy = settings->strategy};
    return brim_plan_einsum(case_write_equation(description).text, description->input_count,
                            layouts, &layouts[CASE_OUTPUT], &options, plan);
}

static bool run_case(void *argument) {
    const planned_case *self = argument;
    const brim_data *data = self->operands.data;
    return succeeded(brim_plan_run(self->plan, data, data[CASE_OUTPUT], NULL));
}

/* Takes the strategy's name from the explanation, which it prints if asked, and frees. */
static void read_explanation(char *explanation, bool print, measurement *out) {
    for (char *rest = explanation, *line; (line = strtok_r(rest, "\n", &rest));) {
        if (out->strategy[0] == '\0')
            sscanf(line, "strategy: %31s", out->strategy);
        if (print)
            printf("#   %s\n", line);
    }
    free(explanation);
}

bool measure_case(const bench_case *description, const bench_settings *settings, measurement *out) {
    *out = (measurement){0};
    planned_case self = {0};
    char *explanation = NULL;
    if (settings->explain) {
        printf("# ");
        case_print(description, stdout);
    }
    brim_status status = plan_case(description, settings, &self.plan);
    if (status == BRIM_OK)
        status = brim_plan_explain(self.plan, NULL, (brim_data){0}, NULL, &explanation);
    bool ok = status == BRIM_ERROR_UNSUPPORTED && settings->strategy ? true : succeeded(status);
    if (status == BRIM_OK) {
        read_explanation(explanation, settings->explain, out);
        double seconds[MOST_RUNS];
        ok = operands_create(description, settings->device, &self.operands) && run_case(&self) &&
             operands_check(&self.operands) &&
             measure_calls(settings->device, run_case, &self, settings->runs, seconds);
        if (ok)
            out->seconds = seconds[settings->runs / 2];
        ok = operands_release(&self.operands) && ok;
    }
    brim_plan_destroy(self.plan);
    return ok;
}
