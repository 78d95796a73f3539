/* What ten times the input costs each reader, and planning: `bench_scaling`. Each row has the time
 * at a tenth of a size near the stated limit, the time at that size, and their ratio. */
#include "bench/case.h"
#include "files/npy.h"
#include "replay/trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { REPEATS = 5, MOST_RANK = 4000, MOST_INPUTS = 16000 };

static int64_t ones[MOST_RANK], counting[MOST_RANK];
static const int64_t twos[] = {2, 2, 2, 2};
static double started, seconds;

static void require(bool ok) {
    if (!ok)
        exit(EXIT_FAILURE);
}

static double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#define TIME(call) (started = thread_seconds(), require(call), seconds = thread_seconds() - started)

static FILE *file;
static char path[32];

static void start_file(void) {
    if (!file) {
        file = fdopen(memfd_create("input", 0), "w");
        require(file);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    }
    rewind(file);
    require(ftruncate(fileno(file), 0) == 0);
}

/* Each label has three bytes, and each input a thousand labels. */
static void equation(int bytes) {
    enum { RANK = 1000 };
    static brim_layout inputs[MOST_INPUTS];
    int count = bytes / (3 * RANK + 1), output_rank;
    char *text = allocate((size_t)bytes + 1, 1), *end = text;
    require(text);
    for (int64_t i = 0; i < (int64_t)count * RANK; i++) {
        int code = (int)(0x1000 + i * 7919 % 0xc000);
        end += sprintf(end, "%s%c%c%c", i && i % RANK == 0 ? "," : "", 0xe0 | code >> 12,
                       0x80 | (code >> 6 & 63), 0x80 | (code & 63));
        inputs[i / RANK] = (brim_layout){BRIM_F64, RANK, ones, NULL};
    }
    TIME(succeeded(brim_einsum_shape(text, count, inputs, 0, &output_rank, NULL)));
    free(text);
}

static void npy(int bytes) {
    start_file();
    fwrite("\x93NUMPY\2", 1, 8, file);
    fwrite(&bytes, sizeof bytes, 1, file);
    fprintf(file, "%*s", bytes, "{'descr': '<f8', 'fortran_order': False, 'shape': (0,), }\n");
    fflush(file);
    npy_array array;
    TIME(npy_open(path, &array));
    npy_close(&array);
}

static void write_table(int rows) {
    start_file();
    fputs("name\tdtype\tequation\textents\tfloor_us\n", file);
    for (int i = 0; i < rows; i++)
        fprintf(file, "case%d\tf64\tik,kj->ij\ti=2,j=3,k=4\t1.5\n", i);
    fflush(file);
}

static void cases(int rows) {
    case_list list = {0};
    write_table(rows);
    TIME(read_case_table(path, &list));
    free(list.cases);
}

static void peers(int rows) {
    case_list list = {0};
    write_table(rows);
    require(read_case_table(path, &list));
    TIME(read_peer_table(path, &list));
    free(list.cases);
}

static void allocations(int blocks) {
    start_file();
    for (int i = 0; i < blocks; i++)
        fprintf(file, "a %d 100\n", i);
    fflush(file);
    trace steps;
    TIME(trace_read(path, &steps));
    free(steps.steps);
}

static void time_plan(int count, const brim_operand *inputs, const brim_operand *output) {
    brim_plan *plan;
    TIME(succeeded(brim_plan_network(count, inputs, output, NULL, &plan)));
    brim_plan_destroy(plan);
}

static void plan_of_rank(int count, int rank) {
    brim_operand all = {{BRIM_F64, rank, ones, NULL}, counting, false};
    time_plan(count, (brim_operand[]){all, all, all}, &all);
}

static void pair_rank(int rank) {
    plan_of_rank(2, rank);
}

static void network_rank(int rank) {
    plan_of_rank(3, rank);
}

static void permutation_rank(int rank) {
    static int order[MOST_RANK];
    static int64_t extents[MOST_RANK], strides[MOST_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    brim_tensor tensor = {{BRIM_F64, rank, ones, NULL}, {.pointer = ones}};
    TIME(succeeded(brim_tensor_permute(&tensor, order, extents, strides, &tensor)));
}

/* Each input has a label that rises by `step` every `period` inputs, and then the next label or, in
 * turn, one of `hubs`. */
static void plan_of_inputs(int count, int period, int step, int hubs) {
    static int64_t labels[MOST_INPUTS][2];
    static brim_operand inputs[MOST_INPUTS];
    for (int i = 0; i < count; i++) {
        int own = i / period * step;
        labels[i][0] = own;
        labels[i][1] = hubs ? -1 - i % hubs : own + 1;
        inputs[i] = (brim_operand){{BRIM_F64, 2, twos, NULL}, labels[i], false};
    }
    time_plan(count, inputs, &(brim_operand){.layout.type = BRIM_F64});
}

static void chain(int count) {
    plan_of_inputs(count, 1, 1, 0);
}

static void unconnected(int count) {
    plan_of_inputs(count, 1, 2, 0);
}

static void star(int count) {
    plan_of_inputs(count, 2, 1, 1);
}

static void stars(int count) {
    plan_of_inputs(count, 10, 1, 10);
}

static void buffers(int count) {
    static brim_buffer_use uses[MOST_INPUTS];
    brim_scope *scope;
    require(succeeded(brim_scope_begin(
        &(brim_scope_options){.size = sizeof(brim_scope_options), .device = "cpu"}, &scope)));
    for (int i = 0; i < count; i++) {
        uses[i].access = BRIM_READ;
        require(succeeded(brim_scope_buffer(scope, 8, &uses[i].buffer)));
    }
    TIME(succeeded(brim_buffers_acquire(count, uses, NULL)) &&
         succeeded(brim_buffers_release(count, uses, NULL)));
    require(succeeded(brim_scope_end(scope, BRIM_OK)));
}

static double best_time(void (*measure)(int), int size) {
    double best = INFINITY;
    for (int i = 0; i < REPEATS && (i == 0 || seconds < 1); i++) {
        measure(size);
        best = fmin(best, seconds);
    }
    return best;
}

int main(void) {
    static const struct {
        const char *name;
        void (*measure)(int size);
        int size;
    } inputs[] = {{"bytes of an equation", equation, 1000000},
                  {"bytes of a .npy header", npy, 1000000},
                  {"rows of cases", cases, CASE_MAX_COUNT},
                  {"rows of peers", peers, CASE_MAX_COUNT},
                  {"live blocks of a trace", allocations, 1000000},
                  {"rank of a contraction", pair_rank, MOST_RANK},
                  {"rank of a network", network_rank, MOST_RANK},
                  {"rank of a permuted view", permutation_rank, MOST_RANK},
                  {"inputs in a chain", chain, MOST_INPUTS},
                  {"inputs that share no label", unconnected, MOST_INPUTS},
                  {"inputs that all share one", star, MOST_INPUTS},
                  {"inputs in ten stars with the same tips", stars, MOST_INPUTS},
                  {"buffers held at once", buffers, MOST_INPUTS}};
    for (int i = 0; i < MOST_RANK; i++) {
        ones[i] = 1;
        counting[i] = i;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("input\tsize\ttenth_ms\twhole_ms\tratio");
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++) {
        double tenth = best_time(inputs[i].measure, inputs[i].size / 10);
        double whole = best_time(inputs[i].measure, inputs[i].size);
        printf("%s\t%d\t%.4g\t%.4g\t%.1f\n", inputs[i].name, inputs[i].size, 1e3 * tenth,
               1e3 * whole, whole / tenth);
    }
    return EXIT_SUCCESS;
}
