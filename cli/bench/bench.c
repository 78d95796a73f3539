/* `brim bench`: checks and times a list of contractions or programs, and prints a row for each. */
#include "bench/measure.h"

#include <getopt.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_RUNS = 9 };
static const double CPU_SCALE = 0.02, SIMULATOR_SCALE = 1e-4;

typedef struct request {
    const char *table, *peers, *only, *device;
    int64_t random_count, seed;
    bool list_only, on_host;
    bench_settings settings;
} request;

/* The geometric mean and the least of some ratios. */
typedef struct summary {
    double sum_of_logarithms, least;
    const char *least_name;
    int count;
} summary;

static bool parse_tuning(const char *name, brim_tuning *out) {
    static const char *const names[] = {"none", "specialize", "measure"};
    for (*out = BRIM_TUNING_NONE; *out <= BRIM_TUNING_MEASURE; ++*out)
        if (strcmp(name, names[*out]) == 0)
            return true;
    return complain("--tuning is \"%s\", but must be none, specialize or measure", name);
}

static bool read_arguments(int argc, char **argv, request *out) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"peers", required_argument, NULL, 'p'},
                                            {"only", required_argument, NULL, 'o'},
                                            {"strategy", required_argument, NULL, 's'},
                                            {"tuning", required_argument, NULL, 't'},
                                            {"explain", no_argument, NULL, 'e'},
                                            {"random", required_argument, NULL, 'r'},
                                            {"seed", required_argument, NULL, 'S'},
                                            {"runs", required_argument, NULL, 'n'},
                                            {"blas", required_argument, NULL, 'b'},
                                            {"list", no_argument, NULL, 'l'},
                                            {"memory-limit", required_argument, NULL, 'm'},
                                            {"on-host", no_argument, NULL, 'H'},
                                            {"precision", required_argument, NULL, 'P'},
                                            {0}};
    int64_t runs = DEFAULT_RUNS;
    bool ok = true;
    for (int option; ok && (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            out->device = optarg;
            break;
        case 'p':
            out->peers = optarg;
            break;
        case 'o':
            out->only = optarg;
            break;
        case 's':
            out->settings.strategy = optarg;
            break;
        case 't':
            ok = parse_tuning(optarg, &out->settings.tuning);
            break;
        case 'e':
            out->settings.explain = true;
            break;
        case 'r':
            ok = parse_integer_option("--random", optarg, 1, CASE_MAX_COUNT, &out->random_count);
            break;
        case 'S':
            ok = parse_integer_option("--seed", optarg, 0, UINT32_MAX, &out->seed);
            break;
        case 'n':
            ok = parse_integer_option("--runs", optarg, 1, MOST_RUNS, &runs);
            break;
        case 'b':
            out->settings.blas = optarg;
            break;
        case 'l':
            out->list_only = true;
            break;
        case 'm':
            ok = parse_memory_limit(optarg, &out->settings.memory_limit);
            break;
        case 'P':
            ok = parse_precision(optarg, &out->settings.precision);
            break;
        case 'H':
            out->on_host = true;
            break;
        default:
            ok = false;
        }
    }
    if (ok && argc - optind != (out->random_count ? 0 : 1))
        return complain("bench takes either one table or --random N");
    out->table = out->random_count ? NULL : argv[optind];
    out->settings.runs = (int)runs;
    return ok;
}

static bool keep_matching(const char *pattern, case_list *list) {
    regex_t compiled;
    int error = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
    if (error) {
        char reason[128];
        regerror(error, &compiled, reason, sizeof reason);
        return complain("--only \"%s\" is not a regular expression: %s", pattern, reason);
    }
    int kept = 0;
    for (int i = 0; i < list->count; i++)
        if (regexec(&compiled, list->cases[i].name, 0, NULL, 0) == 0)
            list->cases[kept++] = list->cases[i];
    regfree(&compiled);
    list->count = kept;
    return kept > 0 || complain("no case's name matches \"%s\"", pattern);
}

static bool gather_cases(const request *asked, const char *device_name, case_list *list) {
    double scale = strcmp(device_name, "cpu") == 0       ? CPU_SCALE
                   : strncmp(device_name, "sim", 3) == 0 ? SIMULATOR_SCALE
                                                         : 1;
    if (asked->table ? !read_any_table(asked->table, list)
                     : !draw_cases((int)asked->random_count, (uint32_t)asked->seed, scale, list))
        return false;
    if (list->count == 0)
        return complain("%s has no cases", asked->table);
    if (list->programs && asked->settings.precision == BRIM_PRECISION_TF32)
        return complain("a program's check has no tolerance for --precision tf32");
    return (!asked->only || keep_matching(asked->only, list)) &&
           (!asked->peers || read_peer_table(asked->peers, list));
}

