/* Plans a case, checks it, and times it between events. The checked run is the warm-up. */
#include "bench/measure.h"

#include "bench/contraction/check.h"
#include "bench/contraction/pairing.h"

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

void sort_times(int count, double *seconds) {
    qsort(seconds, count, sizeof *seconds, compare_times);
}

bool measure_calls(brim_device *device, bool (*call)(void *argument), void *argument, int runs,
                   double *seconds) {
    brim_stream *stream = brim_stream_default(device);
    brim_event *marks[MOST_RUNS + 1] = {0};
    bool ok = true;
    for (int i = 0; ok && i <= runs; i++)
        ok = succeeded(brim_event_create(device, &marks[i]));
    /* The calls are queued without waiting, as a program's are and as the peers' were. */
    ok = ok && succeeded(brim_event_record(marks[0], stream));
    for (int i = 0; ok && i < runs; i++)
        ok = call(argument) && succeeded(brim_event_record(marks[i + 1], stream));
    for (int i = 0; ok && i < runs; i++)
        ok = succeeded(brim_event_elapsed(marks[i], marks[i + 1], &seconds[i]));
    if (ok)
        sort_times(runs, seconds);
    for (int i = 0; i <= runs; i++)
        ok = succeeded(brim_event_destroy(marks[i])) && ok;
    return ok;
}

brim_plan_options plan_options_of(const bench_settings *settings) {
    return (brim_plan_options){.size = sizeof(brim_plan_options),
                               .device = settings->device,
                               .precision = settings->precision,
                               .tuning = settings->tuning,
                               .strategy = settings->strategy,
                               .memory_limit = settings->memory_limit};
}

static brim_status plan_case(const bench_case *description, const bench_settings *settings,
                             brim_plan **plan) {
    int64_t extents[CASE_MAX_INPUTS][CASE_MAX_RANK], output_extents[CASE_MAX_RANK];
    brim_layout inputs[CASE_MAX_INPUTS],
        output = case_layout(description, CASE_OUTPUT, output_extents);
    for (int input = 0; input < description->input_count; input++)
        inputs[input] = case_layout(description, operand_of_input(input), extents[input]);
    brim_plan_options options = plan_options_of(settings);
    return brim_plan_einsum(case_write_equation(description).text, description->input_count, inputs,
                            &output, &options, plan);
}

static bool run_case(void *argument) {
    const planned_case *self = argument;
    return succeeded(brim_plan_run(self->plan, self->operands.inputs, self->operands.output, NULL));
}

static bool run_first(planned_case *self, brim_device *device, double *seconds) {
    double start = seconds_now();
    bool ok = run_case(self) && succeeded(brim_stream_synchronize(brim_stream_default(device)));
    *seconds = seconds_now() - start;
    return ok;
}

/* Sets *number from the first line that starts with the title. */
static void read_figure(const char *line, const char *title, double *number) {
    if (*number == 0 && strncmp(line, title, strlen(title)) == 0)
        *number = strtod(line + strlen(title), NULL);
}

void read_explanation(char *explanation, bool print, measurement *out) {
    out->strategy[0] = '\0';
    out->flops = out->predicted_us = 0;
    for (char *rest = explanation, *line; (line = strtok_r(rest, "\n", &rest));) {
        if (out->strategy[0] == '\0')
            sscanf(line, "strategy: %31s", out->strategy);
        read_figure(line, "flops: ", &out->flops);
        read_figure(line, "predicted: ", &out->predicted_us);
        if (print)
            printf("#   %s\n", line);
    }
    free(explanation);
}

/* A tuned plan has made its choices only once it has run, and one that streams its operands needs
 * to see where they are. */
static bool explain_run(const planned_case *self, const bench_settings *settings,
                        char **explanation) {
    if (settings->tuning == BRIM_TUNING_NONE && !settings->home)
        return true;
    free(*explanation);
    *explanation = NULL;
    return succeeded(brim_plan_explain(self->plan, self->operands.inputs, self->operands.output,
                                       NULL, explanation));
}

bool measure_case(const bench_case *description, const bench_settings *settings, measurement *out) {
    *out = (measurement){0};
    planned_case self = {0};
    char *explanation = NULL;
    brim_status status = plan_case(description, settings, &self.plan);
    if (status == BRIM_OK)
        status = brim_plan_explain(self.plan, NULL, (brim_data){0}, NULL, &explanation);
    bool ok = status == BRIM_ERROR_UNSUPPORTED && settings->strategy ? true : succeeded(status);
    if (status == BRIM_OK) {
        double seconds[MOST_RUNS];
        ok = operands_create(description, home_of(settings), &self.operands);
        self.operands.may_round_to_tf32 = settings->precision == BRIM_PRECISION_TF32;
        ok = ok && run_first(&self, settings->device, &out->first_seconds) &&
             explain_run(&self, settings, &explanation) && check_output(&self.operands) &&
             measure_calls(settings->device, run_case, &self, settings->runs, seconds);
        if (explanation)
            read_explanation(explanation, settings->explain, out);
        ok = ok && cheapest_flops(description, &out->flops);
        out->bytes = case_bytes(description);
        if (ok)
            out->seconds = seconds[settings->runs / 2];
        ok = operands_release(&self.operands) && ok;
    }
    brim_plan_destroy(self.plan);
    return ok;
}
