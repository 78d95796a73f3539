/* A benchmark's cases: dense row-major contractions or programs of one type, read from a table or
 * drawn. */
#ifndef BRIM_CLI_BENCH_CASE_H
#define BRIM_CLI_BENCH_CASE_H

#include "bench/program_case.h"
#include "cli.h"

#include <stdio.h>

enum { CASE_MAX_RANK = 64, CASE_MAX_NAME = 63, CASE_MAX_COUNT = 100000, LETTER_CODES = 128 };

/* Indexes of a case's operands. With one input, the second has rank 0 and is not used. A network,
 * which has three inputs or more, has the rest of them after the output. */
enum { CASE_OUTPUT = 2, CASE_OPERANDS = 3, CASE_MAX_INPUTS = 16, CASE_SLOTS = CASE_MAX_INPUTS + 1 };

typedef struct bench_case {
    char name[CASE_MAX_NAME + 1];
    brim_type type;
    int input_count;
    char labels[CASE_SLOTS][CASE_MAX_RANK + 1]; /* ASCII letters */
    int64_t extents[LETTER_CODES];              /* by letter; 0 for one that is not used */
    double floor_us, best_peer_us;              /* 0 where not known */
    const program_case *program; /* for a program, which has no labels or extents here */
} bench_case;

typedef struct case_list {
    bench_case *cases; /* for free() */
    int count, capacity;
    program_case *programs; /* of a table of programs, for program_case_destroy() */
} case_list;

static inline int64_t case_extent(const bench_case *self, char label) {
    return self->extents[(unsigned char)label];
}

static inline int operand_of_input(int input) {
    return input < CASE_OUTPUT ? input : input + 1;
}

static inline const char *case_input(const bench_case *self, int input) {
    return self->labels[operand_of_input(input)];
}

static inline bool case_is_network(const bench_case *self) {
    return self->input_count > 2;
}

bool case_list_add(case_list *list, const bench_case *added);

/* These are doubles, so that they can be compared with a limit before anything overflows. */
double case_elements(const bench_case *self, int operand);
double case_bytes(const bench_case *self);
double case_flops(const bench_case *self); /* as one sum, which a network is not run as */

/* The layout borrows `extents`. */
brim_layout case_layout(const bench_case *self, int operand, int64_t extents[CASE_MAX_RANK]);

typedef struct case_equation {
    char text[CASE_SLOTS * (CASE_MAX_RANK + 2)];
} case_equation;

case_equation case_write_equation(const bench_case *self);

/* As a row of a table, and as a whole table, which reads back the same. */
void case_print(const bench_case *self, FILE *out);
void case_list_print(const case_list *list, FILE *out);

/* The first takes only a table of contractions, and the second one of programs too. */
bool read_case_table(const char *path, case_list *list);
bool read_any_table(const char *path, case_list *list);

/* Sets the floor and the best peer's time of each case, which the file must name. A program needs
 * no floor. */
bool read_peer_table(const char *path, case_list *list);

/* `scale` multiplies the bytes and flops that suit a large GPU. */
bool draw_cases(int count, uint32_t seed, double scale, case_list *list);

#endif
