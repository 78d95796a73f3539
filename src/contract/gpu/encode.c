#include "contract/gpu/encode.h"

#include "base/integer.h"
#include "tensor/scalar.h"

fast_divisor divisor_of(int64_t value) {
    unsigned shift = ceil_log2(value);
    uint64_t multiplier = (((UINT64_C(1) << shift) - (uint64_t)value) << 32) / (uint64_t)value + 1;
    return (fast_divisor){(unsigned)value, (unsigned)multiplier, shift};
}

scheduler_parameters scheduler_for(const tile_schedule *schedule) {
    int64_t rows = ceil_div(schedule->lines[0], schedule->tile_lines[0]);
    int64_t columns = ceil_div(schedule->lines[1], schedule->tile_lines[1]);
    int64_t width = schedule->strip_width, last_strip = (columns - 1) / width;
    int64_t splits = ceil_div(schedule->terms, schedule->terms_per_split);
    return (scheduler_parameters){
        .jobs = (unsigned)(rows * columns * schedule->batches * splits),
        .lines = {(unsigned)schedule->lines[0], (unsigned)schedule->lines[1]},
        .tile_lines = {(unsigned)schedule->tile_lines[0], (unsigned)schedule->tile_lines[1]},
        .terms = (unsigned)schedule->terms,
        .terms_per_split = (unsigned)schedule->terms_per_split,
        .inner_batches = divisor_of(schedule->inner_batches),
        .tiles = divisor_of(rows * columns),
        .outer_batches = divisor_of(schedule->batches / schedule->inner_batches),
        .strip_tiles = divisor_of(rows * width),
        .strip_width = divisor_of(width),
        .last_strip_width = divisor_of(columns - last_strip * width),
        .last_strip = (unsigned)last_strip};
}

epilogue_parameters epilogue_for_problem(const problem *p) {
    return (epilogue_parameters){.store_policy = L2_EVICT_NORMAL,
                                 .type_c = (unsigned char)p->type[OPERAND_C],
                                 .type_d = (unsigned char)p->type[OPERAND_D],
                                 .conjugate_sum = p->conjugate[OPERAND_A],
                                 .conjugate_c = p->conjugate[OPERAND_C]};
}

void epilogue_set_arguments(epilogue_parameters *out, const run_arguments *arguments) {
    out->c = arguments->data[OPERAND_C];
    out->d = arguments->data[OPERAND_D];
    out->scaled = !scalar_is_one(arguments->alpha);
    out->alpha[0] = arguments->alpha.real;
    out->alpha[1] = arguments->alpha.imag;
    out->beta[0] = arguments->beta.real;
    out->beta[1] = arguments->beta.imag;
    for (int part = 0; part < 2; part++) {
        out->alpha_f32[part] = (float)out->alpha[part];
        out->beta_f32[part] = (float)out->beta[part];
    }
}
