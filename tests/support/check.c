#include "support/check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, DEFAULT_SEED = 20261225 };

static uint64_t seed = DEFAULT_SEED;
static const char *device_name = "cpu";

void check_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: failed on %s with BRIM_TEST_SEED=%" PRIu64 ": ", file, line, device_name, seed);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void check_error(const char *file, int line, brim_status actual, brim_status expected,
                 const char *const *phrases) {
    if (actual != expected)
        check_fail(file, line, "got %s, not %s (last message: %s)", brim_status_name(actual),
                   brim_status_name(expected), brim_last_error());
    for (; *phrases; phrases++)
        if (!strstr(brim_last_error(), *phrases))
            check_fail(file, line, "\"%s\" is not in the message: %s", *phrases, brim_last_error());
}

test_random test_random_start(uint64_t sequence) {
    test_random mixer = {seed};
    mixer.state = test_random_bits(&mixer) ^ sequence;
    return (test_random){test_random_bits(&mixer)};
}

/* SplitMix64. */
uint64_t test_random_bits(test_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

int64_t test_random_between(test_random *random, int64_t low, int64_t high) {
    return low + (int64_t)(test_random_bits(random) % (uint64_t)(high - low + 1));
}

double test_random_real(test_random *random) {
    return (double)(test_random_bits(random) >> 11) * 0x1p-52 - 1;
}

bool test_random_chance(test_random *random, double probability) {
    return (test_random_real(random) + 1) / 2 < probability;
}

void test_random_shuffle(test_random *random, char *labels) {
    for (int i = (int)strlen(labels) - 1; i > 0; i--) {
        int64_t other = test_random_between(random, 0, i);
        char label = labels[i];
        labels[i] = labels[other];
        labels[other] = label;
    }
}

const char *test_device_name(void) {
    return device_name;
}

bool test_is_thorough(void) {
    const char *setting = getenv("BRIM_TEST_THOROUGH");
    return setting && strcmp(setting, "1") == 0;
}

bool test_is_emulated(void) {
#ifdef IS_EMULATED
    return true;
#else
    return false;
#endif
}

void test_skip(const char *reason) {
    printf("skipped: %s\n", reason);
    fflush(stdout);
    _exit(EXIT_SKIPPED);
}

int test_main(int argc, char **argv, const test_case *cases, size_t count) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *seed_text = getenv("BRIM_TEST_SEED");
    if (seed_text)
        seed = strtoull(seed_text, NULL, 10);
    if (argc > 1)
        device_name = argv[1];
    /* Asking Brim would start CUDA, and a fault in its loader would then pass as a skip. */
    if (strcmp(device_name, "cuda") == 0 && access("/dev/nvidiactl", F_OK) != 0)
        test_skip("this machine has no NVIDIA GPU");
    printf("BRIM_TEST_SEED=%" PRIu64 "\n", seed);
    size_t ran = 0;
    for (size_t i = 0; i < count; i++) {
        if (argc > 2 && strcmp(argv[2], cases[i].name) != 0)
            continue;
        printf("%s\n", cases[i].name);
        cases[i].run();
        ran++;
    }
    if (ran == 0)
        FAIL("there is no case named %s", argv[2]);
    return EXIT_SUCCESS;
}
