/* The strategy that accepts everything. It plans at once and has a short argument, so it also wins
 * the problems that are too small for anything but the launch to matter. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/plain/kernel/parameters.h"
#include "contract/gpu/strategies.h"
#include "kernel/builtin.h"
#include "tensor/type.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SECTOR_BYTES = 32, MAX_BLOCKS = 1 << 20 };

typedef struct plain_parameters {
    plain_header header;
    plain_mode modes[PLAIN_MAX_MODES];
} plain_parameters;

typedef struct plain_solution {
    solution base;
    brim_device *device;
    brim_type compute;
    kernel_function *function;
    plain_parameters parameters;
} plain_solution;

static int mode_capacity(const plain_header *header) {
    return header->mode_count <= PLAIN_FEW_MODES ? PLAIN_FEW_MODES : PLAIN_MAX_MODES;
}

static void fill_modes(const problem *p, plain_parameters *out) {
    plain_header *header = &out->header;
    for (int i = 0; i < p->mode_count; i++) {
        out->modes[i].extent = (unsigned long long)p->modes[i].extent;
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            out->modes[i].stride[operand] =
                p->modes[i].stride[operand] * type_size(p->type[operand]);
        header->output_modes += p->modes[i].role != MODE_K;
    }
    header->mode_count = p->mode_count;
    if (header->output_modes == p->mode_count)
        out->modes[header->mode_count++].extent = 1;
    int64_t terms = problem_extent(p, MODE_K);
    header->runs = (unsigned long long)terms / out->modes[header->output_modes].extent;
    header->outputs = (unsigned long long)problem_elements(p, OPERAND_D);
}

/* Shares each sum among lanes until the GPU is full. */
static void choose_lanes(const device_properties *gpu, plain_parameters *out) {
    plain_header *header = &out->header;
    unsigned long long run = out->modes[header->output_modes].extent;
    double room = 0.5 * gpu->processors * gpu->max_threads_per_processor / (double)header->outputs;
    while (header->log_lanes < 5 && (2 << header->log_lanes) <= room &&
           (4u << header->log_lanes) <= run * header->runs)
        header->log_lanes++;
    while (header->log_run_lanes < header->log_lanes && (2u << header->log_run_lanes) <= run)
        header->log_run_lanes++;
}

/* The sectors that a warp touches when it reads one term from an input. */
static double sectors_per_read(const plain_parameters *parameters, int input, int element_size) {
    const plain_header *header = &parameters->header;
    double lanes = 32 >> header->log_lanes, distinct = 1, contiguous = element_size;
    for (int i = -1; i < header->output_modes; i++) {
        const plain_mode *mode = &parameters->modes[i < 0 ? header->output_modes : i];
        double taken = i < 0 ? 1 << header->log_lanes : fmin(lanes, (double)mode->extent);
        lanes /= i < 0 ? 1 : taken;
        distinct *= mode->stride[input] ? taken : 1;
        contiguous *= fabs((double)mode->stride[input]) == contiguous ? taken : 1;
    }
    return distinct * element_size / fmin(contiguous, SECTOR_BYTES);
}

static double predict(const brim_device *device, const problem *p,
                      const plain_parameters *parameters) {
    const device_properties *gpu = &device->properties;
    const plain_header *header = &parameters->header;
    double lanes = 1 << header->log_lanes, threads = (double)header->outputs * lanes;
    double terms = ceil((double)problem_extent(p, MODE_K) / lanes);
    double runs = fmin(terms, ceil((double)header->runs * (1 << header->log_run_lanes) / lanes));
    double divisions =
        header->output_modes + runs * (header->mode_count - header->output_modes - 1);
    double sectors = 0;
    for (int input = 0; input < p->input_count; input++)
        sectors += terms * sectors_per_read(parameters, input, type_size(p->type[input]));
    double warp_cycles = fmax((80 + 50 * divisions + 25 * p->input_count * terms) / 4, sectors);
    double busy = threads / 32 / gpu->processors * warp_cycles;
    double waves = ceil(threads / gpu->processors / gpu->max_threads_per_processor * 2);
    double waiting = waves * (200 * divisions + 400 * terms);
    return GPU_LAUNCH_SECONDS + fmax(fmax(busy, waiting) / gpu->clock_hz,
                                     1.5 * problem_bytes(p) / gpu_copy_rate(device));
}

static brim_status plan(const planning *request, const problem *p, solution **offer) {
    plain_solution *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->device = request->device;
    self->compute = p->compute;
    self->parameters.header.output = epilogue_for_problem(p);
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        self->parameters.header.input_type[input] = (int)p->type[input];
    fill_modes(p, &self->parameters);
    choose_lanes(&request->device->properties, &self->parameters);
    self->base = (solution){.strategy = &gpu_plain_strategy,
                            .seconds = predict(request->device, p, &self->parameters)};
    *offer = &self->base;
    return BRIM_OK;
}

void plain_kernel_entry(brim_type compute, int modes, char entry[KERNEL_ENTRY_CAPACITY]) {
    snprintf(entry, KERNEL_ENTRY_CAPACITY, "contract_plain<%s, %d>", type_cuda_name(compute),
             modes);
}

static brim_status prepare(solution *base) {
    plain_solution *self = (plain_solution *)base;
    char entry[KERNEL_ENTRY_CAPACITY];
    plain_kernel_entry(self->compute, mode_capacity(&self->parameters.header), entry);
    return builtin_kernel_get(self->device, plain_source, entry, &self->function);
}

static brim_status run(const solution *base, const run_arguments *arguments) {
    const plain_solution *self = (const plain_solution *)base;
    plain_parameters parameters;
    plain_header *header = &parameters.header;
    size_t bytes =
        sizeof *header + (size_t)mode_capacity(&self->parameters.header) * sizeof(plain_mode);
    memcpy(&parameters, &self->parameters, bytes);
    epilogue_set_arguments(&header->output, arguments);
    header->input[OPERAND_A] = arguments->data[OPERAND_A];
    header->input[OPERAND_B] = arguments->data[OPERAND_B];
    int64_t blocks = ceil_div((int64_t)header->outputs, PLAIN_THREADS >> header->log_lanes);
    return builtin_kernel_launch(self->function, min_i64(blocks, MAX_BLOCKS), PLAIN_THREADS, 0,
                                 &parameters, bytes, arguments->stream);
}

static void describe(const solution *base, text *out) {
    text_append(out, "lanes=%d", 1 << ((const plain_solution *)base)->parameters.header.log_lanes);
}

const strategy gpu_plain_strategy = {
    .name = "plain", .plan = plan, .prepare = prepare, .run = run, .describe = describe};
