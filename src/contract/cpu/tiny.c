/* A problem of a few hundred products, all in one type: its offsets are listed when it is planned,
 * so that a run is two scalar loops and nothing else. */
#include "base/error.h"
#include "base/memory.h"
#include "contract/cpu/machine.h"
#include "contract/cpu/strategies.h"

enum { LONGEST_LIST = 1024 };

typedef struct tiny_solution {
    solution base;
    const arithmetic_kernels *kernels;
    bool is_complex, conjugate_a, conjugate_b;
    tiny_tables tables;
    int64_t offsets[];
} tiny_solution;

static brim_status tiny_run(const solution *base, const run_arguments *arguments) {
    const tiny_solution *self = (const tiny_solution *)base;
    void *const *data = arguments->data;
    kernel_operands operands = {
        data[OPERAND_A], data[OPERAND_B],  data[OPERAND_C],   data[OPERAND_D],   arguments->alpha,
        arguments->beta, self->is_complex, self->conjugate_a, self->conjugate_b, false};
    self->kernels->tiny(&self->tables, &operands);
    return BRIM_OK;
}

static void list_offsets(tiny_solution *self, const problem *p) {
    loop_nest outputs, terms;
    outputs.count = terms.count = 0;
    for (int i = 0; i < p->mode_count; i++) {
        const int64_t *stride = p->modes[i].stride;
        loop_nest_append(
            p->modes[i].role == MODE_K ? &terms : &outputs,
            (axis){p->modes[i].extent, {stride[OPERAND_A], stride[OPERAND_B], stride[OPERAND_D]}});
    }
    int64_t *next = self->offsets;
    for (int side = SIDE_A; side <= SIDE_D; side++) {
        self->tables.output[side] = next;
        next += loop_nest_offsets(&outputs, side, next);
    }
    for (int side = SIDE_A; side <= SIDE_B; side++) {
        self->tables.term[side] = next;
        next += loop_nest_offsets(&terms, side, next);
    }
}

static brim_status tiny_plan(const planning *request, const problem *p, solution **offer) {
    const machine *cpu;
    TRY(machine_get(&cpu));
    int64_t terms = problem_extent(p, MODE_K), outputs = problem_elements(p, OPERAND_D);
    if (p->input_count == 0 || terms > LONGEST_LIST || outputs > LONGEST_LIST ||
        !problem_is_like_output(p, OPERAND_C) || p->conjugate[OPERAND_C])
        return BRIM_OK;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (p->type[operand] != p->compute)
            return BRIM_OK;
    bool is_complex = type_is_complex(p->compute);
    double term_cycles = is_complex ? 6 : terms > 32 ? 4 : 2;
    double seconds = (30 + (double)outputs * (3 + (double)terms * term_cycles)) / CYCLES_A_SECOND;
    if (!request->forced && seconds >= request->seconds_to_beat)
        return BRIM_OK;

    tiny_solution *self =
        host_calloc(1, sizeof *self + (size_t)(3 * outputs + 2 * terms) * sizeof(int64_t));
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *self = (tiny_solution){.base = {.strategy = &cpu_tiny, .seconds = seconds},
                            .kernels = machine_kernels(cpu, p->compute),
                            .is_complex = is_complex,
                            .conjugate_a = p->conjugate[OPERAND_A],
                            .conjugate_b = p->conjugate[OPERAND_B],
                            .tables = {.output_count = (int)outputs, .term_count = (int)terms}};
    list_offsets(self, p);
    *offer = &self->base;
    return BRIM_OK;
}

const strategy cpu_tiny = {.name = "tiny", .plan = tiny_plan, .run = tiny_run};
