/* Plans a pass on the CPU: its kernels, its threads, and the loops over its tiles. */
#include "elementwise/strategy.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "elementwise/cpu/solution.h"

#include <inttypes.h>

enum { UNITS_A_THREAD = 4, LEAST_TILE_ELEMENTS = 1024 };

/* Less work than this does not pay for waking a thread. */
static const double LEAST_SECONDS_A_THREAD = 15e-6;
static const double BYTES_A_SECOND_A_THREAD = 12e9, MOST_BYTES_A_SECOND = 100e9;
static const double SECONDS_TO_START = 2e-7, CYCLES_OF_A_COMPLEX_PART = 50;

static const pass_kernels *kernels_for(const machine *cpu, brim_type compute) {
    bool is_double = type_is_double(compute);
#ifdef __x86_64__
    if (cpu->isa->vector_bytes == 64)
        return is_double ? &avx512_pass_f64 : &avx512_pass_f32;
    if (cpu->isa->vector_bytes == 32)
        return is_double ? &avx2_pass_f64 : &avx2_pass_f32;
#endif
    (void)cpu;
    return is_double ? &portable_pass_f64 : &portable_pass_f32;
}

static void choose_threads(cpu_pass *self, const elementwise_problem *p, const lowered *code) {
    double lanes = self->kernels->lanes, bytes = pass_bytes(p);
    double points = (double)pass_extent(p, false) * (double)pass_extent(p, true);
    double cycles = points * (2 + lowered_cost(code, CYCLES_OF_A_COMPLEX_PART * lanes)) / lanes;
    double alone = fmax(cycles / CYCLES_A_SECOND, bytes / BYTES_A_SECOND_A_THREAD);
    self->threads = (int)fmax(1, fmin(alone / LEAST_SECONDS_A_THREAD, self->threads));
    self->base.seconds =
        SECONDS_TO_START + fmax(alone / self->threads, bytes / MOST_BYTES_A_SECOND);
}

static void fill_loop(const elementwise_problem *p, const cpu_tiling *tiling, int number,
                      tile_loop *out) {
    const elementwise_mode *mode = &p->modes[number];
    int64_t width = tiling->width[number];
    out->tiles = ceil_div(mode->extent, width);
    out->axis = AXIS_COUNT;
    for (int i = 0; i < AXIS_COUNT; i++) {
        const tile_axis *along = &tiling->axes[i];
        if (along->order.count == 0 || along->order.modes[along->order.count - 1] != number)
            continue;
        out->axis = i;
        out->last_length = along->length / width * (mode->extent - (out->tiles - 1) * width);
    }
    for (int operand = 0; operand < p->operand_count; operand++)
        out->stride[operand] = width * mode->stride[operand] * type_size(p->type[operand]);
}

static brim_status make_loops(cpu_pass *self, const elementwise_problem *p,
                              const cpu_tiling *tiling) {
    for (int i = 0; i < AXIS_COUNT; i++) {
        self->length[i] = tiling->axes[i].length;
        self->is_summed[i] = tiling->axes[i].is_summed;
    }
    self->strip_rows = tiling->strip_rows;
    self->loop_count = tiling->loops.count;
    if (!(self->loops = host_calloc((size_t)self->loop_count, sizeof *self->loops)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->kept_tiles = self->summed_tiles = self->splits = 1;
    for (int i = 0; i < self->loop_count; i++) {
        int mode = tiling->loops.modes[i];
        fill_loop(p, tiling, mode, &self->loops[i]);
        *(mode_is_summed(&p->modes[mode]) ? &self->summed_tiles : &self->kept_tiles) *=
            self->loops[i].tiles;
    }
    if (self->threads > 1)
        self->splits = min_i64(ceil_div((int64_t)UNITS_A_THREAD * self->threads, self->kept_tiles),
                               self->summed_tiles);
    return BRIM_OK;
}

static brim_status fill(cpu_pass *self, const elementwise_problem *p, lowered *code) {
    const machine *cpu;
    TRY(machine_get(&cpu));
    self->kernels = kernels_for(cpu, p->compute);
    self->isa_name = cpu->isa->name;
    self->real_bytes = type_alignment(p->compute);
    choose_threads(self, p, code);
    int64_t share = pass_extent(p, false) * pass_extent(p, true) / UNITS_A_THREAD / self->threads;
    cpu_tiling tiling;
    cpu_tiling_choose(p, cpu, self->threads > 1 ? max_i64(share, LEAST_TILE_ELEMENTS) : INT64_MAX,
                      &tiling);
    TRY(make_loops(self, p, &tiling));
    self->base.host_bytes = sizeof *self + (size_t)self->loop_count * sizeof(tile_loop) +
                            (size_t)p->operand_count * sizeof(cpu_operand);
    TRY(cpu_pass_place_operands(self, p, &tiling, code));
    return cpu_pass_make_steps(self, code);
}

static void describe(const elementwise_solution *base, text *out) {
    const cpu_pass *self = (const cpu_pass *)base;
    int buffered = 0;
    for (int operand = 0; operand < self->operand_count; operand++)
        buffered += self->operands[operand].is_buffered;
    text_append(out, "%s, tile %" PRId64 "x%" PRId64 "x%" PRId64 ", steps %d, buffers %d",
                self->isa_name, self->length[COLUMNS], self->length[ROWS], self->length[PLANES],
                self->step_count, buffered);
    if (self->splits > 1)
        text_append(out, ", splits the sum in %" PRId64, self->splits);
    text_append(out, ", threads %d", self->threads);
}

static void destroy(elementwise_solution *base) {
    cpu_pass *self = (cpu_pass *)base;
    for (int operand = 0; self->operands && operand < self->operand_count; operand++)
        free(self->operands[operand].tables);
    free(self->operands);
    free(self->loops);
    free(self->numbers);
    free(self->steps);
}

static const elementwise_strategy CPU_STRATEGY = {
    .run = cpu_pass_run, .describe = describe, .destroy = destroy};

brim_status cpu_pass_plan(const elementwise_problem *p, int most_threads,
                          elementwise_solution **made) {
    cpu_pass *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base =
        (elementwise_solution){.strategy = &CPU_STRATEGY, .name = "interpreted", .tiles = 1};
    self->threads = most_threads;
    *made = &self->base;
    lowered *code = lower_expression(p);
    brim_status status = code ? fill(self, p, code) : BRIM_ERROR_OUT_OF_MEMORY;
    free(code);
    return status;
}
