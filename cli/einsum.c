/* `brim einsum`: contracts .npy files into another, from mapping to mapping. */
#include "elements.h"
#include "inputs.h"
#include "meter.h"
#include "output.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct job {
    const char *equation, *output_path, *device;
    bool explain;
    size_t memory_limit;
    int input_count;
    char **paths;
    input_set inputs;
    int64_t extents[NPY_MAX_RANK];
    brim_layout result;
    brim_plan *plan;
} job;

static bool parse_size(const char *text, size_t *bytes) {
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    bool is_decimal = strspn(text, "0123456789.") == (size_t)(end - text);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value *= (double)(INT64_C(1024) << 10 * (unit - units));
        end++;
    }
    if (*end || !is_decimal || !(value >= 1 && value < 0x1p63))
        return complain("--memory-limit needs a size such as 65536, 512M or 1.5G, not \"%s\"",
                        text);
    *bytes = (size_t)value;
    return true;
}

static bool read_arguments(int argc, char **argv, job *out) {
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"explain", no_argument, NULL, 'e'},
                                            {"memory-limit", required_argument, NULL, 'm'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "o:", options, NULL)) != -1;) {
        if (option == 'o')
            out->output_path = optarg;
        else if (option == 'd')
            out->device = optarg;
        else if (option == 'e')
            out->explain = true;
        else if (option != 'm' || !parse_size(optarg, &out->memory_limit))
            return false;
    }
    if (argc - optind < 2)
        return complain("einsum takes an equation and at least one .npy file");
    out->equation = argv[optind];
    const char *last = *out->equation ? strchr(out->equation, '\0') - 1 : "";
    if (*last == '-')
        return complain("the equation \"%s\" is cut short; put it in quotes, or the shell takes "
                        "its '>' to name a file",
                        out->equation);
    if (out->output_path && strcmp(out->output_path, "-") == 0)
        return complain("-o needs a file; the standard output is /dev/stdout");
    out->paths = argv + optind + 1;
    out->input_count = argc - optind - 1;
    return (out->output_path ? *out->output_path != 0 : out->explain) ||
           complain("einsum needs -o OUTPUT.npy");
}

/* The narrowest type that holds every input's values. */
static brim_type result_type(const job *self) {
    bool complex = false;
    int bits = 0;
    for (int i = 0; i < self->input_count; i++) {
        complex |= is_complex(self->inputs.layouts[i].type);
        if (significand_bits(self->inputs.layouts[i].type) > bits)
            bits = significand_bits(self->inputs.layouts[i].type);
    }
    if (bits == significand_bits(BRIM_F64))
        return complex ? BRIM_C128 : BRIM_F64;
    if (bits == significand_bits(BRIM_F32))
        return complex ? BRIM_C64 : BRIM_F32;
    return BRIM_F16;
}

static void name_inputs(const job *self) {
    for (int i = 0; i < self->input_count; i++) {
        fprintf(stderr, "input %d is %s, of shape (", i, self->paths[i]);
        for (int mode = 0; mode < self->inputs.layouts[i].rank; mode++)
            fprintf(stderr, "%s%" PRId64, mode ? ", " : "", self->inputs.layouts[i].extents[mode]);
        fprintf(stderr, ")\n");
    }
}

static bool make_plan(job *self) {
    self->result = (brim_layout){.type = result_type(self), .extents = self->extents};
    brim_status status = brim_einsum_shape(self->equation, self->input_count, self->inputs.layouts,
                                           NPY_MAX_RANK, &self->result.rank, self->extents);
    if (!succeeded(status)) {
        if (status == BRIM_ERROR_SHAPE)
            name_inputs(self);
        return false;
    }
    if (self->result.rank > NPY_MAX_RANK)
        return complain("the output has rank %d, over the limit of %d for a .npy file",
                        self->result.rank, NPY_MAX_RANK);
    brim_plan_options options = {.size = sizeof options, .memory_limit = self->memory_limit};
    return (!self->device || succeeded(brim_device_get(NULL, self->device, &options.device))) &&
           succeeded(brim_plan_einsum(self->equation, self->input_count, self->inputs.layouts,
                                      &self->result, &options, &self->plan));
}

static bool explain(const job *self, brim_data output) {
    char *explanation;
    if (!succeeded(brim_plan_explain(self->plan, self->inputs.data, output, NULL, &explanation)))
        return false;
    fputs(explanation, stdout);
    fflush(stdout);
    free(explanation);
    return true;
}

static size_t result_bytes(const job *self) {
    size_t bytes = brim_type_size(self->result.type);
    for (int mode = 0; mode < self->result.rank; mode++)
        bytes *= self->extents[mode]; /* the plan has checked that it fits */
    return bytes;
}

/* The plan depends on where the operands are, so those that do not exist yet get an address with no
 * memory behind it. Each has its own, since an output must not overlap an input. */
static bool explain_only(job *self) {
    size_t converted = self->inputs.converted_size, bytes = converted + result_bytes(self) + 1;
    char *place = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (place == MAP_FAILED)
        return complain("cannot map %zu bytes for the operands: %s", bytes - 1, strerror(errno));
    inputs_place(&self->inputs, place);
    bool ok = explain(self, (brim_data){.pointer = place + converted, .place = BRIM_PLACE_HOST});
    munmap(place, bytes);
    return ok;
}

static bool contract(const job *self, brim_data output) {
    meter shown;
    brim_run_options options = {.size = sizeof options};
    meter_start(&shown, &options);
    brim_status status = brim_plan_run(self->plan, self->inputs.data, output, &options);
    meter_erase(&shown);
    return succeeded(status);
}

static bool write_result(job *self) {
    char header[NPY_HEADER_CAPACITY];
    size_t header_size = npy_format_header(&self->result, header);
    output_file file;
    bool ok = output_open(self->output_path, header_size + result_bytes(self), &file) &&
              inputs_convert(&self->inputs, file.folder);
    if (ok) {
        char *draft = file.draft.map.bytes;
        memcpy(draft, header, header_size);
        brim_data output = {.pointer = draft + header_size, .place = BRIM_PLACE_HOST};
        ok = (!self->explain || explain(self, output)) && contract(self, output) &&
             inputs_check_unchanged(&self->inputs);
    }
    /* The output may be one of the inputs, and may need the room that their copies take. */
    inputs_close(&self->inputs);
    return output_close(&file, ok);
}

static int run_einsum(int argc, char **argv) {
    job self = {0};
    if (!read_arguments(argc, argv, &self))
        return EXIT_USAGE;
    bool ok = inputs_open(self.input_count, self.paths, &self.inputs) && make_plan(&self) &&
              (self.output_path ? write_result(&self) : explain_only(&self));
    brim_plan_destroy(self.plan);
    inputs_close(&self.inputs);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command einsum_command = {
    .name = "einsum",
    .summary = "contract .npy files",
    .help = "Usage: brim einsum EQUATION INPUT.npy... -o OUTPUT.npy [OPTION]...\n\n"
            "Contracts arrays as numpy.einsum does, as in\n\n"
            "  brim einsum 'abcd,ijcd->ijab' v.npy t.npy -o out.npy\n\n"
            "Integers and bools are computed in f64. The output is written as cp would write it,\n"
            "once the result is complete.\n\n"
            "  -o, --output FILE  where the result goes\n"
            "  --device D         cpu, cuda:N or sim:N; by default BRIM_DEVICE, or the quickest\n"
            "  --memory-limit N   the most of the device's memory to use, such as 512M or 4G\n"
            "  --explain          print the plan first; without -o, run nothing\n",
    .run = run_einsum,
};
