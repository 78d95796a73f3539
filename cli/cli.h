/* What the commands of `brim` share. A function that returns false has already said why. */
#ifndef BRIM_CLI_CLI_H
#define BRIM_CLI_CLI_H

#include <brim.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_USAGE = 2 };

typedef struct command {
    const char *name;
    const char *summary;
    const char *help; /* for `brim NAME --help` */
    /* Returns the exit status. argv[0] is "brim NAME", ready for getopt_long(). */
    int (*run)(int argc, char **argv);
} command;

extern const command einsum_command, run_command, bench_command, info_command, replay_command;

/* Prints "brim: " and the message as one line of the standard error. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the message and is false. A macro, so that analysers see the value. */
#define complain(...) (print_error(__VA_ARGS__), false)

/* Prints the library's message after a failure. */
static inline bool succeeded(brim_status status) {
    return status == BRIM_OK || complain("%s", brim_last_error());
}

/* Zeroed memory for free(), or NULL after a complaint. */
void *allocate(size_t count, size_t size);

/* Reads the whole of `text` as a decimal number from `low` to `high`. Prints nothing. */
bool parse_integer(const char *text, int64_t low, int64_t high, int64_t *value);

/* The same for the value of an option, such as "--seed", with a complaint. */
bool parse_integer_option(const char *option, const char *text, int64_t low, int64_t high,
                          int64_t *value);

/* Reads the value of --memory-limit, with a complaint. */
bool parse_memory_limit(const char *text, size_t *bytes);

/* Reads the value of --precision, with a complaint. */
bool parse_precision(const char *name, brim_precision *precision);

/* The time on a clock that never steps. */
double seconds_now(void);

#endif
