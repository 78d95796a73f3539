/* The CPU's strategies. */
#include "contract/cpu/cpu.h"

#include "contract/cpu/strategies.h"

const strategy *const cpu_strategies[] = {&cpu_plain, NULL};

const char *cpu_instruction_set(void) {
    return "portable";
}