/* Prints reference over time as a cell, or "-" if there is no reference. */
static void add_ratio(summary *self, const char *name, double reference_us, double time_us) {
    if (reference_us == 0) {
        printf("\t-");
        return;
    }
    double ratio = reference_us / time_us;
    printf("\t%.3f", ratio);
    self->sum_of_logarithms += log(ratio);
    if (self->count++ == 0 || ratio < self->least) {
        self->least = ratio;
        self->least_name = name;
    }
}

static void print_summary(const summary *self, const char *title) {
    if (self->count > 0)
        printf("# %s: geometric mean %.3f over %d cases, worst %.3f (%s)\n", title,
               exp(self->sum_of_logarithms / self->count), self->count, self->least,
               self->least_name);
}

static bool run_cases(const request *asked, const case_list *list) {
    summary floor_shares = {0}, peer_ratios = {0};
    int failures = 0;
    for (const bench_case *each = list->cases; each < list->cases + list->count; each++) {
        measurement taken;
        if (asked->settings.explain) {
            printf("# ");
            case_print(each, stdout);
        }
        if (!(each->program ? measure_program : measure_case)(each, &asked->settings, &taken)) {
            printf("# %s: FAILED\n", each->name);
            failures++;
        } else if (taken.seconds == 0) {
            printf("# %s: declined by %s\n", each->name, asked->settings.strategy);
        } else {
            double time_us = taken.seconds * 1e6;
            printf("%s\t%s\t%.1f\t%.1f\t%.1f", each->name, *taken.strategy ? taken.strategy : "-",
                   time_us, taken.flops / time_us / 1e3, taken.bytes / time_us / 1e3);
            add_ratio(&floor_shares, each->name, each->floor_us, time_us);
            if (asked->peers)
                add_ratio(&peer_ratios, each->name, each->best_peer_us, time_us);
            if (each->program)
                printf("\t%.1f\t%.1f", taken.predicted_us, taken.plan_seconds * 1e3);
            printf("\t%.1f\n", taken.first_seconds * 1e3);
        }
        fflush(stdout);
    }
    print_summary(&floor_shares, "share of the floor");
    print_summary(&peer_ratios, "speed against the best peer");
    return failures == 0 || complain("%d of %d cases failed", failures, list->count);
}

static bool bench(request *asked, case_list *list) {
    brim_device_info info = {.size = sizeof info};
    if (!succeeded(brim_device_get(NULL, asked->device, &asked->settings.device)) ||
        !succeeded(brim_device_query(asked->settings.device, &info)) ||
        (asked->on_host && !succeeded(brim_device_get(NULL, "cpu", &asked->settings.home))) ||
        !gather_cases(asked, info.name, list))
        return false;
    if (asked->list_only) {
        case_list_print(list, stdout);
        return true;
    }
    printf("name\tstrategy\ttime_us\tgflops\tgbytes_s\tfloor_share%s%s\tfirst_ms\n",
           asked->peers ? "\tvs_best_peer" : "", list->programs ? "\tpredicted_us\tplan_ms" : "");
    printf("# %s: %s; median of %s%d runs%s\n", info.name, info.model,
           list->programs ? "rounds of " : "", asked->settings.runs,
           asked->on_host ? "; operands on the host" : "");
    return (asked->peers || list->programs || measure_floors(&asked->settings, list)) &&
           run_cases(asked, list);
}

static int run_bench(int argc, char **argv) {
    request asked = {.seed = 1};
    if (!read_arguments(argc, argv, &asked))
        return EXIT_USAGE;
    case_list list = {0};
    bool ok = bench(&asked, &list);
    program_case_destroy(list.programs);
    free(list.cases);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command bench_command = {
    .name = "bench",
    .summary = "check and time a table of contractions or programs",
    .help =
        "Usage: brim bench TABLE [OPTION]...\n"
        "       brim bench --random N [--seed S] [OPTION]...\n\n"
        "Checks and times each case. TABLE has the tab-separated columns name, dtype and\n"
        "extents. One of contractions also has equation. One of programs has file, and may\n"
        "have outputs, varying and ranges. A wrong result makes the exit status 1.\n\n"
        "  --device D        cpu, cuda:N or sim:N; by default BRIM_DEVICE, or the best present\n"
        "  --peers FILE      take each case's floor and the peers' times from FILE\n"
        "  --only PATTERN    run the cases whose names match a regular expression\n"
        "  --strategy NAME   force a strategy, and skip the cases that it declines\n"
        "  --tuning T        none, specialize or measure: what a GPU plan does before it runs\n"
        "  --precision P     default, f64, tf32 or split\n"
        "  --memory-limit N  the most of the device's memory that a run takes, such as 512M\n"
        "  --on-host         keep the inputs and outputs in the host's memory\n"
        "  --explain         print each plan\n"
        "  --random N        draw N cases, sized for the device, in place of a table\n"
        "  --seed S          the seed of --random (1)\n"
        "  --runs N          time N runs (9)\n"
        "  --blas FILE       the OpenBLAS that sets the floor on a CPU (libopenblas.so.0)\n"
        "  --list            print the cases as a table, and run nothing\n",
    .run = run_bench,
};
