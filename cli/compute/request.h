/* What `brim einsum` and `brim run` share: their options, and how they explain. */
#ifndef BRIM_CLI_COMPUTE_REQUEST_H
#define BRIM_CLI_COMPUTE_REQUEST_H

#include "cli.h"

typedef struct compute_request {
    const char *device;
    size_t memory_limit;
    brim_precision precision;
    int64_t search_effort;
    bool explain;
    int output_count;
    char **outputs; /* the value of each -o; for free(), after a failure too */
} compute_request;

#define REQUEST_HELP                                                                               \
    "  --device D         cpu, cuda:N or sim:N; by default BRIM_DEVICE, or the quickest\n"         \
    "  --memory-limit N   the most of the device's memory to use, such as 512M or 4G\n"            \
    "  --precision P      f64 sums in double precision; tf32 and split speed up f32 on a GPU\n"    \
    "  --search-effort N  search N times as long for the order of many operands\n"

/* Reads the options, and leaves the other arguments from `optind` on. */
bool request_read(int argc, char **argv, compute_request *out);

bool request_plan_options(const compute_request *self, brim_plan_options *out);

/* Refuses what names no file. */
bool check_output_path(const char *path);

/* Prints it at once, and frees it. */
void print_explanation(char *explanation);

#endif
