/* Finding the best instruction set and the size of the cache, once. */
#include "contract/cpu/machine.h"

#include "base/error.h"
#include "base/system/system.h"
#include "base/workers.h"
#include "contract/cpu/cpu.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SMALLEST_CACHE = 256 << 10, USUAL_CACHE = 512 << 10, LARGEST_CACHE = 2 << 20 };

/* The portable kernels use what every processor of the architecture has. */
#ifdef __aarch64__
#define BASELINE "neon"
#else
#define BASELINE "portable"
#endif

/* From the worst to the best. */
static const instruction_set instruction_sets[] = {
    {BASELINE, 16, &portable_f32, &portable_f64, &portable_moves},
#ifdef __x86_64__
    {"avx2", 32, &avx2_f32, &avx2_f64, &avx2_moves},
    {"avx512", 64, &avx512_f32, &avx512_f64, &avx512_moves},
#else
    {.name = "avx2"},
    {.name = "avx512"},
#endif
};

static pthread_once_t detect_once = PTHREAD_ONCE_INIT;
static machine detected;
static char unknown_cap[32];

const instruction_set *instruction_set_named(const char *name) {
    for (int i = 0; i < COUNT_OF(instruction_sets); i++)
        if (instruction_sets[i].f32 && strcmp(name, instruction_sets[i].name) == 0)
            return &instruction_sets[i];
    return NULL;
}

static int best_supported(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        return 1 + (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq"));
#endif
    return 0;
}

static int highest_allowed(void) {
    const char *cap = getenv("BRIM_CPU_ISA");
    if (cap && (strcmp(cap, "portable") == 0 || strcmp(cap, "neon") == 0))
        return 0;
    if (cap) {
        for (int i = 0; i < COUNT_OF(instruction_sets); i++)
            if (strcmp(cap, instruction_sets[i].name) == 0)
                return i;
        snprintf(unknown_cap, sizeof unknown_cap, "%s", cap);
    }
    return COUNT_OF(instruction_sets) - 1;
}

static void detect(void) {
    detected.isa = &instruction_sets[min_i64(best_supported(), highest_allowed())];
    detected.cache_bytes = USUAL_CACHE;
    detected.weights = &fitted_blocking_weights;
#ifdef __x86_64__
    detected.is_amd = __builtin_cpu_is("amd");
#endif
    int64_t reported = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    if (reported <= 0) /* as on Arm */
        reported = system_l2_bytes("");
    if (reported > 0)
        detected.cache_bytes = min_i64(max_i64(reported, SMALLEST_CACHE), LARGEST_CACHE);
}

brim_status machine_get(const machine **found) {
    pthread_once(&detect_once, detect);
    *found = &detected;
    if (unknown_cap[0])
        return fail(BRIM_ERROR_ARGUMENT,
                    "BRIM_CPU_ISA is '%s'; set it to portable, neon, avx2 or avx512", unknown_cap);
    return workers_check_setting();
}

const char *cpu_instruction_set(void) {
    pthread_once(&detect_once, detect);
    return detected.isa->name;
}
