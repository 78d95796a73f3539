#include "compute/request.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EFFORT = 10000 };

bool request_read(int argc, char **argv, compute_request *out) {
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"explain", no_argument, NULL, 'e'},
                                            {"memory-limit", required_argument, NULL, 'm'},
                                            {"precision", required_argument, NULL, 'p'},
                                            {"search-effort", required_argument, NULL, 's'},
                                            {0}};
    *out = (compute_request){.outputs = allocate(argc, sizeof *out->outputs)};
    if (!out->outputs)
        return false;
    bool ok = true;
    for (int option; ok && (option = getopt_long(argc, argv, "o:", options, NULL)) != -1;) {
        if (option == 'o')
            out->outputs[out->output_count++] = optarg;
        else if (option == 'd')
            out->device = optarg;
        else if (option == 'e')
            out->explain = true;
        else if (option == 'm')
            ok = parse_memory_limit(optarg, &out->memory_limit);
        else if (option == 'p')
            ok = parse_precision(optarg, &out->precision);
        else if (option == 's')
            ok = parse_integer_option("--search-effort", optarg, 1, MOST_EFFORT,
                                      &out->search_effort);
        else
            ok = false;
    }
    return ok;
}

bool request_plan_options(const compute_request *self, brim_plan_options *out) {
    *out = (brim_plan_options){.size = sizeof *out,
                               .precision = self->precision,
                               .memory_limit = self->memory_limit,
                               .search_effort = (size_t)self->search_effort};
    return !self->device || succeeded(brim_device_get(NULL, self->device, &out->device));
}

bool check_output_path(const char *path) {
    return (*path != '\0' && strcmp(path, "-") != 0) ||
           complain("-o needs a file; the standard output is /dev/stdout");
}

void print_explanation(char *explanation) {
    fputs(explanation, stdout);
    fflush(stdout);
    free(explanation);
}
