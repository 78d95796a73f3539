/* `brim replay`: runs allocation traces against a fresh pool each, and reports waste and time. */
#include "cli.h"
#include "files/output.h"
#include "replay/trace.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The second pass starts with the whole pool cached, so it lays blocks out anew. */
enum { PASSES = 4, FIRST_WARM_PASS = 2 };

typedef struct replay_options {
    const char *device, *snapshot;
    output_file snapshot_file;
    double limit_ratio; /* 0 for no limit */
    bool own_stream;
} replay_options;

typedef struct replay_result {
    double first_seconds, warm_seconds;
    uint64_t first_calls, warm_calls; /* to the driver */
    brim_pool_statistics counts;
} replay_result;

typedef struct replay_totals {
    int traces;
    double log_waste, log_warm_ns, first_seconds;
} replay_totals;

static brim_status run_pass(const trace *steps, brim_pool *pool, brim_stream *stream,
                            void **pointers) {
    for (const trace_step *step = steps->steps; step < steps->steps + steps->count; step++) {
        brim_status status = step->frees
                                 ? brim_free(pool, pointers[step->slot], stream)
                                 : brim_alloc(pool, step->bytes, stream, &pointers[step->slot]);
        if (status != BRIM_OK)
            return status;
    }
    return BRIM_OK;
}

static bool time_passes(const char *path, const trace *steps, brim_pool *pool, brim_stream *stream,
                        void **pointers, replay_result *result) {
    *result = (replay_result){.warm_seconds = INFINITY, .counts.size = sizeof result->counts};
    for (int pass = 0; pass < PASSES; pass++) {
        uint64_t calls = result->counts.driver_calls;
        double start = seconds_now();
        brim_status status = run_pass(steps, pool, stream, pointers);
        double seconds = seconds_now() - start;
        if (status != BRIM_OK)
            return complain("%s, pass %d: %s", path, pass + 1, brim_last_error());
        if (!succeeded(brim_pool_query(pool, &result->counts)))
            return false;
        calls = result->counts.driver_calls - calls;
        if (pass == 0) {
            result->first_seconds = seconds;
            result->first_calls = calls;
        } else if (pass >= FIRST_WARM_PASS && seconds < result->warm_seconds) {
            result->warm_seconds = seconds;
            result->warm_calls = calls;
        }
    }
    return true;
}

/* Enough for one pass in which a block has a few pieces on average. */
static bool write_snapshot(const output_file *file, const trace *steps, brim_pool *pool,
                           brim_stream *stream, void **pointers) {
    return succeeded(brim_pool_record(pool, 16 * steps->count + 4096)) &&
           succeeded(run_pass(steps, pool, stream, pointers)) &&
           (brim_pool_write_snapshot(pool, file->draft.link) == BRIM_OK ||
            complain("the snapshot for %s: %s", file->path, brim_last_error()));
}

static size_t limit_for(const trace *steps, double ratio) {
    double bytes = ceil(ratio * (double)steps->peak_live);
    return bytes < (double)INT64_MAX ? (size_t)bytes : INT64_MAX;
}

static bool measure(const replay_options *options, const char *path, const trace *steps,
                    replay_result *result) {
    brim_context *context = NULL;
    brim_device *device = NULL;
    brim_stream *stream = NULL;
    void **pointers = allocate(steps->slots, sizeof *pointers);
    bool ok = pointers && succeeded(brim_context_create(&context)) &&
              succeeded(brim_device_get(context, options->device, &device)) &&
              (!options->own_stream || succeeded(brim_stream_create(device, &stream)));
    brim_pool *pool = brim_device_pool(device);
    ok = ok && succeeded(brim_pool_set_limit(pool, limit_for(steps, options->limit_ratio))) &&
         time_passes(path, steps, pool, stream, pointers, result) &&
         (!options->snapshot ||
          write_snapshot(&options->snapshot_file, steps, pool, stream, pointers));
    ok = succeeded(brim_stream_destroy(stream)) && ok;
    ok = succeeded(brim_context_destroy(context)) && ok;
    free(pointers);
    return ok;
}

/* The file's name without its folder or .trace, and with nothing that would break a row. */
static void print_name(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    size_t length =
        dot && dot != name && strcmp(dot, ".trace") == 0 ? (size_t)(dot - name) : strlen(name);
    for (size_t i = 0; i < length; i++)
        putchar((unsigned char)name[i] < ' ' || (i == 0 && name[i] == '#') ? '_' : name[i]);
}

