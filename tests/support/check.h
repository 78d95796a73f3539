/* What every test program uses: checks, seeded random numbers, and a main(). */
#ifndef BRIM_TESTS_CHECK_H
#define BRIM_TESTS_CHECK_H

#include <brim/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ends the program as failed, naming the place and the seed. */
_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))

#define CHECK_EQUAL(actual, expected)                                                              \
    do {                                                                                           \
        long long check_actual = (long long)(actual), check_expected = (long long)(expected);      \
        if (check_actual != check_expected)                                                        \
            FAIL("%s is %lld, not %lld", #actual, check_actual, check_expected);                   \
    } while (0)

#define CHECK_OK(call) ((call) == BRIM_OK ? (void)0 : FAIL("%s: %s", #call, brim_last_error()))

/* The call must return `status`, with a message that holds each of the strings given. */
#define CHECK_ERROR(call, status, ...)                                                             \
    check_error(__FILE__, __LINE__, (call), (status), (const char *const[]){__VA_ARGS__, NULL})
void check_error(const char *file, int line, brim_status actual, brim_status expected,
                 const char *const *phrases);

typedef struct test_random {
    uint64_t state;
} test_random;

/* A generator that depends only on the run's seed (BRIM_TEST_SEED) and on `sequence`. */
test_random test_random_start(uint64_t sequence);
uint64_t test_random_bits(test_random *random);
/* Both ends included. */
int64_t test_random_between(test_random *random, int64_t low, int64_t high);
/* In [-1, 1). */
double test_random_real(test_random *random);
bool test_random_chance(test_random *random, double probability);
void test_random_shuffle(test_random *random, char *labels);

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case;

#define TEST_CASE(function) ((test_case){#function, function})

/* The body of main() for `test_NAME [DEVICE [CASE]]`. It skips "cuda" where there is no GPU. */
int test_main(int argc, char **argv, const test_case *cases, size_t count);

#define TEST_MAIN(...)                                                                             \
    int main(int argc, char **argv) {                                                              \
        const test_case cases[] = {__VA_ARGS__};                                                   \
        return test_main(argc, argv, cases, sizeof cases / sizeof cases[0]);                       \
    }

/* "cpu", "sim" or "cuda". */
const char *test_device_name(void);

/* BRIM_TEST_THOROUGH=1 asks for the runs that are too long for `make test`. */
bool test_is_thorough(void);

/* Whether it runs under qemu, which takes memory of its own, and cannot start a thread in the child
 * of a threaded process. */
bool test_is_emulated(void);

/* Ends the program as skipped. */
_Noreturn void test_skip(const char *reason);

#endif
