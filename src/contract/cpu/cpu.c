/* The CPU's strategies. An early offer spares the later ones their search. */
#include "contract/cpu/strategies.h"

const strategy *const cpu_strategies[] = {&cpu_tiny, &cpu_outer, &cpu_lanes,
                                          &cpu_dot,  &cpu_plain, NULL};

bool c_is_like_d(const problem *p) {
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[OPERAND_C] != p->modes[i].stride[OPERAND_D])
            return false;
    return p->type[OPERAND_C] == p->type[OPERAND_D] && !p->conjugate[OPERAND_C];
}