static bool replay(const replay_options *options, const char *path, replay_totals *totals) {
    trace steps;
    replay_result result;
    bool ok = trace_read(path, &steps) && measure(options, path, &steps, &result);
    free(steps.steps);
    if (!ok)
        return false;
    double waste = (double)result.counts.peak_reserved / (double)result.counts.peak_live;
    double warm_ns = 1e9 * result.warm_seconds / (double)steps.count;
    print_name(path);
    printf("\t%zu\t%zu\t%.3f\t%.1f\t%.4f\t%" PRIu64 "\t%" PRIu64 "\n", result.counts.peak_live,
           result.counts.peak_reserved, 1e3 * result.first_seconds, warm_ns, waste,
           result.first_calls, result.warm_calls);
    fflush(stdout);
    totals->traces++;
    totals->log_waste += log(waste);
    totals->log_warm_ns += log(warm_ns);
    totals->first_seconds += result.first_seconds;
    return true;
}

static bool parse_ratio(const char *text, double *ratio) {
    char *end;
    *ratio = strtod(text, &end);
    return (*end == '\0' && *ratio > 0 && isfinite(*ratio)) ||
           complain("--limit-ratio needs a number above 0, such as 1.02, not \"%s\"", text);
}

static bool parse_options(int argc, char **argv, replay_options *options) {
    static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                          {"limit-ratio", required_argument, NULL, 'l'},
                                          {"snapshot", required_argument, NULL, 's'},
                                          {"own-stream", no_argument, NULL, 'o'},
                                          {0}};
    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (key == 'd')
            options->device = optarg;
        else if (key == 's')
            options->snapshot = optarg;
        else if (key == 'o')
            options->own_stream = true;
        else if (key != 'l' || !parse_ratio(optarg, &options->limit_ratio))
            return false;
    }
    if (options->snapshot && argc - optind > 1)
        return complain("--snapshot takes one trace, but got %d", argc - optind);
    return optind < argc || complain("replay needs at least one trace");
}

static int run_replay(int argc, char **argv) {
    replay_options options = {0};
    if (!parse_options(argc, argv, &options))
        return EXIT_USAGE;
    /* This also keeps the GPU's context alive from one trace to the next. */
    brim_device *device;
    brim_device_info info = {.size = sizeof info};
    if (!succeeded(brim_device_get(NULL, options.device, &device)) ||
        !succeeded(brim_device_query(device, &info)))
        return EXIT_FAILURE;

    if (options.snapshot && !output_open(options.snapshot, 0, &options.snapshot_file)) {
        output_close(&options.snapshot_file, false);
        return EXIT_FAILURE;
    }
    puts("trace\tpeak_live\tpeak_reserved\tfirst_ms\twarm_ns\twaste\tfirst_calls\twarm_calls");
    replay_totals totals = {0};
    for (int i = optind; i < argc; i++)
        replay(&options, argv[i], &totals);
    bool ok = totals.traces == argc - optind;
    if (options.snapshot)
        ok = output_close(&options.snapshot_file, ok);
    if (!ok)
        return EXIT_FAILURE;
    printf("# %s, %s: geometric means: waste %.4f, warm %.1f ns; first passes %.1f ms in all\n",
           info.name, info.model, exp(totals.log_waste / totals.traces),
           exp(totals.log_warm_ns / totals.traces), 1e3 * totals.first_seconds);
    return EXIT_SUCCESS;
}

const command replay_command = {
    .name = "replay",
    .summary = "run allocation traces against the pool",
    .help =
        "Usage: brim replay TRACE... [OPTION]...\n\n"
        "Runs each trace four times against a fresh pool, and prints a tab-separated row for it.\n"
        "A trace has the lines `a ID BYTES` to allocate and `f ID` to free.\n\n"
        "  --device D       cpu, cuda:N or sim:N; by default BRIM_DEVICE, or the best present\n"
        "  --limit-ratio R  limit the pool to R times the trace's peak of live bytes\n"
        "  --own-stream     use a new stream, not the default one\n"
        "  --snapshot FILE  record a fifth pass of one trace, for PyTorch's memory viewer\n\n"
        "first_ms is the first pass, and warm_ns a call in the better of the last two. waste is\n"
        "peak_reserved over peak_live. first_calls and warm_calls count the driver calls of those\n"
        "passes. A trace that runs out of memory makes the exit status 1.\n",
    .run = run_replay,
};
