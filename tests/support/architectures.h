/* The architectures of the cards that the simulator can be, for tests that compile for each. */
#ifndef BRIM_TESTS_ARCHITECTURES_H
#define BRIM_TESTS_ARCHITECTURES_H

#include "device/loader/nvrtc.h"
#include "support/check.h"

#include <stdio.h>
#include <string.h>

static inline const cuda_compiler *test_nvrtc(void) {
    static const cuda_compiler *compiler;
    if (!compiler)
        CHECK_OK(nvrtc_load(0, NULL, 0, &compiler));
    return compiler;
}

/* It skips those that the NVRTC in use does not know. `.ci/run` has two, which know all between
 * them. */
static inline void for_each_architecture(void (*check)(int architecture)) {
    static const int ARCHITECTURES[] = {70, 75, 80, 86, 89, 90, 100, 120};
    const char *version = test_nvrtc()->identity();
    for (size_t i = 0; i < sizeof ARCHITECTURES / sizeof *ARCHITECTURES; i++) {
        int architecture = ARCHITECTURES[i];
        if (architecture == 70 ? strverscmp(version, "NVRTC 13") >= 0
                               : architecture >= 100 && strverscmp(version, "NVRTC 12.8") < 0)
            printf("  skipped: %s does not know sm_%d\n", version, architecture);
        else
            check(architecture);
    }
}

#endif
