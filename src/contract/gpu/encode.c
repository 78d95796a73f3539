#include "contract/gpu/encode.h"

#include "base/integer.h"

fast_divisor divisor_of(int64_t value) {
    unsigned shift = ceil_log2(value);
    uint64_t multiplier = (((UINT64_C(1) << shift) - (uint64_t)value) << 32) / (uint64_t)value + 1;
    return (fast_divisor){(unsigned)value, (unsigned)multiplier, shift};
}

epilogue_parameters epilogue_for_problem(const problem *p) {
    return (epilogue_parameters){.type_c = (unsigned char)p->type[OPERAND_C],
                                 .type_d = (unsigned char)p->type[OPERAND_D],

                                 .conjugate_sum = p->conjugate[OPERAND_A],
                                 .conjugate_c = p->conjugate[OPERAND_C]};
}

void epilogue_set_arguments(epilogue_parameters *out, const run_arguments *arguments) {
    out->c = arguments->data[OPERAND_C];
    out->d = arguments->data[OPERAND_D];
    out->scaled = arguments->alpha.real != 1 || arguments->alpha.imag != 0;
    out->alpha[0] = arguments->alpha.real;
    out->alpha[1] = arguments->alpha.imag;
    out->beta[0] = arguments->beta.real;
    out->beta[1] = arguments->beta.imag;
    for (int part = 0; part < 2; part++) {
        out->alpha_f32[part] = (float)out->alpha[part];
        out->beta_f32[part] = (float)out->beta[part];
    }
}
